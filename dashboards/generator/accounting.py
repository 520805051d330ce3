"""Where the GPU time went. These are estimates from samples; the `report` command is the invoice."""

from board import DEVICES, GPU_TYPE, Line, board
from panels import HOURS, RATIO, Column, Json, bars, graph, ranking, stat, table
from promql import CHOSEN, counted, observed_hours, share, state, total

KIND = (CHOSEN, 'gpu_type=~"$gpu_type"')
FAILED = 'outcome=~"failed|timeout|out_of_memory|node_failure"'
BY_ACCOUNT = "account_finished_device_seconds_total"
BY_OUTCOME = "finished_device_seconds_total"
OBSERVED = "device_seconds_total"
AT_END = "A run counts in full when it ends."


def finished_hours(name: str, *matchers: str, by: str = "", window: str = "$__range") -> str:
    return counted(name, *KIND, *matchers, by=by, window=window) + " / 3600"


def hours_by(label: str, title: str, name: str = BY_OUTCOME) -> Json:
    about = f"Device-hours of finished runs, for the 15 largest. {AT_END}"
    return ranking(f"Hours by {title}", about, label, f"topk(15, {finished_hours(name, by=label)})", HOURS)


FINISHED = finished_hours(BY_OUTCOME)
HEADLINES = [
    stat(
        "Hours of finished runs",
        f"Device-hours in the chosen range. {AT_END} This is an estimate: bill from `hpc-gpu-exporter report`.",
        FINISHED,
        HOURS,
    ),
    stat(
        "Hours allocated",
        "Device-hours that the exporter saw allocated, running jobs included.",
        observed_hours(OBSERVED, *KIND, state("allocated")),
        HOURS,
        "allocated",
    ),
    stat(
        "Utilization",
        "Allocated time over the time in which devices were not unavailable.",
        share(
            observed_hours(OBSERVED, *KIND, state("allocated")),
            observed_hours(OBSERVED, *KIND, 'state!="unavailable"'),
        ),
        RATIO,
        "allocated",
    ),
    stat(
        "Hours idle while wanted",
        "Device-hours that were free, planned or stranded while runnable jobs could have used them.",
        observed_hours("idle_wanted_device_seconds_total", *KIND),
        HOURS,
    ),
    stat(
        "Hours on failed runs",
        "Runs that failed, timed out, ran out of memory or lost a node. Some time out on purpose, after a checkpoint.",
        f"{finished_hours(BY_OUTCOME, FAILED)} or 0 * {FINISHED}",
        HOURS,
    ),
]
WHO = [
    hours_by("account", "account", BY_ACCOUNT),
    hours_by("partition", "partition"),
    hours_by("gpu_type", "type"),
]
HOW = [
    bars(
        "Hours by state",
        "Device-hours as the exporter saw them. Time in which it did not run is in no state.",
        {"{{state}}": f"sort_desc({observed_hours(OBSERVED, *KIND, by='state')})"},
        HOURS,
    ),
    hours_by("outcome", "outcome"),
]
OVER_TIME = graph(
    "Hours by account over time",
    f"Device-hours in each interval of at least six hours. {AT_END}",
    {"{{account}}": finished_hours(BY_ACCOUNT, by="account", window="$__interval")},
    HOURS,
    stacked=True,
    step="6h",
)
ACCOUNTS = table(
    "Accounts",
    "Hours are those of runs that finished in the chosen range; all time is since the exporter began counting.",
    "account",
    [
        Column("Hours", finished_hours(BY_ACCOUNT, by="account"), HOURS),
        Column(
            "Share",
            f"{finished_hours(BY_ACCOUNT, by='account')} / scalar({finished_hours(BY_ACCOUNT)} > 0) >= 0",
            RATIO,
        ),
        Column("Hours, all time", total(BY_ACCOUNT, *KIND, by="account") + " / 3600", HOURS),
        Column("Allocated now", total("account_allocated_devices", *KIND, by="account")),
    ],
)

BOARD = board(
    "Accounting",
    "GPU-hours by account, partition, type, state and outcome over the chosen range.",
    [Line(4, HEADLINES), Line(9, WHO), Line(8, HOW), Line(8, [OVER_TIME]), Line(9, [ACCOUNTS])],
    [DEVICES, GPU_TYPE],
    period="7d",
)
