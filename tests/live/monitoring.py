"""A real Prometheus, and the queries that Grafana would send it."""

import json
import pathlib
import re
import socket
import subprocess
import tempfile
import urllib.error
import urllib.parse
import urllib.request

from support import EXPORTER, ROOT, wait_for


def scratch_folder(cleanup):
    folder = tempfile.TemporaryDirectory()
    cleanup(folder.cleanup)
    return pathlib.Path(folder.name)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def start(cleanup, *command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    cleanup(process.wait)
    cleanup(process.kill)
    return process


def prometheus_command(folder, address, config, program="prometheus"):
    """Writes the configuration, with one-second intervals, and returns the command that runs on it."""
    intervals = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}}
    (folder / "prometheus.yml").write_text(json.dumps(intervals | config))
    return [
        program,
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ]


def load_history(commands, data, program="prometheus"):
    """Runs what `backfill` printed, with the promtool of that Prometheus, and with its last line uncommented."""
    promtool = f'promtool() {{ command {program.replace("prometheus", "promtool")} "$@"; }}'
    script = f'DATA=$1; mkdir -p "$DATA"; {promtool}\n' + commands.replace("\n# chown", "\nchown")
    subprocess.run(["sh", "-ec", script, "-", data], check=True, stdout=subprocess.DEVNULL)


def demo_with_history(cleanup, *flags, program="prometheus"):
    """A Prometheus that scrapes the demo, and holds its history. The flags are for `backfill`."""
    folder, exporter, prometheus = scratch_folder(cleanup), free_address(), Prometheus(free_address())
    labels = ("--label=job=gpus", f"--label=instance={exporter}", "--label=cluster=campus")
    backfill = [EXPORTER, "backfill", "--demo", f"--output={folder}/history", *labels, *flags]
    load_history(subprocess.check_output(backfill, text=True), folder / "data", program)
    start(cleanup, EXPORTER, "--demo", "--interval=1s", f"--web.listen-address={exporter}")
    target = {"targets": [exporter], "labels": {"cluster": "campus"}}
    config = {"scrape_configs": [{"job_name": "gpus", "static_configs": [target]}]}
    command = prometheus_command(folder, prometheus.address, config, program)
    start(cleanup, *command, "--storage.tsdb.retention.time=90d")
    prometheus.await_result('increase(hpc_gpu_finished_device_seconds_total{origin=""}[1h]) > 0')
    return prometheus


def draw_command(prometheus, start, end, folder):
    script = ROOT / "tests/monitoring/preview/draw.mjs"
    return ["node", script, f"http://{prometheus}", f"{start:.3f}", f"{end:.3f}", folder]


class Prometheus:
    def __init__(self, address):
        self.address = address
        self.awaited_at = 0

    def ask(self, path, **parameters):
        form = urllib.parse.urlencode(parameters).encode()
        try:
            with urllib.request.urlopen(f"http://{self.address}/api/v1/{path}", form, timeout=60) as answer:
                return json.load(answer)["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None
        except OSError as error:
            raise AssertionError(f"no answer from Prometheus: {error}") from None

    def await_result(self, query):
        result = wait_for(query, lambda: self.ask("query", query=query)["result"])
        self.awaited_at = result[0]["value"][0]
        return result

    def await_scrape(self, up):
        """The time of the last scrape of these targets, once it is late enough to see all that was awaited."""
        # On a busy machine a scrape can fail.
        query = f"max(timestamp({up})) >= {self.awaited_at} and min(up) == 1"
        [scrape] = wait_for(query, lambda: self.ask("query", query=query)["result"])
        return float(scrape["value"][1])


class Dashboard:
    """A dashboard as of the last scrape. Its variables are at their defaults, apart from those `chosen`."""

    def __init__(self, slug, prometheus, devices, **chosen):
        text = (ROOT / f"dashboards/hpc-gpu-{slug}.json").read_text()
        board = json.loads(text.replace("${devices:text}", devices))
        self.prometheus = prometheus
        self.panels = {p["title"]: p for entry in board["panels"] for p in entry.get("panels", [entry])}
        self.variables = {each["name"]: each for each in board["templating"]["list"]}
        self.values = {"__range": "1h", "__interval": "1h"}
        for name, each in self.variables.items():
            if name == "devices":
                [self.values[name]] = [o["value"] for o in each["options"] if o["text"] == devices]
            elif name != "datasource":
                self.values[name] = chosen.get(name) or each.get("allValue") or each["current"]["value"]
        # At the very time of a scrape, increase() has nothing to extrapolate.
        up = self.expand('up{cluster=~"$cluster", job=~"$job", job!="dcgm"}')
        self.time = prometheus.await_scrape(up)
        self.values["{__to:date:seconds}"] = str(int(self.time) + 1)

    def expand(self, query):
        return re.sub(r"\$([A-Za-z_]+|\{.*?\})", lambda match: self.values[match[1]], query)

    def choices(self, variable):
        query = self.expand(self.variables[variable]["query"])
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
        return {
            series[label]
            for series in self.prometheus.ask("series", **{"match[]": selector})
            if label in series
        }

    def series(self, target):
        query = self.expand(target["expr"])
        if target["instant"]:
            return self.prometheus.ask("query", query=query, time=self.time)["result"]
        period = {"start": round(self.time - 5, 3), "end": self.time, "step": 1}
        if "$__interval" in target["expr"]:
            # Grafana rounds the range down to the step, which here began before Prometheus did.
            end = int(self.time) - 1800
            period = {"start": end - 3600, "end": end, "step": 3600}
        return self.prometheus.ask("query_range", query=query, **period)["result"]

    def figure(self, title):
        """What a panel of one figure shows; None for "unknown"."""
        found = self.series(self.panels[title]["targets"][0])
        assert len(found) <= 1, f"{title} shows {found}"
        return float(found[0]["value"][1]) if found else None

    def figures(self, title, label, column=None):
        """What a panel, or one column of a table, shows for each value of a label, without the zeros."""
        [target] = [t for t in self.panels[title]["targets"] if column in (None, t["legendFormat"])]
        sums = {}
        for series in self.series(target):
            key = series["metric"].get(label)
            sums[key] = sums.get(key, 0) + float(series["value"][1])
        return {key: value for key, value in sums.items() if value}
