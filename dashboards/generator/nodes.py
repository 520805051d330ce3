"""Where the GPUs are. Nodes appear only in instant tables, never as a line each, to suit 5,000 of them."""

from board import DEVICES, GPU_TYPE, Folded, Line, board, label_variable
from panels import Column, Json, graph, if_any, stat, state_columns, table
from promql import CHOSEN, TARGET, metric, or_zero, state, summed, total

NODE = f"{TARGET}, node"
NODE_AND_KIND = f"{NODE}, gpu_type, mig_profile"
KIND = (CHOSEN, 'gpu_type=~"$gpu_type"')
PARTITION = 'partition=~"$partition"'
NAMED = 'node=~".*(?:$node).*"'


def on_nodes(name: str, *matchers: str) -> str:
    """A node family under the filters.

    It has no `partition` label, so it matches that filter by itself only at All, which keeps the nodes
    that are in no partition.
    """
    series, members = metric(name, NAMED, *matchers), metric("node_partition_info", PARTITION)
    return f"({metric(name, NAMED, *matchers, PARTITION)} or {series} and on ({NODE}) {members})"


def in_state(name: str) -> str:
    return on_nodes("node_devices", *KIND, state(name))


def headline(name: str, about: str) -> Json:
    expr = or_zero(summed(in_state(name)), "node_devices")
    return stat(f"{name.capitalize()} ${{devices:text}}", about, expr, **if_any(name))


def nodes_with(name: str, about: str) -> Json:
    column = Column(name.capitalize(), summed(f"{in_state(name)} > 0", NODE_AND_KIND))
    return table(f"Nodes with {name} ${{devices:text}}", about, NODE_AND_KIND, [column])


FREE_BY_NODE = summed(in_state("free"), NODE)
DOWN_BY_NODE = summed(f"{in_state('unavailable')} > 0", NODE)
STRANDED = "Idle, but their node has no CPUs or memory left, or is held exclusively."

HEADLINES = [
    headline("free", "A one-GPU job can start on them now."),
    stat(
        "Nodes with some free",
        "Nodes on which a one-GPU job can start now.",
        or_zero(f"count({FREE_BY_NODE} > 0)", "node_devices"),
        state="free",
    ),
    stat(
        "Most free on one node",
        "The largest single-node job that could get its devices now.",
        or_zero(f"max({FREE_BY_NODE})", "node_devices"),
        state="free",
    ),
    headline("stranded", STRANDED),
    headline("unavailable", "Their node takes no job, or they are faulty."),
    stat(
        "Unavailable nodes",
        "Nodes with unavailable devices.",
        or_zero(f"count({DOWN_BY_NODE})", "node_devices"),
        **if_any("unavailable"),
    ),
]
UNAVAILABLE = table(
    "Unavailable nodes, and why",
    "The scheduler's own words. They are blank for a working node with a faulty device.",
    f"{NODE}, scheduler_state, scheduler_reason",
    [
        Column(
            "Unavailable",
            f"{DOWN_BY_NODE} * on ({NODE}) group_right () {metric('node_unavailable_info')} or on ({NODE}) {DOWN_BY_NODE}",
        )
    ],
)
LOST = graph(
    "Stranded and unavailable ${devices:text}",
    "For whole clusters: the partition and node filters do not apply.",
    {"{{state}}": total("devices", *KIND, 'state=~"stranded|unavailable"', by="state")},
)
SHARES = table(
    "Shards and MPS units",
    "Parts of GPUs that Slurm hands out. A GPU with any part in use counts as allocated elsewhere.",
    f"{NODE}, gpu_type, kind",
    state_columns(summed(on_nodes("node_shares", state("STATE")), f"{NODE}, gpu_type, kind")),
)
EVERY_NODE = table(
    "${devices:text} by node and state",
    "A row for each node and type. Narrow it with the filters above.",
    NODE_AND_KIND,
    state_columns(summed(in_state("STATE"), NODE_AND_KIND)),
    rising="Node",
)

BOARD = board(
    "Nodes",
    "Which nodes have free GPUs, which have stranded ones, and which are unavailable and why.",
    [
        Line(4, HEADLINES),
        Line(11, [nodes_with("free", "The most free first."), nodes_with("stranded", STRANDED)]),
        Line(10, [UNAVAILABLE]),
        Line(7, [LOST]),
        Folded("Every node", Line(16, [EVERY_NODE])),
        Folded("Shared GPUs (Slurm shards and MPS)", Line(8, [SHARES])),
    ],
    [
        DEVICES,
        GPU_TYPE,
        label_variable("partition", "Partition", metric("partition_devices")),
        {
            "type": "textbox",
            "name": "node",
            "label": "Node",
            "description": "Part of a node's name, or a regular expression.",
            "query": "",
            "current": {"text": "", "value": ""},
        },
    ],
)
