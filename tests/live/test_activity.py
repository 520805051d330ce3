"""`jobs --activity` on jobs whose use of a stand-in driver Slurm itself has sampled.

A zero counts only in a run of ten minutes. So the jobs really run for some seconds, with a sample every two, and
then their times alone are stretched in Slurm's database.
"""

import json
import random
import time
import unittest

import slurm_rest
from slurm_lab import SCRIPTS, SUITE
from slurm_site import RUNNING, Node, Site
from support import wait_for

INTERVAL = 2
STRETCH = 200
# Usage: use SECONDS PERCENT MIB. The driver reports the process on its first card.
USE = """#!/bin/sh
echo "0 $2 $3" >/run/fake-nvml/$$
sleep "$1"
rm /run/fake-nvml/$$
"""
ONE, TWO = "-w n1 --gres=gpu:1", "-N2 --gres=gpu:1 -w"
# The options and the script of each job, and then its activity and its peak of memory.
JOBS = {
    "busy": (ONE, "use 6 90 3000", "used", 3000),
    "busy at first": (ONE, "use 4 90 3000; sleep 5", "used", 3000),
    "idle": (ONE, "sleep 6", "no_use_seen", 0),
    "holds memory": (ONE, "use 6 0 2000", "memory_only", 2000),
    "short and idle": (ONE, "sleep 6", "not_measured", None),
    "short and busy": (ONE, "use 6 50 1000", "used", 1000),
    "steps in turn": (ONE, "srun use 4 90 3000; srun use 4 0 1000", "used", 3000),
    "steps at once": (ONE, "srun --overlap use 6 9 300 & srun --overlap use 6 0 100; wait", "used", 400),
    "idle step": (ONE, "srun sleep 6", "no_use_seen", 0),
    "step too short to sample": (ONE, "srun true; sleep 6", "not_measured", None),
    "step of days ago": (ONE, "srun use 4 90 3000; sleep 5", "used", 3000),
    "busy on MIG": ("-w mig --gres=gpu:1", "use 6 90 6000", "not_measured", 6000),
    "idle on MIG": ("-w mig --gres=gpu:1", "sleep 6", "not_measured", None),
    "busy on MIG that has no type": ("-w plain --gres=gpu:1", "use 6 90 6000", "not_measured", 6000),
    "no NVML": ("-w off --gres=gpu:1", "use 6 90 3000", "not_measured", None),
    "busy only where there is no NVML": (
        f"{TWO} n1,off",
        "srun sh -c 'case $SLURMD_NODENAME in off) use 6 90 3000;; *) sleep 6;; esac'",
        "not_measured",
        None,
    ),
    "idle on two nodes": (f"{TWO} n1,n2", "srun sleep 6", "no_use_seen", 0),
    "idle on the second": ("-w n2 --gres=gpu:1", "sleep 6", "no_use_seen", 0),
}
COLUMNS = "Cluster,JobID,User,State,Submit,Start,End,NodeList,AllocTRES,TRESUsageInTot"


def brief_jobs(count):
    """Each works for a little more than one interval, at any phase of the sampling, and otherwise sleeps."""
    dice = random.Random(1)
    for number in range(count):
        work = f"{dice.choice(['', 'srun '])}use {INTERVAL + 0.5} {dice.randint(1, 100)} 500"
        script = f"sleep {dice.uniform(0, 4):.1f}; {work}; sleep {dice.uniform(2, 4):.1f}"
        yield f"brief {number}", (f"-w n{2 + number % 2} --gres=gpu:1", script, "used", 500)


@unittest.skipIf(SUITE == "bookworm", "Slurm 22.05 does not sample GPUs")
class Activity(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        nodes = {name: Node(kind="nvml", gpus=8) for name in ("n1", "n2", "n3")} | {"off": Node()}
        profiles = "gpu:3g.40gb:2,gpu:2g.20gb:2,gpu:1g.10gb:4"
        for name, gres in (("mig", profiles), ("plain", "gpu:8")):
            nodes[name] = Node(kind="nvml", cards=(SCRIPTS / "cards/mig.cards").read_text(), gres=gres)
        settings = {
            "SchedulerParameters": RUNNING,
            "JobAcctGatherType": "jobacct_gather/linux",
            "JobAcctGatherFrequency": f"task={INTERVAL}",
            # As for pam_slurm_adopt. Each job then has a step `extern`.
            "PrologFlags": "Contain",
            # Slurm records no types, so they come from the nodes, and a saved file has none.
            "AccountingStorageTRES": "gres/gpu",
        }
        cls.site = site = Site(cls.addClassCleanup, nodes, {"gpu": (list(nodes), "Default=YES")}, settings)
        site.run("install", "-d", "-m1777", "/run/fake-nvml")
        site.run("sh", "-c", "cat >/lab/use; chmod +x /lab/use", input=USE)
        cls.jobs, ids = JOBS | dict(brief_jobs(12)), {}
        for name, (options, script, *_) in cls.jobs.items():
            sbatch = ["sbatch", "--parsable", "-o/dev/null", "-D/tmp", *options.split()]
            ids[name] = site.run(*sbatch, "--wrap", f"PATH=/lab:$PATH; {script}", user="alice").strip()
        cls.names = {job: name for name, job in ids.items()}

        def sql(*statements):
            return site.run("mariadb", "-N", "slurm_acct_db", "-e", ";".join(statements)).split()

        ended = (
            "select count(*) from lab_job_table where time_end",
            "select min(time_end) > 0 from lab_step_table",
        )
        wait_for("the jobs", lambda: sql(*ended) == [str(len(ids)), "1"] and not site.run("squeue", "-h"))
        [now] = sql("select unix_timestamp()")

        def stretch(names, factor):
            chosen = f"id_job in ({','.join(ids[name] for name in names)})"
            times = [
                f"time_{name} = {now} - ({now} - time_{name}) * {factor}"
                for name in ("start", "end", "submit", "eligible")
            ]
            of_steps = f"job_db_inx in (select job_db_inx from lab_job_table where {chosen})"
            sql(
                f"update lab_job_table set {', '.join(times)} where {chosen}",
                f"update lab_step_table set {', '.join(times[:2])} where {of_steps}",
            )

        stretch([name for name in ids if not name.startswith(("short", "step of days"))], STRETCH)
        # Its step ends long before the period that is asked for, and its script ends within it.
        stretch(["step of days ago"], 40_000)
        old = f"job_db_inx = (select job_db_inx from lab_job_table where id_job = {ids['step of days ago']})"
        sql(
            f"update lab_step_table set time_end = {now} - 60 where id_step < 0 and {old}",
            f"update lab_job_table set time_end = {now} - 60 where id_job = {ids['step of days ago']}",
        )
        slurm_rest.make_operator(site)
        site.change_accounts()
        slurm_rest.issue_token(site)

    def classes(self, *args, environment=()):
        command = ("env", *environment, "hpc-gpu-exporter", "jobs", "--activity", "--format=json", *args)
        rows = map(json.loads, self.site.run(*command, user="monitor").splitlines())
        return {self.names[row["job_id"]]: (row["activity"], row["peak_gpu_memory_mib"]) for row in rows}

    def expected(self):
        return {name: tuple(job[2:]) for name, job in self.jobs.items()}

    def test_each_job_gets_its_class_from_the_commands(self):
        self.assertEqual(self.classes(), self.expected())

    def test_each_job_gets_its_class_from_slurmrestd(self):
        self.assertEqual(self.classes(*slurm_rest.flags()), self.expected())

    def test_each_job_gets_its_class_from_a_capture(self):
        for name, flags in (("commands", []), ("rest", slurm_rest.flags())):
            self.site.run(
                "hpc-gpu-exporter", "capture", "--anonymize", f"/lab/{name}", *flags, user="monitor"
            )
            self.assertEqual(self.classes(f"--replay=/lab/{name}"), self.expected())

    def test_saved_file_calls_no_busy_job_unused_even_if_its_window_lacks_the_step(self):
        # In this zone it is about noon, so only the run of days ago crosses a midnight.
        zone = f"TZ=LAB{time.gmtime().tm_hour - 12:+}"
        for options, old_run, flags in (
            ("-S now-365days", "used", []),
            ("-S now-365days --noconvert", "used", ["--scheduler=slurm"]),
            ("-S now-1days", "not_measured", ["--scheduler=slurm"]),
        ):
            self.site.run("env", zone, "sh", "-c", f"sacct -a -P -D {options} -o {COLUMNS} >/lab/saved")
            expected = self.expected() | {"step of days ago": (old_run, None)}
            # A file alone does not tell that this GPU, which was in fact idle, is a MIG instance.
            expected |= {} if flags else {"idle on MIG": ("no_use_seen", 0)}
            self.assertEqual(self.classes("/lab/saved", *flags, environment=[zone]), expected)

    def test_report_adds_up_the_runs_of_each_class(self):
        seconds = dict.fromkeys(("used", "memory_only", "no_use_seen", "not_measured"), 0)
        rows = self.site.run("sacct", "-anPX", "-S", "now-365days", "-o", "JobID,ElapsedRaw,NNodes")
        for job, elapsed, nodes in (row.split("|") for row in rows.splitlines()):
            seconds[self.jobs[self.names[job]][2]] += int(elapsed) * int(nodes)
        [report] = self.site.json_lines("report", "--activity", "--since=100d")
        self.assertEqual([(row["user"], row["seconds"]) for row in report["rows"]], [("alice", seconds)])

    def test_check_names_the_node_that_does_not_measure(self):
        for flags in ([], slurm_rest.flags()):
            output = self.site.attempt("hpc-gpu-exporter", "check", "--format=json", *flags, user="monitor")
            activity = json.loads(output.stdout)["activity"]
            self.assertEqual(
                [activity["recorded"], *(gap["detail"] for gap in activity["gaps"])], [True, "AutoDetect"]
            )
            self.assertIn("the GPUs of off.", activity["gaps"][0]["effect"])
