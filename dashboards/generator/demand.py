"""What waits, why, and for how long."""

from board import DEVICES, Line, board
from panels import (
    ALL_TYPES,
    DATE,
    HOURS,
    RATIO,
    SECONDS,
    Column,
    bars,
    graph,
    if_any,
    ranking,
    stat,
    steps,
    table,
)
from promql import (
    BLOCKED,
    CHOSEN,
    RANGE,
    RUNNABLE,
    STEP,
    TARGET,
    USABLE,
    counted,
    metric,
    or_zero,
    share,
    since,
    state,
    total,
    unless_withheld,
)

PARTITION = f"{TARGET}, partition"
RESERVATION = f"{TARGET}, reservation"
LONGEST_WAITS = since(metric("partition_oldest_runnable_timestamp_seconds"))
BY_CAUSE = "idle_wanted_cause_devices"
JOB_SIZES = ("1", "2-4", "5-8", "9-64", "65+")
QUANTILES = {"Median wait": 0.5, "90th percentile": 0.9, "99th percentile": 0.99}


def pending(*matchers: str, by: str = "") -> str:
    return total("pending_devices", CHOSEN, *matchers, by=by)


def against_capacity(by: str = "") -> str:
    return share(pending(RUNNABLE, by=by), total("devices", CHOSEN, USABLE, by=by))


def wait(quantile: float, by: str = "le", window: str = RANGE) -> str:
    buckets = counted("job_wait_seconds_bucket", CHOSEN, by=by, window=window)
    # The comparison drops the NaN of a period in which no job finished.
    return f"histogram_quantile({quantile}, {buckets}) >= 0"


def in_partition(name: str, matcher: str) -> str:
    return total(name, CHOSEN, matcher, by=PARTITION)


def in_reservation(matcher: str) -> str:
    return total("reservation_devices", CHOSEN, matcher, by=RESERVATION)


def reservation_time(edge: str) -> str:
    return "1000 * " + total(f"reservation_{edge}_timestamp_seconds", by=f"{RESERVATION}, kind")


HEADLINES = [
    stat(
        "${devices:text} waited for",
        "Runnable demand: jobs that would start if there were room. Requests for any type count as GPUs.",
        or_zero(pending(RUNNABLE), "pending_jobs"),
    ),
    stat(
        "Demand against capacity",
        "Runnable demand over usable devices. At 100% the queue would fill the cluster once.",
        against_capacity(),
        RATIO,
        **steps("text", (3, "orange")),
    ),
    stat(
        "${devices:text} held back",
        "Asked for by jobs that are held, limited, dependent or otherwise not runnable.",
        or_zero(pending(BLOCKED), "pending_jobs"),
    ),
    stat(
        "Free while wanted",
        "Devices that a waiting job fits on now. A few come and go; a lasting number is the scheduler's fault.",
        or_zero(total(BY_CAUSE, CHOSEN, 'cause="fits"'), BY_CAUSE),
        **if_any("free"),
    ),
    stat(
        "Longest wait now",
        "How long the oldest runnable job has been eligible, whether for GPUs or MIG instances.",
        unless_withheld("partitions", or_zero(f"max({LONGEST_WAITS})", "pending_jobs")),
        SECONDS,
    ),
]
BREAKDOWNS = [
    ranking(
        "Waited for by type",
        "Runnable demand. `any` is from jobs that name no type.",
        "gpu_type",
        pending(RUNNABLE, by="gpu_type"),
    ),
    ranking(
        "Pending by reason",
        "All pending devices. Only `resources` and `priority` are runnable.",
        "reason",
        pending(by="reason"),
    ),
    bars(
        "Waited for by job size",
        "Runnable demand in devices, by the number that each job needs.",
        {f"jobs of {size}": total("runnable_devices", CHOSEN, f'job_size="{size}"') for size in JOB_SIZES},
    ),
]
QUEUE = [
    graph(
        "Pending by reason over time",
        "Devices that pending jobs ask for.",
        {"{{reason}}": pending(by="reason")},
        stacked=True,
    ),
    graph(
        "Demand against capacity by type",
        "Runnable demand over usable devices. Requests that name no type count only in `all types`.",
        {"{{gpu_type}}": against_capacity("gpu_type"), ALL_TYPES: against_capacity()},
        RATIO,
    ),
]
CAUSES = [
    ranking(
        "Idle hours by cause",
        "Device-hours in the chosen range that runnable jobs wanted, by what kept those jobs off them.",
        "cause",
        counted("idle_wanted_cause_device_seconds_total", CHOSEN, by="cause") + " / 3600",
        HOURS,
    ),
    graph(
        "Idle while wanted, by cause",
        "The node is `exclusive` or lacks `cpus` or `memory`; too few are together (`fragmented`); a reservation"
        " comes first (`time`); they are kept for an earlier job (`backfill`); or a waiting job `fits`.",
        {"{{cause}}": total(BY_CAUSE, CHOSEN, by="cause")},
        stacked=True,
    ),
]
COST = [
    graph(
        "Idle while wanted",
        "Idle devices that runnable jobs may use. `planned` is ordinary backfill.",
        {"{{state}}": total("idle_wanted_devices", CHOSEN, by="state")},
        stacked=True,
    ),
    graph(
        "Wait before start",
        "From eligible to started, for runs that finished in each interval. Needs accounting.",
        {name: wait(quantile, window=STEP) for name, quantile in QUANTILES.items()},
        SECONDS,
        step="1h",
    ),
    ranking(
        "Wait by type",
        "The median, from eligible to started, for runs that finished in the chosen range. Needs accounting.",
        "gpu_type",
        wait(0.5, "gpu_type, le"),
        SECONDS,
    ),
]
PARTITIONS = table(
    "Partitions",
    "Partitions share nodes and jobs, so do not add up the rows. The median and 90th percentile are the"
    " waits of runs that finished in the chosen range.",
    PARTITION,
    [
        Column("Waited for", in_partition("partition_pending_devices", RUNNABLE)),
        Column("Held back", in_partition("partition_pending_devices", BLOCKED)),
        Column("Usable", in_partition("partition_devices", USABLE)),
        Column("Free", in_partition("partition_devices", state("free"))),
        Column("Longest wait now", f"max by ({PARTITION}) ({LONGEST_WAITS})", SECONDS),
        *(
            Column(name, wait(QUANTILES[name], f"{PARTITION}, le"), SECONDS)
            for name in ("Median wait", "90th percentile")
        ),
    ],
)
RESERVATIONS = table(
    "Reservations",
    "Present and future ones. Reserved devices are those that the reservation holds and nobody uses.",
    f"{RESERVATION}, kind",
    [
        Column("Reserved", in_reservation(state("reserved"))),
        Column("Allocated", in_reservation(state("allocated"))),
        Column("Unavailable", in_reservation(state("unavailable"))),
        Column("Idle share", share(in_reservation(state("reserved")), in_reservation(USABLE)), RATIO),
        Column("Start", reservation_time("start"), DATE),
        Column("End", reservation_time("end"), DATE),
    ],
)

BOARD = board(
    "Demand",
    "What waits for GPUs and why, how that compares with capacity, and what stands idle meanwhile.",
    [
        Line(4, HEADLINES),
        Line(8, BREAKDOWNS),
        Line(8, QUEUE),
        Line(8, CAUSES),
        Line(8, COST),
        Line(10, [PARTITIONS]),
        Line(7, [RESERVATIONS]),
    ],
    [DEVICES],
)
