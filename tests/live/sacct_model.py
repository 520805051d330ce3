"""What `sacct -P -D` prints of slurmdbd's job table, and random histories for that table.

test_saved_sacct.py checks `sacct` here against the real one.
"""

import dataclasses
import itertools
import random
import time

COLUMNS = (
    "User|Account|Partition|State|Submit|Eligible|Start|End|Elapsed|Suspended|NodeList|AllocTRES|ReqTRES"
)
LONGEST_TASK_LIST = 64
HOUR, DAY = 3600, 86400


@dataclasses.dataclass(frozen=True)
class Record:
    """A row of the job table. A time is 0 until it has come. A suspension that is not over ends at 0."""

    raw_id: int
    job_id: str
    submit: int
    eligible: int
    start: int = 0
    end: int = 0
    state: str = "PENDING"
    suspensions: tuple = ()
    user: str = "alice"
    account: str = "physics"
    partition: str = "gpu"
    nodes: str = "None assigned"
    allocated: str = ""
    requested: str = ""


def date(second, unset="Unknown"):
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second)) if second else unset


def duration(seconds):
    days, rest = divmod(max(seconds, 0), DAY)
    return (f"{days}-" if days else "") + time.strftime("%H:%M:%S", time.gmtime(rest))


def times(record, now, window):
    """Start, End, Elapsed and Suspended. `window` is that of -T, or None."""
    start, end, suspensions = record.start, record.end, record.suspensions
    if window:
        until = min(window[1], now)
        end = min(end or until, until)
        start = max(start, window[0]) if start else end
        # A suspension that is not over is left out.
        suspended = sum(max(min(last, end) - max(first, start), 0) for first, last in suspensions)
    else:
        suspended = sum((last or now) - first for first, last in suspensions)
    elapsed = (end or now) - start - suspended if start else 0
    return [date(start, "None" if end else "Unknown"), date(end), duration(elapsed), duration(suspended)]


def sacct(table, now, window, truncate=False, steps=False, id_column="JobID"):
    lines = [f"{id_column}|{COLUMNS}"]
    for record in sorted(table, key=lambda record: (record.raw_id, record.submit)):
        if not 0 < record.eligible < window[1] or 0 < record.end < window[0]:
            continue
        name = record.job_id if id_column == "JobID" else str(record.raw_id)
        array, _, tasks = name.partition("[")
        if len(tasks) > LONGEST_TASK_LIST:
            name = f"{array}[{tasks[: LONGEST_TASK_LIST - 4]}...]"
        shown = times(record, now, window if truncate else None)
        owner = [record.user, record.account, record.partition]
        held = [record.nodes, record.allocated]
        submitted = [date(record.submit), date(record.eligible)]
        lines.append("|".join([name, *owner, record.state, *submitted, *shown, *held, record.requested]))
        for step in ["batch", "0"] if steps and record.start else []:
            held[1] = ",".join(item for item in held[1].split(",") if not item.startswith("billing"))
            began = [date(record.start)] * 2
            step_owner = ["", record.account, ""]
            lines.append("|".join([f"{name}.{step}", *step_owner, record.state, *began, *shown, *held, ""]))
    return "\n".join(lines) + "\n"


def task_list(tasks):
    runs = [
        [task for _, task in run] for _, run in itertools.groupby(enumerate(tasks), lambda at: at[1] - at[0])
    ]
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def tres(gpu_type, gpus):
    return f"billing={gpus},cpu={gpus},gres/gpu:{gpu_type}={gpus},gres/gpu={gpus},mem=4G,node=1"


class History:
    """Plain jobs and arrays that wait, run, are cancelled, requeued, resized or suspended, from `begin` on."""

    def __init__(self, seed, begin, length):
        self.chance, self.length = random.Random(seed), length
        # Each record as it will end up, and each array with its tasks' starts and the time when it is cancelled.
        self.records, self.arrays = [], []
        self.ids = itertools.count(100, 100)
        for submit in sorted(
            begin + self.chance.randrange(length) for _ in range(self.chance.randint(10, 50))
        ):
            # A script submits several jobs in one second.
            for _ in range(self.chance.choice([1, 1, 1, 3])):
                self.add_job(submit)

    def some_time(self):
        return self.chance.choice([0, 1, 1, 1]) * int(
            self.chance.expovariate(1 / self.chance.choice([60, HOUR, 5 * DAY]))
        )

    def add_job(self, submit):
        chance, job = self.chance, next(self.ids)
        user, gpu_type = chance.choice(["alice", "bob", "carol"]), chance.choice(["a100", "h100"])
        eligible = submit + chance.choice([0, 0, 0, self.some_time()])
        request = tres(gpu_type, chance.choice([2, 4, 8]))
        waiting = Record(job, str(job), submit, eligible, user=user, account=f"{user}lab", requested=request)
        kind = chance.choice(["plain"] * 4 + ["array", "cancelled"])
        if kind == "plain":
            self.add_runs(waiting, eligible + self.some_time(), gpu_type)
        elif kind == "cancelled":
            self.records.append(
                dataclasses.replace(waiting, end=submit + self.some_time(), state="CANCELLED by 0")
            )
        else:
            self.add_array(waiting, gpu_type)

    def add_array(self, waiting, gpu_type):
        chance, job = self.chance, waiting.raw_id
        count = chance.randint(2, 12)
        starts = list(
            itertools.accumulate((self.some_time() // 3 for _ in range(count)), initial=waiting.eligible)
        )[1:]
        cancelled = (chance.choice(starts) + 1) * (chance.random() < 0.15)
        self.arrays.append((waiting, starts, cancelled, chance.choice(["", "", "%3"])))
        for task, start in enumerate(starts):
            if not 0 < cancelled <= start:
                # The last task keeps the array's record.
                raw_id = job if task == count - 1 else job + 1 + task
                self.add_runs(
                    dataclasses.replace(waiting, raw_id=raw_id, job_id=f"{job}_{task}"), start, gpu_type
                )

    def add_runs(self, waiting, start, gpu_type):
        chance, end = self.chance, start + self.some_time()
        state = chance.choice(
            ["COMPLETED"] * 6 + ["FAILED", "TIMEOUT", "CANCELLED by 0", "REQUEUED", "RESIZING"]
        )
        if state in ("REQUEUED", "RESIZING") and end == waiting.submit or "gpu=1," in waiting.requested:
            state = "COMPLETED"
        suspensions = (tuple(sorted(chance.randint(start, end) for _ in range(2))),) * (chance.random() < 0.1)
        held = {"nodes": chance.choice(["n1", "n2", "n3"]), "allocated": waiting.requested}
        self.records.append(
            dataclasses.replace(waiting, start=start, end=end, state=state, suspensions=suspensions, **held)
        )
        if state == "REQUEUED":
            again = dataclasses.replace(waiting, submit=end, eligible=end + 121)
            self.add_runs(again, again.eligible + self.some_time(), gpu_type)
        elif state == "RESIZING":
            smaller = dataclasses.replace(waiting, submit=end, eligible=end, requested=tres(gpu_type, 1))
            self.add_runs(smaller, end, gpu_type)

    def table(self, now):
        """The job table as it is at a moment."""
        table = []
        first_submits = {str(array.raw_id): array.submit for array, *_ in self.arrays}
        for record in (record for record in self.records if record.submit <= now):
            if record.start > now:
                if first_submits.get(record.job_id.partition("_")[0]) == record.submit:
                    continue  # The task is still in its array's record.
                record = dataclasses.replace(record, start=0, nodes="None assigned", allocated="")
            if record.end > now:
                so_far = tuple(
                    (first, last * (last <= now)) for first, last in record.suspensions if first <= now
                )
                state = "SUSPENDED" if any(not last for _, last in so_far) else "RUNNING"
                record = dataclasses.replace(
                    record, end=0, state=state if record.start else "PENDING", suspensions=so_far
                )
            table.append(record)
        for array, starts, cancelled, throttle in self.arrays:
            is_cancelled = 0 < cancelled <= now
            left = [
                task for task, start in enumerate(starts) if start > (cancelled - 1 if is_cancelled else now)
            ]
            if left and array.submit <= now:
                ending = {"end": cancelled, "state": "CANCELLED by 0"} if is_cancelled else {}
                table.append(
                    dataclasses.replace(
                        array, job_id=f"{array.raw_id}_[{task_list(left)}{throttle}]", **ending
                    )
                )
        return table
