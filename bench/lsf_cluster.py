"""Writes what LSF's commands would print for the cluster of slurm_cluster.py."""

import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from measure import ROOT
from slurm_cluster import (
    CARDS,
    GPUS_A_NODE,
    PENDING_JOBS,
    RUNNING_JOBS,
    WIDE_PARTITIONS,
    Cluster,
    write_lines,
)

REASONS = ["Not enough job slot(s): 3 hosts;"] * 7 + ["Job dependency condition not satisfied;"]


def records(command: str, rows: Iterable[dict[str, object]]) -> Iterator[str]:
    yield f'{{"COMMAND":"{command}","RECORDS":['
    for number, row in enumerate(rows):
        yield "," * bool(number) + json.dumps({key: str(value) for key, value in row.items()})
    yield "]}"


def jobs(cluster: Cluster, hosts: dict[str, tuple[str, int]]) -> Iterator[dict[str, object]]:
    chance, running = cluster.chance, RUNNING_JOBS * cluster.scale
    busy = [(host, used) for host, (_, used) in hosts.items() if used]
    for job in range(running + PENDING_JOBS * cluster.scale):
        if job < running or job % 6 == 0:
            (user, project), rack = cluster.owner().split("|"), chance.choice(cluster.racks)
            model = chance.choice(["", f":gmodel={CARDS[rack.number % len(CARDS)]}"])
            usage = f"mem={chance.choice([8, 16, 32, 64])}000.00:ngpus_physical={chance.choice([1, 1, 2, 4, 8])}.00"
            row: dict[str, object] = {
                "USER": user,
                "PROJ_NAME": project,
                "QUEUE": chance.choice([rack.partition, *WIDE_PARTITIONS]),
                "NREQ_SLOT": chance.choice([1, 4, 8]),
                "SUBMIT_TIME": f"Jan  1 {job // 60 % 24:02}:{job % 60:02}",
                "COMBINED_RESREQ": f"select[type == local] order[r15s:pg] rusage[{usage}{model}] span[hosts=1]",
                "STAT": "PEND",
                "PEND_REASON": chance.choice(REASONS),
            }
        if job < running:
            host, used = busy[job % len(busy)]
            held = ",".join(map(str, range(used)))
            row |= {"STAT": "RUN", "EXEC_HOST": f"4*{host}", "GPU_ALLOC": f"{host}:{held}"}
        elif row["STAT"] == "RUN":
            row |= {"STAT": "PEND"}
        yield row | {"JOBID": job + 1}


def write(folder: Path, scale: int) -> dict[str, str]:
    """The folder then serves as --bin-dir. Returns the variables that the exporter needs."""
    cluster = Cluster(scale)
    hosts = {
        name: (CARDS[rack.number % len(CARDS)], cluster.chance.randrange(GPUS_A_NODE + 1))
        for rack, name in cluster.hosts()
    }
    members: dict[str, list[str]] = {name: ["all"] for name in WIDE_PARTITIONS}
    for rack, name in cluster.hosts():
        members.setdefault(rack.partition, []).append(name)

    def table(header: str, cells: str) -> Iterator[str]:
        yield header
        for host, (model, used) in hosts.items():
            for index in range(GPUS_A_NODE):
                yield f"{host * (index == 0)} {index} {model} {cells.format(busy=int(index < used))}"

    shutil.copytree(ROOT / "tests/fixtures/lsf/cluster", folder)
    statuses: Iterator[dict[str, object]] = (
        {"HOST_NAME": host, "STATUS": "ok", "MAX": 64, "NJOBS": used * 4, "RSV": 0}
        for host, (_, used) in hosts.items()
    )
    queues: Iterator[dict[str, object]] = (
        {"QUEUE_NAME": name, "STATUS": "Open:Active", "HOSTS": " ".join(names)}
        for name, names in members.items()
    )
    answers = {
        "bhosts-gpu": table(
            "HOST_NAME GPU_ID MODEL MUSED MRSV NJOBS RUN SUSP RSV", "0M 0M {busy} {busy} 0 0"
        ),
        "lshosts-gpu": table(
            "HOST_NAME gpu_id gpu_model gpu_driver gpu_factor numa_id vendor mig", "535 9.0 0 Nvidia N"
        ),
        "bhosts-status": records("bhosts", statuses),
        "bqueues": records("bqueues", queues),
        "bjobs": records("bjobs", jobs(cluster, hosts)),
        "brsvs": iter(["RSVID TYPE USER NCPUS RSV_HOSTS TIME_WINDOW"]),
    }
    write_lines(folder, answers)
    (folder / "alpha/logdir").mkdir(parents=True)
    (folder / "alpha/logdir/lsb.acct").touch()
    (folder / "lsf.conf").write_text(f"LSB_SHAREDIR={folder}\n")
    (folder / "bjobs.sh").write_text(f"printf . >>{folder}/polls; cat {folder}/bjobs.txt\n")
    for program in ("bhosts", "bjobs", "bmgroup", "bparams", "bqueues", "brsvs", "lshosts", "lsid"):
        (folder / program).symlink_to(ROOT / "tests/fixtures/lsf/stand-in")
    return {"LSF_ENVDIR": str(folder)}
