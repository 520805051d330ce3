"""Keeps a real Slurm cluster busy, and draws the dashboards from its history:  preview.py FOLDER MINUTES

Needs Chromium, and `npm ci` in tests/monitoring. Prometheus's data stays in FOLDER, beside the pictures.
"""

import contextlib
import math
import pathlib
import random
import subprocess
import sys
import time

from monitoring import draw_command, prometheus_command
from slurm_lab import Lab

PROMETHEUS = "127.0.0.1:9090"
ACCOUNTS = {"alice": "physics", "bob": "chem", "restd": "biology"}
# How often each request comes, its partition, and its options.
REQUESTS = [
    (8, "gpu", "--gres=gpu:a100:1"),
    (6, "gpu", "--gres=gpu:a100:2"),
    (4, "gpu", "--gres=gpu:a100:4"),
    (1, "gpu", "--gres=gpu:a100:4 --nodes=3"),
    (1, "gpu", "--gres=gpu:a100:1 --cpus-per-task=16"),
    (4, "busy", "--gres=gpu:a100:2"),
    (3, "gpu", "--gres=gpu:h100:4"),
    (1, "busy", "--gres=gpu:h100:8"),
    (3, "gpu", "--gres=gpu:2"),
    (1, "gpu", "--gres=gpu:v100:1"),
    (1, "shared", "--gres=gpu:l40s:1"),
    (1, "shared", "--gres=mps:50"),
    (2, "plan", "--gres=gpu:a100:3"),
    (1, "mig", "--gres=gpu:1g.10gb:1"),
    (1, "mig", "--gres=gpu:3g.40gb:1"),
    (1, "mig", "--gres=gpu:nvidia_a100_3g.20gb:1"),
]
# At what part of the run the administrator gives each command to scontrol.
EVENTS = [
    (0.0, "update NodeName=dead1,noresp1 State=DOWN Reason=PSU"),
    (0.0, "update NodeName=asleep1 State=POWER_DOWN"),
    (0.0, "create Reservation=upgrade StartTime=now+9days Duration=480 Users=root Nodes=ALL Flags=MAINT"),
    (0.2, "update NodeName=drained1,draining1 State=DRAIN Reason=Xid79"),
    (0.5, "update NodeName=drained1 State=RESUME"),
    (
        0.6,
        "create Reservation=course StartTime=now Duration=600 Users=bob Nodes=resv1,resvgpu1 Flags=IGNORE_JOBS",
    ),
]


def submit_one(lab, dice):
    [(_, partition, options)] = dice.choices(REQUESTS, [weight for weight, *_ in REQUESTS])
    [user] = dice.choices(list(ACCOUNTS), [3, 2, 1])
    held = ["--hold"] if dice.random() < 0.02 else []
    script = f"sleep {dice.randint(40, 200)}; exit {int(dice.random() < 0.1)}"
    sbatch = ["sbatch", "--output=/dev/null", "--chdir=/tmp", "--time=4", "-p", partition, *held]
    lab.run(*sbatch, *options.split(), "--wrap", script, user=user)


def keep_busy(lab, seconds):
    """Submits jobs at a rate that rises and falls."""
    dice = random.Random(1)
    events = list(EVENTS)
    started = time.monotonic()
    while (progress := (time.monotonic() - started) / seconds) < 1:
        while events and events[0][0] <= progress:
            lab.run("scontrol", *events.pop(0)[1].split())
        submit_one(lab, dice)
        time.sleep(3.4 + 1.6 * math.cos(progress * 3.2 * math.pi))


def main(folder, minutes):
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        lab = Lab(stack.callback)
        lab.run("sacctmgr", "-i", "add", "account", ACCOUNTS["restd"])
        lab.run("sacctmgr", "-i", "add", "user", "restd", f"Account={ACCOUNTS['restd']}")
        target = {"targets": [lab.serve("--interval=5s").address], "labels": {"cluster": "lab"}}
        config = {"scrape_configs": [{"job_name": "gpus", "static_configs": [target]}]}
        lab.start_beside(*prometheus_command(folder, PROMETHEUS, config))
        keep_busy(lab, minutes * 60)
        now = time.time()
        subprocess.run(lab.on_network(*draw_command(PROMETHEUS, now - minutes * 60, now, folder)), check=True)


main(pathlib.Path(sys.argv[1]).resolve(), int(sys.argv[2]))
