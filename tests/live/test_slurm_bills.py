"""Ordinary settings and events of a real Slurm that must not change a bill."""

import json
import time
import unittest
from datetime import datetime

import slurm_rest
from slurm_lab import Lab
from support import wait_for
from test_slurm_accounting import SECONDS, seconds_by_sacct

POSITION = "hpc_gpu_accounting_position_timestamp_seconds"
DAY = 86400


class Bills(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        """Suspends two jobs. The watermark needs three minutes to pass that moment, which the other tests use."""
        lab = cls.lab = Lab(cls.addClassCleanup)
        slurm_rest.make_operator(lab, "restd")
        slurm_rest.issue_token(lab, "restd")
        cls.exporters = cls.serve()
        for exporter in cls.exporters:
            wait_for("a first reading", lambda exporter=exporter: exporter.scrape().series(POSITION))
        cls.suspended = [lab.submit("-p", "susp", f"--gres=gpu:{count}", user="bob") for count in (1, 2)]
        for job in cls.suspended:
            lab.await_state(job, "RUNNING")
        time.sleep(3)
        lab.run("scontrol", "suspend", ",".join(cls.suspended))
        cls.suspended_at = time.time()

    @classmethod
    def serve(cls):
        flags = ["--accounting.hold=0s", "--interval=3s"]
        return [
            cls.lab.serve(*flags, "--state-dir=/lab/by-commands"),
            cls.lab.serve(*flags, "--state-dir=/lab/by-rest", *slurm_rest.serving_flags(), port=10078),
        ]

    def run_days_ago(self, days):
        """A job of two GPUs, whose record is then changed to an hour that long ago, on an older cluster."""
        lab = self.lab
        job = lab.submit("--gres=gpu:a100:2", seconds=0)
        wait_for("the record", lambda: "COMPLETED" in lab.run("sacct", "-nX", "-j", job))
        start = int(time.time()) - days * DAY
        times = f"time_submit={start}, time_eligible={start}, time_start={start}, time_end={start + 3600}"
        lab.run("mariadb", "slurm_acct_db", "-e", f"UPDATE lab_job_table SET {times} WHERE id_job={job}")
        older = f"time_start=time_start-{30 * DAY}, time_end=IF(time_end, time_end-{30 * DAY}, 0)"
        lab.run("mariadb", "slurm_acct_db", "-e", f"UPDATE lab_event_table SET {older}")
        return job

    def report(self, *flags):
        command = ["hpc-gpu-exporter", "report", "--format=json", "--since=6 days ago", "--until=4 days ago"]
        return json.loads(self.lab.run(*command, *flags, user="monitor"))

    def total(self, report, measure):
        return sum(row["seconds"].get(measure) or 0 for row in report["rows"])

    def test_purged_time_is_unknown_also_with_a_short_query_range(self):
        job = self.run_days_ago(5)
        self.lab.configure_database("MaxQueryTimeRange=0-05:00:00")
        self.assertIn("Too wide", self.lab.attempt("sacct", "-S", "now-1day", user="monitor").stderr)
        self.assertEqual(self.total(self.report(), "allocated"), 2 * 3600)

        if self.lab.version == 2205:
            self.skipTest("the purge is not tried, as Slurm 22.05 does not purge on this request")
        self.lab.configure_database("PurgeJobAfter=2days")
        self.lab.run("sacctmgr", "-i", "archive", "dump", "PurgeJobAfter=2days")
        wait_for("the purge", lambda: not self.lab.run("sacct", "-nX", "-j", job))
        purged = self.lab.attempt(
            "hpc-gpu-exporter", "report", "--format=json", "--since=6 days ago", user="monitor"
        )
        report = json.loads(purged.stdout)
        since, known_since, until = (
            datetime.fromisoformat(report[key]) for key in ("since", "known_since", "until")
        )
        # slurmdbd counts the two days back from midnight.
        self.assertEqual((until - known_since).days, 2)
        self.assertIn("PurgeJobAfter=2 days", purged.stdout + purged.stderr)
        purged_capacity = self.total(report, "capacity") * ((known_since - since) / (until - since))
        # The rest was on the few nodes that are down.
        self.assertAlmostEqual(self.total(report, "unknown") / purged_capacity, 0.9, delta=0.1)

    def test_suspended_jobs_that_are_cancelled_or_requeued_count_across_a_kill(self):
        lab = self.lab
        # The watermark moves only while other jobs end.
        lab.await_state(lab.submit("--gres=gpu:a100:1", seconds=0), "COMPLETED")
        for state in ("by-commands", "by-rest"):

            def has_passed(path=lab.root / "lab" / state / "slurm-lab/state.json"):
                mark = json.loads(path.read_text())["cursor"]["from"]
                return mark > time.strftime("%FT%TZ", time.gmtime(self.suspended_at + 1))

            wait_for("the watermark to pass the suspension", has_passed, seconds=420)
        for exporter in self.exporters:
            exporter.stop("KILL")
        lab.run("scontrol", "requeuehold", self.suspended[1])
        lab.run("scancel", self.suspended[0])
        wait_for("the jobs to end", lambda: not lab.run("squeue", "-ah", "-t", "S,R,CG"))
        lab.run("scancel", self.suspended[1])

        # On Slurm 22.05, the job whose record the other test changes gets a second record that has no end.
        expected = wait_for("the records", lambda: seconds_by_sacct(lab, "--accounts=chem"))["chem"]
        self.assertTrue(
            3 * 3 <= expected < 3 * 90, f"Slurm has not recorded the suspension as the end: {expected}"
        )
        for _ in range(2):
            for exporter in self.serve():

                def is_counted(exporter=exporter):
                    self.assertEqual(exporter.scrape().sum(SECONDS, account="chem"), expected)
                    return True

                wait_for("the suspended runs", is_counted)
                time.sleep(4)
                is_counted()
                exporter.stop("KILL")
