"""Writes an lsb.acct of any length: python3 bench/lsf_accounting.py FILE RECORDS.

The records have the layout of LSF 10.1. Of every ten jobs, five use no GPU, three use whole GPUs on
one host, one spans two hosts and one uses a MIG instance.
"""

import random
import sys
from dataclasses import dataclass
from pathlib import Path

FIRST_END = 1_750_000_000
HOSTS = 500
CARD = "NVIDIAA100_PCIE_40GB,40960,8,0,40239,0,0,0,"
RUSAGE = "812.4 6.1 3748 0 -1 0 0 436 4 0 928 0 -1 0 0 0 19 2 -1"


@dataclass(frozen=True)
class Shape:
    hosts: int
    tasks_a_host: int
    gpus_a_host: int = 0
    mig_slices: int = 0


SHAPES = [
    *[Shape(1, tasks) for tasks in (1, 1, 1, 4, 16)],
    Shape(1, 1, 1),
    Shape(1, 4, 1),
    Shape(1, 4, 4),
    Shape(2, 4, 2),
    Shape(1, 2, 1, mig_slices=3),
]


def sized(text: str) -> str:
    return f"{len(text)}:{text}"


def task_record(task: int, shape: Shape) -> str:
    if shape.mig_slices:
        instance = f"1,20,{shape.mig_slices},{shape.mig_slices},-1,-1,0,1,{sized(CARD)}"
        return sized(f"{task},0,0,1,{sized(instance)}")
    gpu = f"{task % shape.gpus_a_host},1,{sized(CARD)}0,"
    return sized(f"{task},1,{sized(gpu)}1,GPU_MEM_RSV:0,0,")


def gpu_usage(names: list[str], shape: Shape) -> str:
    if not shape.gpus_a_host:
        return "0"
    tasks = "".join(task_record(task, shape) for task in range(shape.tasks_a_host))
    entries = 0 if shape.mig_slices else shape.tasks_a_host
    hosts = "".join(
        sized(f"{sized(name)},1,{entries},0,{shape.tasks_a_host},{tasks}1,HOST_NVIDIA_CNT:4,")
        for name in names
    )
    mig = f":mig={shape.mig_slices}/{shape.mig_slices}" if shape.mig_slices else ""
    request = f"num={shape.gpus_a_host}:mode=shared:mps=no:j_exclusive=yes:gvendor=nvidia{mig}"
    job = sized(f"0,{len(names)},{hosts}1,EFFECTIVE_GPU_REQ:{request},")
    return f'1 "{names[0]}" 1 "GPU_ALLOC_COMPAT" "{job}"'


def template(first_host: int, shape: Shape) -> str:
    """A record in which what varies from job to job is left for `%` to fill in."""
    names = [f"gpu{(first_host + step) % HOSTS:04}" for step in range(shape.hosts)]
    slots = shape.hosts * shape.tasks_a_host
    host_list = f"{slots} " + " ".join(f'"{name}"' for name in names for _ in range(shape.tasks_a_host))
    gpus = f",ngpus_physical={shape.gpus_a_host}.00/host" if shape.gpus_a_host else ""
    span = f"span[ptile={shape.tasks_a_host}]"
    return (
        f'"JOB_FINISH" "10.108" %(end)d %(job)d 1001 33554450 {slots} %(submit)d 0 0 %(start)d '
        f'"user%(user)d" "normal" "{span}" "" "" "login1" "/scratch/user%(user)d" "" "job.out" "" '
        f'"%(submit)d.%(job)d" 0 {host_list} 64 1.0 "train" "python train.py --name ""run %(job)d""" '
        f'{RUSAGE} "" "project%(project)d" 0 {slots} "" "" 0 2048 0 "" "" "" "" 0 "" 0 "" -1 "" "" "" "" '
        f'-1 "" "" 5136 "" %(start)d "" "" 2 1032 "0" 1033 "0" 0 -1 0 1024 '
        f'"select[type == local] order[r15s:pg] rusage[mem=6000.00{gpus}] {span} " '
        f'"" -1 "" -1 0 "" 0 0 "" %(seconds)d "/scratch" 0 "" 0.000000 0.00 0.00 0.00 0.00 {host_list} '
        f'-1 0 0 {gpu_usage(names, shape)} 0 1 "schedulingOverhead" "0.00"\n'
    )


def write(path: Path, records: int) -> None:
    """Always writes the same file for the same number of records."""
    templates = [template(host, shape) for host in range(HOSTS) for shape in SHAPES]
    chance = random.Random(1)
    with open(path, "w", encoding="ascii") as log:
        for number in range(records):
            end, seconds, user = FIRST_END + number, chance.randrange(1, 86_400), chance.randrange(400)
            values = {
                "job": number + 1,
                "user": user,
                "project": user % 40,
                "submit": end - seconds - chance.randrange(3_600),
                "start": end - seconds,
                "end": end,
                "seconds": seconds,
            }
            log.write(templates[number % len(templates)] % values)


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
