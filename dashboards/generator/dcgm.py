"""The row that sets the scheduler's allocations against what dcgm-exporter measures."""

from board import Folded, Line
from panels import RATIO, Column, graph, needing, table
from promql import WHOLE, metric, state


def with_host(expression: str, *labels: str) -> str:
    """Adds `host`: the node's name up to its first dot, from whichever of `labels` is there."""
    for label in labels:
        expression = f'label_replace({expression}, "host", "$1", "{label}", "([^.:]+).*")'
    return expression


# The scheduler's GPU index need not be NVML's, so the join is by node.
NAMED = with_host('DCGM_FI_DEV_GPU_UTIL{cluster=~"$cluster|"}', "Hostname", "hostname")
NODES = with_host(metric("node_devices", WHOLE, state("allocated")), "node")
# Where the host label names no node, as `localhost` or a container's id, `instance` may.
MEASURED = f"{NAMED} and on (host) {NODES} or " + with_host(f"{NAMED} unless on (host) {NODES}", "instance")
BUSY = f"sum by (host) (max by (cluster, host, gpu) ({MEASURED})) / 100"
ALLOCATED = f"(sum by (host) ({NODES}) > 0)"
LEAST_BUSY = f"bottomk(50, {BUSY} / {ALLOCATED})"

OVER_TIME = graph(
    "Real utilization of allocated GPUs",
    "Measured activity on nodes with allocated whole GPUs, over the number allocated there."
    " Nodes that dcgm-exporter does not cover are left out.",
    {"busy": f"sum({BUSY} and {ALLOCATED}) / sum({ALLOCATED} and {BUSY})"},
    RATIO,
)
# Each point reads a series for every GPU, and Prometheus limits the samples of one query.
OVER_TIME["maxDataPoints"] = 200
BY_NODE = table(
    "Least busy nodes with allocated GPUs",
    "The 50 nodes whose allocated whole GPUs do least now. Needs dcgm-exporter.",
    "host",
    [Column("Real utilization", LEAST_BUSY, RATIO), Column("Allocated", f"{ALLOCATED} and {LEAST_BUSY}")],
    rising="Real utilization",
)

ROW = Folded(
    "Real utilization (needs dcgm-exporter)",
    Line(8, [needing("dcgm-exporter", panel) for panel in (OVER_TIME, BY_NODE)]),
)
