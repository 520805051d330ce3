"""Writes what Slurm's commands would print for a busy, varied cluster: slurm_cluster.py FOLDER SCALE.

Everything but the number of GPU types grows with the scale. Fields are delimited by `|`, and
slurm_stand_in.py fills in what changes from poll to poll.
"""

import itertools
import random
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import ROOT

# At scale 1.
NODES = 5_000
PENDING_JOBS = 30_000
RUNNING_JOBS = 5_000
GROUP_PARTITIONS = 25
RESERVATIONS = 25
USERS = 500

GPUS_A_NODE = 8
RACK_NODES = 20
TIME = 1_750_000_000
CARDS = ["a100", "a100_80gb", "h100", "h200", "b200", "l40s", "l4", "a40", "v100", "t4", "mi250", "mi300x"]
TYPES = CARDS + [f"nvidia_a100_{profile}" for profile in ("1g.5gb", "2g.10gb", "3g.20gb", "4g.20gb")]
FEATURES = ["intel", "amd", "ib", "nvlink", "bigmem", "ssd", "avx512", "scratch"]
WIDE_PARTITIONS = ["all", "preempt"]
# The last fields of squeue, from Threads on, for a job that sets none of them.
PLAIN_OPTIONS = "*|N/A|N/A|*|N/A|0|0|0|(null)|(null)|0|"
REASONS = ["Priority"] * 6 + ["Resources", "Dependency", "QOSMaxGRESPerUser", "JobHeldUser"]


@dataclass(frozen=True)
class Rack:
    number: int
    gpu_type: str
    partition: str
    features: list[str]

    def node(self, position: int) -> str:
        return f"n{self.number * RACK_NODES + position:06}"

    def nodes(self, count: int) -> str:
        return f"n[{self.node(0)[1:]}-{self.node(count - 1)[1:]}]"


class Cluster:
    """A group's partition has ten racks, and the wide ones have every node."""

    def __init__(self, scale: int) -> None:
        self.scale = scale
        self.chance = chance = random.Random(1)
        self.partitions = [f"group{number}" for number in range(GROUP_PARTITIONS * scale)]
        self.racks = [
            Rack(
                number,
                chance.choice(TYPES),
                partition,
                [*chance.sample(FEATURES, 3), f"row{number * RACK_NODES // 50}"],
            )
            for number, partition in zip(range(NODES * scale // RACK_NODES), itertools.cycle(self.partitions))
        ]
        self.reserved = chance.sample(self.racks, RESERVATIONS * scale)

    def hosts(self) -> Iterator[tuple[Rack, str]]:
        return ((rack, rack.node(position)) for rack in self.racks for position in range(RACK_NODES))

    def nodes(self) -> Iterator[str]:
        for rack, name in self.hosts():
            gpu, features = f"gpu:{rack.gpu_type}", ",".join(rack.features)
            used = self.chance.randrange(GPUS_A_NODE + 1)
            cpus = self.chance.choice([used * 4, used * 4, 64 if used else 0])
            flag = self.chance.choice([""] * 45 + ["+PLANNED"] * 4 + ["+DRAIN"])
            allocated = f"cpu={cpus},mem={used * 32}G,gres/gpu={used},gres/{gpu}={used}" if used else ""
            yield (
                f"NodeName={name} Arch=x86_64 CoresPerSocket=32  CPUAlloc={cpus} CPUEfctv=64 CPUTot=64 "
                f"CPULoad=2.25 AvailableFeatures={features} ActiveFeatures={features} "
                f"Gres={gpu}:{GPUS_A_NODE}(S:0-1) GresDrain=N/A "
                f"GresUsed={gpu}:{used}(IDX:{f'0-{used - 1}' if used else 'N/A'}) NodeAddr={name} "
                f"NodeHostName={name} Version=26.05.5 OS=Linux 6.12.0 #1 SMP PREEMPT_DYNAMIC  "
                f"RealMemory=512000 AllocMem={used * 32768} FreeMem=21303 Sockets=2 Boards=1 "
                f"State={'MIXED' if used else 'IDLE'}{flag} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A "
                f"MCS_label=N/A Partitions={','.join(WIDE_PARTITIONS)},{rack.partition}  BootTime={TIME} "
                f"SlurmdStartTime={TIME} LastBusyTime={TIME} ResumeAfterTime=None "
                f"CfgTRES=cpu=64,mem=500G,billing=64,gres/gpu={GPUS_A_NODE},gres/{gpu}={GPUS_A_NODE} "
                f"AllocTRES={allocated} CurrentWatts=0 AveWatts=0"
                + (f" Reason=failed a health check [root@{TIME}]" if flag == "+DRAIN" else "")
            )

    def partition_lines(self) -> Iterator[str]:
        for name in WIDE_PARTITIONS + self.partitions:
            yield f"PartitionName={name} AllowAccounts=ALL MaxTime=2-00:00:00 State=UP JobDefaults=(null)"

    def reservations(self) -> Iterator[str]:
        """Every other one is of whole nodes, and the rest of some GPUs."""
        for rack in self.reserved:
            tres = f"cpu=8,gres/gpu:{rack.gpu_type}=12" if rack.number % 2 else "cpu=640"
            cores = f"NodeName={rack.node(0)} CoreIDs=0-7 " if rack.number % 2 else ""
            yield (
                f"ReservationName=course{rack.number} StartTime={TIME} EndTime={TIME + 10**8} "
                f"Nodes={rack.nodes(10)} Flags=SPEC_NODES {cores}TRES={tres} State=ACTIVE"
            )

    def owner(self) -> str:
        user = self.chance.randrange(USERS * self.scale)
        return f"user{user}|project{user // 10}"

    def pending_job(self) -> str:
        chance = self.chance
        in_reservation = chance.random() < 0.03
        rack = chance.choice(self.reserved if in_reservation else self.racks)
        nodes, gpus = chance.choice([1, 1, 1, 1, 2, 4, 16]), chance.choice([1, 1, 2, 4, 8])
        gpu = chance.choice(["gpu", f"gpu:{rack.gpu_type}"])
        partitions = chance.choice([rack.partition, f"{rack.partition},preempt", *WIDE_PARTITIONS])
        one, other, _, row = rack.features
        features = chance.choice(["(null)", "(null)", row, row, f"{one}&{other}", f"{one}\t{other}"])
        excluded = chance.choice([""] * 9 + [rack.nodes(3)])
        cpus, memory = gpus * chance.choice([1, 4, 8]), chance.randrange(1, 64 * gpus)
        return (
            f"N/A|PENDING|{chance.choice(REASONS)}|{self.owner()}|normal|{TIME}|{TIME}|N/A||{partitions}|"
            f"{f'course{rack.number}' if in_reservation else '(null)'}|{nodes}|{nodes}|{nodes}|*|NO|"
            f"{chance.choice(['NO'] * 19 + ['NODE'])}|"
            f"cpu={nodes * cpus},mem={nodes * memory}G,node={nodes},billing={nodes},gres/gpu={nodes * gpus}|"
            f"N/A|gres/{gpu}:{gpus}|N/A|N/A|{features}||{excluded}|"
            f"{chance.randrange(1, 24)}:00:00|0:00|{cpus}|{memory}G|N/A|N/A|(null)|N/A|"
            f"{chance.randrange(10_000)}|(null)|#|(null)|{TIME}|{cpus}|{PLAIN_OPTIONS}"
        )

    def allocation(self) -> tuple[Rack, str, str]:
        rack, gpus = self.chance.choice(self.racks), self.chance.choice([1, 2, 4, 8])
        tres = f"cpu=4,mem=32G,node=1,billing=4,gres/gpu={gpus},gres/gpu:{rack.gpu_type}={gpus}"
        return rack, rack.node(self.chance.randrange(RACK_NODES)), tres

    def running_job(self) -> str:
        _, node, tres = self.allocation()
        return (
            f"N/A|RUNNING|None|{self.owner()}|normal|{TIME}|{TIME}|{TIME}|{node}|all|(null)|1|1|1|*|NO|NO|"
            f"{tres}|N/A|N/A|N/A|N/A|(null)|||12:00:00|0:00|4|32G|N/A|N/A|(null)|N/A|1|(null)|#|(null)|"
            f"{TIME}|4|{PLAIN_OPTIONS}"
        )

    def jobs(self) -> Iterator[str]:
        """Two queues' worth, with `#` for an id. Users submit six alike, and one job in seven runs."""
        for _ in range(2 * RUNNING_JOBS * self.scale):
            yield from [self.pending_job()] * (PENDING_JOBS // RUNNING_JOBS)
            yield self.running_job()

    def runs(self) -> Iterator[str]:
        for _ in range(1_000 * self.scale):
            _, node, tres = self.allocation()
            state = self.chance.choice(["COMPLETED", "COMPLETED", "FAILED", "TIMEOUT"])
            times = f"{TIME}|{TIME}|%(start)d|%(end)d"
            yield f"%(id)d|%(id)d|%(id)d|{self.owner()}|all|normal||{state}|None|{times}|{node}|{tres}|{tres}|"


def write_lines(folder: Path, answers: dict[str, Iterator[str]]) -> None:
    for name, lines in answers.items():
        with open(folder / f"{name}.txt", "w", encoding="ascii") as file:
            file.writelines(f"{line}\n" for line in lines)


def write(folder: Path, scale: int) -> dict[str, str]:
    """The folder then serves as --bin-dir. Returns the variables that the exporter needs."""
    cluster = Cluster(scale)
    folder.mkdir()
    answers = {
        "nodes": cluster.nodes(),
        "partitions": cluster.partition_lines(),
        "reservations": cluster.reservations(),
        "jobs": cluster.jobs(),
        "runs": cluster.runs(),
    }
    write_lines(folder, answers)
    (folder / "polls").symlink_to("squeue.calls")
    for name in ("config.txt", "database-config.txt"):
        shutil.copy(ROOT / "tests/fixtures/slurm/26.05-typed-tres" / name, folder)
    stand_in = f"#!{sys.executable} -IS\n{(ROOT / 'bench/slurm_stand_in.py').read_text()}"
    for program in ("scontrol", "squeue", "sacct", "sacctmgr", "sdiag"):
        (folder / program).write_text(stand_in)
        (folder / program).chmod(0o755)
    return {}


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
