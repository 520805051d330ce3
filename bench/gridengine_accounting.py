"""Writes a Grid Engine accounting file of any length: python3 bench/gridengine_accounting.py FILE RECORDS.

The records have the 45 fields of Son of Grid Engine, so that its `qacct -f FILE -j` reads them. Of
every ten jobs, five use no GPU. One in ten is spread over hosts, and has a record for each task too.
"""

import itertools
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# With these, `jobs` knows every GPU count and has no use for qconf.
FLAGS = ["--gridengine.resource=gpu:slot", "--gridengine.pe=smp=$pe_slots,mpi-24=24,fill=$fill_up"]

FIRST_END = 1_750_000_000
HOSTS = 500
HEADER = "# Version: 8.1.9\n# \n# DO NOT MODIFY THIS FILE MANUALLY!\n# \n"
RUSAGE = "812.406924:6.104155:467216.000000:0:0:0:0:99912:3:0:1616.000000:2424:0:0:0:2611:1126"


@dataclass(frozen=True)
class Shape:
    requests: str
    pe: str = "NONE"
    slots: int = 1
    task_records: int = 0


SHAPES = [
    *[Shape("h_rt=86400,h_vmem=4G")] * 3,
    Shape("h_rt=86400,h_vmem=2G", "smp", 8),
    Shape("h_rt=172800", "mpi-24", 96),
    *[Shape("gpu=1,h_rt=86400,h_vmem=32G")] * 2,
    Shape("gpu=2,gpu_type=a100,h_rt=86400"),
    Shape("gpu=0.25,h_rt=86400", "smp", 4),
    Shape("gpu=1,h_rt=86400", "fill", 12, task_records=2),
]


def lines() -> Iterator[str]:
    chance = random.Random(5)
    for job in itertools.count(1):
        shape, user, first_host = SHAPES[job % len(SHAPES)], chance.randrange(200), chance.randrange(HOSTS)
        seconds, end = chance.randrange(10, 80_000), FIRST_END + job * 3
        times = f"{end - seconds - chance.randrange(3600)}:{end - seconds}:{end}"
        category = f"-U staff -q all.q -l {shape.requests}"
        if shape.pe != "NONE":
            category += f" -pe {shape.pe} {shape.slots}"
        for task in range(shape.task_records, -1, -1):
            host = f"node{(first_host + task) % HOSTS:03}"
            yield (
                f"all.q:{host}:staff:user{user}:run{job % 97}.sh:{job}:sge:0:{times}:0:0:{seconds}:{RUSAGE}:"
                f"project{user % 20}:defaultdepartment:{shape.pe}:{shape.slots}:0:818.511079:361.204000:"
                f"0.490051:{category}:0.000000:{f'1.{host}' if task else 'NONE'}:932849920.000000:0:0\n"
            )


def write(path: Path, records: int) -> None:
    with path.open("w") as file:
        file.write(HEADER)
        file.writelines(itertools.islice(lines(), records))


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
