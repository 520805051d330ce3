"""The chart, installed on a real API server. No pod runs, so the exporter is started here as its pod would be."""

import contextlib
import http.server
import json
import queue
import re
import shlex
import threading
import tomllib
import unittest
import urllib.request

from installed import NAME, TARGET
from kubernetes import ApiServer
from monitoring import Prometheus, free_address, prometheus_command, scratch_folder, start
from support import ROOT, wait_for

CHART = ROOT / "packaging/helm" / NAME
RULES, JOB_RULES = (ROOT / f"alerts/{name}.rules.yml" for name in ("hpc-gpu", "hpc-gpu-jobs"))
OPERATOR = "monitoring.coreos.com"
GROUPS = {
    "deployments": "apis/apps/v1",
    "servicemonitors": f"apis/{OPERATOR}/v1",
    "prometheusrules": f"apis/{OPERATOR}/v1",
    "tokens": "apis/slinky.slurm.net/v1beta1",
}
REQUIRED = {
    "image.repository": "registry.example.org/exporter",
    "slurm.restUrl": "https://slurmrestd.invalid:6820",
    "slurm.tokenSecret.name": "jwt",
}
EXTRAS = {"serviceMonitor.enabled": "true", "rules.enabled": "true", "dashboards.enabled": "true"}


def settings(values):
    return [f"--set={key}={value}" for key, value in values.items()]


def serve_refusals(cleanup):
    """In place of slurmrestd. Returns its URL, and the tokens that it is sent."""
    tokens = queue.Queue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            tokens.put(self.headers["X-SLURM-USER-TOKEN"])
            self.send_error(503)

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever).start()
    cleanup(server.server_close)
    cleanup(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}", tokens


class Helm(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.api = ApiServer(cls.addClassCleanup)
        for kind in ("ServiceMonitor", "PrometheusRule"):
            cls.api.define(OPERATOR, kind)
        cls.api.define("slinky.slurm.net", "Token", "v1beta1")
        # As users get it, with files in place of the links.
        folder = scratch_folder(cls.addClassCleanup)
        cls.api.helm("package", CHART, "--destination", folder)
        (cls.package,) = folder.glob("*.tgz")

    def setUp(self):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        created = self.api.ask(
            "/api/v1/namespaces", {"metadata": {"generateName": "test-", "labels": labels}}
        )
        self.namespace = created["metadata"]["name"]

    def install(self, values, release="campus", chart=None):
        arguments = [
            release,
            chart or self.package,
            "--namespace",
            self.namespace,
            *settings(REQUIRED | values),
        ]
        self.api.helm("upgrade", "--install", *arguments)

    def path(self, plural):
        return f"/{GROUPS.get(plural, 'api/v1')}/namespaces/{self.namespace}/{plural}"

    def objects(self, plural):
        return self.api.ask(self.path(plural))["items"]

    def pod(self):
        """The Deployment's, once the `restricted` Pod Security Standard has admitted it."""
        (deployment,) = self.objects("deployments")
        self.assertEqual(
            (deployment["spec"]["replicas"], deployment["spec"]["strategy"]["type"]), (1, "Recreate")
        )
        template = deployment["spec"]["template"]
        template["metadata"]["name"] = "exporter"
        return self.api.ask(self.path("pods") + "?dryRun=All", template)

    def run_container(self, pod, secrets):
        """With a folder for each volume. Returns its address."""
        (container,) = pod["spec"]["containers"]
        root, address = scratch_folder(self.addCleanup), free_address()
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in container["volumeMounts"]:
            self.assertNotIn("subPath", mount)
            folder = root / mount["mountPath"].lstrip("/")
            folder.mkdir(parents=True)
            if secret := volumes[mount["name"]].get("secret"):
                data = secrets[secret["secretName"]]
                for item in secret.get("items", [{"key": key, "path": key} for key in data]):
                    (folder / item["path"]).write_text(data[item["key"]])
        flags = [flag.replace("=/", f"={root}/") for flag in container["args"]]
        start(self.addCleanup, TARGET / "debug" / NAME, *flags, f"--web.listen-address={address}")
        return address

    def test_lint_passes_and_the_version_is_the_crate_s(self):
        for values in (REQUIRED, REQUIRED | EXTRAS):
            self.api.helm("lint", "--strict", CHART, *settings(values))
        version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
        self.assertEqual(self.package.name, f"{NAME}-{version}.tgz")
        self.assertIn(f"appVersion: {version}\n", self.api.helm("show", "chart", self.package))

    def test_missing_or_misspelt_value_is_refused_by_name(self):
        for key in [*REQUIRED, "serviceMonitor.enable", "dashboard", "slinky.username"]:
            with self.assertRaisesRegex(AssertionError, rf"Error: (?s:.*)\b{key.split('.')[-1]}\b"):
                self.install({key: ""})
        self.assertEqual(self.objects("deployments"), [])

    def test_default_is_a_pod_with_its_service_and_a_claim_that_outlives_the_release(self):
        self.install({}, chart=CHART)
        pod, (service,), (claim,) = (
            self.pod(),
            self.objects("services"),
            self.objects("persistentvolumeclaims"),
        )
        (container,) = pod["spec"]["containers"]
        self.assertLessEqual(service["spec"]["selector"].items(), pod["metadata"]["labels"].items())
        self.assertEqual(service["spec"]["ports"][0]["targetPort"], container["ports"][0]["name"])
        self.assertIn(f"EXPOSE {container['ports'][0]['containerPort']}\n", (ROOT / "Dockerfile").read_text())
        self.assertIn(
            {"name": "state", "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}},
            pod["spec"]["volumes"],
        )
        for kind in ("servicemonitors", "prometheusrules", "configmaps", "tokens"):
            self.assertEqual(self.objects(kind), [])
        self.api.helm("uninstall", "campus", "--namespace", self.namespace)
        self.assertEqual(self.objects("deployments"), [])
        self.install({})
        self.assertEqual(
            [each["metadata"]["uid"] for each in self.objects("persistentvolumeclaims")],
            [claim["metadata"]["uid"]],
        )

    def test_exporter_sends_the_secret_s_token_and_is_scraped_while_slurm_is_down(self):
        url, tokens = serve_refusals(self.addCleanup)
        self.install(
            {"slurm.restUrl": url, "slurm.tokenSecret.key": "auth-token", "serviceMonitor.enabled": "true"}
        )
        pod, token = self.pod(), "eyJ9.eyJzdW4iOiJtb25pdG9yIn0.c2ln"
        address = self.run_container(pod, {"jwt": {"auth-token": f"SLURM_JWT={token}\n"}})
        self.assertEqual(tokens.get(timeout=120), token)
        for probe in ("livenessProbe", "readinessProbe"):
            path = pod["spec"]["containers"][0][probe]["httpGet"]["path"]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://{address}{path}"
            ) as reply:
                self.assertEqual(reply.status, 200)

        (monitor,), (service,) = self.objects("servicemonitors"), self.objects("services")
        self.assertLessEqual(
            monitor["spec"]["selector"]["matchLabels"].items(), service["metadata"]["labels"].items()
        )
        (endpoint,) = monitor["spec"]["endpoints"]
        self.assertEqual(endpoint["port"], service["spec"]["ports"][0]["name"])
        job = {
            "job_name": "from-the-operator",
            "static_configs": [{"targets": [address], "labels": {"pod": "exporter-5d8f7"}}],
            "relabel_configs": json.loads(
                json.dumps(endpoint["relabelings"]).replace("targetLabel", "target_label")
            ),
        }
        prometheus = Prometheus(free_address())
        folder = scratch_folder(self.addCleanup)
        start(self.addCleanup, *prometheus_command(folder, prometheus.address, {"scrape_configs": [job]}))
        (series,) = prometheus.await_result('0 * hpc_gpu_source_up{source="nodes"}')
        instance = f"campus-{NAME}.{self.namespace}"
        self.assertEqual(
            series["metric"], {"source": "nodes", "job": "hpc-gpu", "cluster": "campus", "instance": instance}
        )

    def test_the_manual_s_command_for_slinky_gets_a_token_and_sends_it(self):
        manual = (ROOT / "docs/kubernetes.md").read_text().replace("\\\n", "")
        [command] = re.findall(r"(?m)^helm install .*slinky.*", manual)
        values = [word for word in shlex.split(command) if "=" in word]
        place = ("campus", self.package, "--namespace", self.namespace)
        self.api.helm("install", *place, *(f"--set={value}" for value in values))
        # These are the names that Slinky's chart and operator give to a release named slurm.
        self.assertIn(
            "--slurm.rest-url=http://slurm-restapi:6820", self.pod()["spec"]["containers"][0]["args"]
        )
        (issued,) = (each["spec"] for each in self.objects("tokens"))
        self.assertEqual(issued["jwtKeyRef"], {"name": "slurm-auth-jwt", "key": "jwt.key"})
        self.assertEqual((issued["username"], issued["refresh"]), ("nobody", True))

        url, tokens = serve_refusals(self.addCleanup)
        self.api.helm("upgrade", *place, "--reuse-values", f"--set=slurm.restUrl={url}")
        # Slinky writes the bare token.
        secret, token = issued["secretRef"], "eyJ9.eyJzdW4iOiJub2JvZHkifQ.c2ln"
        self.run_container(self.pod(), {secret["name"]: {secret["key"]: token}})
        self.assertEqual(tokens.get(timeout=120), token)
        with self.assertRaisesRegex(AssertionError, "not both"):
            self.install({"slinky.enabled": "true"})

    def test_values_of_a_release_from_before_slinky_and_idle_jobs_still_install(self):
        self.install(EXTRAS | {"slinky": "null", "idleJobs": "null"})
        self.assertEqual(self.pod()["spec"]["volumes"][1]["secret"]["secretName"], "jwt")

    def test_idle_jobs_turns_on_the_collector_once_and_its_rules(self):
        for values, count in (
            ({}, 0),
            ({"idleJobs": "true"}, 1),
            ({"idleJobs": "true", "extraArgs": "{--collector.jobs}"}, 1),
        ):
            self.install({"rules.enabled": "true"} | values)
            self.assertEqual(self.pod()["spec"]["containers"][0]["args"].count("--collector.jobs"), count)
            self.assertEqual(json.dumps(self.objects("prometheusrules")).count('"HpcGpuJobIdle"'), count)

    def test_private_data_is_withheld_unless_the_value_says_otherwise(self):
        url, _ = serve_refusals(self.addCleanup)
        for values, withholds in (({}, True), ({"ignorePrivateData": "true", "publicPage": "true"}, False)):
            self.install({"slurm.restUrl": url} | values)
            pod = self.pod()
            self.assertEqual("--web.public-page" in pod["spec"]["containers"][0]["args"], not withholds)
            address = self.run_container(pod, {"jwt": {"token": "SLURM_JWT=a.b.c"}})

            def scrape(address=address):
                with (
                    contextlib.suppress(OSError),
                    urllib.request.urlopen(f"http://{address}/metrics") as reply,
                ):
                    return reply.read()

            self.assertEqual(b'gap="withheld"' in wait_for("the metrics", scrape), withholds)

    def test_private_ca_passwords_and_an_existing_claim(self):
        values = {
            "slurm.restUrl": f"https://{free_address()}",
            "slurm.caSecret.name": "ca",
            "webConfigSecret": "web",
            "persistence.existingClaim": "mine",
            "extraArgs": "{--collector.users}",
            "extraEnv[0].name": "TZ",
            "extraEnv[0].value": "Europe/Berlin",
        }
        # The longest name that Helm allows.
        self.install(values | EXTRAS, release="r" * 53)
        pod = self.pod()
        (container,) = pod["spec"]["containers"]
        self.assertEqual(self.objects("persistentvolumeclaims"), [])
        self.assertEqual(pod["spec"]["volumes"][0]["persistentVolumeClaim"], {"claimName": "mine"})
        self.assertEqual(
            (container["args"][-1], container["env"][0]["value"]), ("--collector.users", "Europe/Berlin")
        )
        self.assertIn("tcpSocket", container["livenessProbe"])
        secrets = {
            "jwt": {"token": ""},
            "ca": {"ca.crt": self.api.certificate.read_text()},
            "web": {"web.yml": "basic_auth_users: {prometheus: $2y$04$" + "." * 53 + "}"},
        }
        address = self.run_container(pod, secrets)

        def status():
            try:
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics")
            except OSError as error:
                return getattr(error, "code", None)

        self.assertEqual(wait_for("the exporter", status), 401)

    def test_rules_and_dashboards_are_the_project_s_own(self):
        self.assertEqual([file.name for file in (CHART / "files").iterdir() if not file.is_symlink()], [])
        self.install(EXTRAS | {"rules.labels.release": "prometheus", "idleJobs": "true"})
        maps = self.objects("configmaps")
        self.assertEqual({each["metadata"]["labels"]["grafana_dashboard"] for each in maps}, {"1"})
        self.assertEqual(
            {name: text for each in maps for name, text in each["data"].items()},
            {file.name: file.read_text() for file in (ROOT / "dashboards").glob("*.json")},
        )
        (rule,) = self.objects("prometheusrules")
        self.assertEqual(rule["metadata"]["labels"]["release"], "prometheus")
        folder = scratch_folder(self.addCleanup)
        (folder / "installed.yml").write_text(json.dumps(rule["spec"]))
        prometheus = Prometheus(free_address())
        config = {"rule_files": [str(RULES), str(JOB_RULES), "installed.yml"]}
        start(self.addCleanup, *prometheus_command(folder, prometheus.address, config))

        def loaded():
            try:
                with urllib.request.urlopen(f"http://{prometheus.address}/api/v1/rules") as reply:
                    return json.load(reply)["data"]["groups"]
            except OSError:
                return None

        by_file = {}
        for group in wait_for("the rules", loaded):
            fields = ("name", "query", "duration", "keepFiringFor", "labels", "annotations")
            rules = [[each.get(field) for field in fields] for each in group["rules"]]
            by_file.setdefault(group["file"], {})[group["name"]] = rules
        self.assertEqual(by_file[f"{folder}/installed.yml"], by_file[str(RULES)] | by_file[str(JOB_RULES)])
