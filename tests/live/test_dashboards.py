"""The dashboards' queries and the rules, on a real Prometheus that scrapes the exporter's recordings."""

import json
import re
import shutil
import unittest

import dcgm_exporter
import demo_truth as truth
from alerting import both_rules
from monitoring import Dashboard, Prometheus, free_address, prometheus_command, scratch_folder, start
from support import EXPORTER, ROOT

BOARDS = ("overview", "nodes", "mig", "demand", "accounting", "jobs")
RULES = ROOT / "alerts/hpc-gpu.rules.yml"
FIXTURES = ROOT / "tests/fixtures"
# For each job, the exporter's recording and the target's labels. One cluster has no `cluster` label.
TARGETS = {
    "slurm": ("lab", {"cluster": "lab"}),
    "lsf": (FIXTURES / "lsf/cluster", {}),
    "gridengine": (FIXTURES / "gridengine/busy", {"cluster": "grid"}),
}
COLLECTORS = ("--collector.users", "--collector.jobs")
USABLE = "(?!unavailable).*"
NEED_DCGM = {"Real utilization of allocated GPUs", "Least busy nodes with allocated GPUs"}
DCGM = {
    # The host of a100-1, three of whose GPUs are allocated.
    "10.0.0.17": dcgm_exporter.exposition("worker-17.example.org", 90, 60, 0, 0),
    # One job holds all four of this one's.
    "excl1": dcgm_exporter.exposition("localhost", 80, 0, 0, 0),
}


class Board(Dashboard):
    """Prometheus has run for seconds, so panels that sample every five minutes sample every second."""

    def expand(self, query):
        return super().expand(query.replace(":5m]) / 12", ":1s]) / 3600"))


def scrape_config(job, address, labels):
    return {"job_name": job, "static_configs": [{"targets": [address], "labels": labels}]}


class OnPrometheus3(unittest.TestCase):
    program = "prometheus"

    @classmethod
    def setUpClass(cls):
        cleanup = cls.addClassCleanup
        folder = scratch_folder(cleanup)
        dcgm = free_address()
        scrapes = [dcgm_exporter.scrape_config(folder, dcgm, DCGM)]
        start(cleanup, *dcgm_exporter.server_command(folder, dcgm))
        nodes = shutil.copytree(truth.FOLDER, folder / "lab") / "nodes.txt"
        nodes.write_text(nodes.read_text().replace("NodeHostName=a100-1 ", "NodeHostName=worker-17 "))
        for job, (recording, labels) in TARGETS.items():
            address, flag = free_address(), f"--replay={folder / recording}"
            start(cleanup, EXPORTER, flag, *COLLECTORS, "--interval=1s", f"--web.listen-address={address}")
            scrapes.append(scrape_config(job, address, labels))
        (folder / "rules.yml").write_text(both_rules())
        config = {"scrape_configs": scrapes, "rule_files": ["rules.yml"]}
        cls.prometheus = Prometheus(free_address())
        start(cleanup, *prometheus_command(folder, cls.prometheus.address, config, cls.program))
        for job in TARGETS:
            cls.prometheus.await_result(
                f'increase(hpc_gpu_finished_device_seconds_total{{job="{job}"}}[1h]) > 0'
            )
        cls.prometheus.await_result(
            "count(node:hpc_gpu_measured_devices:count) == 2 and count(account:hpc_gpu_measured_devices:sum offset 2s)"
        )

    def board(self, name, devices="GPUs", **chosen):
        return Board(name, self.prometheus, devices, **chosen)

    def lab(self, name, devices="GPUs", **chosen):
        return self.board(name, devices, cluster="lab", **chosen)

    def assert_shows(self, board, figures):
        for title, expected in figures.items():
            with self.subTest(title):
                self.assertAlmostEqual(board.figure(title), expected)

    def empty_panels(self, every=all, **chosen):
        return {
            title
            for board in (self.board(name, **chosen) for name in BOARDS)
            for title, panel in board.panels.items()
            # test_backfill has the queries of the history.
            if title != "Withheld"
            and not every(
                board.series(target) for target in panel["targets"] if "_history_" not in target["expr"]
            )
        }

    def test_every_query_of_every_panel_returns_series(self):
        self.assertEqual(self.empty_panels(), set())
        self.assertEqual(self.empty_panels(cluster="lab"), set())

    def test_on_lsf_only_the_panels_about_what_its_recording_lacks_are_empty(self):
        lacking = {"Nodes with stranded GPUs", "Shards and MPS units", "Held by QOS", "Hours by department"}
        self.assertEqual(
            self.empty_panels(any, job="lsf"), lacking | NEED_DCGM | {"Preemptible GPUs by type"}
        )

    def test_on_grid_engine_every_headline_has_a_figure_and_hours_without_a_project_have_a_name(self):
        for board in (self.board(name, cluster="grid") for name in BOARDS):
            headlines = [title for title, panel in board.panels.items() if panel["gridPos"]["y"] == 0]
            unknown = {title for title in headlines if board.figure(title) is None}
            # It has no MIG slices of which to take a share, and no dcgm-exporter.
            lacking = {"Slice utilization", "Idle hours in jobs", "Idle in jobs now", "Activity known for"}
            self.assertEqual(unknown, lacking & set(headlines))
        accounts = self.board("accounting", cluster="grid").figures("Hours by account", "account")
        self.assertEqual(set(accounts), {"(none)", "vision"})

    def test_variables_offer_what_the_clusters_have(self):
        for board in map(self.board, BOARDS):
            for name, variable in board.variables.items():
                self.assertTrue(variable["type"] != "query" or board.choices(name), name)
        self.assertEqual(self.board("nodes").choices("job"), set(TARGETS))
        nodes = self.lab("nodes")
        self.assertEqual(nodes.choices("job"), {"slurm"})
        self.assertEqual(nodes.choices("gpu_type"), set(truth.by("gpu_type", ".*")))
        self.assertEqual(nodes.choices("partition"), {p for each in truth.DEVICES for p in each.partitions})
        mig_types = set(truth.by("gpu_type", ".*", mig=True))
        self.assertEqual(self.lab("nodes", "MIG instances").choices("gpu_type"), mig_types)

    def test_overview_shows_the_truth(self):
        board = self.lab("overview")
        figures = {
            "Free GPUs": truth.count("free"),
            "Free MIG instances": truth.count("free", mig=True),
            "Utilization": truth.count("allocated") / truth.count(USABLE),
            "GPUs waited for": truth.pending(runnable=True),
            "Unavailable GPUs": truth.count("unavailable"),
        }
        self.assert_shows(board, figures)
        self.assertEqual(board.figures("Free GPUs by type", "gpu_type"), truth.by("gpu_type", "free"))
        usable = truth.by("gpu_type", USABLE)
        shares = {name: count / usable[name] for name, count in truth.by("gpu_type", "allocated").items()}
        self.assertEqual(board.figures("Utilization by type", "gpu_type"), shares)
        for state in truth.by("state", ".*"):
            shown = board.figures("GPUs by type and state", "gpu_type", state.replace("_", " ").capitalize())
            self.assertEqual(shown, truth.by("gpu_type", state), state)
        least_busy = board.figures("Least busy nodes with allocated GPUs", "node", "Real utilization")
        self.assertEqual(least_busy, {"a100-1": 0.5, "excl1": 0.2})

    def test_utilization_of_a_partition_is_that_of_its_nodes(self):
        def count(partition, state):
            return sum(
                each.count
                for each in truth.DEVICES
                if partition in each.partitions and not each.mig_profile and re.fullmatch(state, each.state)
            )

        partitions = {name for each in truth.DEVICES for name in each.partitions if count(name, "allocated")}
        shares = {name: count(name, "allocated") / count(name, USABLE) for name in partitions}
        board = self.lab("overview")
        self.assertEqual(board.figures("Utilization by partition", "partition"), shares)
        lines = board.series(board.panels["Utilization by partition over time"]["targets"][0])
        last = {line["metric"]["partition"]: float(line["values"][-1][1]) for line in lines}
        self.assertEqual({name: share for name, share in last.items() if share}, shares)

    def test_gaps_name_the_types_that_the_lab_does_not_account(self):
        accounted = re.findall(r"gres/gpu:([^,\s]+)", (truth.FOLDER / "config.txt").read_text())
        types = {each.gpu_type for each in truth.DEVICES} - {"untyped", *accounted}
        gaps = self.lab("overview").figures("Gaps", "detail")
        self.assertEqual(gaps, dict.fromkeys({*types, "GPUs bound to sockets"}, 1))

    def test_clusters_with_and_without_a_label_add_up(self):
        each = [self.board("overview", job=job).figure("Free GPUs") for job in TARGETS]
        self.assertTrue(all(each))
        self.assertEqual(self.board("overview").figure("Free GPUs"), sum(each))

    def test_nodes_shows_the_truth(self):
        board = self.lab("nodes")
        free, unavailable = truth.by("node", "free"), truth.by("node", "unavailable")
        figures = {
            "Free GPUs": truth.count("free"),
            "Nodes with some free": len(free),
            "Most free on one node": max(free.values()),
            "Stranded GPUs": truth.count("stranded"),
            "Unavailable GPUs": truth.count("unavailable"),
            "Unavailable nodes": len(unavailable),
        }
        self.assert_shows(board, figures)
        self.assertEqual(board.figures("Nodes with free GPUs", "node"), free)
        self.assertEqual(board.figures("Nodes with stranded GPUs", "node"), truth.by("node", "stranded"))
        self.assertEqual(board.figures("Unavailable nodes, and why", "node"), unavailable)
        reasons = self.lab("nodes", node="down").figures("Unavailable nodes, and why", "scheduler_reason")
        self.assertEqual(reasons, {"power supply": 4})

    def test_filters_narrow_the_nodes(self):
        def nodes(state, devices="GPUs", **chosen):
            title = f"{devices} by node and state"
            return set(self.lab("nodes", devices, **chosen).figures(title, "node", state))

        self.assertEqual(nodes("Free", partition="short"), {"a100-1", "a100-2"})
        self.assertEqual(nodes("Free", gpu_type="h100"), {"h100-1", "h100-2"})
        self.assertEqual(nodes("Allocated", node="excl|plan"), {"excl1", "excl2", "plan1"})
        self.assertEqual(nodes("Allocated", "MIG instances"), {"mig1", "mig2"})
        # orphan1 is in no partition.
        self.assertIn("orphan1", nodes("Unavailable"))
        self.assertEqual(nodes("Unavailable", partition="short"), set())

    def test_mig_shows_the_truth(self):
        board = self.lab("mig")
        figures = {
            "Free instances": truth.count("free", mig=True),
            "Free slices": truth.slices("free"),
            "Slice utilization": truth.slices("allocated") / truth.slices(USABLE),
            "Instances waited for": truth.pending(runnable=True, mig=True),
            "Uncut slices": 0,
        }
        self.assert_shows(board, figures)
        allocated = board.figures(
            "Instances by profile and state, against demand", "mig_profile", "Allocated"
        )
        self.assertEqual(allocated, truth.by("mig_profile", "allocated", mig=True))

    def test_demand_shows_the_truth(self):
        for devices, mig in (("GPUs", False), ("MIG instances", True)):
            figures = {
                f"{devices} waited for": truth.pending(runnable=True, mig=mig),
                f"{devices} held back": truth.pending(runnable=False, mig=mig),
                "Demand against capacity": truth.pending(runnable=True, mig=mig) / truth.count(USABLE, mig),
            }
            self.assert_shows(self.lab("demand", devices), figures)
        idle = self.lab("demand").figures("Reservations", "reservation", "Idle share")
        self.assertEqual(idle, {"whole": 3 / 4, "two-gpus": 1})

    def test_idle_hours_by_cause_add_up_to_the_hours_idle_while_wanted(self):
        demand, accounting = self.lab("demand"), self.lab("accounting")
        accounting.time = demand.time
        hours = accounting.figure("Hours idle while wanted")
        self.assertGreater(hours, 0)
        self.assertAlmostEqual(sum(demand.figures("Idle hours by cause", "cause").values()) / hours, 1, 2)

    def test_accounting_shows_the_hours_that_lsfs_log_was_made_from(self):
        runs = json.loads((FIXTURES / "lsf/accounting-expected.json").read_text())
        for devices, field in (("GPUs", "gpu_seconds"), ("MIG instances", "mig_instance_seconds")):
            board = self.board("accounting", devices, job="lsf")
            hours = sum(run[field] for run in runs) / 3600
            self.assert_shows(board, {"Hours of finished runs": hours, "Hours on failed runs": 0})
            self.assertAlmostEqual(board.figures("Hours by account", "account")["default"], hours)

    def test_hours_over_time_include_the_interval_that_has_not_ended(self):
        board = self.board("accounting", job="lsf")
        [series] = board.series(board.panels["Hours by account over time"]["targets"][0])
        hours = board.figure("Hours of finished runs")
        # increase() adds up to half a scrape at each end of the few that there have been.
        self.assertTrue(hours <= float(series["values"][-1][1]) <= 2 * hours, (hours, series))

    def test_accounting_of_observed_time_agrees_with_the_truth(self):
        board = self.lab("accounting")
        self.assert_shows(board, {"Utilization": truth.count("allocated") / truth.count(USABLE)})
        self.assertEqual(
            set(board.figures("Hours by state", "state", "{{state}}")), set(truth.by("state", ".*"))
        )

    def test_jobs_and_users_shows_the_truth(self):
        board = self.lab("jobs")
        [job] = [each for each in truth.TRUTH["started"] if each["label"] == "exclusive"]
        job_id, title = str(job["id"]), "Running jobs and their activity"
        self.assertEqual(board.figures(title, "job_id", "Idle")[job_id], 3)
        self.assertEqual(board.figures(title, "job_id", "Allocated")[job_id], 4)
        activity = board.figures(title, "job_id", "Activity")
        self.assertEqual({job: round(share, 6) for job, share in activity.items()}, {job_id: 0.2})
        self.assertEqual(set(board.figures("Idle hours by user", "user")), {"alice"})
        self.assertEqual(set(board.figures("Idle hours by account", "account")), {"physics"})
        held = board.figures(title, "user", "Allocated")
        self.assertEqual(board.figures("Who holds most", "user"), held)
        self.assertEqual(board.figures("Held by QOS", "qos"), board.figures(title, "qos", "Allocated"))
        self.assertAlmostEqual(board.figure("Activity known for"), 4 / sum(held.values()))

    def test_activity_of_an_account_is_that_of_its_measured_devices(self):
        board, title = self.lab("jobs"), "Activity by account"
        self.assertEqual(set(board.figures(title, "account", "Idle hours")), {"physics"})
        board.values["__range"] = "1s"
        [(account, activity)] = board.figures(title, "account", "Mean activity").items()
        self.assertEqual((account, round(activity, 6)), ("physics", 0.2))
        running = [job for job in truth.TRUTH["started"] if re.search("RUNNING|SUSPENDED", job["state"])]
        holds = [hold for job in running if job["user"] == "alice" for hold in job["holds"]]
        # The record of an array has one task's count, and every task's indices.
        held = sum(len(hold["cuda_visible_devices"]) for hold in holds if hold["gres"] == "gpu")
        self.assertAlmostEqual(board.figures(title, "account", "Known for")["physics"], 4 / held)

    def test_who_waits_most_adds_up_the_time(self):
        self.prometheus.await_result('hpc_gpu_user_pending_devices{cluster="lab"} offset 5s')
        board = self.lab("jobs")
        # Between whole seconds, both versions of Prometheus take four samples.
        board.time, board.values["__range"] = int(board.time) + 0.5, "4s"
        hours = sum(board.figures("Who waits most, in device-hours", "user").values())
        self.assertAlmostEqual(hours * 3600, 4 * truth.pending(runnable=True))

    def test_rules_find_the_trouble_in_the_recordings(self):
        for alert in (
            'alertname="HpcGpuManyUnavailable", job="slurm", gpu_type="a100"',
            'alertname="HpcGpuAllocatedButIdle", job="slurm", node="a100-1"',
            'alertname="HpcGpuNodeOversubscribed", job="lsf"',
            'alertname="HpcGpuNodeUnavailable", job="slurm", node="invalid1"',
            'alertname="HpcGpuNodeUnavailable", job="lsf", node="gpu03"',
            'alertname="HpcGpuNodeUnavailable", job="gridengine", node="gpu05"',
        ):
            self.prometheus.await_result(f"ALERTS{{{alert}}}")
        for rule in re.findall(r"- record: (\S+)", RULES.read_text()):
            # The recording's only maintenance is small, and began long ago.
            if rule not in (
                "instance:hpc_gpu_maintenance:present",
                "kind:hpc_gpu_coming_maintenance_devices:sum",
            ):
                self.prometheus.await_result(rule)


class OnPrometheus2(OnPrometheus3):
    program = "prometheus2"


class Withheld(unittest.TestCase):
    def test_each_panel_shows_what_it_would_with_a_password_or_says_that_it_may_be_withheld(self):
        folder, scrapes = scratch_folder(self.addCleanup), []
        config = shutil.copytree(FIXTURES / "slurm/26.05-typed-tres", folder / "capture") / "config.txt"
        everything = "PrivateData = accounts,jobs,nodes,partitions,reservations,usage,users"
        config.write_text(re.sub("PrivateData.*", everything, config.read_text()))
        # As if root had recorded it, from whom nothing is hidden.
        manifest = json.loads((config.parent / "capture.json").read_text())
        manifest["answers"]["identity"] = {"status": 0, "stderr": ""}
        (config.parent / "capture.json").write_text(json.dumps(manifest))
        (config.parent / "identity.txt").write_text("uid=0(root) gid=0(root)\n")
        for job, flags in (("private", ()), ("open", ("--web.ignore-private-data",))):
            address, replay = free_address(), f"--replay={folder}/capture"
            flags = (*flags, *COLLECTORS, "--interval=1s", f"--web.listen-address={address}")
            start(self.addCleanup, EXPORTER, replay, *flags)
            scrapes.append(scrape_config(job, address, {}))
        prometheus = Prometheus(free_address())
        start(self.addCleanup, *prometheus_command(folder, prometheus.address, {"scrape_configs": scrapes}))
        prometheus.await_result('increase(hpc_gpu_finished_device_seconds_total{job="open"}[1h]) > 0')
        prometheus.await_result('increase(hpc_gpu_device_seconds_total{job="private"}[1h]) > 0')

        emptied = set()
        for name in BOARDS:
            private, whole = (Board(name, prometheus, "GPUs", job=job) for job in ("private", "open"))
            self.assertEqual(len(private.figures("Withheld", "detail")), 6)
            self.assertEqual(whole.figures("Withheld", "detail"), {})
            for title, panel in whole.panels.items():
                for target in panel["targets"]:
                    found, expected = (
                        sorted(
                            bool(float(one["value"][1])) if "value" in one else True
                            for one in board.series(target)
                        )
                        for board in (private, whole)
                    )
                    if expected and not found:
                        emptied.add(title)
                        self.assertRegex(panel["fieldConfig"]["defaults"]["noValue"], "withh[eo]ld", title)
                    elif title != "Withheld":
                        self.assertEqual(found, expected, f"{title} has a false zero, or lacks series")
        self.assertLessEqual({"Hours of finished runs", "Longest wait now", "Reservations"}, emptied)
        self.assertNotIn("Free GPUs by type", emptied)
