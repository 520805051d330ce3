// From a panel's queries to its data frames, as Grafana's Prometheus data source would have them.
import {
  applyFieldOverrides,
  type DataFrame,
  FieldConfigOptionsRegistry,
  type FieldConfigPropertyItem,
  type FieldConfigSource,
  FieldType,
  type GrafanaTheme2,
  type InterpolateFunction,
  standardTransformers,
  type TimeRange,
  toDataFrame,
} from "@grafana/data";
import type { Panel } from "@grafana/schema";
import { lastValueFrom, of } from "rxjs";

type Sample = [number, string];
type Series = { metric: Record<string, string>; value: Sample; values?: Sample[] };
type Target = { refId: string; expr: string; legendFormat: string; instant: boolean; format?: string };
export type Context = { range: TimeRange; theme: GrafanaTheme2; interpolate: InterpolateFunction };

declare function askPrometheus(path: string): Promise<Series[]>;

const GRAPH_POINTS = 300;
const SUMMING_POINTS = 20;

async function ask(target: Target, sums: boolean, { range, interpolate }: Context) {
  const [from, to] = [range.from.unix(), range.to.unix()];
  const seconds = Math.ceil((to - from) / (sums ? SUMMING_POINTS : GRAPH_POINTS));
  const [start, end] = [from, to].map((time) => `${time - (time % seconds)}`);
  const step = `${seconds}s`;
  const query = interpolate(target.expr).replaceAll("$__interval", step);
  const parameters = new URLSearchParams({ query, step, time: `${to}`, start, end });
  return askPrometheus(`${target.instant ? "query" : "query_range"}?${parameters}`);
}

function seriesFrame(target: Target, { metric, value, values = [value] }: Series) {
  const displayNameFromDS = target.legendFormat.replace(/{{(\w+)}}/g, (_, label) => metric[label] ?? "");
  const numbers = values.map(([, text]) => Number(text));
  return toDataFrame({
    fields: [
      { name: "Time", type: FieldType.time, values: values.map(([seconds]) => seconds * 1000) },
      {
        name: "Value",
        type: FieldType.number,
        values: numbers,
        labels: metric,
        config: { displayNameFromDS },
      },
    ],
  });
}

function tableFrame(valueName: string, rows: Series[]) {
  const labels = [...new Set(rows.flatMap((row) => Object.keys(row.metric)))].sort();
  return toDataFrame({
    fields: [
      { name: "Time", type: FieldType.time, values: rows.map((row) => row.value[0] * 1000) },
      ...labels.map((name) => ({
        name,
        type: FieldType.string,
        values: rows.map((r) => r.metric[name] ?? ""),
      })),
      { name: valueName, type: FieldType.number, values: rows.map((row) => Number(row.value[1])) },
    ],
  });
}

/** Grafana's server registers the field settings that exist; here they are those the panel uses. */
function registryFor({ defaults, overrides }: FieldConfigSource) {
  const ids = new Set([
    ...Object.keys(defaults).filter((key) => key !== "custom"),
    ...Object.keys(defaults.custom ?? {}).map((key) => `custom.${key}`),
    ...overrides.flatMap((override) => override.properties.map((property) => property.id)),
  ]);
  const items = [...ids].map((id) => ({
    id,
    name: id,
    path: id.replace("custom.", ""),
    isCustom: id.startsWith("custom."),
    process: (value: unknown) => value,
    shouldApply: (field: { type: FieldType }) => id.startsWith("custom.") || field.type === FieldType.number,
  }));
  return new FieldConfigOptionsRegistry(() => items as unknown as FieldConfigPropertyItem[]);
}

export async function framesOf(panel: Panel, context: Context): Promise<DataFrame[]> {
  const targets = panel.targets as Target[];
  let data: DataFrame[] = [];
  for (const target of targets) {
    const result = await ask(target, Boolean(panel.interval), context);
    if (target.format !== "table") data.push(...result.map((series) => seriesFrame(target, series)));
    else if (result.length || targets.length > 1)
      data.push(tableFrame(targets.length > 1 ? `Value #${target.refId}` : "Value", result));
  }
  for (const { id, options } of panel.transformations ?? []) {
    const transformer = Object.values(standardTransformers).find((each) => each.id === id);
    if (!transformer) throw new Error(`no transformation ${id}`);
    data = await lastValueFrom(of(data).pipe(transformer.operator(options as never, context)));
  }
  const fieldConfig = panel.fieldConfig as FieldConfigSource;
  const { theme, interpolate: replaceVariables } = context;
  return applyFieldOverrides({
    data,
    fieldConfig,
    fieldConfigRegistry: registryFor(fieldConfig),
    theme,
    replaceVariables,
  });
}
