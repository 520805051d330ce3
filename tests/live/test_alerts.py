"""From a condition in Slurm, through the exporter, Prometheus and Alertmanager, to a webhook.

The shipped rules and routes run with only their delays shortened.
"""

import json
import re
import subprocess
import sys
import unittest

from monitoring import prometheus_command, scratch_folder
from slurm_lab import Lab
from support import ROOT, wait_for

PROMETHEUS, ALERTMANAGER, WEBHOOK_PORT = "127.0.0.1:9090", "127.0.0.1:9093", 5001


def shortened(name, *changes):
    text = (ROOT / "alerts" / name).read_text()
    for pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, text)
        assert count, f"{name} has no {pattern}"
    return text


class Alerts(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = scratch_folder(cls.addClassCleanup)
        cls.lab = lab = Lab(cls.addClassCleanup)
        lab.run("sacctmgr", "-i", "add", "user", "restd", "Account=chem")
        cls.received = folder / "received.jsonl"
        cls.received.touch()
        (folder / "rules.yml").write_text(shortened("hpc-gpu.rules.yml", (r"for: \d+[mh]", "for: 3s")))
        (folder / "alertmanager.yml").write_text(
            shortened(
                "alertmanager.yml",
                (r"(group_wait|group_interval): \w+", r"\1: 1s"),
                (r"# (webhook_configs:|  - url:)", r"\1"),
                (r"https://hooks.example.org", f"http://127.0.0.1:{WEBHOOK_PORT}"),
            )
        )
        target = {"targets": [lab.serve().address], "labels": {"cluster": "lab"}}
        config = {
            "rule_files": ["rules.yml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [ALERTMANAGER]}]}]},
            "scrape_configs": [{"job_name": "gpus", "static_configs": [target]}],
        }
        lab.start_beside(sys.executable, ROOT / "tests/live/webhook.py", WEBHOOK_PORT, cls.received)
        lab.start_beside(
            "alertmanager",
            f"--config.file={folder}/alertmanager.yml",
            f"--storage.path={folder}/alertmanager",
            f"--web.listen-address={ALERTMANAGER}",
            "--cluster.listen-address=",
        )
        wait_for("Alertmanager", lambda: lab.get(f"http://{ALERTMANAGER}/-/ready"))
        lab.start_beside(*prometheus_command(folder, PROMETHEUS, config), "--rules.alert.resend-delay=1s")

    def notified(self, status, name, gpu_type):
        """Waits for a notification, and returns its receiver and description."""

        def look():
            for line in self.received.read_text().split("\n")[:-1]:
                notification = json.loads(line)
                for alert in notification["alerts"]:
                    labels = alert["labels"]
                    if (alert["status"], labels["alertname"], labels.get("gpu_type")) == (
                        status,
                        name,
                        gpu_type,
                    ):
                        return notification["receiver"], alert["annotations"]["description"]
            return None

        return wait_for(f"{name} to be {status}", look)

    def test_stranded_gpus_alert_until_the_job_that_took_the_cpus_ends(self):
        hog = self.lab.submit("-w", "mixed1", "--cpus-per-task=16")
        self.lab.await_state(hog, "RUNNING")
        waiting = self.lab.submit("--gres=gpu:v100:2", user="bob")
        self.assertEqual(
            self.notified("firing", "HpcGpuStranded", "v100"),
            ("capacity", "2 v100 devices of lab are stranded while runnable jobs want them."),
        )
        self.lab.run("scancel", hog)
        self.lab.await_state(waiting, "RUNNING")
        self.notified("resolved", "HpcGpuStranded", "v100")

    def test_demand_of_three_users_alerts_until_they_cancel(self):
        t4 = ("-p", "shared", "--gres=gpu:t4:2")
        self.lab.await_state(self.lab.submit(*t4), "RUNNING")
        # The third user comes last, so that the first notification has the whole demand.
        jobs = [self.lab.submit(*t4, user=user) for user in ("alice", "alice", "bob", "restd")]
        self.assertEqual(
            self.notified("firing", "HpcGpuDemandFarAboveCapacity", "t4"),
            ("capacity", "Runnable demand for t4 devices of lab is 4.0 times the usable capacity."),
        )
        self.lab.run("scancel", *jobs)
        self.notified("resolved", "HpcGpuDemandFarAboveCapacity", "t4")

    def test_a_cause_inhibits_its_effects_on_its_own_cluster_only(self):
        def amtool(*args):
            return subprocess.check_output(
                self.lab.on_network("amtool", f"--alertmanager.url=http://{ALERTMANAGER}", *args)
            )

        alerts = {
            ("a", "HpcGpuExporterDown", ""): "active",
            ("a", "HpcGpuStranded", ""): "suppressed",
            ("b", "HpcGpuSourceDown", "source=nodes"): "active",
            ("b", "HpcGpuSourceDown", "source=jobs"): "suppressed",
            ("c", "HpcGpuSourceDown", "source=jobs"): "active",
            ("c", "HpcGpuManyUnavailable", "gpu_type=k80"): "active",
            ("c", "HpcGpuDemandFarAboveCapacity", "gpu_type=k80"): "suppressed",
            ("c", "HpcGpuDemandFarAboveCapacity", "gpu_type=p100"): "active",
        }
        for case, (cluster, name, label) in enumerate(alerts):
            amtool("alert", "add", f"alertname={name}", f"cluster={cluster}", f"case={case}", *label.split())

        def states_are_as_expected():
            found = json.loads(
                amtool("alert", "query", "--active", "--inhibited", "-o", "json", 'case=~".+"')
            )
            states = {int(alert["labels"]["case"]): alert["status"]["state"] for alert in found}
            self.assertEqual(states, dict(enumerate(alerts.values())))
            return True

        wait_for("inhibition", states_are_as_expected)
