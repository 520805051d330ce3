"""An imitation of dcgm-exporter: a file in its format, and a server for the file."""

import sys


def exposition(hostname, *percents, jobs=None):
    """The activity of each GPU. `jobs` has each one's `hpc_job` label."""
    lines = []
    for gpu, percent in enumerate(percents):
        labels = f'gpu="{gpu}",UUID="GPU-{gpu}",device="nvidia{gpu}",Hostname="{hostname}"'
        labels += f',hpc_job="{jobs[gpu]}"' if jobs and jobs[gpu] else ""
        lines.append(f"DCGM_FI_DEV_GPU_UTIL{{{labels}}} {percent}\n")
    return "".join(lines)


def server_command(folder, address):
    host, port = address.split(":")
    return [sys.executable, "-m", "http.server", f"--bind={host}", f"--directory={folder}", port]


def scrape_config(folder, address, nodes):
    """Writes each node's exposition, and gives each node a target whose `instance` has its name."""
    targets = []
    for node, text in nodes.items():
        (folder / f"{node}.txt").write_text(text)
        labels = {"instance": f"{node}:9400", "__metrics_path__": f"/{node}.txt"}
        targets.append({"targets": [address], "labels": labels})
    return {"job_name": "dcgm", "static_configs": targets}
