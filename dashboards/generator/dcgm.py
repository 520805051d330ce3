"""The row that sets the scheduler's allocations against what dcgm-exporter measures."""

from board import Folded, Line
from panels import RATIO, Column, graph, needing, table
from promql import TARGET, WHOLE, state, summed, total

NOT_LOCALHOST = '!~"localhost([.:].*)?"'
SOURCE = "cluster, instance, Hostname, hostname"


def with_host(expression: str, *labels: str) -> str:
    """Sets `host` from the last of `labels` that is there: an IPv4 address, or a name up to its first dot or colon."""
    for label in labels:
        pattern = "([0-9]+(?:[.][0-9]+){3}|[^.:]+).*"
        expression = f'label_replace({expression}, "host", "$1", "{label}", "{pattern}")'
    return expression


def names(series: str, label: str) -> str:
    """Each node under the name in `label`, with its cluster and again without, as dcgm-exporter may lack that label."""
    grouped = f"group by (cluster, node, host) ({with_host(series, label)})"
    owned = f'label_replace({grouped}, "owner", "$1", "cluster", "(.*)")'
    return f'({owned} or label_replace({owned}, "cluster", "", "", ""))'


# These ignore the variables, since a name that two clusters have is ambiguous whichever is chosen.
BY_HOST = names(f"hpc_gpu_node_host_info{{host{NOT_LOCALHOST}}}", "host")
BY_OWN_NAME = names(f"hpc_gpu_node_devices{{{WHOLE}, {state('allocated')}, node{NOT_LOCALHOST}}}", "node")
NAMES = f"({BY_HOST} or on (cluster, host) {BY_OWN_NAME})"
UNIQUE_NAMES = f"({NAMES} and on (cluster, host) count by (cluster, host) ({NAMES}) == 1)"


# The scheduler's GPU index need not be NVML's, so the join is by node. A GPU has a series for each of its jobs.
GPUS = f'max by ({SOURCE}, gpu) (DCGM_FI_DEV_GPU_UTIL{{cluster=~"$cluster|", GPU_I_ID=""}})'


def on_nodes(*labels: str) -> str:
    """The sum of each dcgm-exporter's GPUs, with the node that `labels` name."""
    sources = with_host(summed(GPUS, SOURCE), *labels)
    return f"{sources} * on (cluster, host) group_left (node, owner) {UNIQUE_NAMES}"


# Where the host label names no node, as `localhost` or a container's id, `instance` may.
MEASURED = f"{on_nodes('Hostname', 'hostname')} or on ({SOURCE}) {on_nodes('instance')}"
IN_CLUSTER = f'label_replace({MEASURED}, "cluster", "$1", "owner", "(.*)")'
# A dcgm-exporter may be scraped twice.
BUSY = f"max by (cluster, node) ({IN_CLUSTER}) / 100"
HELD = total("node_devices", WHOLE, state("allocated"), by=f"{TARGET}, node")
ALLOCATED = f"(max by (cluster, node) ({HELD}) > 0)"
LEAST_BUSY = f"bottomk(50, {BUSY} / {ALLOCATED})"

OVER_TIME = graph(
    "Real utilization of allocated GPUs",
    "Measured activity on nodes with allocated whole GPUs, over the number allocated there."
    " Nodes that dcgm-exporter does not cover are left out.",
    {"busy": f"sum({BUSY} and {ALLOCATED}) / sum({ALLOCATED} and {BUSY})"},
    RATIO,
)
# Each point joins a series for every GPU, which is slow on a large cluster.
OVER_TIME["maxDataPoints"] = 75
BY_NODE = table(
    "Least busy nodes with allocated GPUs",
    "The 50 nodes whose allocated whole GPUs do least now. Needs dcgm-exporter.",
    "cluster, node",
    [Column("Real utilization", LEAST_BUSY, RATIO), Column("Allocated", f"{ALLOCATED} and {LEAST_BUSY}")],
    rising="Real utilization",
)

ROW = Folded(
    "Real utilization (needs dcgm-exporter)",
    Line(8, [needing("dcgm-exporter", panel) for panel in (OVER_TIME, BY_NODE)]),
)
