"""`why` on jobs that a real Slurm has preempted."""

import json
import unittest

import slurm_rest
from slurm_site import RUNNING, Node, Site
from support import wait_for


class Preempted(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        partitions = {
            "requeue": (["n1"], "PriorityTier=1 PreemptMode=REQUEUE"),
            "cancel": (["n1"], "PriorityTier=1 PreemptMode=CANCEL"),
            "urgent": (["n1"], "PriorityTier=2 PreemptMode=OFF"),
        }
        settings = {
            "PreemptType": "preempt/partition_prio",
            "PreemptMode": "REQUEUE",
            "SchedulerParameters": RUNNING,
        }
        site = cls.site = Site(cls.addClassCleanup, {"n1": Node()}, partitions, settings)
        one_gpu = ("--gres=gpu:1", "--mem=1G", "--requeue")
        cls.requeued, cls.by_hand = (site.submit("-p", "requeue", *one_gpu) for _ in range(2))
        cls.cancelled = site.submit("-p", "cancel", *one_gpu)
        cls.array = site.submit("-p", "requeue", *one_gpu, "--array=1-2%1")
        for job in (cls.requeued, cls.by_hand, cls.cancelled):
            site.await_state(job, "RUNNING")
        site.await_state(f"{cls.array}_1", "RUNNING")
        site.run("scontrol", "requeuehold", cls.by_hand)
        site.await_state(cls.by_hand, "PENDING")
        site.await_state(site.submit("-p", "urgent", "--gres=gpu:4", "--mem=1G", user="bob"), "RUNNING")
        wait_for("the records", lambda: site.run("sacct", "-aDXn", "-o", "State").count("PREEMPTED") == 3)
        slurm_rest.make_operator(site, "carol")
        slurm_rest.issue_token(site, "carol")

    def why(self, job, *flags):
        return self.site.attempt("hpc-gpu-exporter", "why", job, *flags, user="alice")

    def test_1_requeued_job_has_the_time_that_slurm_recorded(self):
        sacct = ("env", "TZ=UTC", "sacct", "-DXn", "-j", self.requeued, "-o", "End")
        end = self.site.run(*sacct).split()[0]
        for flags in ([], [*slurm_rest.flags(), "--slurm.rest-cluster=lab"]):
            answer = json.loads(self.why(self.requeued, "--format=json", *flags).stdout)
            self.assertEqual((answer["state"], answer["preempted"]), ("pending", f"{end}Z"))
        self.assertRegex(self.why(self.requeued).stdout, f"Job {self.requeued} was preempted at .*requeued")

    def test_2_cancelled_job_is_said_to_be_preempted(self):
        result = self.why(self.cancelled)
        self.assertEqual(result.returncode, 1)
        self.assertIn(f"job {self.cancelled} was preempted at", result.stderr)

    def test_3_only_the_preempted_jobs_and_tasks_are_called_so(self):
        for job in (self.array, f"{self.array}_1"):
            self.assertIn(f"Job {self.array}_1 was preempted", self.why(job).stdout)
        for job in (self.by_hand, f"{self.array}_2"):
            self.assertIsNone(json.loads(self.why(job, "--format=json").stdout)["preempted"])

    def test_4_job_that_its_user_then_cancels_has_only_ended(self):
        self.site.run("scancel", f"{self.array}_1")
        wait_for("the record", lambda: "for one that has ended" in self.why(f"{self.array}_1").stderr)

    def test_5_answer_needs_no_accounting(self):
        self.site.stop_daemon("slurmdbd")
        answer = json.loads(self.why(self.requeued, "--format=json").stdout)
        self.assertEqual((answer["state"], answer["preempted"]), ("pending", None))
