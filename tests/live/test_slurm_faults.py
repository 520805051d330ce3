"""A controller that freezes, stops and comes back, and a user who types awkward things."""

import re
import unittest

from slurm_lab import Lab
from support import wait_for


class Faults(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.lab = Lab(cls.addClassCleanup)

    def test_frozen_and_stopped_controller_heals_without_a_restart(self):
        lab = self.lab
        lab.await_state(lab.submit("-w", "h100-1", "--gres=gpu:3"), "RUNNING")
        exporter = lab.serve("--timeout=4s", "--max-age=0s", "--state-dir=/lab/counters")
        self.addCleanup(exporter.stop)

        def await_sources(up):
            def probe():
                metrics = exporter.scrape()
                allocated = metrics.sum("hpc_gpu_node_devices", node="h100-1", state="allocated")
                if allocated not in (3, None):
                    raise RuntimeError(f"a wrong figure: {allocated}")
                return metrics.sum("hpc_gpu_source_up") == up and metrics

            metrics = wait_for(f"{up} sources to be up", probe)
            self.assertEqual(metrics.sum("hpc_gpu_devices") is None, up == 0)
            self.assertIsNotNone(metrics.sum("hpc_gpu_device_seconds_total"))

        await_sources(4)
        controller = lab.run("pgrep", "--oldest", "--exact", "slurmctld").strip()
        lab.run("kill", "-STOP", controller)
        await_sources(0)
        self.assertIn("gave no answer within 4s", exporter.log())
        lab.run("kill", "-CONT", controller)
        await_sources(4)
        lab.stop_daemon("slurmctld")
        await_sources(0)
        lab.start_daemon("slurmctld")
        await_sources(4)

        self.assertEqual(exporter.stop(), 0)
        wait_for("no child to be left", lambda: lab.attempt("pgrep", "-u", "monitor").returncode == 1)

    def test_what_a_user_types_becomes_no_label_even_where_accounts_are_not_checked(self):
        lab = self.lab
        config = lab.root / "etc/slurm/slurm.conf"
        config.write_text(re.sub(r"AccountingStorageEnforce=.*", "", config.read_text()))
        lab.stop_daemon("slurmctld")
        lab.start_daemon("slurmctld")
        text = 'evil"} 1\nhpc_gpu_evil{a="|'
        job = lab.submit(
            "-w", "plain1", "--gres=gpu:1", "-A", text, "-J", text, "--comment", text, user="restd", seconds=1
        )
        lab.submit("--hold", "--gres=gpu:evil\n|:2", "-A", text, user="restd")
        lab.submit("--hold", "--gres=gpu:4", user="bob")
        lab.await_state(job, "COMPLETED")

        def poll():
            metrics = lab.metrics("--collector.jobs", "--accounting.since=1h ago")
            return metrics.sum("hpc_gpu_finished_jobs_total") and metrics

        metrics = wait_for("the finished job", poll)
        self.assertNotIn("evil", metrics.text)
        self.assertEqual(metrics.by("account", "hpc_gpu_account_pending_devices"), {"unknown": 2, "chem": 4})
        self.assertEqual(
            metrics.by("account", "hpc_gpu_account_finished_device_seconds_total").keys(), {"unknown"}
        )
