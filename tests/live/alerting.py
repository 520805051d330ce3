"""Prometheus, Alertmanager and a webhook beside a Slurm lab. The shipped routes run with their delays shortened."""

import json
import re
import sys

from monitoring import prometheus_command, scratch_folder
from support import ROOT, wait_for

PROMETHEUS, ALERTMANAGER, WEBHOOK_PORT = "127.0.0.1:9090", "127.0.0.1:9093", 5001


def shortened(name, *changes):
    text = (ROOT / "alerts" / name).read_text()
    for pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, text)
        assert count, f"{name} has no {pattern}"
    return text


class Alerting:
    def __init__(self, lab, exporter, rules, other_scrapes=()):
        """`rules` is the text of a rule file."""
        folder = scratch_folder(lab.cleanup)
        self.received = folder / "received.jsonl"
        self.received.touch()
        (folder / "rules.yml").write_text(rules)
        (folder / "alertmanager.yml").write_text(
            shortened(
                "alertmanager.yml",
                (r"(group_wait|group_interval): \w+", r"\1: 1s"),
                (r"# (webhook_configs:|  - url:)", r"\1"),
                (r"https://hooks.example.org", f"http://127.0.0.1:{WEBHOOK_PORT}"),
            )
        )
        target = {"targets": [exporter.address], "labels": {"cluster": "lab"}}
        config = {
            "rule_files": ["rules.yml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [ALERTMANAGER]}]}]},
            "scrape_configs": [{"job_name": "gpus", "static_configs": [target]}, *other_scrapes],
        }
        lab.start_beside(sys.executable, ROOT / "tests/live/webhook.py", WEBHOOK_PORT, self.received)
        lab.start_beside(
            "alertmanager",
            f"--config.file={folder}/alertmanager.yml",
            f"--storage.path={folder}/alertmanager",
            f"--web.listen-address={ALERTMANAGER}",
            "--cluster.listen-address=",
        )
        wait_for("Alertmanager", lambda: lab.get(f"http://{ALERTMANAGER}/-/ready"))
        lab.start_beside(*prometheus_command(folder, PROMETHEUS, config), "--rules.alert.resend-delay=1s")

    def messages(self, name):
        """What the webhook has received about an alert."""
        found = map(json.loads, self.received.read_text().split("\n")[:-1])
        return [message for message in found if message["groupLabels"]["alertname"] == name]

    def ever_named(self, name, label):
        return {alert["labels"][label] for message in self.messages(name) for alert in message["alerts"]}

    def notified(self, status, name, **labels):
        """Waits for a notification, and returns its receiver and description."""

        def look():
            for message in self.messages(name):
                for alert in message["alerts"]:
                    if alert["status"] == status and labels.items() <= alert["labels"].items():
                        return message["receiver"], alert["annotations"]["description"]
            return None

        return wait_for(f"{name} {labels} to be {status}", look)
