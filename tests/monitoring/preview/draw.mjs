// Draws each dashboard with Grafana's UI library, from what a Prometheus holds.
//
//   node preview/draw.mjs PROMETHEUS_URL FROM TO FOLDER [NAME...]
//
// FROM and TO are Unix times. CHROMIUM names the browser, if it is not /usr/bin/chromium.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { build } from "esbuild";
import { chromium } from "playwright-core";

const [prometheus, from, to, folder, ...chosen] = process.argv.slice(2);
if (!folder) throw new Error("usage: draw.mjs PROMETHEUS_URL FROM TO FOLDER [NAME...]");
const names = chosen.length ? chosen : ["overview", "nodes", "mig", "demand", "accounting", "jobs"];

// The ES modules of Grafana's packages misread the default exports of their CommonJS dependencies.
/** @type {import("esbuild").Plugin} */
const asCommonJs = {
  name: "as-commonjs",
  setup: (build) =>
    build.onResolve({ filter: /^@grafana\/(ui|data)$/ }, ({ path }) => ({
      path: createRequire(import.meta.url).resolve(path),
    })),
};

const work = mkdtempSync(join(tmpdir(), "preview-"));
await build({
  entryPoints: [fileURLToPath(new URL("page.tsx", import.meta.url))],
  outdir: work,
  bundle: true,
  plugins: [asCommonJs],
  loader: { ".woff": "dataurl", ".woff2": "dataurl", ".ttf": "empty" },
  define: { "process.env.NODE_ENV": '"production"', global: "window" },
  banner: { js: "var process = { env: {} };" },
});
const html = join(work, "page.html");
writeFileSync(
  html,
  '<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="page.css">' +
    '<div id="root"></div><script src="page.js"></script>',
);

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
try {
  for (const name of names) {
    const source = new URL(`../../../dashboards/hpc-gpu-${name}.json`, import.meta.url);
    const page = await browser.newPage({ viewport: { width: 1500, height: 2600 }, locale: "en-GB" });
    page.on("pageerror", (error) => {
      throw error;
    });
    await page.exposeFunction("askPrometheus", async (/** @type {string} */ path) => {
      const answer = await (await fetch(`${prometheus}/api/v1/${path}`)).json();
      if (answer.status !== "success") throw new Error(`${path}: ${answer.error}`);
      return answer.data.result;
    });
    await page.goto(pathToFileURL(html).href);
    await page.evaluate(`draw(${readFileSync(source, "utf8")}, ${Number(from)}, ${Number(to)})`);
    await page.waitForFunction("document.querySelector('canvas, [data-empty]')");
    await page.locator("#board").screenshot({ path: join(folder, `dashboard-${name}.png`) });
    await page.close();
  }
} finally {
  await browser.close();
  rmSync(work, { recursive: true });
}
