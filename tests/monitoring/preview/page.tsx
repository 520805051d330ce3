// Lays a dashboard out on Grafana's grid, with its variables at their defaults and its rows open.
import "@fontsource/inter/latin-400.css";
import "@fontsource/inter/latin-500.css";
import { createTheme, dateTime, type InterpolateFunction, ThemeContext } from "@grafana/data";
import type { Dashboard, Panel, RowPanel } from "@grafana/schema";
import { GlobalStyles, PanelChrome } from "@grafana/ui";
import { createRoot } from "react-dom/client";
import { framesOf } from "./frames.js";
import { Visualization } from "./panels.js";

const [WIDTH, COLUMNS, ROW_HEIGHT, GAP] = [1484, 24, 38, 8];

function interpolator(dashboard: Dashboard, start: number, end: number): InterpolateFunction {
  const values = new Map([
    ["__range", `${Math.round(end - start)}s`],
    ["__to:date:seconds", `${Math.round(end)}`],
  ]);
  for (const { name, allValue, current } of dashboard.templating?.list ?? []) {
    values.set(name, allValue ?? String(current?.value)).set(`${name}:text`, String(current?.text));
  }
  return (text, scope) =>
    text.replace(/\$(?:\{([^}]+)\}|(\w+))/g, (whole, braced, bare) => {
      const [, label] = (braced ?? "").split("__field.labels.");
      return (
        (label ? scope?.__dataContext?.value.field.labels?.[label] : values.get(braced ?? bare)) ?? whole
      );
    });
}

async function draw(dashboard: Dashboard, start: number, end: number) {
  await Promise.all(["400", "500"].map((weight) => document.fonts.load(`${weight} 14px Inter`)));
  const [from, to] = [dateTime(start * 1000), dateTime(end * 1000)];
  const theme = createTheme({ colors: { mode: "dark" } });
  const context = {
    theme,
    range: { from, to, raw: { from, to } },
    interpolate: interpolator(dashboard, start, end),
  };
  const boxes = [];
  let bottom = 0;
  let shift = 0;
  for (const entry of dashboard.panels ?? []) {
    const folded = entry.type === "row" ? (entry as RowPanel).panels : [];
    for (const panel of [entry, ...folded] as Panel[]) {
      const { x = 0, y = 0, w = 0, h = 0 } = panel.gridPos ?? {};
      const [width, height] = [(w * WIDTH) / COLUMNS - GAP, h * ROW_HEIGHT - GAP];
      const [left, top] = [(x * WIDTH) / COLUMNS + GAP, (y + shift) * ROW_HEIGHT + 52];
      const title = context.interpolate(panel.title ?? "");
      const frames = panel.type === "row" ? undefined : await framesOf(panel, context);
      bottom = top + height + GAP;
      boxes.push(
        <div key={panel.id} style={{ position: "absolute", left, top }}>
          {frames ? (
            <PanelChrome {...{ title, width, height }} padding={panel.type === "table" ? "none" : "md"}>
              {(width: number, height: number) => (
                <Visualization {...{ panel, frames, width, height, context }} />
              )}
            </PanelChrome>
          ) : (
            <h5 style={{ paddingTop: GAP }}>{title}</h5>
          )}
        </div>,
      );
    }
    shift += folded[0]?.gridPos?.h ?? 0;
  }
  createRoot(document.getElementById("root") as HTMLElement).render(
    <ThemeContext.Provider value={theme}>
      <GlobalStyles />
      <div id="board" style={{ position: "relative", width: WIDTH + GAP, height: bottom }}>
        <h4 style={{ padding: 14 }}>{dashboard.title}</h4>
        {boxes}
      </div>
    </ThemeContext.Provider>,
  );
}

Object.assign(window, { draw });
