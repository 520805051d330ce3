"""`backfill` on a year of a million runs against promtool, how `report` by state grows, and what a bill by job takes."""

import itertools
import json
import random
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import slurm_cluster
from measure import ROOT, Cost, Figure, cost, require, total

RUNS = 1_000_000
ACCOUNTS = 140
TYPES = ["a100", "h100", "l40s"]
YEAR = range(1_735_689_600, 1_767_225_600)  # 2025
HEADER = "JobID|User|Account|Partition|QOS|State|Eligible|Start|End|NodeList|AllocTRES\n"
OUTCOMES = ["COMPLETED"] * 7 + ["FAILED", "TIMEOUT", "CANCELLED"]
ROUNDS = 3


def row(chance: random.Random, job: int, owner: str, nodes: list[str], gpus: str) -> tuple[str, int]:
    """Also gives the seconds of the run, which lies within the year."""
    wait, seconds = int(chance.expovariate(1 / 1800)), 1 + min(int(chance.expovariate(1 / 7200)), 86_400)
    start = chance.randrange(YEAR.start + wait, YEAR.stop - 2 * 86_400)
    times = f"{start - wait}|{start}|{start + seconds}"
    held = f"{','.join(nodes)}|{gpus},node={len(nodes)}"
    return f"{job}|{owner}|normal|{chance.choice(OUTCOMES)}|{times}|{held}\n", seconds


def write_year(path: Path, runs: int = RUNS) -> int:
    """Each account keeps to one type. Returns the GPU-seconds."""
    chance, gpu_seconds = random.Random(1), 0
    with open(path, "w", encoding="ascii") as file:
        file.write(HEADER)
        for job in range(1, runs + 1):
            account, gpus = chance.randrange(ACCOUNTS), chance.choice([1, 1, 2, 4])
            gpu_type = TYPES[account % len(TYPES)]
            owner = f"user{account}_{chance.randrange(5)}|project{account}|{gpu_type}"
            text, seconds = row(chance, job, owner, ["n1"], f"gres/gpu={gpus},gres/gpu:{gpu_type}={gpus}")
            file.write(text)
            gpu_seconds += gpus * seconds
    return gpu_seconds


def backfill(binary: Path, folder: Path) -> Iterator[Figure]:
    subprocess.run([ROOT / "tests/live/install-monitoring"], check=True)
    gpu_seconds = write_year(folder / "year")
    flags = [f"--output={folder}/history", f"--state-dir={folder}/state", "--label=job=gpus", "--until=2026"]
    flags += ["--label=instance=login1:10077", "--capacity=" + ",".join(f"{name}=256" for name in TYPES)]
    ours = cost("promtool", binary, "backfill", *flags, folder / "year")
    files = sorted((folder / "history").iterdir())
    require("commands", ours.records, len(files))
    ending = subprocess.check_output(["tail", "-n2000", files[-1]], text=True).splitlines()
    last_time = ending[-2].rpartition(" ")[2]
    last = "\n".join(line.rpartition(" ")[0] for line in ending if line.endswith(f" {last_time}"))
    require("GPU-seconds", total(last, "hpc_gpu_account_finished_device_seconds_total"), gpu_seconds)

    load = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=486h"]
    theirs = [cost("0", *load, file, folder / "blocks") for file in files]
    require("blocks", sum(each.records for each in theirs), len(files))
    seconds, gigabytes = sum(each.cpu_seconds for each in theirs), sum(f.stat().st_size for f in files) / 1e9
    shutil.rmtree(folder / "history")
    detail = f"{ours.cpu_seconds:.1f} s; promtool {seconds:.1f} s; {gigabytes:.1f} GB in {len(files)} files"
    yield Figure("CPU of backfill / promtool", ours.cpu_seconds / seconds, "x", detail, at_most=2)
    yield Figure("peak memory of backfill", ours.peak_mb, "MB", f"{RUNS:,} runs", at_most=200)


def report_cost(binary: Path, folder: Path, jobs: int) -> Cost:
    """One job in twenty has 10 untyped GPUs on 3 nodes, which may be of any type and partition."""
    chance, racks, gpu_seconds = random.Random(2), slurm_cluster.Cluster(1).racks, 0
    racks = [rack for rack in racks if rack.gpu_type in slurm_cluster.CARDS]
    with open(folder / "jobs", "w", encoding="ascii") as file:
        file.write(HEADER)
        for job in range(1, jobs + 1):
            gpus, nodes = (2, 1) if job % 20 else (10, 3)
            hosts = [
                rack.node(chance.randrange(slurm_cluster.RACK_NODES)) for rack in chance.sample(racks, nodes)
            ]
            text, seconds = row(chance, job, "user|project|all", hosts, f"gres/gpu={gpus}")
            file.write(text)
            gpu_seconds += gpus * seconds
    command = [str(binary), "report", "--scheduler=slurm", f"--bin-dir={folder}/cluster", "--format=json"]
    command.append(f"{folder}/jobs")
    report = json.loads(subprocess.check_output(command))
    require("GPU-seconds", report["totals"][0]["seconds"]["allocated"], gpu_seconds)
    return sorted(cost("{", *command) for _ in range(ROUNDS))[ROUNDS // 2]


def report(binary: Path, folder: Path) -> Iterator[Figure]:
    slurm_cluster.write(folder / "cluster", 1)
    few, many = (report_cost(binary, folder, jobs).cpu_seconds for jobs in (50_000, 200_000))
    yield Figure(
        "CPU of report, 200,000 jobs / 50,000", many / few, "x", f"{many:.2f} s; {few:.2f} s", at_most=5
    )


def bill(binary: Path, folder: Path) -> Iterator[Figure]:
    """The memory of a job is the difference between two sizes, which leaves out that of the program."""
    sizes = (RUNS // 5, RUNS)
    command = [str(binary), "report", "--price=" + ",".join(f"{name}=3600" for name in TYPES)]
    for size in sizes:
        gpu_seconds = write_year(folder / str(size), size)
        output = subprocess.check_output([*command, "--by=account", "--format=json", folder / str(size)])
        require("the cost", json.loads(output)["totals"][0]["cost"], gpu_seconds)
    for keys, form in itertools.product(("job", "account,job,user,type"), ("table", "csv", "json")):
        # A row begins with a job, an account or a date, and JSON is one line.
        few, many = (
            cost("[0-9p{]", *command, f"--by={keys}", f"--format={form}", folder / str(size))
            for size in sizes
        )
        require("rows", many.records, 1 if form == "json" else RUNS)
        each = (many.peak_mb - few.peak_mb) * 1e6 / (sizes[1] - sizes[0])
        detail = f"{many.peak_mb:.0f} MB and {many.cpu_seconds:.1f} s for {RUNS:,} jobs"
        yield Figure(f"memory a job, {form} by {keys}", each, "B", detail, at_most=300)


def rates(binary: Path, folder: Path) -> Iterator[Figure]:
    """Nearly every run passes all the other rules before one of the last three prices it."""
    gpu_seconds, chance = write_year(folder / "year"), random.Random(3)
    rules = [f"account: project{account}, qos: [scavenger, low], partition: a100" for account in range(100)]
    for day in chance.sample(YEAR[::86_400], 97):
        rules.append(f"account: project{chance.randrange(ACCOUNTS)}, outcome: failed, from: '@{day}'")
    rules += [f"type: {name}" for name in TYPES]
    (folder / "rates").write_text("rates:\n" + "".join(f"- {{{rule}, price: 3600}}\n" for rule in rules))
    flags = [f"--rates={folder}/rates", "--price=" + ",".join(f"{name}=3600" for name in TYPES)]
    commands = [
        [str(binary), "report", "--by=account", "--format=json", flag, f"{folder}/year"] for flag in flags
    ]
    for command in commands:
        require("the cost", json.loads(subprocess.check_output(command))["totals"][0]["cost"], gpu_seconds)
    rounds = [[cost("{", *command).cpu_seconds for command in commands] for _ in range(ROUNDS)]
    card, prices = (sorted(seconds)[ROUNDS // 2] for seconds in zip(*rounds, strict=True))
    detail = f"{card:.1f} s; {prices:.1f} s"
    yield Figure(f"CPU of a bill, {len(rules)} rules / --price", card / prices, "x", detail, at_most=1.5)


def steps(binary: Path, folder: Path) -> Iterator[Figure]:
    """Each job has a script that only waits, and a step that does the work."""
    gpu_seconds = write_year(folder / "year")
    with (
        open(folder / "year", encoding="ascii") as jobs,
        open(folder / "steps", "w", encoding="ascii") as file,
    ):
        file.write(next(jobs).replace("\n", "|TRESUsageInTot\n"))
        for line in jobs:
            job, *_, state, _, start, end, nodes, _ = line.split("|")
            file.write(line.replace("\n", "|\n"))
            for step, percent in (("batch", 0), ("0", 90)):
                usage = f"cpu=00:00:01,energy=0,gres/gpumem={percent}M,gres/gpuutil={percent},mem=6788K"
                file.write(f"{job}.{step}|||||{state}||{start}|{end}|{nodes}||{usage}\n")
    command = [str(binary), "report", "--activity", "--format=json", f"{folder}/steps"]
    report = json.loads(subprocess.check_output(command))
    require("GPU-seconds", report["totals"][0]["seconds"]["used"], gpu_seconds)
    spent = cost("{", *command)
    detail = f"{spent.cpu_seconds:.1f} s for {RUNS:,} jobs of two steps"
    yield Figure("peak memory, report --activity", spent.peak_mb, "MB", detail, at_most=130)


def saved(binary: Path, folder: Path) -> Iterator[Figure]:
    """A million rows of `sacct`, in two files that have every run."""
    gpu_seconds, files = write_year(folder / "year", RUNS // 2), [folder / "year"] * 2
    bill = json.loads(subprocess.check_output([binary, "report", "--by=account", "--format=json", *files]))
    require("GPU-seconds", bill["totals"][0]["seconds"]["gpu"], gpu_seconds)
    write_year(folder / "whole", RUNS)
    # The report by state keeps each start and end too, though not at the same time as the rows.
    limits = {"jobs": 60, "report --by=account": 60, "report --waits": 60, "report --capacity=768": 80}
    for command, limit in limits.items():
        costs = [
            cost("{", binary, *command.split(), "--format=json", *paths)
            for paths in (files, [folder / "whole"])
        ]
        detail = f"{costs[1].cpu_seconds:.1f} s; {costs[0].peak_mb:.0f} MB if each run is there twice"
        yield Figure(
            f"peak memory, {command}", max(each.peak_mb for each in costs), "MB", detail, at_most=limit
        )
