"""Writes what PBS's commands would print for the cluster of slurm_cluster.py."""

import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from measure import ROOT
from slurm_cluster import (
    GPUS_A_NODE,
    PENDING_JOBS,
    RUNNING_JOBS,
    TIME,
    WIDE_PARTITIONS,
    Cluster,
    Rack,
    write_lines,
)

STAND_IN = """#!/bin/sh
cd "${0%/*}"
case ${0##*/}:$1 in
pbsnodes:*) cat pbsnodes.txt ;;
pbs_rstat:*) cat pbs-rstat.txt ;;
qstat:-Qf) cat qstat-queues.txt ;;
qstat:-Bf) cat qstat-server.txt ;;
qstat:*) printf . >>polls; cat qstat.txt ;;
esac
"""

# The attributes that the exporter does not read, as long as those of a real job with few variables.
UNREAD = """    Job_Name = train
    server = pbs01
    Checkpoint = u
    Error_Path = login1:/home/user/train.e1
    Join_Path = n
    Keep_Files = oe
    Mail_Points = a
    mtime = Sun Jun 15 15:06:40 2025
    Output_Path = login1:/home/user/train.o1
    qtime = Sun Jun 15 15:06:40 2025
    Rerunable = True
    Variable_List = {variables}
    eligible_time = 00:00:03
    Submit_arguments = -N train -k oe -- /home/user/train.sh
    Submit_Host = login1
""".format(variables=",".join(f"PBS_O_VARIABLE_{number}=/home/user/value" for number in range(12)))

COMMENTS = ["Insufficient amount of resource: ngpus"] * 6 + [
    "Job would conflict with reservation or top job",
    "Queue all per-user limit reached on resource ngpus",
]
RESERVED_GPUS = 2


def record(heading: str, attributes: dict[str, object]) -> str:
    return heading + "\n" + "".join(f"    {key} = {value}\n" for key, value in attributes.items())


def date(second: int) -> str:
    return time.asctime(time.gmtime(second))


class Pbs:
    def __init__(self, scale: int) -> None:
        self.cluster = cluster = Cluster(scale)
        self.hosts = [(rack, name, cluster.chance.randint(1, GPUS_A_NODE)) for rack, name in cluster.hosts()]
        assert len(self.hosts) == RUNNING_JOBS * scale, "each host runs one job"
        self.reserved = {rack.node(0): f"R{rack.number}.pbs01" for rack in cluster.reserved}

    def node(self, job: int, rack: Rack, name: str, used: int) -> dict[str, object]:
        available: dict[str, object] = {
            "arch": "linux",
            "host": name,
            "vnode": name,
            "mem": "1024gb",
            "ncpus": 64,
        }
        available |= {"ngpus": GPUS_A_NODE, "gpu_type": rack.gpu_type, "features": ",".join(rack.features)}
        return {
            "Mom": name,
            "ntype": "PBS",
            "state": "free",
            "pcpus": 64,
            "jobs": [f"{job}.pbs01"],
            "resources_available": available | {"Qlist": ",".join([rack.partition, *WIDE_PARTITIONS])},
            "resources_assigned": {"mem": f"{used * 32 << 20}kb", "ncpus": used * 4, "ngpus": used},
            "resv_enable": "True",
            "sharing": "default_shared",
            "license": "l",
            "last_state_change_time": TIME,
        } | ({"resv": self.reserved[name]} if name in self.reserved else {})

    def pbsnodes(self) -> Iterator[str]:
        nodes = {host[1]: self.node(job, *host) for job, host in enumerate(self.hosts, 1)}
        yield json.dumps({"nodes": nodes}, indent="\t")

    def queues(self) -> Iterator[str]:
        for name in [*self.cluster.partitions, *WIDE_PARTITIONS]:
            defaults = {"default_chunk.ncpus": 4, "default_chunk.mem": "32gb", "default_chunk.Qlist": name}
            limits = {"max_run_res.ngpus": "[u:PBS_GENERIC=512]"} if name == "all" else {}
            yield record(f"Queue: {name}", {"queue_type": "Execution", "started": True} | defaults | limits)

    def reservations(self) -> Iterator[str]:
        start = int(time.time()) + 86400
        for node, name in self.reserved.items():
            times = {"reserve_start": date(start), "reserve_end": date(start + 3600)}
            held = {"resv_nodes": f"({node}:ngpus={RESERVED_GPUS})"}
            yield record(f"Resv ID: {name}", {"reserve_state": "RESV_CONFIRMED", **times, **held})

    def job(
        self, number: int, owner: str, queue: str, chunks: int, gpus: int, more: dict[str, object]
    ) -> str:
        user, project = owner.split("|")
        attributes: dict[str, object] = {"Job_Owner": f"{user}@login1", "queue": queue, "project": project}
        attributes |= {"ctime": date(TIME + number), "etime": date(TIME + number), "Priority": 0}
        attributes |= {"Resource_List.ngpus": chunks * gpus, "Resource_List.nodect": chunks}
        attributes |= {"Resource_List.place": "scatter", "Resource_List.select": f"{chunks}:ngpus={gpus}"}
        return record(f"Job Id: {number}.pbs01", attributes | more) + UNREAD

    def qstat(self) -> Iterator[str]:
        cluster, chance = self.cluster, self.cluster.chance
        for number, (rack, name, used) in enumerate(self.hosts, 1):
            vnodes = f"({name}:ngpus={used}:ncpus={used * 4}:mem={used * 32 << 20}kb)"
            more: dict[str, object] = {"job_state": "R", "stime": date(TIME), "exec_vnode": vnodes}
            yield self.job(number, cluster.owner(), rack.partition, 1, used, more)
        for first in range(len(self.hosts) + 1, (RUNNING_JOBS + PENDING_JOBS) * cluster.scale + 1, 6):
            rack, owner = chance.choice(cluster.racks), cluster.owner()
            chunks, gpus = chance.choice([1, 1, 1, 1, 2, 4, 16]), chance.choice([1, 1, 2, 4, 8])
            select = f"{chunks}:ngpus={gpus}:ncpus={gpus * chance.choice([1, 4, 8])}:mem={chance.randrange(1, 64 * gpus)}gb"
            select += chance.choice(["", f":gpu_type={rack.gpu_type}"])
            select += chance.choice(["", "", f":features={chance.choice(rack.features)}"])
            more = {
                "Resource_List.select": select,
                "Resource_List.walltime": f"{chance.choice([1, 8, 48])}:00:00",
            }
            waiting = {
                "job_state": "Q",
                "Hold_Types": "n",
                "comment": f"Not Running: {chance.choice(COMMENTS)}",
            }
            more |= chance.choice([waiting] * 7 + [{"job_state": "H", "Hold_Types": "u"}])
            queue = chance.choice([rack.partition, *WIDE_PARTITIONS])
            yield from (
                self.job(number, owner, queue, chunks, gpus, more) for number in range(first, first + 6)
            )


def write(folder: Path, scale: int) -> dict[str, str]:
    """The folder then serves as --bin-dir. Returns the variables that the exporter needs."""
    site, logs = Pbs(scale), folder / "server_priv/accounting"
    logs.mkdir(parents=True)
    (logs / time.strftime("%Y%m%d")).touch()
    shutil.copy(ROOT / "tests/fixtures/pbs/busy/qstat-server.txt", folder)
    answers = {"pbsnodes": site.pbsnodes(), "qstat": site.qstat(), "pbs-rstat": site.reservations()}
    write_lines(folder, answers | {"qstat-queues": site.queues()})
    for program in ("pbsnodes", "qstat", "pbs_rstat"):
        (folder / program).write_text(STAND_IN)
        (folder / program).chmod(0o755)
    return {"PBS_HOME": str(folder)}
