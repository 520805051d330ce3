"""`why` on a real Slurm. Each cause has a partition of its own, with nodes of 16 CPUs, 64,000 MB and 4 GPUs."""

import json
import unittest

import slurm_rest
from slurm_site import Node, Site
from support import wait_for

ONE_NODE = ("capped", "memory", "cpus", "gpus", "exclusive", "time", "drained", "fits", "array")
# alice runs these.
RUNNING = {
    "capped": "--qos=capped --gres=gpu:2",
    "memory": "--gres=gpu:1 --mem=51000 -t 90",
    "cpus": "-c14 -t 45",
    "gpus": "--gres=gpu:4",
    "exclusive": "--gres=gpu:1",
    "fragmented": "--gres=gpu:2 -N2",
    "backfill": "--gres=gpu:4 -w b1",
}
# For each job: its cause, its options, and what the text has to say.
WAITING = {
    "capped": (
        "limit",
        "-p capped --qos=capped --gres=gpu:1",
        "QOS capped allows each user 2 GPUs. Running jobs use 2.",
    ),
    "memory": ("memory", "-p memory --gres=gpu:1 --mem=40G", "With --mem=12G it would fit on memory1 now."),
    "cpus": ("cpus", "-p cpus --gres=gpu:1 -c8", "CPU job"),
    "gpus": ("gpus", "-p gpus --gres=gpu:1", "1 with no idle GPU"),
    "exclusive": ("exclusive", "-p exclusive --gres=gpu:1 --exclusive", "4 a100 on 1 whole node"),
    "fragmented": (
        "fragmented",
        "-p fragmented --gres=gpu:a100:3",
        "With --gres=gpu:a100:2 it would fit on f",
    ),
    "time": ("time", "-p time --gres=gpu:1 -t 300", "(maintenance)"),
    "first": ("fragmented", "-p backfill --gres=gpu:4 -N2", "1 with room, 1 with no idle GPU"),
    "backfill": ("backfill", "-p backfill --gres=gpu:4 -t 120", "planned from"),
    "drained": ("unavailable", "-p drained --gres=gpu:1", "fan broken"),
    "impossible": ("impossible", "-p shrunk --gres=gpu:4", "it has 2 such GPUs in all"),
    "too long": ("limit", "-p short --gres=gpu:1 -t 90", "Partition short allows a job 1h."),
    "too large": ("limit", "-p capped --qos=capped --gres=gpu:3", "can never start"),
    "held": ("held", "-p fits --gres=gpu:1 --hold", "is held"),
    "later": ("begin_time", "-p fits --gres=gpu:1 --begin=now+1hour", "may not start before"),
    "licence": ("limit", "-p fits --gres=gpu:1 -L solver:2", "The scheduler says: Licenses"),
    "no GPU": ("unknown", "-p cpus -c16", "asks for no GPU"),
}
NEVER = {"impossible", "too long", "too large"}


class Why(unittest.TestCase):
    """The tests share a cluster, and the later ones change it."""

    @classmethod
    def setUpClass(cls):
        partitions = {name: ([f"{name}1"], "") for name in ONE_NODE} | {
            "fragmented": (["f1", "f2"], ""),
            "backfill": (["b1", "b2"], ""),
            "short": (["short1"], "MaxTime=60"),
            "shrunk": (["small1", "drained1"], ""),
        }
        nodes = {name: Node() for members, _ in partitions.values() for name in members}
        limit = "modify qos capped set MaxTRESPerUser=gres/gpu=2"
        settings = {"Licenses": "solver:2"}
        site = cls.site = Site(
            cls.addClassCleanup, nodes | {"small1": Node(gpus=2)}, partitions, settings, [limit]
        )
        site.allocate([("alice", f"-J {name} -p {name} {options}") for name, options in RUNNING.items()])
        site.allocate([("alice", "-J licence -p fits -L solver:1")])
        cls.running = dict(line.split() for line in site.run("squeue", "-h", "-o", "%j %i").splitlines())
        maintenance = ("StartTime=now+2hours", "Duration=60", "Users=root", "Flags=MAINT", "Nodes=time1")
        site.run("scontrol", "create", "reservation", *maintenance)
        site.run("scontrol", "update", "NodeName=drained1", "State=DRAIN", "Reason=fan broken")

        cls.jobs = {name: cls.submit(name) for name in WAITING}
        cls.dependent = site.submit(
            "-p", "fits", "--gres=gpu:1", f"--dependency=afterok:{cls.running['gpus']}"
        )
        cls.array = site.submit("-p", "array", "--gres=gpu:1", "--array=1-9%2", user="bob")
        cls.fitting = site.submit("-p", "fits", "--gres=gpu:1", user="bob")
        cls.held_back = cls.why(cls.fitting)
        site.schedule()
        site.run("scontrol", "update", "PartitionName=shrunk", "Nodes=small1")
        wait_for("the plan", lambda: "PLANNED" in site.run("scontrol", "show", "node", "b2"))

    @classmethod
    def submit(cls, name, *changes):
        user = "alice" if name == "capped" else "bob"
        return cls.site.submit(*WAITING[name][1].split(), *changes, user=user)

    @classmethod
    def why(cls, job, *flags, user="monitor"):
        return json.loads(cls.site.run("hpc-gpu-exporter", "why", job, "--format=json", *flags, user=user))

    def text(self, job, user="monitor"):
        return " ".join(self.site.run("hpc-gpu-exporter", "why", job, user=user).split())

    def test_1_names_the_cause_that_was_set_up_and_the_jobs_in_the_way(self):
        in_the_way = {name: [job] for name, job in self.running.items() if name in WAITING}
        in_the_way["first"] = in_the_way["backfill"]
        in_the_way["backfill"] = [self.jobs["first"], self.running["backfill"]]
        for name, (cause, _, words) in WAITING.items():
            with self.subTest(name):
                answer = self.why(self.jobs[name])
                self.assertEqual((answer["state"], answer["cause"]), ("pending", cause))
                self.assertEqual(answer["never_starts"], name in NEVER)
                self.assertEqual(answer["blocking_jobs"], in_the_way.get(name, []))
                self.assertIn(words, self.text(self.jobs[name]))
        answer = self.why(self.dependent)
        self.assertEqual((answer["cause"], answer["blocking_jobs"]), ("dependency", [self.running["gpus"]]))

    def test_2_gives_slurms_own_estimate(self):
        job = self.jobs["memory"]
        start = self.site.run("env", "TZ=UTC", "squeue", "-h", "-j", job, "-o", "%S").strip()
        self.assertEqual(self.why(job)["expected_start"], f"{start}Z")

    def test_3_job_fits_only_while_the_scheduler_is_held_back(self):
        self.assertEqual((self.held_back["cause"], self.why(self.fitting)["state"]), ("fits", "running"))

    def test_4_takes_array_tasks_and_refuses_an_unknown_job(self):
        self.assertIn("does not wait", self.text(f"{self.array}_2"))
        self.assertIn("The array allows itself 2 tasks at a time.", self.text(f"{self.array}_7"))
        for job in (f"{self.array}_10", "999"):
            self.assertEqual(self.site.attempt("hpc-gpu-exporter", "why", job, user="monitor").returncode, 1)

    def test_5_queue_is_listed_with_the_same_causes_also_over_rest(self):
        expected = {self.jobs[name]: cause for name, (cause, *_) in WAITING.items() if name != "no GPU"}
        expected |= {self.dependent: "dependency", f"{self.array}_[3-9]": "limit"}
        slurm_rest.make_operator(self.site, "carol")
        slurm_rest.issue_token(self.site, "carol")
        for flags in ([], [*slurm_rest.flags(), "--slurm.rest-cluster=lab"]):
            listed = self.site.json_lines("jobs", "--pending", *flags)
            self.assertEqual({job["job_id"]: job["cause"] for job in listed}, expected)
            self.assertEqual(self.why(self.dependent, *flags)["blocking_jobs"], [self.running["gpus"]])

    def test_6_changed_request_starts_where_it_is_said_to_fit(self):
        # A new job goes to the end of the queue, where this one would be ahead of it.
        self.site.run("scancel", self.jobs["no GPU"])
        for name in ("memory", "fragmented", "time", "backfill", "impossible", "too long", "cpus"):
            with self.subTest(name):
                change = self.why(self.jobs[name])["change"]
                self.assertTrue(change["certain"])
                self.site.run("scancel", self.jobs[name])
                changed = self.submit(name, *change["options"])
                self.site.await_state(changed, "RUNNING")
                self.assertEqual(self.why(changed)["hosts"], change["nodes"])

    def test_7_user_is_told_of_own_jobs_only_under_private_data(self):
        self.site.make_private()
        answer = self.why(self.jobs["gpus"], user="bob")
        self.assertEqual((answer["cause"], answer["blocking_jobs"]), ("gpus", []))
        self.assertNotIn("alice", self.text(self.jobs["gpus"], user="bob"))
        self.assertIn("Running jobs use 2.", self.text(self.jobs["capped"], user="alice"))
        refused = self.site.attempt("hpc-gpu-exporter", "why", self.jobs["capped"], user="bob")
        self.assertEqual(refused.returncode, 1)
        self.assertIn("other users' jobs are hidden", refused.stderr)
