"""The exporter on a real Slurm 26.05 with 5,000 more nodes and 30,000 pending jobs."""

import os
import re
import shlex
import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import (
    ROOT,
    SCRAPE_HEADERS,
    Figure,
    Process,
    found,
    require,
    require_health,
    total,
    wait_for,
)

SUITE = "forky"
SCRIPTS = ROOT / "tests/lab/slurm"
CHROOT = Path(os.environ.get("SLURM_LAB_DIR", "/var/tmp/slurm-lab")) / SUITE / "root"
AS_MONITOR = ["setpriv", "--reuid=monitor", "--regid=monitor", "--init-groups"]
ADDRESS = "127.0.0.1:10077"
EXPORTER_URL = f"http://{ADDRESS}/metrics"
SLURM_URL = "http://127.0.0.1:6817/metrics/nodes"
CURL = ["curl", "--silent", "--show-error", "--fail"]
LIKE_PROMETHEUS = [word for header in SCRAPE_HEADERS.items() for word in ("--header", ": ".join(header))]
PROGRAMS = ["scontrol", "squeue", "sacct", "sacctmgr", "sdiag"]

INTERVAL_SECONDS = 6
POLLS = 20
SCRAPES = 9
SCRAPERS = 50
DISTINCT_JOBS = 10_000
MAX_MB = 60


def in_lab(*command: str) -> list[str]:
    return [str(SCRIPTS / "run"), SUITE, *command]


def run(*command: str) -> str:
    return subprocess.check_output(in_lab(*command), text=True)


@contextmanager
def grown_lab() -> Iterator[None]:
    """A lab that is up already has to be freshly grown, and is left running."""
    if subprocess.run(in_lab("true"), check=False, capture_output=True).returncode == 0:
        yield
        return
    subprocess.run([SCRIPTS / "up", SUITE], check=True)
    try:
        subprocess.run(in_lab("/opt/lab/grow"), check=True)
        yield
    finally:
        subprocess.run([SCRIPTS / "down", SUITE], check=True)


class Exporter(Process):
    def scrape(self) -> str:
        return run(*CURL, *LIKE_PROMETHEUS, "--compressed", EXPORTER_URL)

    def await_next_poll(self) -> None:
        """Returns once it is over. The state is saved just before the metrics are rendered."""
        state = CHROOT / "lab/bench-state/slurm-lab/state.json"

        def saved_at() -> int:
            return state.stat().st_mtime_ns if state.exists() else 0

        def is_idle() -> bool:
            before = self.cpu_seconds()
            time.sleep(0.3)
            has_children = any(file.read_text() for file in Path(f"/proc/{self.pid}/task").glob("*/children"))
            return self.cpu_seconds() == before and not has_children

        last = saved_at()
        wait_for("a poll", lambda: saved_at() != last)
        wait_for("the end of a poll", is_idle)

    @contextmanager
    def paused(self) -> Iterator[None]:
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)


@contextmanager
def serving(*flags: str) -> Iterator[Exporter]:
    shutil.rmtree(CHROOT / "lab/bench-state", ignore_errors=True)
    fixed = [f"--web.listen-address={ADDRESS}", f"--interval={INTERVAL_SECONDS}s", "--log.level=warn"]
    command = [*AS_MONITOR, "hpc-gpu-exporter", *fixed, "--state-dir=/lab/bench-state", *flags]
    with subprocess.Popen(in_lab(*command)) as entry:
        # To enter the lab's namespace of processes, nsenter forks.
        children = Path(f"/proc/{entry.pid}/task/{entry.pid}/children")
        wait_for("nsenter", lambda: Path(f"/proc/{entry.pid}/comm").read_text() == "nsenter\n")
        wait_for("the exporter", children.read_text)
        exporter = Exporter(int(children.read_text()))
        try:
            exporter.await_next_poll()
            yield exporter
        finally:
            os.kill(exporter.pid, signal.SIGTERM)
            # nsenter stops itself when its child is paused, and would never see the child end.
            entry.send_signal(signal.SIGCONT)


def commands_of_a_poll() -> list[str]:
    """Wrappers note what the second poll runs, as the first also reads the configuration."""
    folder = CHROOT / "lab/bench-bin"
    folder.mkdir(exist_ok=True)
    for program in PROGRAMS:
        wrapper = folder / program
        note = f'echo $(env | grep ^SLURM_) {program} "$*" >>/lab/bench-bin/log'
        wrapper.write_text(f'#!/bin/sh\n{note}\nexec {program} "$@"\n')
        wrapper.chmod(0o755)
    log = folder / "log"
    log.touch()
    log.chmod(0o666)
    with serving("--bin-dir=/lab/bench-bin") as exporter:
        log.write_text("")
        exporter.await_next_poll()
    return [shlex.join(["env", *line.split()]) for line in log.read_text().splitlines()]


def bare_cpu_seconds(commands: list[str]) -> float:
    script = "".join(f"{command} >/dev/null\n" for command in commands)
    of_children = run(*AS_MONITOR, "env", "LC_ALL=C", "bash", "-ec", f"{script}times").splitlines()[1]
    return sum(60 * int(m) + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", of_children))


def rpc_count(name: str) -> int:
    """Of one kind of message, or of one user."""
    return int(found(rf"^\s+{name}\s.*count:(\d+)", run("sdiag")))


def poll_cost(exporter: Exporter, commands: list[str], how: str = "") -> Figure:
    """Each poll is followed by one scrape, and by the same commands bare."""
    with exporter.paused():
        before, queue_reads, bare = exporter.cpu_seconds(), rpc_count("REQUEST_JOB_INFO"), 0.0
    for _ in range(POLLS):
        exporter.await_next_poll()
        scrape_seconds(EXPORTER_URL, *LIKE_PROMETHEUS)
        with exporter.paused():
            bare += bare_cpu_seconds(commands) / POLLS
            # On a busy machine, polls follow each other with no gap for the bare commands.
            after, polls = exporter.cpu_seconds(), rpc_count("REQUEST_JOB_INFO") - queue_reads - POLLS
    if polls < POLLS:
        raise SystemExit("the queue was not read at every poll; run this on a quiet machine")
    own, children = ((now - then) / polls for now, then in zip(after, before, strict=True))
    detail = f"{own:.3f} s own + {children:.3f} s in {len(commands)} commands; bare {bare:.3f} s"
    return Figure(
        f"CPU of a poll / the commands bare{how}", (own + children) / bare, "x", detail, at_most=1.3
    )


def pending_cost() -> Figure:
    commands = ["hpc-gpu-exporter jobs --pending", "hpc-gpu-exporter free"]
    rounds = [[bare_cpu_seconds([command]) for command in commands] for _ in range(5)]
    jobs, free = map(statistics.median, zip(*rounds, strict=True))
    return Figure("jobs --pending / free", jobs / free, "x", f"{jobs:.2f} s; {free:.2f} s", at_most=2)


def scrape_seconds(url: str, *options: str) -> float:
    return float(run(*CURL, *options, "--output", "/dev/null", "--write-out", "%{time_total}", url))


def scrape_speed(exporter: Exporter, how: str, at_least: int, *options: str) -> Figure:
    """Each scrape is the first after a poll."""
    pairs = []
    for _ in range(SCRAPES):
        exporter.await_next_poll()
        pairs.append([scrape_seconds(url, *options) for url in (EXPORTER_URL, SLURM_URL)])
    ours, slurms = map(statistics.median, zip(*pairs, strict=True))
    detail = f"{ours * 1000:.1f} ms; Slurm {slurms * 1000:.0f} ms"
    return Figure(f"Slurm's /metrics/nodes / a scrape, {how}", slurms / ours, "x", detail, at_least=at_least)


def rpcs_under_scrapers(exporter: Exporter, how: str, at_most: int) -> Figure:
    at_once = ["--parallel", "--parallel-immediate", f"--parallel-max={SCRAPERS}", "--output", "/dev/null"]
    exporter.await_next_poll()
    once_a_poll = "REQUEST_RESERVATION_INFO"
    start, rpcs, polls, scrapes = time.monotonic(), rpc_count("monitor"), rpc_count(once_a_poll), 0
    while time.monotonic() < start + 4.5 * INTERVAL_SECONDS:
        run(*CURL, *LIKE_PROMETHEUS, *at_once, f"{EXPORTER_URL}?[1-{SCRAPERS * 10}]")
        scrapes += SCRAPERS * 10
    exporter.await_next_poll()
    # A poll that a scrape had set off would not count as one.
    intervals = round((time.monotonic() - start) / INTERVAL_SECONDS)
    rpcs, polls = rpc_count("monitor") - rpcs, min(intervals, rpc_count(once_a_poll) - polls)
    detail = f"{rpcs} RPCs in {polls} polls, with {scrapes:,} scrapes"
    return Figure(f"RPCs a poll, with {SCRAPERS} scrapers{how}", rpcs / polls, "", detail, at_most=at_most)


@contextmanager
def jobs_that_share_nodes() -> Iterator[None]:
    """Nodes that never boot give no GPU indices, so the exporter asks for them at every poll."""
    options = [
        "--parsable",
        "-o",
        "/dev/null",
        "-D",
        "/tmp",
        "-p",
        "big",
        "--gres=gpu:1",
        "--array=1-600",
        "--wrap",
        "true",
    ]
    job = run("runuser", "-u", "alice", "--", "sbatch", *options).strip()
    try:
        wait_for("the jobs to start", lambda: not run("squeue", "-h", "-t", "PD", "-j", job))
        yield
    finally:
        run("scancel", job)


def replace_arrays_by_jobs_that_differ() -> None:
    """`squeue` prints an array in one row, and the exporter reads each distinct request once."""
    script = f"""for i in $(seq {DISTINCT_JOBS}); do
        sbatch -Q -o /dev/null -D /tmp -p half --gres=gpu:h100:$((i % 8 + 1)) -c $((i % 7 + 1)) \\
            --mem=$((1000 + i)) -t $((10 + i % 997)) --wrap true
    done"""
    run("scancel", "--partition=half")
    wait_for("the arrays to go", lambda: not run("squeue", "-h", "-p", "half"))
    run("runuser", "-u", "alice", "--", "bash", "-ec", script)
    # Until Slurm forgets the cancelled jobs, they cost `squeue` time.
    wait_for("Slurm to forget them", lambda: not run("squeue", "-h", "-p", "half", "-t", "CANCELLED"))


def figures(binary: Path, _folder: Path) -> Iterator[Figure]:
    with grown_lab():
        shutil.copy(binary, CHROOT / "usr/local/bin/hpc-gpu-exporter")
        commands = commands_of_a_poll()
        with serving() as exporter:
            yield poll_cost(exporter, commands)
            yield scrape_speed(exporter, "gzip", 20, *LIKE_PROMETHEUS)
            yield scrape_speed(exporter, "plain", 10)
            yield rpcs_under_scrapers(exporter, "", 7)
            metrics = exporter.scrape()
            require_health(metrics)
            require("pending jobs", total(metrics, "hpc_gpu_pending_jobs"), 30_000)
            series = sum(not line.startswith("#") for line in metrics.splitlines())
            detail = f"{total(metrics, 'hpc_gpu_devices'):,.0f} GPUs, {series:,} series"
            yield Figure("peak memory", exporter.peak_mb(), "MB", detail, at_most=MAX_MB)
        with jobs_that_share_nodes(), serving("--collector.jobs") as exporter:
            yield rpcs_under_scrapers(exporter, " and --collector.jobs", 8)
            require("GPUs of jobs", total(exporter.scrape(), "hpc_gpu_job_node_devices"), 26_600)
        replace_arrays_by_jobs_that_differ()
        # The earlier `sacct` would list all the jobs that have come and gone since.
        commands = commands_of_a_poll()
        with serving() as exporter:
            yield poll_cost(exporter, commands, f", {DISTINCT_JOBS:,} jobs that differ")
            require("pending jobs", total(exporter.scrape(), "hpc_gpu_pending_jobs"), DISTINCT_JOBS)
            yield Figure("peak memory with them", exporter.peak_mb(), "MB", "", at_most=MAX_MB)
        yield pending_cost()
