"""`free` on a busy Slurm cluster, with Slurm as the judge of what it promises."""

import contextlib
import json
import os
import pty
import re
import subprocess
import termios
import unittest
from datetime import datetime

from slurm_lab import Lab
from support import EXPORTER, wait_for


class FreeCommand(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.lab = Lab(cls.addClassCleanup)
        cls.lab.load_workload()
        # Backfill moves its plans for these about, which would change what is free between two questions.
        cls.lab.run("scancel", "--state=PENDING", "--partition=gpu")
        if cls.lab.version < 2300:
            # It cannot reserve two GPUs, so a job takes them.
            cls.lab.await_state(cls.lab.submit("-w", "resvgpu1", "--gres=gpu:2"), "RUNNING")

    def free(self, *flags):
        return self.lab.attempt("hpc-gpu-exporter", "free", *flags, user="bob")

    def overview(self, *flags):
        return json.loads(self.free("--format=json", *flags).stdout)

    def listed(self, *flags):
        return [node["name"] for node in self.overview("--partition=gpu", *flags)["nodes"]]

    def await_listed(self, expected, *flags):
        wait_for(f"{flags} to list {expected}", lambda: self.assertEqual(self.listed(*flags), expected) or 1)

    def submit(self, node, *options):
        job = self.lab.submit("--partition=gpu", f"--nodelist={node}", *options, user="bob")
        self.addCleanup(self.end, job)
        return job

    def end(self, job):
        self.lab.run("scancel", job)
        self.lab.await_state(job, "CANCELLED")

    def assert_starts(self, node, *options):
        """Every other job sleeps for a day, so one that starts has waited for none of them."""
        job = self.submit(node, *options)
        self.lab.await_state(job, "RUNNING")
        return job

    def assert_waits(self, node, *options):
        job = self.submit(node, *options)

        def verdict():
            """A reason, or a time at which backfill will start it."""
            status = self.lab.run("squeue", "-h", "-j", job, "-o", "%T %r %S").split()
            return status[1:] != ["None", "N/A"] and status[0]

        self.assertEqual(wait_for("a verdict", verdict), "PENDING")
        self.end(job)

    def test_job_starts_on_every_node_that_is_listed_and_a_larger_one_does_not(self):
        # What the workload leaves: two of h100-1 and of resvgpu1, three of h100-2, four of shrink2.
        self.await_listed(["h100-1", "h100-2", "resvgpu1", "shrink2"], "--gpus=2")
        self.await_listed(["h100-2"], "--gpus=3", "--type=H100")
        listed = self.overview("--partition=gpu", "--gpus=2")["nodes"]
        self.assert_waits("h100-1", "--gres=gpu:3")
        for node in listed:
            (stock,) = node["types"]
            self.assert_starts(node["name"], f"--gres=gpu:{stock['gpu_type']}:{stock['states']['free']}")

        nothing = self.free("--partition=gpu", "--gpus=2")
        self.assertEqual(nothing.returncode, 1)
        self.assertIn("No node has room", nothing.stdout)

    def test_cpus_and_memory_are_what_slurm_would_give(self):
        # Two jobs of the workload have a CPU and 1,000 MiB each there.
        wanted = ("--type=h100", "--gpus=3")
        self.await_listed(["h100-2"], *wanted, "--cpus=14", "--memory=62000M")
        self.assertEqual(self.listed(*wanted, "--cpus=15", "--memory=1G"), [])
        self.assertEqual(self.listed(*wanted, "--memory=62001M"), [])
        self.assert_waits("h100-2", "--gres=gpu:3", "-c15", "--mem=1G")
        self.assert_waits("h100-2", "--gres=gpu:3", "--mem=62001M")
        self.assert_starts("h100-2", "--gres=gpu:3", "-c14", "--mem=62000M")

    def test_coming_maintenance_is_named_and_bars_only_longer_jobs(self):
        options = ("StartTime=now+2hours", "Duration=60", "Users=root", "Flags=MAINT", "Nodes=shrink2")
        self.lab.run("scontrol", "create", "ReservationName=soon", *options)
        self.addCleanup(self.lab.run, "scontrol", "delete", "ReservationName=soon")
        shown = self.lab.run("scontrol", "show", "reservation", "soon")
        start = datetime.fromisoformat(shown.split("StartTime=")[1][:19])

        self.await_listed(["shrink2"], "--gpus=4", "--time=1:30:00")
        # Late in the evening the start is tomorrow, and so comes with its date.
        deadline = rf"until ({start:%a %-d %b} )?{start:%H:%M} \(maint"
        self.assertRegex(" ".join(self.free("--gpus=4").stdout.split()), deadline)
        self.assertEqual(self.listed("--gpus=4", "--time=3h"), [])
        self.assert_waits("shrink2", "--gres=gpu:4", "--time=3:00:00")
        self.assert_starts("shrink2", "--gres=gpu:4", "--time=1:30:00")

    def test_partition_that_is_closed_to_some_is_marked(self):
        self.lab.run("scontrol", "update", "PartitionName=shared", "AllowAccounts=physics")
        self.addCleanup(self.lab.run, "scontrol", "update", "PartitionName=shared", "AllowAccounts=ALL")
        marked = {line.split()[0] for line in self.free().stdout.splitlines() if "†" in line}
        self.assertEqual(marked, {"shared†", "†"})

    def test_figures_equal_the_metrics_whether_slurm_or_the_exporter_is_asked(self):
        exporter = self.lab.serve()

        def agree(*flags):
            shown, waiting = {}, {}
            for partition in self.overview("--all", *flags)["partitions"]:
                for row in partition["types"]:
                    key = (partition["name"], row["gpu_type"])
                    if row["unit"] in ("gpu", "mig_instance"):
                        shown |= {(*key, state): count for state, count in row["states"].items() if count}
                        waiting |= {key: row["waiting"]} if row["waiting"] else {}
            metrics = exporter.scrape()
            devices = metrics.series("hpc_gpu_partition_devices")
            self.assertEqual(shown, {(s["partition"], s["gpu_type"], s["state"]): n for s, n in devices if n})
            for (partition, gpu_type), count in waiting.items():
                by_reason = metrics.by(
                    "reason", "hpc_gpu_partition_pending_devices", partition=partition, gpu_type=gpu_type
                )
                self.assertEqual(count, by_reason.get("resources", 0) + by_reason.get("priority", 0))
            return shown["busy", "h100", "allocated"] == 8 and waiting

        wait_for("free to agree", agree)
        # With no command within reach, the answer can only have come from the exporter.
        wait_for("free --from to agree", lambda: agree("--from", exporter.address, "--bin-dir=/nowhere"))
        self.assertRegex(self.free("--from", exporter.address).stdout, r"The figures are \d+ s old")


class OnATerminal(unittest.TestCase):
    def shown(self, columns, **variables):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        termios.tcsetwinsize(terminal, (50, columns))
        command, environment = (
            [EXPORTER, "free", "--demo", "--log.level=warn"],
            {"TERM": "xterm", **variables},
        )
        output = b""
        with subprocess.Popen(command, stdout=terminal, env=environment):
            os.close(terminal)
            # Reading fails once the other end is closed.
            with contextlib.suppress(OSError):
                while piece := os.read(screen, 65536):
                    output += piece
        return output.decode()

    def test_colour_unless_it_is_refused(self):
        coloured, plain = self.shown(80), self.shown(80, NO_COLOR="1")
        self.assertIn("\x1b[32m█", coloured)
        self.assertEqual(re.sub(r"\x1b\[\d+m", "", coloured), plain)

    def test_wide_terminal_needs_fewer_lines(self):
        self.assertLess(self.shown(160).count("\n"), self.shown(80).count("\n"))
