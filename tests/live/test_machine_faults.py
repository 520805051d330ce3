"""A mount that hangs and a clock that steps back, under the binary on stand-in commands."""

import contextlib
import ctypes
import glob
import os
import shutil
import subprocess
import unittest
import urllib.request

from monitoring import free_address, scratch_folder
from support import EXPORTER, ROOT, Metrics, apt_install, wait_for

MNT_DETACH = 2
OBSERVED = "hpc_gpu_device_seconds_total"


@contextlib.contextmanager
def dead_mount(folder):
    """Covers a folder with a FUSE file system whose server never answers, like a lost NFS server."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/dev/fuse", "r+b", buffering=0) as server:
        options = f"fd={server.fileno()},rootmode=40000,user_id=0,group_id=0".encode()
        assert libc.mount(b"dead", bytes(folder), b"fuse", 0, options) == 0, os.strerror(ctypes.get_errno())
        try:
            yield
        finally:
            server.close()
            libc.umount2(bytes(folder), MNT_DETACH)


class MachineFaults(unittest.TestCase):
    def setUp(self):
        self.folder = scratch_folder(self.addCleanup)
        self.address = free_address()
        self.log, self.state, commands = self.folder / "log", self.folder / "state", self.folder / "bin"
        shutil.copytree(ROOT / "tests/fixtures/lsf/cluster", commands)
        for name in ("lsid", "bhosts", "bjobs", "lshosts", "bqueues", "bmgroup", "brsvs", "bparams"):
            (commands / name).symlink_to(ROOT / "tests/fixtures/lsf/stand-in")
        self.log.mkdir()
        self.state.mkdir()
        (self.log / "lsb.acct").touch()
        self.records = (commands / "accounting-log.txt").read_bytes()
        self.flags = [
            f"--bin-dir={commands}",
            f"--accounting.file={self.log}/lsb.acct",
            f"--state-dir={self.state}",
        ]

    def serve(self, **variables):
        flags = ["--scheduler=lsf", "--interval=300ms", "--timeout=3s", "--accounting.hold=0s", *self.flags]
        process = subprocess.Popen(
            [EXPORTER, f"--web.listen-address={self.address}", *flags],
            env=os.environ | variables,
            stderr=subprocess.DEVNULL,
        )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)

    def scrape_until(self, what, holds):
        def probe():
            with (
                contextlib.suppress(OSError),
                urllib.request.urlopen(f"http://{self.address}/metrics", timeout=30) as answer,
            ):
                metrics = Metrics(answer.read().decode())
                return holds(metrics) and metrics

        return wait_for(what, probe)

    def await_up(self, *down):
        up = dict.fromkeys({"nodes", "jobs", "reservations", "accounting"} - set(down), 1)
        return self.scrape_until(
            f"only {down} to be down", lambda metrics: metrics.by("source", "hpc_gpu_source_up") == up
        )

    def assert_only_accounting_waits(self):
        def read_at(metrics):
            return metrics.sum("hpc_gpu_source_last_success_timestamp_seconds", source="nodes")

        before = read_at(self.await_up("accounting"))
        self.scrape_until("the nodes to be read again", lambda metrics: read_at(metrics) > before + 1)

    def check_mount_that_hangs(self, folder):
        self.serve()
        self.await_up()
        with (self.log / "lsb.acct").open("ab", buffering=0) as log, dead_mount(folder):
            self.assert_only_accounting_waits()
            log.write(self.records)
        listed = subprocess.check_output([EXPORTER, "jobs", "--format=json", self.log / "lsb.acct"]).count(
            b"\n"
        )
        self.assertGreater(listed, 0)
        self.scrape_until("the runs", lambda metrics: metrics.sum("hpc_gpu_finished_jobs_total") == listed)
        self.await_up()

    def test_accounting_file_on_a_mount_that_hangs(self):
        self.check_mount_that_hangs(self.log)

    def test_state_on_a_mount_that_hangs(self):
        self.check_mount_that_hangs(self.state)

    def test_state_on_a_mount_that_hangs_from_the_start(self):
        with dead_mount(self.state):
            self.serve()
            self.assert_only_accounting_waits()

    def test_clock_that_steps_back_a_day_stops_no_poll_and_adds_no_time(self):
        apt_install("libfaketime")
        [library] = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
        offset = self.folder / "offset"
        offset.write_text("+0\n")
        self.serve(
            LD_PRELOAD=library,
            FAKETIME_TIMESTAMP_FILE=str(offset),
            FAKETIME_NO_CACHE="1",
            FAKETIME_DONT_FAKE_MONOTONIC="1",
        )
        read_at = "hpc_gpu_source_last_success_timestamp_seconds"
        before = self.await_up()
        offset.write_text("-1d\n")
        stepped = self.scrape_until(
            "the step",
            lambda metrics: metrics.sum(read_at, source="nodes") < before.sum(read_at, source="nodes"),
        )
        after = self.scrape_until("more time", lambda metrics: metrics.sum(OBSERVED) > stepped.sum(OBSERVED))
        self.assertGreaterEqual(stepped.sum(OBSERVED), before.sum(OBSERVED))
        self.assertLess(after.sum(OBSERVED) / after.sum("hpc_gpu_devices"), 3600)
        self.await_up()
