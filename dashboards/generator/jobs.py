"""Who holds GPUs, who waits for them, and which jobs leave them idle."""

from board import DEVICES, Line, board
from panels import HOURS, RATIO, Column, Json, graph, needing, ranking, stat, steps, table
from promql import CHOSEN, RANGE, RUNNABLE, TARGET, metric, named, or_zero, share, summed, total

JOB = "cluster, job_id, user, account"
ROW = f"{TARGET}, job_id, user, account, partition, qos"
FOR_JOBS = "--collector.jobs"
FOR_IDLE = f"{FOR_JOBS}, hpc-gpu-jobs.rules.yml and dcgm-exporter"
AT_LEAST = "A device counts only if it is known to be the job's and to do nothing, so there may be more."


def recorded(name: str, *matchers: str) -> str:
    """A series of hpc-gpu-jobs.rules.yml, which has no exporter's `job` or `instance`."""
    return name + "{" + ", ".join(('cluster=~"$cluster"', *matchers)) + "}"


def idle(level: str) -> str:
    return recorded(f"{level}:hpc_gpu_idle_devices:min", CHOSEN)


def idle_hours(level: str, by: str = "") -> str:
    """The rules record a sample a minute."""
    return summed(f"sum_over_time({idle(level)}{RANGE})", by) + " / 60"


def sampled_hours(devices: str) -> str:
    """Device-hours in the range. A step of its own suits any scrape interval, and five minutes keep a month affordable."""
    return f"(sum_over_time(({devices})[$__range:5m]) / 12)"


def top(title: str, about: str, label: str, expression: str, **look: str) -> Json:
    return ranking(title, about, label, f"topk(10, {expression})", **look)


DEVICES_OF_JOBS = total("job_devices", CHOSEN, by=f"{TARGET}, job_id, user, account")
JOBS = f"{DEVICES_OF_JOBS} * on ({TARGET}, job_id) group_left (partition, qos) {metric('job_info')}"
ACTIVITY = recorded("job:hpc_gpu_activity:avg")
# Zero only while some job runs on a node that is measured.
OR_ZERO = (
    f" or 0 * count({recorded('job_node:hpc_gpu_devices:sum')}"
    f" and on (cluster, node) {recorded('node:hpc_gpu_measured_devices:count')})"
)
IDLE_NOW = summed(idle("account")) + OR_ZERO


def for_each_job(expression: str) -> str:
    return f"{expression} * on ({JOB}) group_right () group by ({ROW}) ({JOBS})"


HEADLINES = [
    needing(
        FOR_JOBS,
        stat(
            "Running jobs",
            "Jobs that hold ${devices:text}.",
            or_zero(f"count({DEVICES_OF_JOBS})", "job_devices"),
        ),
    ),
    needing(
        FOR_IDLE,
        stat(
            "Idle in jobs now",
            f"Devices that jobs hold, under 5% activity for ten minutes. {AT_LEAST}",
            IDLE_NOW,
            **steps("text", (1, "orange")),
        ),
    ),
    needing(
        FOR_IDLE,
        stat(
            "Idle hours in jobs",
            f"Device-hours in the chosen range. {AT_LEAST}",
            idle_hours("account") + OR_ZERO,
            HOURS,
        ),
    ),
    needing(
        FOR_IDLE,
        stat(
            "Activity known for",
            "The share of held devices whose job has an activity. Jobs that share a node have one only with"
            " --gpu-numbering, or with dcgm-exporter's `hpc_job` label.",
            share(f"(sum({DEVICES_OF_JOBS} and on ({JOB}) {ACTIVITY}){OR_ZERO})", summed(DEVICES_OF_JOBS)),
            RATIO,
        ),
    ),
]
WASTE = [
    needing(
        FOR_IDLE,
        top(
            f"Idle hours by {level}",
            f"Device-hours in the chosen range, for the 10 largest. {AT_LEAST}",
            level,
            named(idle_hours(level, level), level),
            unit=HOURS,
        ),
    )
    for level in ("user", "account")
]
IDLE_OVER_TIME = needing(FOR_IDLE, graph("Idle in jobs over time", AT_LEAST, {"idle": IDLE_NOW}))
# A minute with 100 devices must weigh 100 times as much as a minute with one.
MEAN, WEIGHT = (recorded(f"account:hpc_gpu_{name}") for name in ("activity:avg", "measured_devices:sum"))
BUSY_HOURS = sampled_hours(summed(f"{MEAN} * {WEIGHT}", "account"))
MEASURED_HOURS = sampled_hours(summed(f"{WEIGHT} and {MEAN}", "account"))
# Like the rules, this counts every kind of device, and counts it once however many exporters there are.
HELD = summed(recorded("hpc_gpu_account_allocated_devices", 'mig_profile=~".*"'), f"{TARGET}, account")
HELD_HOURS = sampled_hours(summed(f"max by (cluster, account) ({HELD})", "account"))
ACCOUNTS = needing(
    FOR_IDLE,
    table(
        "Activity by account",
        "Mean activity is over the chosen range, and each device counts for as long as its activity was known."
        " Known for is that time as a share of all that the account held. Both take whole GPUs and MIG instances"
        " alike. Idle hours are those of the chosen devices, and are blank for none and for unknown.",
        "account",
        [
            Column("Idle hours", named(idle_hours("account", "account")), HOURS),
            Column("Mean activity", named(share(BUSY_HOURS, MEASURED_HOURS)), RATIO),
            # The rules see a job for up to a minute after the exporter does.
            Column("Known for", named(f"clamp_max({share(MEASURED_HOURS, HELD_HOURS)}, 1)"), RATIO),
        ],
    ),
)
WHO = [
    needing(
        f"--collector.users or {FOR_JOBS}",
        top(
            "Who holds most",
            "Devices of each user's running jobs, for the 10 largest.",
            "user",
            f"{total('user_allocated_devices', CHOSEN, by='user')} or {summed(DEVICES_OF_JOBS, 'user')}",
            state="allocated",
        ),
    ),
    needing(
        "--collector.users",
        top(
            "Who waits most, in device-hours",
            "Device-hours that each user's runnable jobs waited in the chosen range, for the 10 largest."
            " A job that waits two hours for four devices counts 8.",
            "user",
            sampled_hours(total("user_pending_devices", CHOSEN, RUNNABLE, by="user")) + " > 0",
            unit=HOURS,
        ),
    ),
    needing(
        "a scheduler with QOS",
        top(
            "Held by QOS",
            "Devices of the running jobs of each QOS, for the 10 largest.",
            "qos",
            total("qos_allocated_devices", CHOSEN, by="qos"),
            state="allocated",
        ),
    ),
]
RUNNING = needing(
    FOR_JOBS,
    table(
        "Running jobs and their activity",
        f"Activity is the mean over the job's devices now. It and Idle need {FOR_IDLE}. Idle is blank for none"
        " and for unknown.",
        ROW,
        [
            Column("Idle", for_each_job(summed(idle("job"), JOB))),
            Column("Allocated", JOBS),
            Column("Activity", for_each_job(ACTIVITY), RATIO),
        ],
    ),
)

BOARD = board(
    "Jobs and users",
    "Who holds GPUs, who waits for them, and which jobs hold GPUs that do nothing.",
    [
        Line(4, HEADLINES),
        Line(9, [*WASTE, IDLE_OVER_TIME]),
        Line(9, [ACCOUNTS]),
        Line(9, WHO),
        Line(14, [RUNNING]),
    ],
    [DEVICES],
)
