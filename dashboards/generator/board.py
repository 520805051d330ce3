"""What surrounds the panels: variables, rows and layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import history
import withheld
from panels import DATASOURCE, Json
from promql import ANY_PROFILE, CHOSEN, metric

GRID_WIDTH = 24
TAG = "hpc-gpu-exporter"


@dataclass
class Line:
    """Panels side by side, of equal width."""

    height: int
    panels: Sequence[Json]


@dataclass
class Folded:
    """A row that starts closed, so that its queries run only when it is opened. It goes last."""

    title: str
    line: Line


def label_variable(label: str, title: str, series: str) -> Json:
    return {
        "type": "query",
        "name": label,
        "label": title,
        "datasource": DATASOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,
        "sort": 1,
        "multi": True,
        "includeAll": True,
        # This also matches series without the label, such as those of a site with no `cluster`.
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }


TARGET_VARIABLES = [
    {
        "type": "datasource",
        "name": "datasource",
        "label": "Data source",
        "query": "prometheus",
        # Without this, Grafana takes the first by name.
        "current": {"text": "default", "value": "default"},
    },
    label_variable("cluster", "Cluster", "hpc_gpu_exporter_build_info"),
    label_variable("job", "Job", 'hpc_gpu_exporter_build_info{cluster=~"$cluster"}'),
    label_variable("instance", "Exporter", 'hpc_gpu_exporter_build_info{cluster=~"$cluster", job=~"$job"}')
    | {"description": "The chosen exporters are added up. If two watch the same cluster, choose one."},
]
DEVICES = {
    "type": "custom",
    "name": "devices",
    "label": "Devices",
    "description": "Whole GPUs and MIG instances are shown in turn, because their sum means nothing.",
    "query": "GPUs : .{0},MIG instances : " + ANY_PROFILE,
    "current": {"text": "GPUs", "value": ".{0}"},
    "options": [
        {"text": "GPUs", "value": ".{0}", "selected": True},
        {"text": "MIG instances", "value": ANY_PROFILE, "selected": False},
    ],
}
GPU_TYPE = label_variable("gpu_type", "Type", metric("devices", CHOSEN))


def lay_out(lines: Sequence[Line | Folded]) -> list[Json]:
    ids = count(1)

    def placed(panel: Json, x: int, y: int, w: int, h: int) -> Json:
        return {"id": next(ids), "gridPos": {"x": x, "y": y, "w": w, "h": h}} | panel

    def side_by_side(line: Line, y: int) -> list[Json]:
        edges = [GRID_WIDTH * index // len(line.panels) for index in range(len(line.panels) + 1)]
        return [
            placed(withheld.explained(panel), left, y, right - left, line.height)
            for panel, left, right in zip(line.panels, edges, edges[1:], strict=False)
        ]

    panels: list[Json] = []
    top = 0
    for line in lines:
        if isinstance(line, Line):
            panels += side_by_side(line, top)
            top += line.height
        else:
            row = placed({"type": "row", "title": line.title, "collapsed": True}, 0, top, GRID_WIDTH, 1)
            top += 1
            panels.append(row | {"panels": side_by_side(line.line, top)})
    return panels


def board(
    name: str, about: str, lines: Sequence[Line | Folded], variables: Sequence[Json] = (), period: str = "24h"
) -> Json:
    last = sum(isinstance(line, Line) for line in lines)
    lines = [*lines[:last], Line(3, [withheld.PANEL]), *lines[last:]]
    others = {
        "type": "dashboards",
        "title": "HPC GPUs",
        "tags": [TAG],
        "asDropdown": False,
        "includeVars": True,
        "keepTime": False,
        "targetBlank": False,
        "icon": "external link",
        "tooltip": "",
    }
    return {
        "uid": f"hpc-gpu-{name.split()[0].lower()}",
        "title": f"HPC GPUs / {name}",
        "description": about,
        "tags": [TAG],
        "schemaVersion": 39,
        "editable": True,
        "graphTooltip": 1,
        "time": {"from": f"now-{period}", "to": "now"},
        # Sums over days are costly to compute and slow to change.
        "refresh": "15m" if period.endswith("d") else "1m",
        "links": [others],
        "annotations": {"list": [history.ANNOTATION | {"datasource": DATASOURCE}]},
        "templating": {"list": [*TARGET_VARIABLES, *variables]},
        "panels": lay_out(lines),
    }
