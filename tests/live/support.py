"""What every live test needs: waiting for a condition, reading an exposition, and installing a package."""

import fcntl
import os
import pathlib
import re
import subprocess
import time

ROOT = pathlib.Path(__file__).resolve().parents[2]
EXPORTER = pathlib.Path(os.environ.get("EXPORTER", ROOT / "target/debug/hpc-gpu-exporter"))


def wait_for(what, probe, seconds=120):
    """Returns the first true result of probe(). A failed assertion in it counts as not yet."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = probe()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            result = None
        if result:
            return result
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.25)


class Metrics:
    """The samples of a text exposition."""

    def __init__(self, text):
        self.text = text
        self.samples = []
        for line in text.split("\n"):
            if match := re.fullmatch(r"(\w+)(?:\{(.*)\})? (\S+)", line):
                labels = dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', match[2] or ""))
                self.samples.append((match[1], labels, float(match[3])))

    def series(self, name, **wanted):
        return [
            (labels, value)
            for found, labels, value in self.samples
            if found == name and wanted.items() <= labels.items()
        ]

    def sum(self, name, **wanted):
        """None where no series matches, since missing is not zero."""
        series = self.series(name, **wanted)
        return sum(value for _, value in series) if series else None

    def by(self, label, name, **wanted):
        """The sums for each value of a label, without those that are 0."""
        sums = {}
        for labels, value in self.series(name, **wanted):
            sums[labels[label]] = sums.get(labels[label], 0) + value
        return {key: value for key, value in sums.items() if value}


def apt_install(*packages):
    """Tests that run side by side take turns, since `apt-get update` waits for no lock."""
    with open("/var/lock/hpc-gpu-exporter-apt", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if subprocess.run(["dpkg", "-s", *packages], capture_output=True, check=False).returncode != 0:
            apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
            subprocess.run([*apt, "update"], check=True)
            subprocess.run(
                [*apt, "install", "--no-install-recommends", *packages], check=True, stdout=subprocess.DEVNULL
            )
