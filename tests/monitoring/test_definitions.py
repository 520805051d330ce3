"""What can be told from the text of the dashboards and rules."""

import json
import pathlib
import re
import subprocess
import sys
import tempfile
import unittest

import promtool
from clusters import DCGM_HOSTS, HOUR, STATES, Cluster, during
from promtool import ROOT, RULE_FILES

FILES = sorted((ROOT / "dashboards").glob("*.json"))
BOARDS = {path.stem: json.loads(path.read_text()) for path in FILES}
PANELS_OF = {
    uid: [panel for entry in board["panels"] for panel in entry.get("panels", [entry])]
    for uid, board in BOARDS.items()
}
PANELS = [panel for panels in PANELS_OF.values() for panel in panels]
[DEVICES] = [each for each in BOARDS["hpc-gpu-demand"]["templating"]["list"] if each["name"] == "devices"]
RULES = re.sub(r"(?m)(^| )#.*", "", "".join(path.read_text() for path in RULE_FILES))
RECORDS = re.findall(r"- record: (\S+)", RULES)
ALERTS = re.findall(r"- alert: (\w+)", RULES)
TARGET_LABELS = {"cluster", "job", "instance"}
# dcgm-exporter's labels, and those that the expressions make.
FOREIGN_LABELS = {"gpu", "GPU_I_ID", "Hostname", "hostname", "hpc_job", "host", "when", "minor"}


def catalogue():
    families = {}
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("metrics.md", "backfill.md"))
    for name, kind, labels in re.findall(r"(?m)^\| *`(hpc_gpu_\w+)` *\| *(\w+) *\|([^|]*)\|", pages):
        families[name] = set(re.findall(r"\w+", labels)) | TARGET_LABELS
        if kind.lower() == "histogram":
            families[f"{name}_bucket"] = families[name] | {"le"}
    return families


def expressions():
    """Each query with its legend, and the rules as a whole, since they build on one another."""
    variables = [v for board in BOARDS.values() for v in board["templating"]["list"] if v["type"] == "query"]
    queries = [f"{t['expr']} {t['legendFormat']}" for panel in PANELS for t in panel["targets"]]
    return [*queries, *(f"{v['query']} by ({v['name']})" for v in variables), RULES]


class Names(unittest.TestCase):
    def test_every_metric_and_label_is_in_the_catalogue(self):
        families = catalogue()
        for text in expressions():
            available = set(FOREIGN_LABELS)
            for name, matchers in re.findall(r'(?<![\w:])(hpc_gpu_\w+)(?:\{((?:"[^"]*"|[^}])*)\})?', text):
                self.assertIn(name, families, text)
                # The Nodes dashboard uses this filter to tell whether All is chosen.
                matchers = matchers.replace('partition=~"$partition"', "")
                self.assertLessEqual(set(re.findall(r'(\w+)[=!]=?~?"', matchers)), families[name], text)
                available |= families[name]
            for name in re.findall(r"\w+:hpc_gpu_\w+:\w+", text):
                self.assertIn(name, RECORDS, text)
                available |= families["hpc_gpu_job_devices"] | {"node"}
            lists = re.findall(r"\b(?:by|without|on|ignoring) \(([^)]*)\)", text)
            lists += re.findall(r"\{\{(\w+)\}\}", text) + re.findall(r"\$labels\.(\w+)", text)
            self.assertLessEqual(set(re.findall(r"\w+", " ".join(lists))), available, text)

    def test_no_two_rules_record_one_name(self):
        self.assertEqual(len(RECORDS), len(set(RECORDS)))

    def test_every_state_reason_cause_and_outcome_is_a_word_of_the_exporter(self):
        words = set(re.findall(r'= "([^"]+)"', (ROOT / "src/model/words.rs").read_text()))
        # The history has states of its own.
        words |= set(
            re.findall(r'\("(\w+)", self\.', (ROOT / "src/ledger/period/states/utilization.rs").read_text())
        )
        matchers = r'\b(?:state|reason|cause|outcome|source|kind|job_size)[=!]=?~?"([^"]*)"'
        used = {
            word for values in re.findall(matchers, " ".join(expressions())) for word in values.split("|")
        }
        self.assertLessEqual(set(STATES), used)
        self.assertLessEqual(used, words)


class Dashboards(unittest.TestCase):
    def test_committed_json_is_what_the_generator_writes(self):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, ROOT / "dashboards/generator", folder], check=True)
            fresh = {path.name: path.read_text() for path in pathlib.Path(folder).iterdir()}
        committed = {path.name: path.read_text() for path in FILES}
        self.assertTrue(fresh == committed, "run: python3 dashboards/generator")

    def test_uids_are_the_published_ones(self):
        names = ("accounting", "demand", "jobs", "mig", "nodes", "overview")
        self.assertEqual([board["uid"] for board in BOARDS.values()], [f"hpc-gpu-{name}" for name in names])

    def test_data_source_starts_at_grafanas_default(self):
        for board in BOARDS.values():
            [source] = [each for each in board["templating"]["list"] if each["type"] == "datasource"]
            self.assertEqual(source.get("current"), {"text": "default", "value": "default"})

    def test_panel_without_data_names_what_its_query_needs(self):
        needs = {
            "--collector.users": r"hpc_gpu_user_",
            "--collector.jobs": r"hpc_gpu_job_(devices|info)|:hpc_gpu_",
            "hpc-gpu-jobs.rules.yml": r":hpc_gpu_",
            "dcgm-exporter": r"DCGM_|:hpc_gpu_",
        }
        for need, pattern in needs.items():
            # A table has rows as long as its fullest column does.
            panels = [p for p in PANELS if all(re.search(pattern, t["expr"]) for t in p["targets"])]
            self.assertTrue(panels, need)
            for panel in panels:
                self.assertIn(need, panel["fieldConfig"]["defaults"].get("noValue", ""), panel["title"])

    def test_a_state_has_one_colour(self):
        colours = {state: set() for state in STATES}
        for override in (each for panel in PANELS for each in panel["fieldConfig"]["overrides"]):
            state = override["matcher"]["options"].lower().replace(" ", "_")
            colours.get(state, set()).update(re.findall(r'"(#\w{6})"', json.dumps(override)))
        self.assertEqual([len(found) for found in colours.values()], [1] * len(STATES))
        self.assertEqual(len(set.union(*colours.values())), len(STATES))

    def test_no_query_adds_mig_instances_to_whole_gpus(self):
        # A family that is multiplied by 0 only shows that its source is up.
        selectors = r'(?<!0 \* sum\()hpc_gpu_\w*(?:devices|device_seconds_total)\{((?:"[^"]*"|[^}])*)\}'
        queries = [t["expr"] for panel in PANELS for t in panel["targets"]]
        found = re.findall(selectors, " ".join(q for q in queries if "mig_profile) (" not in q))
        self.assertTrue(found)
        self.assertEqual([matchers for matchers in found if "mig_profile" not in matchers], [])

    def test_hours_are_those_of_the_range_and_unknown_size_is_neither_whole_nor_mig(self):
        cluster = Cluster()
        for profile, hours in {"": 2, "3g.20gb": 30, "unknown": 400}.items():
            seconds = during(0, 3 * HOUR, 9000 * 3600, (9000 + hours) * 3600)
            cluster.set("finished_device_seconds_total", seconds, gpu_type="a100", mig_profile=profile)
        self.shows(
            cluster,
            ("accounting", "Hours of finished runs", "GPUs", 2),
            ("accounting", "Hours of finished runs", "MIG instances", 30),
            ("accounting", "Hours of unknown size", "GPUs", 400),
            ("accounting", "Hours on failed runs", "GPUs", 0),
        )

    def test_only_devices_that_a_job_fits_are_free_while_wanted(self):
        self.shows(Cluster().wanted(memory=8, fits=2), ("demand", "Free while wanted", "GPUs", 2))

    def test_dead_exporter_shows_unknown_and_a_growing_age_never_zero(self):
        self.shows(
            Cluster().set("pending_jobs", 0, reason="held").die(4 * HOUR + 5),
            ("overview", "Free GPUs", "GPUs", None),
            ("overview", "GPUs waited for", "GPUs", None),
            ("overview", "Age of data", "GPUs", 3600),
            ("demand", "Longest wait now", "GPUs", None),
            ("demand", "Free while wanted", "GPUs", None),
            ("accounting", "Hours on failed runs", "GPUs", None),
        )

    def test_withheld_series_show_as_unknown_never_zero(self):
        cluster = Cluster().set("pending_jobs", 0, reason="held").vanish("hpc_gpu_partition_", 0)
        panels = (("demand", "Longest wait now"), ("accounting", "Hours of finished runs"))
        self.shows(cluster, *((*panel, "GPUs", 0) for panel in panels))
        cluster.set("exporter_gap_info", 1, gap="withheld", detail="partitions")
        self.shows(cluster, *((*panel, "GPUs", None) for panel in panels))

    def test_panel_says_what_may_be_withheld_from_it(self):
        for board, title, subjects in (
            ("accounting", "Hours by account", "accounts, partitions"),
            ("demand", "Reservations", "reservations"),
            ("nodes", "Unavailable nodes, and why", "nodes, partitions"),
            ("jobs", "Idle hours by user", "accounts, jobs, nodes, users"),
        ):
            panels = {panel["title"]: panel for panel in PANELS_OF[f"hpc-gpu-{board}"]}
            self.assertIn(f"withhold {subjects}:", panels[title]["fieldConfig"]["defaults"]["noValue"])
            self.assertIn("Withheld", panels)

    def test_waits_in_a_recording_are_measured_from_when_it_was_made(self):
        cluster = Cluster().set("partition_oldest_runnable_timestamp_seconds", 600, partition="gpu")
        self.shows(cluster, ("demand", "Longest wait now", "GPUs", 5 * 3600 - 600))
        self.shows(
            cluster.set("recording_timestamp_seconds", 900),
            ("demand", "Longest wait now", "GPUs", 300),
            ("overview", "Age of data", "GPUs", -1),
        )

    def test_every_spelling_of_the_host_joins(self):
        for labels in DCGM_HOSTS:
            with self.subTest(**labels):
                cluster = Cluster().node("n1", allocated=2).node("n2", allocated=1).dcgm([100, 50], **labels)
                self.shows(cluster, ("overview", "Real utilization of allocated GPUs", "GPUs", 0.75))

    def test_idle_hours_are_those_of_the_chosen_devices_and_zero_only_where_jobs_are_measured(self):
        cluster = Cluster()
        self.shows(cluster, ("jobs", "Idle hours in jobs", "GPUs", None))
        cluster.series['job_node:hpc_gpu_devices:sum{node="n1"}'] = 4
        self.shows(cluster, ("jobs", "Idle in jobs now", "GPUs", None))
        cluster.series['node:hpc_gpu_measured_devices:count{node="n1"}'] = 4
        # These tests have a sample every five minutes, so 15 here is 3 devices in the rules' own time.
        cluster.series["account:hpc_gpu_idle_devices:min{}"] = during(2 * HOUR, 4 * HOUR, 15, None)
        self.shows(
            cluster,
            ("jobs", "Idle hours in jobs", "GPUs", 6),
            ("jobs", "Idle hours in jobs", "MIG instances", 0),
            ("jobs", "Idle in jobs now", "GPUs", 0),
        )

    def shows(self, cluster, *figures):
        """Each figure is a dashboard, a panel, a choice of devices, and the value after five hours."""
        devices = {each["text"]: each["value"] for each in DEVICES["options"]}
        checks = []
        for name, title, choice, value in figures:
            [panel] = [panel for panel in PANELS_OF[f"hpc-gpu-{name}"] if panel["title"] == title]
            query = panel["targets"][0]["expr"].replace("$devices", devices[choice]).replace("$__range", "4h")
            query = re.sub(r"\$[a-z]\w+", ".*", query)
            samples = [] if value is None else [{"labels": "{}", "value": value}]
            # Prometheus 3 leaves out the range's first sample and extrapolates from the next.
            rounded = f"round({query}, {abs(value or 1)} / 10)" if "increase" in query else query
            checks.append({"expr": rounded, "eval_time": "5h", "exp_samples": samples})
        inputs = promtool.input_series(cluster.series, 5 * HOUR)
        promtool.check(self, {"input_series": inputs, "promql_expr_test": checks})


class Alerts(unittest.TestCase):
    def test_every_alert_has_a_runbook_entry(self):
        self.assertCountEqual(re.findall(r"(?m)^### (\w+)", (ROOT / "docs/alerts.md").read_text()), ALERTS)

    def test_every_description_ends_with_a_first_step(self):
        last_lines = {name: each[-1] for path in RULE_FILES for name, each in promtool.alerts(path).items()}
        self.assertCountEqual(last_lines, ALERTS)
        for name, line in last_lines.items():
            self.assertRegex(line, r"(^|\. )(Ask|Check|Compare|Find|Give|Look|Read|Run|Submit) ", name)

    def test_every_alert_has_a_test_in_which_it_fires(self):
        tests = "".join(path.read_text() for path in (ROOT / "tests/monitoring").glob("test_*rules.py"))
        self.assertEqual(set(re.findall(r'alert\(\s*"(\w+)"', tests)), set(ALERTS))

    def test_routes_name_only_alerts_that_exist(self):
        patterns = re.findall(r'alertname[=!]~?=?"([^"]+)"', (ROOT / "alerts/alertmanager.yml").read_text())
        self.assertTrue(patterns)
        for pattern in patterns:
            matches = [name for name in ALERTS if re.fullmatch(pattern, name)]
            self.assertGreater(len(matches), pattern.count("|"), pattern)
