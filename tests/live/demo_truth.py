"""What the dashboards should show for a recording of the lab, worked out from what was submitted to its cluster."""

import collections
import json
import re

from support import ROOT

FOLDER = ROOT / "tests/fixtures/slurm/26.05-typed-tres"
REPLAY = f"--replay={FOLDER}"
TRUTH = json.loads((FOLDER / "truth.json").read_text())
TAKES_JOBS = ("up", "planned", "reserved", "powered-down")
# Which nodes backfill keeps is Slurm's choice, so its own answer is the only witness.
PLANNED = re.findall(r"(?m)^NodeName=(\S+) .* State=\S*PLANNED", (FOLDER / "nodes.txt").read_text())
FULL = ("cpufull1", "memfull1")
RESERVED = {node: n for each in TRUTH["reservations"] for node, n in each["gpus_reserved_now"].items()}
# Jobs that are held, dependent, or early for their start or reservation.
NOT_RUNNABLE = re.compile(r"--hold|'-d'|--begin|--reservation=later|'low'")

Devices = collections.namedtuple("Devices", "node partitions gpu_type mig_profile state count")


def profile(gpu_type):
    found = re.search(r"\dg\.\d+gb", gpu_type or "")
    return found[0] if found else ""


def states(name, node, total, allocated):
    # One job holds part of one GPU on each node that shares them.
    allocated += any(kind in node for kind in ("shard", "mps"))
    idle = total - allocated
    if node["state"] not in TAKES_JOBS or not node["partitions"]:
        return {"allocated": allocated, "unavailable": idle}
    reserved = max(RESERVED.get(name, 0) - allocated, 0)
    if node["state"] == "powered-down":
        rest = "powered_down"
    else:
        rest = "stranded" if name in FULL else "planned" if name in PLANNED else "free"
    return {"allocated": allocated, "reserved": reserved, rest: idle - reserved}


DEVICES = [
    Devices(name, node["partitions"], gpu_type or "untyped", profile(gpu_type), state, count)
    for name, node in TRUTH["nodes"].items()
    if node["state"] != "future"
    for gpu_type, counts in node["gpus"].items()
    for state, count in states(name, node, counts["total"], counts["allocated"]).items()
    if count
]


def by(label, state, mig=False):
    sums = collections.Counter()
    for each in DEVICES:
        if re.fullmatch(state, each.state) and bool(each.mig_profile) == mig:
            sums[getattr(each, label)] += each.count
    return dict(sums)


def count(state, mig=False):
    return sum(by("state", state, mig).values())


def slices(state):
    return sum(int(name[0]) * count for name, count in by("mig_profile", state, mig=True).items())


def pending(runnable, mig=False):
    total = 0
    for job in TRUTH["pending"]:
        for ask in job["asks"] or [{"gres": "gpu", "type": None}] * ("--exclusive" in job["options"]):
            if ask["gres"] != "gpu" or bool(profile(ask["type"])) != mig:
                continue
            # An exclusive job takes all four GPUs of its node.
            each = 4 if "--exclusive" in job["options"] else ask["count_per_task"]
            may_run = 0 if NOT_RUNNABLE.search(job["options"]) else job.get("allowed_tasks", job["tasks"])
            total += each * (may_run if runnable else job["tasks"] - may_run)
    return total
