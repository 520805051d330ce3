"""Whether the cards are cut the way that jobs ask."""

from board import Line, board
from panels import RATIO, Column, graph, ranking, stat, state_columns, table
from promql import MIG, RUNNABLE, TARGET, metric, or_zero, state, summed, total, utilization

FREE = state("free")
PROFILE = "mig_profile"
WAITED_FOR = total("pending_devices", MIG, RUNNABLE, by=PROFILE)
NODE_AND_PROFILE = f"{TARGET}, node, gpu_type, mig_profile"

HEADLINES = [
    stat(
        "Free instances",
        "MIG instances of every profile on which a job can start now.",
        or_zero(total("devices", MIG, FREE)),
        state="free",
    ),
    stat(
        "Free slices",
        "Compute slices in free instances. A 3g instance has three.",
        or_zero(total("mig_slices", MIG, FREE)),
        state="free",
    ),
    stat(
        "Slice utilization",
        "The allocated share of usable compute slices, uncut ones included.",
        utilization("mig_slices"),
        RATIO,
        "allocated",
        noValue="no data",
    ),
    stat(
        "Instances waited for",
        "Asked for by runnable jobs that name a profile or a MIG type.",
        or_zero(total("pending_devices", MIG, RUNNABLE), "pending_jobs"),
    ),
    stat(
        "Uncut slices",
        "Slices of cards in MIG mode that belong to no instance, where the scheduler reports them.",
        or_zero(total("mig_slices", 'mig_profile="unassigned"')),
    ),
]
BY_PROFILE = [
    ranking(
        "Free instances by profile",
        "Instances on which a job can start now.",
        PROFILE,
        total("devices", MIG, FREE, by=PROFILE),
        state="free",
    ),
    ranking(
        "Utilization by profile",
        "The allocated share of each profile's usable instances.",
        PROFILE,
        utilization("devices", MIG, by=PROFILE),
        RATIO,
        "allocated",
    ),
    ranking(
        "Instances waited for by profile",
        "Runnable demand. A queue here beside another free profile calls for a different cut.",
        PROFILE,
        WAITED_FOR,
    ),
]
TABLES = [
    table(
        "Instances by profile and state, against demand",
        "Waited for is runnable demand, in instances.",
        PROFILE,
        [Column("Waited for", WAITED_FOR), *state_columns(total("devices", MIG, state("STATE"), by=PROFILE))],
    ),
    table(
        "Slices by profile and state",
        "Compute slices. `unassigned` ones belong to no instance.",
        PROFILE,
        state_columns(total("mig_slices", state("STATE"), by=PROFILE)),
    ),
]
OVER_TIME = [
    graph(
        "Slices by state",
        "Compute slices weigh each instance by its size.",
        {"{{state}}": total("mig_slices", by="state")},
        stacked=True,
    ),
    graph("Instances waited for over time", "Runnable demand by profile.", {"{{mig_profile}}": WAITED_FOR}),
]
WHERE = table(
    "Nodes with free instances",
    "The most free first.",
    NODE_AND_PROFILE,
    [Column("Free", summed(f"{metric('node_devices', MIG, FREE)} > 0", NODE_AND_PROFILE))],
)

BOARD = board(
    "MIG",
    "MIG instances and slices by profile and state, against pending demand.",
    [
        Line(4, HEADLINES),
        Line(6, BY_PROFILE),
        Line(8, OVER_TIME),
        *(Line(7, [each]) for each in [*TABLES, WHERE]),
    ],
)
