"""What the rules that join dcgm-exporter cost Prometheus, on imitated series. Needs `prometheus` on the PATH."""

import json
import socket
import subprocess
import sys
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from measure import ROOT, Figure, require, wait_for

NODES, GPUS_A_NODE = 1_000, 8
STATES = ("allocated", "unavailable", "reserved", "powered_down", "stranded", "planned", "free")
GROUPS = ("hpc-gpu-dcgm", "hpc-gpu-jobs")


def series(nodes: int) -> Iterator[str]:
    """Each job has two GPUs of a node. The first GPU of each node is idle."""
    for number in range(nodes):
        node = f'node="n{number}"'
        yield f'hpc_gpu_node_host_info{{{node},host="host{number}"}} 1'
        for state in STATES:
            yield f'hpc_gpu_node_devices{{{node},state="{state}"}} {GPUS_A_NODE * (state == "allocated")}'
        for gpu in range(GPUS_A_NODE):
            job = (number * GPUS_A_NODE + gpu) // 2
            held = f'job_id="{job}",user="u{job % 500}",account="a{job % 50}",{node},hold="running"'
            card = f'gpu="{gpu}",Hostname="host{number}",hpc_job="{job}",DCGM_FI_DEV_MINOR_NUMBER="{gpu}"'
            yield f"DCGM_FI_DEV_GPU_UTIL{{{card}}} {90 * bool(gpu)}"
            yield f'hpc_gpu_job_device_info{{{held},numbering="pci",index="{gpu}"}} 1'
            if gpu % 2:
                yield f"hpc_gpu_job_node_devices{{{held}}} 2"
                yield f'hpc_gpu_job_info{{job_id="{job}",raw_job_id="{job}"}} 1'


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return int(unused.getsockname()[1])


def cost(folder: Path, nodes: int) -> tuple[list[float], float]:
    """The seconds that each group takes to evaluate, and how many series the rules record."""
    folder.mkdir()
    (folder / "series.txt").write_text("\n".join(series(nodes)) + "\n")
    port, address = free_port(), f"127.0.0.1:{free_port()}"
    config = {
        "global": {"scrape_interval": "15s", "evaluation_interval": "1m"},
        "rule_files": [str(ROOT / "alerts/*.rules.yml")],
        "scrape_configs": [
            {
                "job_name": "all",
                "metrics_path": "/series.txt",
                "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
            },
            {"job_name": "prometheus", "static_configs": [{"targets": [address]}]},
        ],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))

    def value(query: str) -> float:
        url = f"http://{address}/api/v1/query?query={urllib.parse.quote(query)}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError, IndexError), opener.open(url) as reply:
            return float(json.load(reply)["data"]["result"][0]["value"][1])
        return 0

    with ExitStack() as stack:
        for command in (
            [sys.executable, "-m", "http.server", "--bind=127.0.0.1", str(port)],
            [
                "prometheus",
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=data",
                f"--web.listen-address={address}",
            ],
        ):
            process = subprocess.Popen(
                command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        # The first evaluations create the series, and take longer.
        wait_for(
            "four evaluations", lambda: value("max(count_over_time(account:hpc_gpu_activity:avg[1h]))") >= 4
        )
        require("idle devices", value("sum(account:hpc_gpu_idle_devices:min)"), nodes)
        duration = 'prometheus_rule_group_last_duration_seconds{{rule_group=~".*;{}"}}'
        return [value(duration.format(group)) for group in GROUPS], value('count({__name__=~".+:.+"})')


def figures(_binary: Path, folder: Path) -> Iterator[Figure]:
    (small, recorded), (large, _) = cost(folder / "small", NODES), cost(folder / "large", 5 * NODES)
    for group, before, after in zip(GROUPS, small, large, strict=True):
        detail = f"{after:.1f} s for {5 * NODES * GPUS_A_NODE:,} GPUs, and {before:.1f} s for a fifth"
        yield Figure(f"{group}: evaluation / its interval", after / 60, "x", detail, at_most=0.25)
    yield Figure("recorded series for each GPU", recorded / NODES / GPUS_A_NODE, "", "", at_most=15)
