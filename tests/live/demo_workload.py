"""The demo's cluster, and two months of generated jobs: H100s are short, A100s are busy, and L40Ss lie idle.

Times are seconds from the recording, so the past is negative.
"""

import collections
import dataclasses
import heapq
import random

HOUR, DAY = 3600, 86400
# Tuesday, 29 December 2026. It is fixed, so that a new recording has the same jobs as the examples in the docs.
CLOCK = 1_798_518_827
BEGINNING = -61 * DAY
CPUS, MEMORY_MIB = 64, 512_000

# The partition and the devices of each node.
NODES = (
    {f"gpu-a{n:02}": ("gpu", {"a100": 4}) for n in range(1, 13)}
    | {f"gpu-h{n:02}": ("large", {"h100": 8}) for n in range(1, 4)}
    | {f"gpu-l{n:02}": ("viz", {"l40s": 4}) for n in range(1, 11)}
    | {f"gpu-m{n:02}": ("mig", {"1g.10gb": 7, "3g.40gb": 2}) for n in range(1, 3)}
)
PARTITIONS = {gpu_type: partition for partition, devices in NODES.values() for gpu_type in devices}
LONGEST_HOURS = {"gpu": 72, "large": 72, "viz": 48, "mig": 12}
CPUS_A_DEVICE = {"a100": 12, "h100": 8, "l40s": 8, "1g.10gb": 4, "3g.40gb": 8}
MIB_A_CPU = 4000

Outage = collections.namedtuple("Outage", "nodes start end state reason")
# One that ends after the recording still holds.
OUTAGES = [
    Outage(["gpu-a03"], -47 * DAY, -44 * DAY, "DRAIN", "ECC errors on GPU 1"),
    Outage(["gpu-h02"], -19 * DAY, -17 * DAY, "DRAIN", "NVLink errors"),
    Outage(["gpu-l07", "gpu-l08"], -12 * DAY, DAY, "POWER_DOWN", ""),
    Outage(["gpu-a07"], -4 * DAY, DAY, "DRAIN", "GPU 2 has fallen off the bus (Xid 79)"),
]
MAINTENANCE = Outage(list(NODES), -33 * DAY, -33 * DAY + 10 * HOUR, "", "firmware")
COURSE = Outage(["gpu-l09", "gpu-l10"], -5 * HOUR, 3 * DAY, "", "ml-course")
# Left to the jobs that record_demo.py adds.
SPARED = Outage(["gpu-l05", "gpu-l06"], -10 * HOUR, DAY, "", "")

# Jobs a day at the beginning and at the end, their median hours, and the weights of their sizes and accounts.
Demand = collections.namedtuple("Demand", "rates hours sizes accounts")
DEMAND = {
    "a100": Demand(
        (22, 23),
        15,
        {1: 5, 2: 3, 4: 2, 8: 0.3},
        {"physics": 5, "materials": 4, "biochem": 4, "climate": 3, "astro": 2, "genomics": 2, "vision": 1},
    ),
    "h100": Demand(
        (6, 9),
        16,
        {1: 1, 2: 2, 4: 4, 8: 1.5},
        {"language": 6, "vision": 5, "robotics": 2, "biochem": 1},
    ),
    "l40s": Demand((8, 7), 7, {1: 6, 2: 2, 4: 0.5}, {"radiology": 4, "robotics": 3, "astro": 1}),
    "1g.10gb": Demand((10, 11), 9, {1: 1}, {"radiology": 2, "language": 2, "genomics": 2, "physics": 1}),
    "3g.40gb": Demand((5, 5), 8, {1: 1}, {"vision": 2, "genomics": 1, "climate": 1}),
}
DEPARTMENTS = {
    "computing": ["language", "robotics", "vision"],
    "medicine": ["biochem", "genomics", "radiology"],
    "science": ["astro", "climate", "materials", "physics"],
}
ACCOUNTS = sorted(account for accounts in DEPARTMENTS.values() for account in accounts)
USERS = {f"{account}{n}": account for account in ACCOUNTS for n in (1, 2, 3)}
OUTCOMES = {"COMPLETED": 78, "FAILED": 9, "TIMEOUT": 6, "CANCELLED": 5, "OUT_OF_MEMORY": 2}
SCAVENGER_SHARE = 0.15
# The share of jobs that leave their GPUs unused, and the same share again only holds memory.
IDLE_SHARES = collections.defaultdict(lambda: 0.02, materials2=0.3, radiology1=0.15, language3=0.1)


@dataclasses.dataclass
class Job:
    user: str
    gpu_type: str
    count: int
    submit: int
    seconds: int
    limit_hours: int
    outcome: str
    start: int | None = None
    nodes: list[str] = dataclasses.field(default_factory=list)
    qos: str = "normal"
    # The highest samples of each GPU.
    percent: int = 0
    mib: int = 0

    @property
    def node_count(self):
        return 2 if (self.gpu_type, self.count) == ("a100", 8) else 1

    @property
    def cpus(self):
        return self.count * CPUS_A_DEVICE[self.gpu_type]


def pick(dice, weights):
    return dice.choices(list(weights), list(weights.values()))[0]


def submissions(dice):
    """Most come on working days, in the daytime."""
    for hour in range(BEGINNING + HOUR, -HOUR, HOUR):
        is_weekend = ((CLOCK + hour) // DAY + 3) % 7 >= 5
        pace = (0.75 if is_weekend else 1.1) * (1.6 if 8 <= (CLOCK + hour) % DAY // HOUR < 20 else 0.4)
        for gpu_type, demand in DEMAND.items():
            rate = demand.rates[1] + (demand.rates[0] - demand.rates[1]) * hour / BEGINNING
            for _ in range(sum(dice.random() < rate * pace / 24 / 6 for _ in range(6))):
                longest = LONGEST_HOURS[PARTITIONS[gpu_type]]
                hours = min(dice.lognormvariate(0, 0.7) * demand.hours, longest - 0.5)
                limit = next(limit for limit in (4, 8, 12, 24, 48, 72) if limit > hours)
                outcome = pick(dice, OUTCOMES)
                hours = {"TIMEOUT": limit, "FAILED": hours * dice.random() ** 3}.get(outcome, hours)
                user = pick(dice, demand.accounts) + pick(dice, {"1": 3, "2": 2, "3": 1})
                size, submit = pick(dice, demand.sizes), hour + dice.randrange(HOUR)
                yield Job(user, gpu_type, size, submit, 5 + int(hours * HOUR), limit, outcome)


def place(job, now, free):
    """The fullest nodes that have room, and stay in service for as long as the job runs."""
    closed = {
        node
        for outage in (*OUTAGES, MAINTENANCE, COURSE, SPARED)
        if outage.start < now + job.seconds and now < outage.end
        for node in outage.nodes
    }
    each = job.count // job.node_count
    fitting = [node for node in NODES if node not in closed and free[node].get(job.gpu_type, 0) >= each]
    chosen = sorted(fitting, key=lambda node: free[node][job.gpu_type])[: job.node_count]
    return sorted(chosen) if len(chosen) == job.node_count else []


def draw_qos_and_samples(dice, job):
    if dice.random() < SCAVENGER_SHARE:
        job.qos = "scavenger"
        job.outcome = job.outcome.replace("CANCELLED", "PREEMPTED")
    use = dice.random() / IDLE_SHARES[job.user]
    job.mib = dice.randrange(1, 9) * 1000 if use > 1 else 0
    job.percent = dice.randint(40, 100) if use > 2 and PARTITIONS[job.gpu_type] != "mig" else 0


def history(seed=1):
    """Every job in the order of submission. A job may pass another that has waited for less than a day."""
    dice = random.Random(seed)
    wishes = sorted(submissions(dice), key=lambda job: job.submit)
    free = {node: dict(devices) for node, (_, devices) in NODES.items()}
    moments = sorted([job.submit for job in wishes] + [outage.end for outage in (*OUTAGES, MAINTENANCE)])
    coming, jobs, waiting, running = collections.deque(wishes), [], [], []

    def hand_out(job, sign):
        for node in job.nodes:
            free[node][job.gpu_type] -= sign * job.count // job.node_count

    while (now := heapq.heappop(moments)) < -600:
        while coming and coming[0].submit <= now:
            job = coming.popleft()
            # People who see a long queue do not join it.
            if sum(other.gpu_type == job.gpu_type for other in waiting) < 12:
                waiting.append(job)
                jobs.append(job)
        for job in [job for job in running if job.start + job.seconds <= now]:
            running.remove(job)
            hand_out(job, -1)
        blocked = set()
        for job in list(waiting):
            job.nodes = [] if job.gpu_type in blocked else place(job, now, free)
            if job.nodes:
                # The scheduler takes a moment.
                job.start = now + dice.randint(1, 30)
                hand_out(job, 1)
                waiting.remove(job)
                running.append(job)
                heapq.heappush(moments, job.start + job.seconds)
            elif now - job.submit > DAY:
                blocked.add(job.gpu_type)
    for job in jobs:
        draw_qos_and_samples(dice, job)
    return jobs
