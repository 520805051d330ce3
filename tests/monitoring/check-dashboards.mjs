// Checks the dashboards' units and transformations against Grafana's own lists, and writes each
// dashboard into generated/ as a TypeScript literal, for tsc to check against the schema.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";

// The date formats ask the browser for its language, and Node.js 20 has no `navigator`.
Object.defineProperty(globalThis, "navigator", { value: { languages: ["en"] } });
const { DataTransformerID, getValueFormats } = createRequire(import.meta.url)("@grafana/data");
const dashboards = new URL("../../dashboards/", import.meta.url);
const generated = new URL("generated/", import.meta.url);
const units = getValueFormats().flatMap((/** @type {{submenu: {value: string}[]}} */ category) =>
  category.submenu.map((unit) => unit.value),
);

/** @type {(key: string, value: any) => unknown} */
function checkNames(key, value) {
  const unit = key === "unit" ? value : value?.id === "unit" && value.value;
  if (unit) assert(units.includes(unit), `Grafana has no unit ${unit}`);
  for (const { id } of key === "transformations" ? value : []) {
    assert(Object.values(DataTransformerID).includes(id), `Grafana has no transformation ${id}`);
  }
  return value;
}

rmSync(generated, { recursive: true, force: true });
mkdirSync(generated);
const files = readdirSync(dashboards).filter((name) => name.endsWith(".json"));
assert(files.length > 0, "no dashboards found");
for (const name of files) {
  const text = readFileSync(new URL(name, dashboards), "utf8");
  const oneLine = JSON.stringify(JSON.parse(text, checkNames));
  // The misspelt copy shows that the types reach down into a panel's options.
  const source = `import type { Dashboard } from "../grafana-types.js";
export const dashboard: Dashboard = ${text};
// @ts-expect-error
export const misspelt: Dashboard = ${oneLine.replace('"colorMode":"value"', '"colorMode":"valve"')};
`;
  writeFileSync(new URL(name.replace(/json$/, "ts"), generated), source);
}
