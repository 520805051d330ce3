"""An imitation of dcgm-exporter: a file in its format, and a server for the file."""

import sys


def sample(hostname, gpu, percent, instance=None, **more):
    """The activity of a card, or of a MIG instance on it. Labels without a value are left out."""
    labels = {"gpu": str(gpu), "UUID": f"GPU-{gpu}", "Hostname": hostname, "GPU_I_ID": instance} | more
    text = ",".join(f'{key}="{value}"' for key, value in labels.items() if value)
    if instance:
        return f"DCGM_FI_PROF_GR_ENGINE_ACTIVE{{{text}}} {percent / 100}\n"
    return f"DCGM_FI_DEV_GPU_UTIL{{{text}}} {percent}\n"


def exposition(hostname, *percents, jobs=None):
    """The activity of each GPU. `jobs` has each one's `hpc_job` label."""
    return "".join(
        sample(hostname, gpu, each, hpc_job=jobs and jobs[gpu]) for gpu, each in enumerate(percents)
    )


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
