"""Where the GPU time went. These are estimates from samples; the `report` command is the invoice."""

import history
from board import DEVICES, GPU_TYPE, Line, board
from panels import HOURS, RATIO, Column, Json, bars, graph, ranking, stat, steps, table, with_history
from promql import (
    CHOSEN,
    RANGE,
    STEP,
    TARGET,
    USABLE,
    counted,
    metric,
    named,
    share,
    state,
    summed,
    total,
    unless_withheld,
)

TYPE = 'gpu_type=~"$gpu_type"'
KIND = (CHOSEN, TYPE)
# Accounting did not say whether these were whole GPUs or MIG instances, so they count as neither.
UNSIZED = 'mig_profile="unknown"'
READABLE = metric("source_up", 'source="accounting"') + " == 1"
# As in docs/recipes.md.
FAILED = 'outcome=~"failed|out_of_memory|node_failure"'
BY_ACCOUNT = "account_finished_device_seconds_total"
BY_OUTCOME = "finished_device_seconds_total"
OBSERVED = "device_seconds_total"
AT_END = "A run counts in full when it ends."


def hours(name: str, *matchers: str, by: str = "", window: str = RANGE) -> str:
    return counted(name, *KIND, *matchers, by=by, window=window) + " / 3600"


def utilization(name: str) -> str:
    return share(hours(name, state("allocated")), hours(name, USABLE))


def or_none_finished(expression: str) -> str:
    """Zero where no run matches, but unknown while accounting cannot be read."""
    return unless_withheld("partitions", f"{expression} or 0 * sum({READABLE})")


def largest(label: str, title: str, expression: str = "") -> Json:
    about = f"Device-hours of finished runs, for the 10 largest. {AT_END}"
    return ranking(
        f"Hours by {title}", about, label, f"topk(10, {expression or hours(BY_OUTCOME, by=label)})", HOURS
    )


def samples(of: str) -> str:
    return f"max(count_over_time({metric(history.SECONDS, *KIND, state(of))}{RANGE}))"


# Where the capacity is unknown, the history has only `allocated`.
CAPACITY_KNOWN = f"{samples('idle')} >= {samples('allocated')}"
ACCOUNT_HOURS = named(hours(BY_ACCOUNT, by="account"))
HEADLINES = [
    stat(
        "Hours of finished runs",
        f"Device-hours in the chosen range. {AT_END} This is an estimate: bill from `hpc-gpu-exporter report`.",
        or_none_finished(hours(BY_OUTCOME)),
        HOURS,
    ),
    with_history(
        stat(
            "Hours allocated",
            "Device-hours that the exporter saw allocated, running jobs included.",
            hours(OBSERVED, state("allocated")),
            HOURS,
            "allocated",
        ),
        hours(history.SECONDS, state("allocated")),
    ),
    with_history(
        stat(
            "Utilization",
            "Allocated time over the time in which devices were not unavailable.",
            utilization(OBSERVED),
            RATIO,
            "allocated",
        ),
        f"{utilization(history.SECONDS)} and {CAPACITY_KNOWN}",
    ),
    stat(
        "Hours idle while wanted",
        "Device-hours that were free, planned or stranded while runnable jobs could have used them.",
        hours("idle_wanted_device_seconds_total"),
        HOURS,
    ),
    stat(
        "Hours on failed runs",
        "The outcomes `failed`, `out_of_memory` and `node_failure`. Timeouts are left out, as many runs end so on"
        " purpose, after a checkpoint. Hours by outcome has them.",
        or_none_finished(hours(BY_OUTCOME, FAILED)),
        HOURS,
    ),
    stat(
        "Hours of unknown size",
        "Runs for which accounting does not tell whole GPUs from MIG instances. They are in neither's hours.",
        or_none_finished(counted(BY_OUTCOME, UNSIZED) + " / 3600"),
        HOURS,
        **steps("text", (0.05, "orange")),
    ),
]
ACCOUNT = f"{TARGET}, account"
EACH_ACCOUNT = hours(BY_ACCOUNT, by=ACCOUNT)
# For some minutes after an account has moved, it is in two departments.
DEPARTMENTS = f"topk by ({ACCOUNT}) (1, group by ({ACCOUNT}, department) ({metric('account_info')}))"
WITH_DEPARTMENT = f"{EACH_ACCOUNT} * on ({ACCOUNT}) group_left (department) {DEPARTMENTS}"
DEPARTMENT_HOURS = summed(f"{WITH_DEPARTMENT} or on ({ACCOUNT}) {EACH_ACCOUNT}", "department")
WHO = [
    largest(
        "department",
        "department",
        f"{named(DEPARTMENT_HOURS, 'department')} and on () {metric('account_info')}",
    ),
    largest("account", "account", ACCOUNT_HOURS),
    largest("partition", "partition"),
]
HOW = [
    bars(
        "Hours by state",
        "Device-hours as the exporter saw them. Time in which it did not run is in no state.",
        {
            "{{state}}": f"sort_desc({hours(OBSERVED, by='state')})",
            history.BY_STATE: f"sort_desc({history.worded(hours(history.SECONDS, by='state'))})",
        },
        HOURS,
    ),
    largest("gpu_type", "type"),
    largest("outcome", "outcome"),
]
# `@ end()` would be rounded down to the step.
AT_RANGE_END = RANGE + " @ ${__to:date:seconds}"
LARGEST_ACCOUNTS = f"topk(10, {counted(BY_ACCOUNT, *KIND, by='account', window=AT_RANGE_END)})"
OVER_TIME = graph(
    "Hours by account over time",
    f"Device-hours in each interval of at least six hours, for the range's 10 largest accounts. {AT_END}",
    {"{{account}}": named(hours(BY_ACCOUNT, by="account", window=STEP) + f" and {LARGEST_ACCOUNTS}")},
    HOURS,
    stacked=True,
    step="6h",
)
ACCOUNTS = table(
    "Accounts",
    "Hours are those of runs that finished in the chosen range. The counter holds either the history or"
    " the time since the exporter began counting, whichever the range ends in.",
    "account",
    [
        Column("Hours", ACCOUNT_HOURS, HOURS),
        Column(
            "Share",
            f"{ACCOUNT_HOURS} / scalar({hours(BY_ACCOUNT)} > 0) >= 0",
            RATIO,
        ),
        Column("Hours on the counter", named(total(BY_ACCOUNT, *KIND, by="account")) + " / 3600", HOURS),
        Column("Allocated now", named(total("account_allocated_devices", *KIND, by="account"))),
    ],
)

KINDS = table(
    "Hours by type and MIG profile",
    "Whole GPUs, MIG instances and runs of unknown size together, each on rows of their own.",
    "gpu_type, mig_profile",
    [Column("Hours", counted(BY_OUTCOME, TYPE, by="gpu_type, mig_profile") + " / 3600", HOURS)],
)

BOARD = board(
    "Accounting",
    "GPU-hours by department, account, partition, type, state and outcome over the chosen range.",
    [Line(4, HEADLINES), Line(9, WHO), Line(10, HOW), Line(8, [OVER_TIME]), Line(9, [ACCOUNTS, KINDS])],
    [DEVICES, GPU_TYPE],
    period="7d",
)
