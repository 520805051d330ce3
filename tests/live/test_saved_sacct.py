"""Files that were saved from `sacct` for windows that overlap give the report of one whole file."""

import collections
import itertools
import json
import os
import pathlib
import random
import subprocess
import tempfile
import time
import unittest

from sacct_model import COLUMNS, DAY, History, Record, sacct, task_list
from slurm_lab import EXPORTER
from slurm_site import RUNNING, Node, Site
from support import wait_for

BEGIN, LENGTH = 1_772_323_200, 75 * DAY  # from March 2026
FIRST_SEED, LAST_SEED = map(int, os.environ.get("HISTORIES", "1-150").split("-"))
REPORTS = {
    "bill": ["--by=account,user,type,outcome,size,month", "--price=a100=1.37,h100=4.01"],
    "waits": ["--waits", "--by=type,user,month"],
    "states": ["--by=week", "--capacity=a100=16,h100=8"],
}
Report = collections.namedtuple("Report", "status rows totals gaps")


def report(texts, since, until, flags):
    with tempfile.TemporaryDirectory() as folder:
        paths = [pathlib.Path(folder, f"{number}.txt") for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        command = [
            EXPORTER,
            "report",
            "--format=json",
            f"--since=@{since}",
            f"--until=@{until}",
            *flags,
            *paths,
        ]
        done = subprocess.run(command, env={"TZ": "UTC"}, capture_output=True, text=True, check=False)
    if not done.stdout:
        raise AssertionError(done.stderr)
    printed = json.loads(done.stdout)
    return Report(done.returncode, printed["rows"], printed["totals"], printed["gaps"])


def random_files(history, chance, now, id_columns):
    """Windows that cover the history. Each is saved before its end, at its end or later."""
    borders = sorted(chance.randrange(BEGIN, now) for _ in range(chance.randint(1, 5)))
    borders = [border - border % chance.choice([1, DAY]) for border in borders]
    files = []
    for first, last in itertools.pairwise([BEGIN, *sorted(borders), now]):
        since = max(first - chance.choice([0, 0, chance.randrange(20 * DAY), LENGTH]), BEGIN)
        saved = chance.choice([last, now, chance.randint(last, now)])
        until = last + chance.choice([0, 0, chance.randrange(20 * DAY)]) + (last == now)
        options = {"truncate": chance.random() < 0.5, "steps": chance.random() < 0.5}
        id_column = chance.choice(id_columns)
        files.append(sacct(history.table(saved), saved, (since, until), id_column=id_column, **options))
    chance.shuffle(files)
    return files


class RandomHistories(unittest.TestCase):
    def test_windows_give_the_report_of_one_whole_file_or_say_why_not(self):
        results = {name: collections.Counter() for name in REPORTS}
        for seed in range(FIRST_SEED, LAST_SEED + 1):
            history, chance, now = History(seed, BEGIN, LENGTH), random.Random(-seed), BEGIN + LENGTH
            id_columns = chance.choice([["JobID"], ["JobIDRaw"], ["JobID", "JobIDRaw"]])
            whole = sacct(history.table(now), now, (BEGIN, now + 1), id_column=id_columns[0])
            files = random_files(history, chance, now, id_columns)
            period = chance.choice([(BEGIN, now), sorted(chance.sample(range(BEGIN, now), 2))])
            for name, flags in REPORTS.items():
                with self.subTest(seed=seed, report=name):
                    expected = report([whole], *period, flags)
                    if name == "bill":
                        self.assertEqual(expected.status, 0, expected.gaps)
                        self.assertEqual(expected.totals[0]["seconds"]["gpu"], gpu_seconds(history, *period))
                    results[name][self.judge(report(files, *period, flags), expected, name)] += 1
        print(results)
        for name, counts in results.items():
            self.assertGreaterEqual(counts["equal"], 0.9 * (LAST_SEED - FIRST_SEED + 1), name)

    def judge(self, found, expected, name):
        if found[:3] == expected[:3]:
            return "equal"
        causes = {gap["detail"] for gap in found.gaps if gap["gap"] == "records" and gap["remedy"]}
        if found.status == 1 and causes:
            return "exit 1"
        # With only JobIDRaw, nothing tells an array that never started from a job. A note says so.
        self.assertTrue(name != "bill" and "array_tasks" in causes, f"{found}\n{expected}")
        return "array taken for a job"


def gpu_seconds(history, since, until):
    runs = (record for record in history.records if record.start)
    return sum(
        max(min(run.end, until) - max(run.start, since), 0)
        * int(run.allocated.split("gres/gpu=")[1].split(",")[0])
        for run in runs
    )


class RealSacct(unittest.TestCase):
    """A minute of jobs on a real Slurm, with files saved on the way."""

    @classmethod
    def setUpClass(cls):
        nodes = {"n1": Node(), "n2": Node(gpus=8), "n3": Node(gpus=8)}
        partitions = {"gpu": (["n1"], "Default=YES"), "wide": (["n2", "n3"], "")}
        site = cls.site = Site(cls.addClassCleanup, nodes, partitions, {"SchedulerParameters": RUNNING})
        cls.begin, cls.files, cls.chance = int(time.time()), [], random.Random(1)
        cls.saved_until = cls.begin

        site.submit("--gres=gpu:a100:4", "--array=1-3", seconds=3)
        throttled = site.submit("--gres=gpu:a100:4", "--array=1-6%2", "--nice=1000")
        later = site.submit("--gres=gpu:a100:1", "--begin=now+600")
        resumed, suspended, requeued = (site.submit("-p", "wide", "--gres=gpu:a100:1") for _ in range(3))
        resized = site.submit("-p", "wide", "-N2", "--gres=gpu:a100:1")
        site.await_state(resized, "RUNNING")
        for commands in [
            [f"scontrol suspend {resumed},{suspended}", "sleep 1", f"scancel {suspended}"],
            [f"scontrol resume {resumed}", f"scontrol requeue {requeued}", f"scancel {later}"],
            [f"scontrol update job={resized} NumNodes=1"],
            [],
            [f"scancel {throttled}", "scancel --user=alice"],
        ]:
            time.sleep(2)
            cls.save()
            time.sleep(1)
            site.run("sh", "-ec", "\n".join(["cd /tmp", *commands]))
        ends = ["sacct", "-aXD", f"-Suts{cls.begin}", "-Enow+1day", "-o", "End"]
        wait_for("the records", lambda: "Unknown" not in site.run(*ends))
        time.sleep(2)
        cls.save()
        cls.end = cls.saved_until

    @classmethod
    def sacct(cls, window, truncate=False, steps=False, id_column="JobID"):
        flags = [f"-Suts{window[0]}", f"-Euts{window[1]}", *["-T"] * truncate, *["-X"] * (not steps)]
        return cls.site.run(
            "env", "TZ=UTC", "sacct", "-aPD", *flags, "-o", f"{id_column},{COLUMNS.replace('|', ',')}"
        )

    @classmethod
    def save(cls):
        """Saves the time since the last call in each form."""
        window = (cls.saved_until - cls.chance.choice([0, 2]), int(time.time()))
        forms = itertools.product([False, True], [False, True], ["JobID", "JobIDRaw"])
        cls.files.append([cls.sacct(window, *form) for form in forms])
        cls.saved_until = window[1]

    def test_files_that_were_saved_on_the_way_give_the_report_of_one_whole_file(self):
        whole, period = self.sacct((self.begin, self.end)), (self.begin, self.end)
        for name, flags in REPORTS.items():
            expected = report([whole], *period, flags)
            self.assertEqual(expected.status, 0, expected.gaps)
            for _ in range(10):
                # The last file names the tasks, as JobIDRaw does not count those that were cancelled.
                files = [*map(self.chance.choice, self.files), self.files[-1][0], self.files[-2][0]]
                self.chance.shuffle(files)
                self.assertEqual(report(files, *period, flags)[:3], expected[:3], "\n".join([name, *files]))

    def table(self):
        """slurmdbd's own tables, with the names that only sacct can give."""

        def select(query):
            rows = self.site.run("mariadb", "-NB", "slurm_acct_db", "-e", f"SELECT {query}")
            return [row.split("\t") for row in rows.splitlines()]

        suspensions = collections.defaultdict(list)
        for index, *times in select("job_db_inx, time_start, time_end FROM lab_suspend_table"):
            suspensions[index].append(tuple(map(int, times)))
        names = "DBIndex,State,User,Account,Partition,NodeList,AllocTRES,ReqTRES"
        listed = self.site.run("sacct", "-aPnXD", f"-Suts{self.begin}", "-Enow+1day", "-o", names)
        texts = {index: rest for index, *rest in (row.split("|") for row in listed.splitlines())}
        fields = "job_db_inx, array_task_str, id_job, id_array_job, id_array_task, array_max_tasks"
        for index, bits, *numbers in select(
            f"{fields}, time_submit, time_eligible, time_start, time_end FROM lab_job_table"
        ):
            raw_id, array, task, throttle, *times = map(int, numbers)
            if bits.startswith("0x"):
                tasks = [task for task in range(64) if int(bits, 16) >> task & 1]
                task = f"[{task_list(tasks)}{f'%{throttle}' if throttle else ''}]"
            if times[1]:
                state, *held = texts[index]
                yield Record(
                    raw_id,
                    f"{array}_{task}" if array else str(raw_id),
                    *times,
                    state,
                    tuple(suspensions[index]),
                    *held,
                )

    def test_model_prints_what_sacct_prints(self):
        table = list(self.table())
        states = {record.state.split()[0] for record in table}
        self.assertEqual(states, {"COMPLETED", "CANCELLED", "REQUEUED", "RESIZING"})
        for form in itertools.product([False, True], [False, True], ["JobID", "JobIDRaw"]):
            for _ in range(4):
                window = sorted(self.chance.sample(range(self.begin, self.end + 1), 2))
                real, modelled = self.sacct(window, *form), sacct(table, self.end, window, *form)
                self.assertEqual(job_rows(modelled), job_rows(real), (window, form))
                self.assertEqual(empty_step_columns(real) - empty_step_columns(modelled), set())


def job_rows(text):
    return sorted(line for line in text.splitlines() if "." not in line.partition("|")[0])


def empty_step_columns(text):
    steps = (line.split("|") for line in text.splitlines() if "." in line.partition("|")[0])
    return {tuple(not field for field in step) for step in steps}
