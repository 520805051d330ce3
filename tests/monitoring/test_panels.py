"""Panels whose figures need more time, or odder names, than a live test has."""

import json
import re
import unittest

import promtool
from clusters import HOUR, Cluster, during
from promtool import ROOT, selector

LEAST_BUSY = "Least busy nodes with allocated GPUs"


class Panels(unittest.TestCase):
    def assert_shows(self, series, board, title, label, *columns):
        """Each column is its figure for each value of `label`, after five hours and over the last four."""
        entries = json.loads((ROOT / f"dashboards/hpc-gpu-{board}.json").read_text())["panels"]
        [panel] = [
            each for entry in entries for each in entry.get("panels", [entry]) if each["title"] == title
        ]
        checks = []
        for target, figures in zip(panel["targets"], columns, strict=False):
            query = target["expr"].replace("$devices", "").replace("$__range", "4h")
            query = re.sub(r"\$[a-z]\w+", ".*", query)
            samples = [{"labels": selector("", {label: key}), "value": n} for key, n in figures.items()]
            checks.append(
                {"expr": f"sum by ({label}) ({query})", "eval_time": "5h1m", "exp_samples": samples}
            )
        promtool.check(
            self, {"input_series": promtool.input_series(series, 5 * HOUR), "promql_expr_test": checks}
        )

    def test_mean_activity_weighs_each_minute_by_its_devices_and_says_how_much_is_known(self):
        cluster = Cluster()
        chem, bio = ({"cluster": "alpha", "account": name} for name in ("chem", "bio"))
        # chem has 1 busy device for two hours, and then 12 idle ones for half an hour. The plain mean is 80%.
        cluster.series |= {
            selector("account:hpc_gpu_activity:avg", chem): (
                lambda at: 1 if 90 <= at < 210 else 0 if 210 <= at < 240 else None
            ),
            selector("account:hpc_gpu_measured_devices:sum", chem): (
                lambda at: 1 if 90 <= at < 210 else 12 if 210 <= at < 240 else None
            ),
            # As before the weights were recorded.
            selector("account:hpc_gpu_activity:avg", bio): 0.5,
            # The rules have five samples for each of these.
            selector("account:hpc_gpu_idle_devices:min", chem): during(210, 240, 5 * 12, None),
        }
        # A second exporter of the same cluster adds nothing.
        for instance in ("head:10077", "spare:10077"):
            cluster.set("account_allocated_devices", 4, account="chem", instance=instance)
        self.assert_shows(
            cluster.series,
            "jobs",
            "Activity by account",
            "account",
            {"chem": 6},
            {"chem": 0.25},
            {"chem": 0.5},
        )

    def test_who_waits_most_goes_by_time_and_not_by_the_present_request(self):
        cluster = Cluster()
        for user, reason, devices in (
            ("alice", "priority", during(2 * HOUR, 4 * HOUR, 4, None)),
            ("bob", "resources", during(5 * HOUR, 6 * HOUR, 24, None)),
            ("carol", "held", 100),
            ("dave", "priority", during(0, HOUR, 100, None)),
        ):
            cluster.set("user_pending_devices", devices, user=user, reason=reason)
        self.assert_shows(
            cluster.series, "jobs", "Who waits most, in device-hours", "user", {"alice": 8, "bob": 2}
        )

    def test_preemptible_gpus_leave_out_mig_instances(self):
        cluster = Cluster().set("preemptible_devices", 6, gpu_type="a100")
        cluster.set("preemptible_devices", 7, gpu_type="a100", mig_profile="1g.10gb")
        self.assert_shows(cluster.series, "overview", "Preemptible GPUs by type", "gpu_type", {"a100": 6})

    def test_no_gap_is_claimed_only_by_an_exporter_that_reads_its_nodes(self):
        self.assert_shows(Cluster().series, "overview", "Gaps", "gap", {"(none)": 1})
        self.assert_shows(Cluster().die(HOUR).series, "overview", "Gaps", "gap", {})
        cluster = Cluster().set("exporter_gap_info", 1, gap="api", detail="events")
        self.assert_shows(cluster.series, "overview", "Gaps", "gap", {"api": 1})

    def test_dcgm_exporter_is_matched_by_host_and_else_by_the_nodes_own_name(self):
        for hosts, labels, node in (
            ({"slinky-0": "worker-17"}, {"Hostname": "worker-17.example.org"}, "slinky-0"),
            ({"slinky-0": "worker-17.example.org"}, {"instance": "worker-17:9400"}, "slinky-0"),
            ({"slinky-0": "worker-17"}, {"Hostname": "slinky-0"}, "slinky-0"),
            ({"n1": "n2", "n2": "n3"}, {"Hostname": "n2"}, "n1"),
            ({"n1": "10.0.0.1", "n2": "10.0.0.12"}, {"instance": "10.0.0.12:9400"}, "n2"),
            ({"n1": "10.0.0.1"}, {"instance": "10.0.0.2:9400"}, None),
            ({"n1": "n1", "n2": "n1"}, {"Hostname": "n1"}, None),
            ({"n1": "big", "n2": "big"}, {"Hostname": "big", "instance": "n2:9400"}, "n2"),
            ({"n1.a": "n1.a", "n1.b": "n1.b"}, {"Hostname": "n1.a"}, None),
            ({"n1": "localhost"}, {"Hostname": "localhost", "instance": "localhost:9400"}, None),
        ):
            with self.subTest(hosts=hosts, **labels):
                cluster = Cluster().dcgm([100, 50], **labels)
                for name, host in hosts.items():
                    cluster.by_state("node_devices", {"allocated": 2}, node=name, gpu_type="a100")
                    cluster.set("node_host_info", 1, node=name, host=host)
                self.assert_shows(
                    cluster.series, "overview", LEAST_BUSY, "node", {node: 0.75} if node else {}
                )

    def test_name_that_two_clusters_have_needs_the_cluster_label(self):
        for labels, expected in (({}, {}), ({"cluster": "beta"}, {"beta": 0.75})):
            series = Cluster().node("n1", allocated=2).series
            series |= Cluster("beta").node("n1", allocated=2).dcgm([100, 50], Hostname="n1", **labels).series
            self.assert_shows(series, "overview", LEAST_BUSY, "cluster", expected)
