"""What is free, what is in use, and what waits."""

import dcgm
import history
from board import Line, board
from panels import (
    ALL_TYPES,
    RATIO,
    SECONDS,
    Column,
    graph,
    if_any,
    ranking,
    stat,
    state_columns,
    steps,
    table,
    when_empty,
)
from promql import MIG, RUNNABLE, TARGET, WHOLE, metric, or_zero, state, total, utilization

FREE = state("free")
LAST_READ = metric("source_last_success_timestamp_seconds", 'source=~"nodes|jobs"')
RECORDED = metric("recording_timestamp_seconds")
# A range, so that the age of a dead exporter's data keeps growing. -1 stands for a recording.
AGE = (
    f"time() - min(max_over_time({LAST_READ}[$__range]) unless on ({TARGET}) {RECORDED})"
    f" or -group({RECORDED})"
)
UP_OR_DOWN = {"0": {"text": "down", "color": "red"}, "1": {"text": "up", "color": "green"}}

HEADLINES = [
    stat(
        "Free GPUs",
        "Whole GPUs on which a one-GPU job can start now.",
        or_zero(total("devices", WHOLE, FREE)),
        state="free",
    ),
    stat(
        "Free MIG instances",
        "Of every profile. The other figures here count whole GPUs only.",
        or_zero(total("devices", MIG, FREE)),
        state="free",
    ),
    stat(
        "Utilization",
        "The allocated share of the whole GPUs that are not unavailable.",
        utilization("devices", WHOLE),
        RATIO,
        "allocated",
    ),
    stat(
        "GPUs waited for",
        "Asked for by jobs that would start if there were room. Held, dependent and limited jobs do not count.",
        or_zero(total("pending_devices", WHOLE, RUNNABLE), "pending_jobs"),
    ),
    stat(
        "Unavailable GPUs",
        "Whole GPUs on nodes that take no job. The Nodes dashboard says why.",
        or_zero(total("devices", WHOLE, state("unavailable"))),
        **if_any("unavailable"),
    ),
    stat(
        "Age of data",
        "Time since nodes or jobs were last read, whichever is older, on the stalest chosen cluster.",
        AGE,
        SECONDS,
        decimals=0,
        mappings=[{"type": "value", "options": {"-1": {"text": "recording", "color": "orange"}}}],
        **steps("text", (180, "orange"), (300, "red")),
    ),
]
BY_TYPE = [
    ranking(
        "Free GPUs by type",
        "Whole GPUs on which a one-GPU job can start now.",
        "gpu_type",
        total("devices", WHOLE, FREE, by="gpu_type"),
        state="free",
    ),
    ranking(
        "Utilization by type",
        "The allocated share of each type's usable whole GPUs.",
        "gpu_type",
        utilization("devices", WHOLE, by="gpu_type"),
        RATIO,
        "allocated",
    ),
    ranking(
        "GPUs waited for by type",
        "Runnable demand. `any` is from jobs that name no type, and `unknown` for a type that no node has.",
        "gpu_type",
        total("pending_devices", WHOLE, RUNNABLE, by="gpu_type"),
    ),
    when_empty(
        "Unknown. The scheduler does not say.",
        ranking(
            "Preemptible GPUs by type",
            "Allocated GPUs whose job some other partition or QOS may preempt. A cluster that does not say adds none.",
            "gpu_type",
            total("preemptible_devices", WHOLE, by="gpu_type"),
            state="allocated",
        ),
    ),
]
OVER_TIME = [
    graph(
        "GPUs by state",
        "Every whole GPU is in exactly one state, so the top of the stack is the inventory.",
        {
            "{{state}}": total("devices", WHOLE, by="state"),
            history.BY_STATE: history.worded(history.devices(WHOLE, by="state")),
        },
        stacked=True,
    ),
    graph(
        "Utilization by type over time",
        "The allocated share of each type's usable whole GPUs.",
        {
            "{{gpu_type}}": utilization("devices", WHOLE, by="gpu_type"),
            ALL_TYPES: utilization("devices", WHOLE),
            f"{{{{gpu_type}}}} ({history.MARK})": history.utilization(WHOLE, by="gpu_type"),
        },
        RATIO,
    ),
]
OF_PARTITION = "The allocated share of the usable whole GPUs on a partition's nodes, whichever partition the jobs are in."
PARTITION_UTILIZATION = utilization("partition_devices", WHOLE, by="partition")
BY_PARTITION = [
    ranking("Utilization by partition", OF_PARTITION, "partition", PARTITION_UTILIZATION, RATIO, "allocated"),
    graph(
        "Utilization by partition over time",
        f"{OF_PARTITION} From accounting, a partition has the nodes that it had when `backfill` ran.",
        {
            "{{partition}}": PARTITION_UTILIZATION,
            f"{{{{partition}}}} ({history.MARK})": history.partition_utilization(),
        },
        RATIO,
    ),
]
INVENTORY = table(
    "GPUs by type and state",
    "Whole GPUs. Stranded ones lack CPUs or memory on their node; planned ones are kept for a waiting job.",
    "gpu_type",
    state_columns(total("devices", WHOLE, state("STATE"), by="gpu_type")),
)
SOURCES = stat(
    "Sources",
    "Whether the exporter can read each part of the scheduler, on every chosen cluster.",
    f"min by (source) ({metric('source_up')})",
    label="source",
    mappings=[{"type": "value", "options": UP_OR_DOWN}],
)
# The words would otherwise grow to the height of the table beside them.
SOURCES["options"]["text"] = {"titleSize": 14, "valueSize": 36}
EACH_GAP = "count by (gap, detail) (" + metric("exporter_gap_info", 'gap!="withheld"') + ")"
# Only an exporter that reads its nodes can say that it has no gap.
READS_NODES = metric("source_up", 'source="nodes"') + " == 1"
NO_GAP = f'label_replace(count({READS_NODES}), "gap", "(none)", "", "")'
GAPS = when_empty(
    "unknown",
    table(
        "Gaps",
        "What the exporter has seen and cannot account for, so that some figures are unknown or a bound."
        " `hpc-gpu-exporter check` gives the effect and the remedy of each.",
        "gap, detail",
        [Column("Exporters", f"{EACH_GAP} or on () {NO_GAP}")],
    ),
)

BOARD = board(
    "Overview",
    "How many GPUs are free, how many are in use, where the rest are, and how much is waiting.",
    [
        Line(4, HEADLINES),
        Line(7, BY_TYPE),
        Line(9, OVER_TIME),
        Line(8, BY_PARTITION),
        Line(9, [INVENTORY]),
        Line(6, [SOURCES, GAPS]),
        dcgm.ROW,
    ],
)
