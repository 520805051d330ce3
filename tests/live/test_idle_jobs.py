"""From jobs in Slurm and an imitated dcgm-exporter, through Prometheus and Alertmanager, to a webhook and a mail."""

import unittest

import dcgm_exporter
import slurm_rest
from alerting import Alerting, fast_rules
from dcgm_exporter import exposition
from monitoring import scratch_folder
from slurm_lab import Lab
from support import wait_for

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

        # Here the declaration is wrong too, on a full node, but the labels of a prolog that knows better contradict it.
        busy_job, busy = self.start("plain1", 2, user="bob")
        other, _ = self.start("plain1", 2)
        holders = [busy_job if SWAPPED[gpu] in busy else other for gpu in range(4)]
        nodes["plain1"] = exposition("plain1", *(90 * (job == busy_job) for job in holders), jobs=holders)

        # One task of an array leaves two nodes idle.
        array = lab.submit("-w", "h100-[1-2]", "--gres=gpu:2", "--array=4")
        lab.await_state(array, "RUNNING")
        nodes |= {node: exposition(node, *[0] * 8) for node in ("h100-1", "h100-2")}

        # No dcgm-exporter covers this one.
        self.start("plain2", 4)

        folder = scratch_folder(self.addCleanup)
        scrape = dcgm_exporter.scrape_config(folder, DCGM, nodes)
        lab.start_beside(*dcgm_exporter.server_command(folder, DCGM))
        flags = ["--collector.jobs", "--gpu-numbering=pci"]
        if lab.version < 2405:
            # Only REST tells which GPUs the jobs of a shared node hold.
            slurm_rest.issue_token(lab)
            flags += [*slurm_rest.flags(), "--slurm.rest-sees-all", "--web.ignore-private-data"]
        alerts = Alerting(lab, lab.serve(*flags), fast_rules(), [scrape], mail=True)

        text = "Job {} on lab has left at least {} of its devices on node {} idle for an hour. Check with "
        place = {"node": "a100-1", "partition": "gpu", "qos": "normal"}
        receiver, said = alerts.notified("firing", "HpcGpuJobIdle", job_id=idle_job, **place)
        self.assertEqual(receiver, "capacity")
        self.assertIn(text.format(f"{idle_job} of bob", 1, "a100-1"), said)

        def mail_about_both_nodes():
            lines = [text.format(f"{array}_4 of alice", 2, node) for node in ("h100-1", "h100-2")]
            return [mail for mail in alerts.mails() if all(line in mail["text"] for line in lines)]

        mail = wait_for("the mail", mail_about_both_nodes)[0]
        self.assertEqual(mail["to"], "alice@example.org")
        self.assertEqual(mail["subject"], f"Your job {array}_4 leaves GPUs idle")
        alerts.notified("firing", "HpcGpuNumberingRefuted", host="a100-2")
        lab.run("scancel", idle_job)
        alerts.notified("resolved", "HpcGpuJobIdle", job_id=idle_job)
        self.assertEqual(alerts.ever_named("HpcGpuJobIdle", "job_id"), {idle_job, f"{array}_4"})
        self.assertEqual(alerts.ever_named("HpcGpuNumberingRefuted", "host"), {"a100-2"})
