// Grafana's schema types, as they apply to JSON.
import type * as schema from "@grafana/schema";
import type * as bargauge from "@grafana/schema/dist/esm/raw/composable/bargauge/panelcfg/x/BarGaugePanelCfg_types.gen";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as timeseries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

/** JSON spells an enum's member by its value. */
type Json<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]: Json<T[Key]> } : T;

/** A panel's plugin fills in the options that the JSON leaves out. */
type PanelOf<Type, Options, Custom = never> = Omit<schema.Panel, "type" | "options" | "fieldConfig"> & {
  type: Type;
  options: Partial<Options>;
  fieldConfig: Omit<schema.FieldConfigSource, "defaults"> & {
    defaults: Omit<schema.FieldConfig, "custom"> & { custom?: Partial<Custom> };
  };
};

export type Panel = Json<
  | PanelOf<"stat", stat.Options>
  | PanelOf<"bargauge", bargauge.Options>
  | PanelOf<"timeseries", timeseries.Options, timeseries.FieldConfig>
  | PanelOf<"table", table.Options, table.FieldConfig>
>;
type Row = Json<Omit<schema.RowPanel, "panels">> & { panels: Panel[] };
/** The Prometheus data source keeps these beside the schema's own fields. */
type Annotation = Json<schema.AnnotationQuery> &
  Record<"expr" | "step" | "titleFormat" | "textFormat", string>;
export type Dashboard = Json<Omit<schema.Dashboard, "panels" | "annotations">> & {
  panels: (Panel | Row)[];
  annotations: { list: Annotation[] };
};
