"""Grafana's panel types, with the settings that all the dashboards share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import history

Json = dict[str, Any]
# An expression for each legend, in which {{label}} stands for a label's value.
Series = Mapping[str, str]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
COUNT, HOURS, RATIO, SECONDS, DATE = "none", "locale", "percentunit", "s", "dateTimeAsIso"
NEUTRAL = "#8f9bd6"
STATE_COLOURS = {
    "allocated": "#3d85e0",
    "free": "#56b35b",
    "planned": "#6ed0e0",
    "stranded": "#f2a33c",
    "reserved": "#b877d9",
    "powered_down": "#8e8e8e",
    "unavailable": "#e0434f",
}
# Runnable demand is warm, and the rest is muted.
REASON_COLOURS = {
    "resources": "#e5652e",
    "priority": "#f5d04c",
    "limit": "#7a86c9",
    "dependency": "#4f9a94",
    "held": "#b0b6c3",
    "begin_time": "#a58a6a",
    "reservation": STATE_COLOURS["reserved"],
    "unavailable": STATE_COLOURS["unavailable"],
    "other": "#5f6673",
}
# What the site can fix is warm, and `fits` is the alarm.
CAUSE_COLOURS = {
    "exclusive": "#a58a6a",
    "cpus": STATE_COLOURS["stranded"],
    "memory": "#f5d04c",
    "fragmented": "#7a86c9",
    "time": STATE_COLOURS["reserved"],
    "backfill": STATE_COLOURS["planned"],
    "fits": STATE_COLOURS["unavailable"],
    "unknown": "#5f6673",
}
ALL_TYPES = "all types"
AFTER_THE_POINT = 1
# For each legend, the colours of the series that it can name.
LEGEND_COLOURS = {
    "{{state}}": STATE_COLOURS,
    "{{reason}}": REASON_COLOURS,
    "{{cause}}": CAUSE_COLOURS,
    history.BY_STATE: {f"{name} ({history.MARK})": colour for name, colour in history.COLOURS.items()},
}
LAST_VALUE = {"calcs": ["lastNotNull"], "fields": "", "values": False}
LABEL_HEADINGS = {
    "gpu_type": "Type",
    "mig_profile": "MIG profile",
    "scheduler_state": "Scheduler's state",
    "scheduler_reason": "Reason",
    "instance": "Exporter",
    "job_id": "Job",
    "qos": "QOS",
}
# In pixels, for the columns that an equal share would cut short.
WIDTHS = {
    "Type": 220,
    "Scheduler's state": 260,
    "Reason": 520,
    "Start": 170,
    "End": 170,
    "Hours on the counter": 170,
}


def fixed(colour: str) -> Json:
    return {"mode": "fixed", "fixedColor": colour}


def override(field: str, settings: Json) -> Json:
    properties = [{"id": key, "value": value} for key, value in settings.items()]
    return {"matcher": {"id": "byName", "options": field}, "properties": properties}


def number(unit: str) -> Json:
    return {"unit": unit, "decimals": 1 if unit in (HOURS, SECONDS) else 0}


def targets(series: Series, instant: bool, **extra: str) -> list[Json]:
    return [
        {"refId": chr(ord("A") + index), "datasource": DATASOURCE, "expr": expr, "legendFormat": legend}
        | {"instant": instant, "range": not instant, **extra}
        for index, (legend, expr) in enumerate(series.items())
    ]


def panel(kind: str, title: str, about: str, queries: list[Json], defaults: Json, options: Json) -> Json:
    colours = [
        override(name, {"color": fixed(colour)})
        for query in queries
        for name, colour in LEGEND_COLOURS.get(query["legendFormat"], {}).items()
    ]
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": DATASOURCE,
        "targets": queries,
        "fieldConfig": {"defaults": defaults, "overrides": colours},
        "options": options,
    }


def steps(base: str, *above: tuple[float, str]) -> Json:
    """Field settings that colour a value by the last step that it reaches."""
    levels = [{"value": value, "color": colour} for value, colour in ((None, base), *above)]
    return {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": levels}}


def if_any(state: str) -> Json:
    """Field settings that give a count its state's colour, and leave a zero plain."""
    return steps("text", (1, STATE_COLOURS[state]))


def stat(
    title: str, about: str, expr: str, unit: str = COUNT, state: str = "", label: str = "", **field: Any
) -> Json:
    """One figure, or one for each value of `label`. It is instant, so that old data cannot pass for new."""
    colour = fixed(STATE_COLOURS[state] if state else "text")
    options = {
        "reduceOptions": LAST_VALUE,
        "colorMode": "value",
        "graphMode": "none",
        "textMode": "value_and_name" if label else "value",
        "justifyMode": "center",
        "orientation": "auto",
    }
    queries = targets({"{{" + label + "}}" if label else title: expr}, instant=True)
    defaults = number(unit) | {"color": colour, "noValue": "unknown"} | field
    return panel("stat", title, about, queries, defaults, options)


def with_history(built: Json, expr: str) -> Json:
    """A panel of one figure, with the figure from accounting beside it."""
    series = {"live": built["targets"][0]["expr"], history.MARK: expr}
    options = built["options"] | {"textMode": "value_and_name", "orientation": "vertical"}
    return built | {"targets": targets(series, instant=True), "options": options}


def bars(title: str, about: str, series: Series, unit: str = COUNT, state: str = "", **field: Any) -> Json:
    defaults = number(unit) | {"color": fixed(STATE_COLOURS.get(state, NEUTRAL)), "min": 0}
    if unit == RATIO:
        defaults["max"] = 1
    options = {
        "reduceOptions": LAST_VALUE,
        "orientation": "horizontal",
        "displayMode": "basic",
        "valueMode": "text",
        "namePlacement": "left",
        "showUnfilled": True,
        "sizing": "manual",
        "minVizHeight": 16,
        "maxVizHeight": 32,
        # Grafana leaves room for a name at 12 pixels, and cuts a larger one short.
        "text": {"titleSize": 12, "valueSize": 15},
    }
    return panel("bargauge", title, about, targets(series, instant=True), defaults | field, options)


def ranking(title: str, about: str, label: str, expr: str, unit: str = COUNT, state: str = "") -> Json:
    """A bar for each value of `label`, the largest first."""
    # Grafana drops the name of a lone bar unless the field has a display name.
    name = "${__field.labels." + label + "}"
    return bars(title, about, {"{{" + label + "}}": f"sort_desc({expr})"}, unit, state, displayName=name)


def graph(
    title: str, about: str, series: Series, unit: str = COUNT, stacked: bool = False, step: str = ""
) -> Json:
    """With a `step`, each point sums up an interval of at least that length, which begins at the point."""
    custom = {
        "drawStyle": "bars" if step and stacked else "line",
        # Types with few devices jump about, so they stay behind the line for all types.
        "lineWidth": 0 if stacked else 1 if ALL_TYPES in series else 2,
        "fillOpacity": 80 if stacked else 0,
        "showPoints": "auto" if step and not stacked else "never",
        "stacking": {"mode": "normal" if stacked else "none", "group": "A"},
    }
    if step and stacked:
        custom["barAlignment"] = AFTER_THE_POINT
    defaults = {"unit": unit, "color": {"mode": "palette-classic"}, "min": 0, "custom": custom}
    if unit == COUNT:
        defaults["decimals"] = 0
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    built = panel("timeseries", title, about, targets(series, instant=False), defaults, options)
    if ALL_TYPES in series:
        built["fieldConfig"]["overrides"] = [
            override(ALL_TYPES, {"color": fixed("text"), "custom.lineWidth": 3})
        ]
    return built | ({"interval": step} if step else {})


@dataclass
class Column:
    heading: str
    expr: str
    unit: str = COUNT


def table(title: str, about: str, labels: str, columns: Sequence[Column], rising: str = "") -> Json:
    """A row for each set of `labels`. A column named for a state has its colour.

    The rows fall by the first column, unless a `rising` one is named.
    """
    queries = targets({column.heading: column.expr for column in columns}, instant=True, format="table")
    # Grafana calls the column of a lone query just "Value".
    values = {
        f"Value #{query['refId']}" if len(queries) > 1 else "Value": query["legendFormat"]
        for query in queries
    }
    names = {label: LABEL_HEADINGS.get(label, label.capitalize()) for label in labels.split(", ")}
    last = {label: names.pop(label) for label in ("cluster", "instance") if label in names}
    headings = names | values | last
    organize = {
        "excludeByName": {"Time": True, "job": True},
        "indexByName": {name: index for index, name in enumerate(headings)},
        "renameByName": headings,
    }
    options = {
        "showHeader": True,
        "cellHeight": "sm",
        "sortBy": [{"displayName": rising or columns[0].heading, "desc": not rising}],
    }
    custom = {"align": "auto", "cellOptions": {"type": "auto"}, "filterable": False, "minWidth": 80}
    built = panel("table", title, about, queries, {"custom": custom}, options)
    for column in columns:
        settings = number(column.unit)
        if colour := STATE_COLOURS.get(column.heading.lower().replace(" ", "_")):
            settings |= steps("#80808080", (1, colour)) | {"custom.cellOptions": {"type": "color-text"}}
        built["fieldConfig"]["overrides"].append(override(column.heading, settings))
    built["fieldConfig"]["overrides"] += [
        override(heading, {"custom.width": WIDTHS[heading]})
        for heading in headings.values()
        if heading in WIDTHS
    ]
    merge = [{"id": "merge", "options": {}}] if len(columns) > 1 else []
    return built | {"transformations": [*merge, {"id": "organize", "options": organize}]}


def needing(what: str, built: Json) -> Json:
    """The panel, which says what it needs when it has nothing to show."""
    return when_empty(f"No data. Needs {what}.", built)


def when_empty(text: str, built: Json) -> Json:
    config = built["fieldConfig"]
    is_first = "noValue" not in config["defaults"]
    config["defaults"]["noValue"] = text
    if built["type"] == "table" and is_first:
        # Or the text would also fill each empty cell.
        blank = [{"id": "noValue", "value": " "}]
        config["overrides"].append({"matcher": {"id": "byRegexp", "options": ".*"}, "properties": blank})
    return built


def state_columns(expression: str) -> list[Column]:
    """A column for each state, whose name takes the place of STATE in the expression."""
    return [
        Column(name.replace("_", " ").capitalize(), expression.replace("STATE", name))
        for name in STATE_COLOURS
    ]
