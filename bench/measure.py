"""Figures with their targets, and what the kernel says of a process."""

import math
import os
import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# What Prometheus sends.
SCRAPE_HEADERS = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str
    detail: str
    at_most: float = math.inf
    at_least: float = 0

    def is_met(self) -> bool:
        return self.at_least <= self.value <= self.at_most

    def __str__(self) -> str:
        target = f">= {self.at_least:g}" if self.at_least else f"<= {self.at_most:g}"
        verdict = "met" if self.is_met() else "MISSED"
        return f"  {self.what:<44}{self.value:7.2f} {self.unit:<3} {target:<8}{verdict:<7}{self.detail}"


@dataclass(frozen=True)
class Process:
    pid: int

    def cpu_seconds(self) -> tuple[float, float]:
        """Its own, and those of the children that it has waited for."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        user, system, child_user, child_system = (int(f) / os.sysconf("SC_CLK_TCK") for f in fields[11:15])
        return user + system, child_user + child_system

    def resident_mb(self) -> float:
        return self._megabytes("VmRSS")

    def peak_mb(self) -> float:
        return self._megabytes("VmHWM")

    def _megabytes(self, key: str) -> float:
        """0 once it has exited."""
        match = re.search(rf"{key}:\s+(\d+) kB", Path(f"/proc/{self.pid}/status").read_text())
        return int(match[1]) * 1024 / 1e6 if match else 0


@dataclass(frozen=True, order=True)
class Cost:
    cpu_seconds: float
    peak_mb: float
    records: int


def cost(record_begins: str, *command: str | Path) -> Cost:
    """The records in the output are counted, to be sure that all were printed."""
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as process,
        subprocess.Popen(
            ["grep", "-c", f"^{record_begins}"], stdin=process.stdout, stdout=subprocess.PIPE
        ) as count,
    ):
        # The peak that wait4 gives begins at the size of this script.
        peak = 0.0
        while count.poll() is None:
            peak = max(peak, Process(process.pid).peak_mb())
            time.sleep(0.05)
        _, status, usage = os.wait4(process.pid, 0)
        require(f"the exit status of {command}", status, 0)
        return Cost(usage.ru_utime + usage.ru_stime, peak, int(count.communicate()[0]))


def found(pattern: str, text: str) -> str:
    """The pattern's group."""
    match = re.search(pattern, text, re.MULTILINE)
    if not match:
        raise SystemExit(f"found no {pattern} in: {text[:500]}")
    return match[1]


def total(metrics: str, name: str, label: str = "") -> float:
    """The sum of those series of a metric that have the label."""
    return sum(map(float, re.findall(rf"^{name}\{{.*{label}.*\}} (\S+)$", metrics, re.MULTILINE)))


def require(what: str, seen: float, expected: float) -> None:
    """An exporter that is quick because it has failed must not pass."""
    if seen != expected:
        raise SystemExit(f"{what}: expected {expected:,.0f}, and the exporter says {seen:,.0f}")


def require_health(metrics: str) -> None:
    require("sources that are up", total(metrics, "hpc_gpu_source_up"), 4)
    require("rejected records", total(metrics, "hpc_gpu_source_rejected_records_total"), 0)


def wait_for(what: str, is_so: Callable[[], object], seconds: float = 600) -> None:
    deadline = time.monotonic() + seconds
    while not is_so():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(0.05)
