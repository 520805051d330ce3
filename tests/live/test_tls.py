"""A real Prometheus scrapes through TLS, with files made by openssl and htpasswd as docs/web.md shows."""

import json
import pathlib
import re
import subprocess
import tempfile
import unittest
import urllib.parse
import urllib.request

from support import EXPORTER, Metrics, apt_install, wait_for

PASSWORD = "correct: horse é"
SERVER = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
CLIENT = "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n"


def setUpModule():
    apt_install("apache2-utils", "openssl")


class Tls(unittest.TestCase):
    def setUp(self):
        self.folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.certificate("ca")
        self.certificate("other-ca")
        self.certificate("server", "ca", "IP:127.0.0.1")
        self.certificate("client", "ca", "DNS:prometheus.example.org")
        self.certificate("stranger", "other-ca", "DNS:prometheus.example.org")

    def output(self, *command):
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True).stdout

    def certificate(self, name, issuer=None, alternative_name=None):
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN={name}"
        command += f" -keyout {name}.key -out {name}.crt"
        if issuer:
            command += f" -CA {issuer}.crt -CAkey {issuer}.key"
            command += f" -addext basicConstraints=CA:FALSE -addext subjectAltName={alternative_name}"
        self.output(*command.split())

    def start(self, name, *command, announcement):
        """Returns the address that the process logs after the announcement."""
        log = self.folder / f"{name}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [*command, "--web.listen-address=127.0.0.1:0"], cwd=self.folder, stderr=file
            )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        pattern = announcement + r".*?(127\.0\.0\.1:\d+)"
        return wait_for(f"{name} to listen", lambda: re.search(pattern, log.read_text()), seconds=60)[1]

    def exporter(self, name, config):
        (self.folder / f"{name}.yml").write_text(config)
        self.output("promtool", "check", "web-config", f"{name}.yml")
        return self.start(name, EXPORTER, "--demo", f"--web.config.file={name}.yml", announcement="listening")

    def test_prometheus_gets_in_with_a_certificate_or_a_password_and_not_without(self):
        hashed = self.output("htpasswd", "-nbBC", "6", "prometheus", PASSWORD).strip().split(":")[1]
        by_certificate = self.exporter("by-certificate", SERVER + CLIENT)
        by_password = self.exporter("by-password", f"{SERVER}basic_auth_users:\n  prometheus: {hashed}\n")

        def job(target, identity=None, password=None, scheme="https"):
            config = {"scheme": scheme, "static_configs": [{"targets": [target]}]}
            config["tls_config"] = {"ca_file": "ca.crt"}
            if identity:
                config["tls_config"] |= {"cert_file": f"{identity}.crt", "key_file": f"{identity}.key"}
            if password:
                config["basic_auth"] = {"username": "prometheus", "password": password}
            return config

        # Each job with the error that Prometheus should report.
        jobs = {
            "certificate": (job(by_certificate, identity="client"), "^$"),
            "password": (job(by_password, password=PASSWORD), "^$"),
            "no-certificate": (job(by_certificate), "tls: certificate required"),
            "stranger": (
                job(by_certificate, identity="stranger"),
                "tls: (certificate required|unknown cert)",
            ),
            "no-password": (job(by_password), "401"),
            "wrong-password": (job(by_password, password="wrong"), "401"),
            "no-tls": (job(by_password, password=PASSWORD, scheme="http"), "400"),
        }
        scrape_configs = [{"job_name": name, **config} for name, (config, _) in jobs.items()]
        config = {"global": {"scrape_interval": "2s"}, "scrape_configs": scrape_configs}
        (self.folder / "prometheus.yml").write_text(json.dumps(config))
        programs = ("prometheus", "prometheus2")
        servers = [
            self.start(
                program,
                *(program, "--config.file=prometheus.yml", f"--storage.tsdb.path={program}.data"),
                announcement="Listening on",
            )
            for program in programs
        ]
        devices = Metrics(self.output(EXPORTER, "metrics", "--demo")).sum("hpc_gpu_devices")
        self.assertGreater(devices, 0)

        for program, server in zip(programs, servers, strict=True):
            with self.subTest(program):
                wait_for(
                    "every job's verdict", lambda server=server: self.check(server, jobs, devices), seconds=60
                )

    def check(self, server, jobs, devices):
        def api(path):
            try:
                with urllib.request.urlopen(f"http://{server}/api/v1/{path}") as response:
                    return json.load(response)["data"]
            except OSError as error:
                raise AssertionError(f"Prometheus is not ready: {error}") from error

        def by_job(query):
            result = api("query?query=" + urllib.parse.quote(query))["result"]
            return {series["metric"]["job"]: float(series["value"][1]) for series in result}

        self.assertEqual(by_job("up"), {name: float(name in ("certificate", "password")) for name in jobs})
        self.assertEqual(
            by_job("sum by (job) (hpc_gpu_devices)"), {"certificate": devices, "password": devices}
        )
        for target in api("targets")["activeTargets"]:
            self.assertRegex(target["lastError"], jobs[target["labels"]["job"]][1])
        return True
