// Each panel type, put together from the components that Grafana's own panels use.
import {
  type DataFrame,
  type FieldConfigSource,
  type FieldDisplay,
  getDisplayValueAlignmentFactors,
  getFieldDisplayValues,
  VizOrientation,
} from "@grafana/data";
import type { Panel, VizLegendOptions } from "@grafana/schema";
import type * as bargauge from "@grafana/schema/dist/esm/raw/composable/bargauge/panelcfg/x/BarGaugePanelCfg_types.gen";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import { BarGauge, BigValue, Table, TimeSeries, VizRepeater } from "@grafana/ui";
import type { Context } from "./frames.js";

type Props = { panel: Panel; frames: DataFrame[]; width: number; height: number; context: Context };

function Figures({ panel, frames, width, height, context: { theme, interpolate } }: Props) {
  const options = panel.options as unknown as stat.Options & bargauge.Options;
  const values = getFieldDisplayValues({
    data: frames,
    fieldConfig: panel.fieldConfig as FieldConfigSource,
    reduceOptions: options.reduceOptions,
    replaceVariables: interpolate,
    theme,
  });
  const isStat = panel.type === "stat";
  return (
    <VizRepeater<FieldDisplay, ReturnType<typeof getDisplayValueAlignmentFactors>>
      {...{ width, height, source: frames, renderCounter: 0, autoGrid: isStat, itemSpacing: isStat ? 3 : 10 }}
      orientation={options.orientation}
      minVizHeight={options.minVizHeight}
      maxVizHeight={options.maxVizHeight}
      getValues={() => values}
      getAlignmentFactors={getDisplayValueAlignmentFactors}
      renderValue={({ value, ...box }) =>
        isStat ? (
          <BigValue {...box} {...options} theme={theme} value={value.display} />
        ) : (
          <BarGauge
            {...box}
            {...options}
            {...{ theme, value: value.display, field: value.field, orientation: VizOrientation.Horizontal }}
            display={value.view?.getFieldDisplayProcessor(value.colIndex ?? 0)}
            valueDisplayMode={options.valueMode}
          />
        )
      }
    />
  );
}

export function Visualization(props: Props) {
  const { panel, frames, width, height, context } = props;
  if (panel.type === "stat") return <Figures {...props} />;
  if (frames.every((frame) => !frame.length)) {
    const text = panel.fieldConfig?.defaults.noValue ?? "No data";
    return (
      <p data-empty style={{ display: "grid", placeContent: "center", textAlign: "center", height }}>
        {text}
      </p>
    );
  }
  if (panel.type === "bargauge") return <Figures {...props} />;
  if (panel.type === "table") {
    const { sortBy, cellHeight } = panel.options as unknown as table.Options;
    return <Table data={frames[0]} initialSortBy={sortBy} {...{ width, height, cellHeight }} />;
  }
  const legend = panel.options?.legend as VizLegendOptions;
  return <TimeSeries {...{ frames, width, height, legend }} timeRange={context.range} timeZone="utc" />;
}
