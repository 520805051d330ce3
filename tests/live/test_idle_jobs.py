"""From jobs in Slurm and an imitated dcgm-exporter, through Prometheus and Alertmanager, to a webhook.

The shipped rules run with seconds for minutes, and with an alert after 25 of them in place of 60.
"""

import unittest

import dcgm_exporter
import slurm_rest
from alerting import Alerting, shortened
from dcgm_exporter import exposition
from monitoring import scratch_folder
from slurm_lab import Lab

DCGM = "127.0.0.1:9400"
# The GPUs that a job with each index has, on a node whose minor numbers are not in PCI order.
SWAPPED = (2, 3, 0, 1)


class IdleJobs(unittest.TestCase):
    def start(self, node, gpus, *options, user="alice"):
        """Starts a job, and returns its id and the indices that Slurm gave it."""
        job = self.lab.submit("-w", node, f"--gres=gpu:{gpus}", *options, user=user)
        self.lab.await_state(job, "RUNNING")
        first, _, last = (
            self.lab.run("scontrol", "-d", "show", "job", job).split("IDX:")[1].split(")")[0].partition("-")
        )
        return job, range(int(first), int(last or first) + 1)

    def test_webhook_names_the_idle_jobs_and_no_other(self):
        self.lab = lab = Lab(self.addCleanup)
        nodes = {}

        # Two jobs share a node that is numbered as declared. Its dcgm-exporter calls it localhost.
        _, busy = self.start("a100-1", 2)
        idle_job, _ = self.start("a100-1", 1, user="bob")
        nodes["a100-1"] = exposition("localhost", *(90 * (gpu in busy) for gpu in range(4)))

        # Here the declaration is wrong, and by it both of the busy job's GPUs would be idle.
        _, busy = self.start("a100-2", 2)
        self.start("a100-2", 1, user="bob")
        nodes["a100-2"] = exposition("a100-2", *(90 * (SWAPPED[gpu] in busy) for gpu in range(4)))

        # It is wrong here too, on a full node, but a prolog has labelled the GPUs.
        busy_job, busy = self.start("plain1", 2, user="bob")
        array, _ = self.start("plain1", 2, "--array=4")
        holders = [busy_job if SWAPPED[gpu] in busy else array for gpu in range(4)]
        nodes["plain1"] = exposition("plain1", *(90 * (job == busy_job) for job in holders), jobs=holders)

        # No dcgm-exporter covers this one.
        self.start("plain2", 4)

        folder = scratch_folder(self.addCleanup)
        scrape = dcgm_exporter.scrape_config(folder, DCGM, nodes)
        lab.start_beside(*dcgm_exporter.server_command(folder, DCGM))
        rules = shortened(
            "hpc-gpu-jobs.rules.yml",
            (r"interval: 1m", "interval: 1s"),
            (r"\[(\d+)m(30s)?\]", r"[\1s]"),
            (r">= 60", ">= 25"),
        )
        flags = ["--collector.jobs", "--gpu-numbering=pci"]
        if lab.version < 2405:
            # Only REST tells which GPUs the jobs of a shared node hold.
            slurm_rest.issue_token(lab)
            flags += [*slurm_rest.flags(), "--slurm.rest-sees-all"]
        alerts = Alerting(lab, lab.serve(*flags), rules, [scrape])

        self.assertEqual(
            alerts.notified("firing", "HpcGpuJobIdle", job_id=idle_job),
            (
                "capacity",
                f"Job {idle_job} of bob on lab has left at least 1 of its devices idle for an hour.",
            ),
        )
        self.assertIn("at least 2 ", alerts.notified("firing", "HpcGpuJobIdle", job_id=f"{array}_4")[1])
        alerts.notified("firing", "HpcGpuNumberingRefuted", host="a100-2")
        lab.run("scancel", idle_job)
        alerts.notified("resolved", "HpcGpuJobIdle", job_id=idle_job)
        self.assertEqual(alerts.ever_named("HpcGpuJobIdle", "job_id"), {idle_job, f"{array}_4"})
        self.assertEqual(alerts.ever_named("HpcGpuNumberingRefuted", "host"), {"a100-2"})
