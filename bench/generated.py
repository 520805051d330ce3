"""The exporter on generated clusters, with stand-ins for the schedulers' commands."""

import gzip
import os
import socket
import statistics
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import gridengine_cluster
import lsf_cluster
import pbs_cluster
import slurm_cluster
from measure import SCRAPE_HEADERS, Figure, Process, cost, require, require_health, total, wait_for

CHURN_POLLS = 1_000
# The queue is three times as long as that of the real Slurm, and 25 times as many jobs run.
# About 14 MB of a peak is the pages of the binary and of libc. Most of the rest is two polls, as the last one is
# served while the next is read, and freed memory that glibc keeps for each thread.
BUSY_MB = 100
PBS_MB = 60
PUBLIC_PAGE = "--web.public-page"
SCHEDULERS = {
    "slurm": slurm_cluster.write,
    "lsf": lsf_cluster.write,
    "gridengine": gridengine_cluster.write,
    "pbs": pbs_cluster.write,
}


@dataclass(frozen=True)
class Exporter(Process):
    url: str
    folder: Path

    def scrape(self) -> bytes:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(self.url, headers=SCRAPE_HEADERS)) as reply:
            return bytes(reply.read())

    def await_poll(self, number: int) -> None:
        """Returns as that poll begins."""
        tally = self.folder / "polls"
        wait_for(f"poll {number}", lambda: tally.exists() and tally.stat().st_size >= number)


@contextmanager
def serving(binary: Path, folder: Path, scale: int, scheduler: str, *more: str) -> Iterator[Exporter]:
    variables = os.environ | SCHEDULERS[scheduler](folder, scale)
    if PUBLIC_PAGE in more:
        # The dearest setting: nearly everything is rendered both for readers with a password and for the others.
        config = folder / "config.txt"
        config.write_text("PrivateData = accounts\n" + config.read_text())
    else:
        more = (*more, "--web.ignore-private-data")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    flags = [f"--bin-dir={folder}", f"--state-dir={folder}", f"--timeout={25 * scale}s", "--log.level=warn"]
    with subprocess.Popen(
        [binary, *flags, *more, f"--web.listen-address={address}"], env=variables
    ) as process:
        try:
            exporter = Exporter(process.pid, f"http://{address}/metrics", folder)
            yield exporter
            check(gzip.decompress(exporter.scrape()).decode(), scale)
        finally:
            process.terminate()


def check(metrics: str, scale: int) -> None:
    require_health(metrics)
    devices = slurm_cluster.NODES * slurm_cluster.GPUS_A_NODE * scale
    require("devices", total(metrics, "hpc_gpu_devices"), devices)
    require("pending jobs", total(metrics, "hpc_gpu_pending_jobs"), slurm_cluster.PENDING_JOBS * scale)
    require("whether idle devices are wanted", total(metrics, "hpc_gpu_idle_wanted_devices") > 0, True)


def churn(binary: Path, folder: Path) -> Iterator[Figure]:
    resident = []
    with serving(binary, folder / "cluster", 1, "slurm", "--interval=400ms") as exporter:
        for poll in range(2, CHURN_POLLS + 2):
            exporter.await_poll(poll)
            exporter.scrape()
            resident.append(exporter.resident_mb())
        peak = exporter.peak_mb()
    # The generated jobs come round every 200 polls, so these two stretches see the same ones.
    early, late = statistics.mean(resident[200:400]), statistics.mean(resident[-200:])
    detail = f"{early:.1f} MB in polls 201-400, {late:.1f} MB in the last 200"
    yield Figure(f"memory after {CHURN_POLLS:,} polls / early on", late / early, "x", detail, at_most=1.05)
    yield Figure("peak memory", peak, "MB", "with jobs coming and going", at_most=BUSY_MB)


def poll_cost(binary: Path, folder: Path, scheduler: str, scale: int, *flags: str) -> tuple[float, float]:
    """The exporter's own CPU seconds for a poll and a scrape, and its peak memory."""
    polls, folder = 10 if scale == 1 else 2, folder / f"{scheduler}-{scale}-{len(flags)}"
    with serving(binary, folder, scale, scheduler, f"--interval={3 * scale}s", *flags) as exporter:
        exporter.await_poll(2)
        before, _ = exporter.cpu_seconds()
        for poll in range(3, polls + 3):
            exporter.scrape()
            exporter.await_poll(poll)
        return (exporter.cpu_seconds()[0] - before) / polls, exporter.peak_mb()


def scale(binary: Path, folder: Path) -> Iterator[Figure]:
    # Slurm's CPU grows faster than the cluster. One cause is that a job that may use most of the cluster takes a
    # pass over a bit for every node.
    for name in SCHEDULERS:
        seconds, memory = poll_cost(binary, folder, name, 1)
        yield Figure(f"{name}: peak memory", memory, "MB", "", at_most=PBS_MB if name == "pbs" else BUSY_MB)
        _, with_owners = poll_cost(binary, folder, name, 1, "--collector.jobs", "--collector.users")
        yield Figure(f"{name}: with the job and user collectors", with_owners, "MB", "", at_most=BUSY_MB)
        if name == "slurm":
            private_seconds, private_memory = poll_cost(binary, folder, name, 1, PUBLIC_PAGE)
            yield Figure("slurm: with PrivateData", private_memory, "MB", "", at_most=BUSY_MB)
            yield Figure(
                "slurm: CPU with PrivateData / without", private_seconds / seconds, "x", "", at_most=2
            )
        more_seconds, more_memory = poll_cost(binary, folder, name, 10)
        detail = f"{more_seconds:.2f} s; {seconds:.3f} s"
        yield Figure(
            f"{name}: CPU of a poll, tenfold / plain", more_seconds / seconds, "x", detail, at_most=12
        )
        yield Figure(
            f"{name}: memory, tenfold / plain", more_memory / memory, "x", f"{more_memory:.0f} MB", at_most=12
        )


def pending(binary: Path, folder: Path) -> Iterator[Figure]:
    """The CPU is that of the whole command, with the stand-ins that it runs."""
    for name, write in SCHEDULERS.items():
        variables = [f"{key}={value}" for key, value in write(folder / name, 1).items()]
        command = ["env", *variables, str(binary), f"--bin-dir={folder / name}", "--log.level=error"]
        rounds = [
            (cost("[0-9]", *command, "jobs", "--pending"), cost("", *command, "free")) for _ in range(5)
        ]
        jobs, free = map(statistics.median_low, zip(*rounds, strict=True))
        require("pending jobs", jobs.records, slurm_cluster.PENDING_JOBS)
        detail = f"{jobs.cpu_seconds:.2f} s; {free.cpu_seconds:.2f} s"
        yield Figure(
            f"{name}: jobs --pending / free", jobs.cpu_seconds / free.cpu_seconds, "x", detail, at_most=2
        )


def endless(binary: Path, folder: Path) -> Iterator[Figure]:
    """Each `&` is a new number, so that no record can share memory with another."""
    job = '{"JOBID":"&","USER":"u&","QUEUE":"q","NREQ_SLOT":"1",'
    records = {
        "running": job + '"STAT":"RUN"},',
        "pending": job + '"STAT":"PEND","COMBINED_RESREQ":"rusage[mem=&:ngpus_physical=1]"},',
    }
    with serving(binary, folder / "cluster", 1, "lsf", "--interval=2s") as exporter:

        def sources_up() -> float:
            return total(gzip.decompress(exporter.scrape()).decode(), "hpc_gpu_source_up")

        script = exporter.folder / "bjobs.sh"
        usual = script.read_text()
        exporter.await_poll(2)
        for name, record in records.items():
            script.write_text(f"""echo '{{"RECORDS":['; seq inf | sed 's/.*/{record}/'\n""")
            wait_for("the refusal", lambda: sources_up() == 3, seconds=120)
            script.write_text(usual)
            wait_for("a good poll", lambda: sources_up() == 4)
            yield Figure(
                f"endless {name} jobs: peak memory so far", exporter.peak_mb(), "MB", "", at_most=2000
            )
