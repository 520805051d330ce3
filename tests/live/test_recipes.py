"""The queries in the docs, on a real Prometheus that scrapes a recording of the Slurm lab."""

import json
import re
import subprocess
import unittest

import dcgm_exporter
import demo_truth as truth
from alerting import both_rules
from monitoring import Dashboard, Prometheus, free_address, prometheus_command, scratch_folder, start
from support import EXPORTER, ROOT, wait_for

PAGES = "".join((ROOT / "docs" / name).read_text() for name in ("recipes.md", "metrics.md"))
RECIPES = dict(
    re.findall(r"^##+ ([^\n]+)\n(?:(?!^#).)*?```promql\n(.*?)```", PAGES, re.DOTALL | re.MULTILINE)
)
JOB = {job["label"]: str(job["id"]) for job in truth.TRUTH["started"]}
UTILIZATION = truth.count("allocated") / truth.count("(?!unavailable).*")
RUNNABLE = [job for job in truth.TRUTH["pending"] if not truth.NOT_RUNNABLE.search(job["options"])]
FINISHED = [job for job in truth.TRUTH["started"] if not re.search("RUNNING|SUSPENDED", job["state"])]


def partitions(jobs):
    lists = (re.findall(r"'-p' '(.*?)'", job["options"]) or ["gpu"] for job in jobs)
    return {name for names in lists for name in names[0].split(",")}


# By heading: a label, and the sum for each of its values. Where that depends on time, the values that are not 0.
EXPECTED = {
    "Free GPUs by type": ("gpu_type", truth.by("gpu_type", "free")),
    "Free MIG instances": ("mig_profile", truth.by("mig_profile", "free", mig=True)),
    "Nodes with 4 free GPUs": (
        "node",
        {node: n for node, n in truth.by("node", "free").items() if n >= 4},
    ),
    "Why GPUs are stranded": ("cause", {"cpus": 4, "memory": 3}),
    "Why GPUs are unavailable": ("node", truth.by("node", "unavailable")),
    "Idle GPUs by reservation": ("reservation", {"whole": 3, "two-gpus": 2}),
    "Runnable demand by type": (None, {None: truth.pending(runnable=True)}),
    "Runnable demand by user": (None, {None: truth.pending(runnable=True)}),
    "Longest wait, in hours": ("partition", partitions(RUNNABLE)),
    "90th percentile of finished runs' waits": ("partition", partitions(FINISHED)),
    "Utilization": (None, {None: UTILIZATION}),
    "Utilization over a week": (None, {None: UTILIZATION}),
    "GPU-hours by account": ("account", {"physics"}),
    "GPU-hours of failed runs, without timeouts": ("outcome", set()),
    # One job names a node whose CPUs are full, and one needs two nodes where one is idle.
    "GPU-hours idle while jobs waited": ("cause", {"cpus", "fragmented"}),
    "Jobs on one node": ("job_id", {JOB["exclusive"]: 4}),
    "GPUs of suspended jobs": ("job_id", {JOB["suspended"]: 2}),
    "Jobs on draining nodes": ("job_id", {JOB["on-draining"]: 1}),
    "Jobs with idle GPUs": ("job_id", {JOB["exclusive"]: 3}),
    "Idle GPU-hours by user": ("user", {"alice"}),
}


class Recipes(unittest.TestCase):
    def test_each_query_gives_what_was_submitted(self):
        self.assertEqual(len(RECIPES), PAGES.count("```promql"))
        self.assertCountEqual(RECIPES, EXPECTED)
        folder, exporter, dcgm = scratch_folder(self.addCleanup), free_address(), free_address()
        flags = ["--collector.users", "--collector.jobs", "--interval=1s", f"--web.listen-address={exporter}"]
        start(self.addCleanup, EXPORTER, truth.REPLAY, *flags)
        start(self.addCleanup, *dcgm_exporter.server_command(folder, dcgm))
        scrapes = [
            {"job_name": "gpus", "static_configs": [{"targets": [exporter]}]},
            dcgm_exporter.scrape_config(
                folder, dcgm, {"excl1": dcgm_exporter.exposition("excl1", 80, 0, 0, 0)}
            ),
        ]
        (folder / "rules.yml").write_text(both_rules())
        prometheus = Prometheus(free_address())
        config = {
            "scrape_configs": scrapes,
            "rule_files": ["rules.yml"],
        }
        start(self.addCleanup, *prometheus_command(folder, prometheus.address, config))
        prometheus.await_result("increase(hpc_gpu_finished_device_seconds_total[1h]) > 0")
        prometheus.await_result("user:hpc_gpu_idle_devices:min")

        def is_true(title):
            (label, expected), sums = EXPECTED[title], {}
            for series in prometheus.ask("query", query=RECIPES[title].replace("gpu01", "excl1"))["result"]:
                key, value = series["metric"].get(label), float(series["value"][1])
                sums |= {key: sums.get(key, 0) + value} if value > 0 else {}
            self.assertEqual(set(sums), set(expected))
            for key in expected if isinstance(expected, dict) else ():
                self.assertAlmostEqual(sums[key], expected[key], 2)
            return True

        for title in RECIPES:
            with self.subTest(title):
                wait_for(title, lambda title=title: is_true(title), 2)

    def test_recipe_panel_and_report_agree_on_the_hours_of_failed_runs(self):
        folder, exporter, prometheus = (
            scratch_folder(self.addCleanup),
            free_address(),
            Prometheus(free_address()),
        )
        start(
            self.addCleanup,
            EXPORTER,
            "--demo",
            "--accounting.since=90d",
            "--interval=1s",
            f"--web.listen-address={exporter}",
        )
        config = {"scrape_configs": [{"job_name": "gpus", "static_configs": [{"targets": [exporter]}]}]}
        start(self.addCleanup, *prometheus_command(folder, prometheus.address, config))
        prometheus.await_result("increase(hpc_gpu_finished_device_seconds_total[1h]) > 0")
        command = [EXPORTER, "report", "--demo", "--by=outcome", "--format=json"]
        rows = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["rows"]
        billed = {row["outcome"]: row["seconds"]["gpu"] / 3600 for row in rows}
        self.assertLess({"failed", "out_of_memory", "timeout"}, billed.keys())
        failed = {
            name: billed[name] for name in ("failed", "out_of_memory", "node_failure") if name in billed
        }

        board = Dashboard("accounting", prometheus, "GPUs")
        self.assertAlmostEqual(board.figure("Hours on failed runs"), sum(failed.values()))
        query = RECIPES["GPU-hours of failed runs, without timeouts"]
        found = prometheus.ask("query", query=query, time=board.time)["result"]
        hours = {series["metric"]["outcome"]: float(series["value"][1]) for series in found}
        for outcome in hours | failed:
            self.assertAlmostEqual(hours[outcome], failed.get(outcome, 0))
