"""`jobs --all --format json` on a million records, against Grid Engine's own `qacct -j`."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

import gridengine_accounting
import lsf_accounting
from measure import ROOT, Figure, cost, require

RECORDS = 1_000_000
LAB = ROOT / "tests/lab/gridengine"
ROUNDS = 3


@contextlib.contextmanager
def grid_engine() -> Iterator[None]:
    subprocess.run([LAB / "up"], check=True, stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        subprocess.run([LAB / "down"], check=True)


def figures(binary: Path, folder: Path) -> Iterator[Figure]:
    ge_file, lsf_file = folder / "accounting", folder / "lsb.acct"
    gridengine_accounting.write(ge_file, RECORDS)
    lsf_accounting.write(lsf_file, RECORDS)
    jobs = [str(binary), "jobs", "--all", "--format=json"]
    with grid_engine():
        rounds = [
            (
                cost("jobnumber", LAB / "run", "qacct", "-f", ge_file, "-j"),
                cost("{", *jobs, *gridengine_accounting.FLAGS, ge_file),
                cost("{", *jobs, lsf_file),
            )
            for _ in range(ROUNDS)
        ]
    qacct, ge, lsf = (sorted(costs)[ROUNDS // 2] for costs in zip(*rounds, strict=True))
    with open(ge_file, "rb") as records:
        # The others are the records of a job's tasks.
        ge_jobs = sum(record.split(b":")[-4:-3] == [b"NONE"] for record in records)
    require("records from qacct", qacct.records, RECORDS)
    require("Grid Engine jobs", ge.records, ge_jobs)
    require("LSF jobs", lsf.records, RECORDS)

    ge_mb, lsf_mb = ge_file.stat().st_size / 1e6, lsf_file.stat().st_size / 1e6
    detail = f"{ge.cpu_seconds:.2f} s; qacct {qacct.cpu_seconds:.2f} s; {ge_mb:,.0f} MB"
    yield Figure("CPU of jobs / qacct -j", ge.cpu_seconds / qacct.cpu_seconds, "x", detail, at_most=1)
    ge_rate, lsf_rate, qacct_rate = (
        ge_mb / ge.cpu_seconds,
        lsf_mb / lsf.cpu_seconds,
        ge_mb / qacct.cpu_seconds,
    )
    detail = f"lsb.acct {lsf_rate:.0f} MB/s; Grid Engine {ge_rate:.0f} MB/s; qacct {qacct_rate:.0f} MB/s"
    yield Figure("bytes a second, lsb.acct / qacct -j", lsf_rate / qacct_rate, "x", detail, at_least=1)
    yield Figure("peak memory, Grid Engine", ge.peak_mb, "MB", f"{ge.records:,} jobs", at_most=50)
    yield Figure("peak memory, LSF", lsf.peak_mb, "MB", f"{lsf.records:,} jobs, {lsf_mb:,.0f} MB", at_most=50)
