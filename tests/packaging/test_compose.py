"""compose.yaml as Compose reads it. No container is started."""

import json
import pathlib
import re
import shutil
import tempfile
import unittest

from installed import WORK, run
from support import ROOT


class Compose(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.services = json.loads(run("docker-compose", "config", "--format", "json", cwd=ROOT))["services"]

    def mounts(self, service):
        volumes = self.services[service]["volumes"]
        return {each["target"]: pathlib.Path(each["source"]) for each in volumes if each["type"] == "bind"}

    def test_every_service_is_published_on_loopback_only(self):
        hosts = {name: [port["host_ip"] for port in each["ports"]] for name, each in self.services.items()}
        self.assertEqual(
            hosts, {key: ["127.0.0.1"] for key in ["alertmanager", "exporter", "grafana", "prometheus"]}
        )

    def test_mounted_files_exist_and_name_the_services_at_their_ports(self):
        files = [source for service in self.services for source in self.mounts(service).values()]
        self.assertEqual([source for source in files if not source.exists()], [])
        text = "".join(source.read_text() for source in files if source.parent.name == "compose")
        ports = {
            name: str(each["ports"][0]["target"]) for name, each in self.services.items() if name != "grafana"
        }
        self.assertEqual(dict(re.findall(r"(\w+):(\d+)", text)), ports)

    def test_prometheus_accepts_its_files_as_they_are_mounted(self):
        folder = pathlib.Path(tempfile.mkdtemp(dir=WORK))
        for target, source in self.mounts("prometheus").items():
            shutil.copy(source, folder / pathlib.Path(target).relative_to("/etc/prometheus"))
        config = folder / "prometheus.yml"

        def rule_files():
            return len(re.findall(r"[1-9]\d* rules found", run("promtool", "check", "config", config)))

        self.assertEqual(rule_files(), 1)
        config.write_text(config.read_text().replace("# - hpc-gpu-jobs", "- hpc-gpu-jobs"))
        self.assertEqual(rule_files(), 2)

    def test_grafana_is_told_where_the_dashboards_are_mounted(self):
        (path,) = re.findall(
            r"^ +path: (\S+)", (ROOT / "dashboards/provisioning.yml").read_text(), re.MULTILINE
        )
        self.assertEqual(self.mounts("grafana").get(path), ROOT / "dashboards")
