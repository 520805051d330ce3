"""What can be told from the text of the dashboards and rules."""

import json
import pathlib
import re
import subprocess
import sys
import tempfile
import unittest

import promtool
from clusters import HOUR, STATES, Cluster, during
from promtool import ROOT

FILES = sorted((ROOT / "dashboards").glob("*.json"))
BOARDS = {path.stem: json.loads(path.read_text()) for path in FILES}
PANELS = [p for board in BOARDS.values() for entry in board["panels"] for p in entry.get("panels", [entry])]
RULES = re.sub(r"(?m)(^| )#.*", "", (ROOT / "alerts/hpc-gpu.rules.yml").read_text())
ALERTS = re.findall(r"- alert: (\w+)", RULES)
TARGET_LABELS = {"cluster", "job", "instance"}
# dcgm-exporter's labels, and those that the expressions make.
FOREIGN_LABELS = {"gpu", "GPU_I_ID", "host"}


def catalogue():
    families = {}
    for name, kind, labels in re.findall(
        r"(?m)^\| *`(hpc_gpu_\w+)` *\| *(\w+) *\|([^|]*)\|", (ROOT / "docs/metrics.md").read_text()
    ):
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
                self.assertLessEqual(set(re.findall(r'(\w+)[=!]=?~?"', matchers)), families[name], text)
                available |= families[name]
            lists = re.findall(r"\b(?:by|without|on|ignoring) \(([^)]*)\)", text)
            lists += re.findall(r"\{\{(\w+)\}\}", text) + re.findall(r"\$labels\.(\w+)", text)
            self.assertLessEqual(set(re.findall(r"\w+", " ".join(lists))), available, text)

    def test_every_state_reason_and_outcome_is_a_word_of_the_exporter(self):
        words = set(re.findall(r'= "([^"]+)"', (ROOT / "src/model/words.rs").read_text()))
        matchers = r'\b(?:state|reason|outcome|source|kind|job_size)[=!]=?~?"([^"]*)"'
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
        names = ("accounting", "demand", "mig", "nodes", "overview")
        self.assertEqual([board["uid"] for board in BOARDS.values()], [f"hpc-gpu-{name}" for name in names])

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
        found = re.findall(selectors, " ".join(t["expr"] for panel in PANELS for t in panel["targets"]))
        self.assertTrue(found)
        self.assertEqual([matchers for matchers in found if "mig_profile" not in matchers], [])

    def test_hours_include_an_accounts_first_run_and_nothing_from_before_the_range(self):
        cluster = Cluster()
        seconds = {
            "old": during(0, 3 * HOUR, 900 * 3600, 902 * 3600),
            "new": lambda minute: None if minute < 2 * HOUR else (5 if minute < 3 * HOUR else 8) * 3600,
            "dormant": 700 * 3600,
        }
        for account, value in seconds.items():
            cluster.set("account_finished_device_seconds_total", value, account=account, gpu_type="a100")
        [panel] = [panel for panel in PANELS if panel["title"] == "Hours by account"]
        query = re.sub(r"\$(cluster|job|instance|gpu_type|devices)", ".*", panel["targets"][0]["expr"])
        hours = [
            {"labels": f'{{account="{name}"}}', "value": value}
            for name, value in {"old": 2, "new": 8, "dormant": 0}.items()
        ]
        # The longer range starts before Prometheus's history does, as it will in a site's first week.
        checks = [
            {"expr": f"round({query.replace('$__range', period)})", "eval_time": "5h", "exp_samples": hours}
            for period in ("4h", "7d")
        ]
        inputs = promtool.input_series(cluster.series, 5 * HOUR)
        promtool.check(self, {"input_series": inputs, "promql_expr_test": checks})


class Alerts(unittest.TestCase):
    def test_every_alert_has_a_runbook_entry(self):
        self.assertCountEqual(re.findall(r"(?m)^### (\w+)", (ROOT / "docs/alerts.md").read_text()), ALERTS)

    def test_every_alert_has_a_test_in_which_it_fires(self):
        tests = (ROOT / "tests/monitoring/test_rules.py").read_text()
        self.assertEqual(set(re.findall(r'alert\(\s*"(\w+)"', tests)), set(ALERTS))

    def test_routes_name_only_alerts_that_exist(self):
        patterns = re.findall(r'alertname[=!]~?=?"([^"]+)"', (ROOT / "alerts/alertmanager.yml").read_text())
        self.assertTrue(patterns)
        for pattern in patterns:
            matches = [name for name in ALERTS if re.fullmatch(pattern, name)]
            self.assertGreater(len(matches), pattern.count("|"), pattern)
