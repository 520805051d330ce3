"""The lab's workload in each scenario, against the truth about what was submitted."""

import collections
import concurrent.futures
import re
import subprocess
import unittest

from slurm_lab import Lab
from support import wait_for


class Workload:
    scenario = None

    @classmethod
    def setUpClass(cls):
        cls.lab = Lab.for_scenario(cls.addClassCleanup, cls.scenario)
        cls.truth = cls.lab.load_workload()
        cls.metrics = cls.lab.metrics("--collector.users", "--collector.jobs")

    def assert_nodes_are_true(self, metrics):
        expected, found = {}, collections.defaultdict(lambda: [0, 0])
        for name, node in self.truth["nodes"].items():
            if node["state"] == "future" or (name == "cloud1" and self.lab.version < 2302):
                continue
            for gpu_type, counts in node["gpus"].items():
                total = (
                    counts.get("present", counts["total"])
                    if self.truth["tres"] == "none"
                    else counts["total"]
                )
                under_shares = "shard" in node or "mps" in node
                expected[name, gpu_type or "untyped"] = [total, counts["allocated"] + under_shares]
        for labels, value in metrics.series("hpc_gpu_node_devices"):
            counts = found[labels["node"], labels["gpu_type"]]
            counts[0] += value
            counts[1] += value * (labels["state"] == "allocated")
        self.assertEqual(dict(found), expected)

    def assert_demand_is_true(self, metrics):
        expected = collections.Counter()
        for job in self.truth["pending"]:
            if job["label"] == "p-ntasks-per-gpu" and self.truth["tres"] == "none":
                continue
            if job["label"] == "p-exclusive-no-gres":
                expected[job["user"]] += 4
            for ask in job["asks"]:
                if ask["gres"] == "gpu":
                    each = 4 if job["label"] == "p-exclusive" else ask["count_per_task"]
                    expected[job["user"]] += each * job["tasks"]
        self.assertEqual(metrics.by("user", "hpc_gpu_user_pending_devices"), dict(expected))

    def test_nodes_and_demand_are_true(self):
        self.assert_nodes_are_true(self.metrics)
        self.assert_demand_is_true(self.metrics)
        self.assertEqual(self.metrics.sum("hpc_gpu_source_rejected_records_total"), 0)
        self.assertEqual(self.metrics.sum("hpc_gpu_source_up"), 3 if self.truth["tres"] == "none" else 4)


class Typed(Workload, unittest.TestCase):
    """The tests run in the order of their names, and the last two change the cluster."""

    scenario = "typed-tres"

    def test_promtool_is_silent(self):
        check = subprocess.run(
            ["promtool", "check", "metrics"],
            check=False,
            input=self.metrics.text,
            capture_output=True,
            text=True,
        )
        self.assertEqual((check.returncode, check.stdout, check.stderr), (0, "", ""))

    def test_prometheus_returns_the_same_numbers(self):
        exporter = self.lab.serve("--interval=1h", "--collector.jobs", "--state-dir=/lab/state-prometheus")
        self.addCleanup(exporter.stop)
        wait_for("every source", lambda: exporter.scrape().sum("hpc_gpu_source_up") == 4)
        query = self.lab.start_prometheus(exporter.address)
        stored = wait_for("a scrape", lambda: query('{__name__=~"hpc_gpu_.*"}'))

        def key(name, labels):
            return name, tuple(sorted((label, value) for label, value in labels.items() if value))

        served = {
            key(name, {label: value.replace('\\"', '"') for label, value in labels.items()}): value
            for name, labels, value in exporter.scrape().samples
            if name.startswith("hpc_gpu_")
        }
        own = ("__name__", "job", "instance")
        found = {
            key(labels["__name__"], {k: v for k, v in labels.items() if k not in own}): value
            for labels, value in stored
        }
        self.assertEqual(found, served)
        self.assert_nodes_are_true(exporter.scrape())

    def test_poll_makes_seven_rpcs_however_many_scrape(self):
        def rpcs():
            found = re.search(r"monitor +\( *\d+\) count:(\d+)", self.lab.run("sdiag"))
            return int(found[1]) if found else 0

        def polls():
            return int(
                re.search(r"REQUEST_RESERVATION_INFO +\( *\d+\) count:(\d+)", self.lab.run("sdiag"))[1]
            )

        self.lab.run("sdiag", "--reset")
        exporter = self.lab.serve("--interval=2s", "--state-dir=/lab/state-rpcs")
        with concurrent.futures.ThreadPoolExecutor(10) as pool:
            list(pool.map(lambda _: exporter.scrape(), range(50)))
        wait_for("several polls", lambda: polls() >= 4)
        exporter.stop()
        # The configuration is read once. The stop may have cut the last poll short.
        self.assertLessEqual(rpcs(), 7 * (polls() + 1) + 1)
        self.assertGreaterEqual(rpcs(), 4 * polls())

    def test_running_jobs_have_the_types_that_they_were_given(self):
        rows = self.lab.json_lines("jobs", "--running")
        found, expected = collections.Counter(), collections.Counter()
        for row in rows:
            found.update({(row["job_id"], gpus["gpu_type"]): gpus["count"] for gpus in row["gpus"]})
        for job in self.truth["started"]:
            for hold in job["holds"]:
                if job["state"] in ("RUNNING", "SUSPENDED", "RUNNING+PENDING") and hold["gres"] == "gpu":
                    expected[str(job["id"]), hold["type"] or "untyped"] += hold["count"] * job["tasks"]
        self.assertEqual(found, expected)

    def test_y_running_exporter_notices_private_data(self):
        exporter = self.lab.serve("--max-age=0s", "--state-dir=/lab/state-private")
        self.addCleanup(exporter.stop)
        wait_for("every source", lambda: exporter.scrape().sum("hpc_gpu_source_up") == 4)
        self.lab.make_private()

        def jobs_are_down():
            metrics = exporter.scrape()
            self.assertNotEqual(metrics.sum("hpc_gpu_pending_devices"), 0)
            return (
                "hides other users' jobs" in exporter.log() and metrics.sum("hpc_gpu_pending_devices") is None
            )

        wait_for("the running exporter to notice", jobs_are_down)

    def test_x_flood_starts_on_exactly_the_free_and_planned_devices(self):
        metrics = self.lab.metrics()
        usable = collections.Counter(metrics.by("node", "hpc_gpu_node_devices", state="free"))
        usable.update(metrics.by("node", "hpc_gpu_node_devices", state="planned"))
        if self.lab.version >= 2605:
            self.assertEqual(usable.total(), 30)
        elif self.lab.version == 2411:
            # It lets other users' jobs take reserved GPUs, as long as the node has cores left.
            usable["resvgpu1"] += 2
        self.assertEqual(
            self.lab.flood({name: node["partitions"] for name, node in self.truth["nodes"].items()}), usable
        )


class Untyped(Workload, unittest.TestCase):
    scenario = "untyped-tres"


class NoGpus(Workload, unittest.TestCase):
    scenario = "no-gpu-tres"


class Private(Workload, unittest.TestCase):
    scenario = "private-data"

    def test_nodes_and_demand_are_true(self):
        """The demand shows only once the user is an operator."""
        self.assertEqual(self.metrics.by("source", "hpc_gpu_source_up"), {"nodes": 1})
        self.assert_nodes_are_true(self.metrics)

        self.lab.run("sacctmgr", "-i", "add", "user", "monitor", "Account=physics", "AdminLevel=Operator")
        wait_for("the operator's view", lambda: self.lab.metrics().sum("hpc_gpu_source_up") == 4)
        self.assert_demand_is_true(self.lab.metrics("--collector.users"))
