"""Prometheus, Alertmanager, a webhook and a mail server beside a Slurm lab. The routes' delays are shortened."""

import json
import re
import sys
import urllib.parse

from monitoring import prometheus_command, scratch_folder
from support import ROOT, wait_for

PROMETHEUS, ALERTMANAGER, WEBHOOK_PORT, MAIL_PORT = "127.0.0.1:9090", "127.0.0.1:9093", 5001, 2525


def shortened(name, *changes):
    text = (ROOT / "alerts" / name).read_text()
    for pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, text)
        assert count, f"{name} has no {pattern}"
    return text


def both_rules():
    """The two rule files as one, evaluated every second."""
    names = ("hpc-gpu.rules.yml", "hpc-gpu-jobs.rules.yml")
    first, second = (shortened(name, ("interval: 1m", "interval: 1s")) for name in names)
    return first + second.split("\ngroups:\n")[1]


def fast_rules():
    """A job is named after 10 evaluations in place of 60. The ranges stay long, as a busy machine skips some."""
    return both_rules().replace("for: 15m", "for: 5s").replace(">= 60", ">= 10")


def json_lines(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


class Alerting:
    def __init__(self, lab, exporter, rules, other_scrapes=(), mail=False):
        """`rules` is the text of a rule file."""
        folder = scratch_folder(lab.cleanup)
        self.lab, self.received, self.mailbox = lab, folder / "received.jsonl", folder / "mail.jsonl"
        self.received.touch()
        self.mailbox.touch()
        to_mail_server = [
            (r"(?m)^    # (?=email|  - to:|    )", "    "),
            (r"mail.example.org:587", f"127.0.0.1:{MAIL_PORT}"),
            (r"require_tls: true", "require_tls: false"),
        ]
        (folder / "rules.yml").write_text(rules)
        (folder / "alertmanager.yml").write_text(
            shortened(
                "alertmanager.yml",
                (r"(group_wait|group_interval): \w+", r"\1: 1s"),
                (r"# (webhook_configs:|  - url:)", r"\1"),
                (r"https://hooks.example.org", f"http://127.0.0.1:{WEBHOOK_PORT}"),
                *to_mail_server * mail,
            )
        )
        target = {"targets": [exporter.address], "labels": {"cluster": "lab"}}
        config = {
            "rule_files": ["rules.yml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [ALERTMANAGER]}]}]},
            "scrape_configs": [{"job_name": "gpus", "static_configs": [target]}, *other_scrapes],
        }
        lab.start_beside(sys.executable, ROOT / "tests/live/webhook.py", WEBHOOK_PORT, self.received)
        if mail:
            lab.start_beside(sys.executable, ROOT / "tests/live/mail_server.py", MAIL_PORT, self.mailbox)
        lab.start_beside(
            "alertmanager",
            f"--config.file={folder}/alertmanager.yml",
            f"--storage.path={folder}/alertmanager",
            f"--web.listen-address={ALERTMANAGER}",
            "--cluster.listen-address=",
        )
        wait_for("Alertmanager", lambda: lab.get(f"http://{ALERTMANAGER}/-/ready"))
        # An alert expires after four of these delays, which must outlast an evaluation on a busy machine.
        lab.start_beside(*prometheus_command(folder, PROMETHEUS, config), "--rules.alert.resend-delay=15s")

    def messages(self, name):
        """What the webhook has received about an alert."""
        return [
            message for message in json_lines(self.received) if message["groupLabels"]["alertname"] == name
        ]

    def mails(self):
        return json_lines(self.mailbox)

    def query(self, text):
        """The labels of each series that Prometheus finds."""
        answer = self.lab.get(f"http://{PROMETHEUS}/api/v1/query?query={urllib.parse.quote(text)}")
        return [series["metric"] for series in json.loads(answer)["data"]["result"]]

    def ever_named(self, name, *labels):
        """The values of a label, or tuples of several, in all notifications so far."""
        alerts = [alert for message in self.messages(name) for alert in message["alerts"]]
        found = {tuple(map(alert["labels"].get, labels)) for alert in alerts}
        return found if len(labels) > 1 else {value for (value,) in found}

    def notified(self, status, name, **labels):
        """Waits for a notification, and returns its receiver and description. A label of None must be absent."""

        def look():
            for message in self.messages(name):
                for alert in message["alerts"]:
                    if alert["status"] == status and labels == {
                        key: alert["labels"].get(key) for key in labels
                    }:
                        return message["receiver"], alert["annotations"]["description"]
            return None

        return wait_for(f"{name} {labels} to be {status}", look)
