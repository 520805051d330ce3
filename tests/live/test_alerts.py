"""From a condition in Slurm, through the exporter, Prometheus and Alertmanager, to a webhook.

The shipped rules and routes run with only their delays shortened.
"""

import json
import subprocess
import time
import unittest
from datetime import datetime

from alerting import ALERTMANAGER, Alerting, shortened
from slurm_lab import Lab
from support import wait_for


class Alerts(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.lab = lab = Lab(cls.addClassCleanup)
        lab.run("sacctmgr", "-i", "add", "user", "restd", "Account=chem")
        cls.alerts = Alerting(lab, lab.serve(), shortened("hpc-gpu.rules.yml", (r"for: \d+[mh]", "for: 3s")))

    def test_free_gpu_without_the_memory_that_jobs_ask_for_is_no_fault_of_the_scheduler(self):
        l40s = ("-p", "shared", "--gres=gpu:l40s:1")
        # The first job leaves too little for the second, and enough for a job with the defaults.
        # It ends beyond backfill's window, so the node is not planned.
        hog = self.lab.submit("-p", "shared", "-w", "shard1", "--mem=40G", "--time=2-0")
        self.lab.await_state(hog, "RUNNING")
        self.addCleanup(self.lab.run, "scancel", self.lab.submit(*l40s, "--mem=40G", "--array=1-2"))
        self.alerts.notified("firing", "HpcGpuStranded", gpu_type="l40s")
        self.assertEqual(self.lab.metrics().sum("hpc_gpu_devices", gpu_type="l40s", state="free"), 2)
        self.assertNotIn("l40s", self.alerts.ever_named("HpcGpuFreeWhileJobsWait", "gpu_type"))

    def test_stranded_gpus_alert_until_the_job_that_took_the_cpus_ends(self):
        hog = self.lab.submit("-w", "mixed1", "--cpus-per-task=16")
        self.lab.await_state(hog, "RUNNING")
        waiting = self.lab.submit("--gres=gpu:v100:2", user="bob")
        receiver, text = self.alerts.notified("firing", "HpcGpuStranded", gpu_type="v100")
        self.assertEqual(receiver, "capacity")
        self.assertIn("2 v100 devices of lab are stranded while runnable jobs want them.", text)
        self.lab.run("scancel", hog)
        self.lab.await_state(waiting, "RUNNING")
        self.alerts.notified("resolved", "HpcGpuStranded", gpu_type="v100")

    def test_demand_of_three_users_alerts_until_they_cancel(self):
        t4 = ("-p", "shared", "--gres=gpu:t4:2")
        self.lab.await_state(self.lab.submit(*t4), "RUNNING")
        # The third user comes last, so that the first notification has the whole demand.
        jobs = [self.lab.submit(*t4, user=user) for user in ("alice", "alice", "bob", "restd")]
        receiver, text = self.alerts.notified("firing", "HpcGpuDemandFarAboveCapacity", gpu_type="t4")
        self.assertEqual(receiver, "capacity")
        self.assertIn("Runnable demand for t4 devices of lab is 4.0 times the usable capacity.", text)
        self.lab.run("scancel", *jobs)
        self.alerts.notified("resolved", "HpcGpuDemandFarAboveCapacity", gpu_type="t4")

    def test_broken_nodes_are_named_in_one_message_and_planned_work_is_quiet(self):
        name = "HpcGpuNodeUnavailable"
        reservation = "Reservation=repair StartTime=now Duration=60 Users=root Nodes=maint1 Flags=MAINT"
        self.lab.run("scontrol", "create", *reservation.split())
        wait_for("maintenance", lambda: "MAINT" in self.lab.run("scontrol", "show", "node", "maint1"))
        for nodes, reason in (
            ("maint1", "new fans"),
            ("drained1", "planned upgrade"),
            ("h100-[1-2]", "Xid 79"),
        ):
            self.lab.run("scontrol", "update", f"NodeName={nodes}", "State=DRAIN", f"Reason={reason}")
        drained = time.time()

        receiver, text = self.alerts.notified("firing", name, node="h100-1")
        self.assertEqual(receiver, "admins")
        said, since = text.split(" Run ")[0].split(" It has been unavailable since ")
        self.assertEqual(said, "Node h100-1 of lab is IDLE+DRAIN: Xid 79.")
        self.assertAlmostEqual(
            datetime.strptime(since, "%Y-%m-%d %H:%M:%S %z UTC.").timestamp(), drained, delta=60
        )
        self.assertIn("(3 < 4)", self.alerts.notified("firing", name, node="invalid1")[1])

        self.alerts.notified("firing", name, node="h100-2")
        last = {alert["labels"]["node"] for alert in self.alerts.messages(name)[-1]["alerts"]}
        self.assertLessEqual({"h100-1", "h100-2"}, last)
        self.assertFalse({"maint1", "drained1"} & self.alerts.ever_named(name, "node"))
        self.lab.run("scontrol", "update", "NodeName=h100-[1-2]", "State=RESUME")
        self.alerts.notified("resolved", name, node="h100-1")

    def test_a_cause_inhibits_its_effects_on_its_own_cluster_only(self):
        def amtool(*args):
            return subprocess.check_output(
                self.lab.on_network("amtool", f"--alertmanager.url=http://{ALERTMANAGER}", *args)
            )

        alerts = {
            ("a", "HpcGpuExporterDown", ""): "active",
            ("a", "HpcGpuStranded", ""): "suppressed",
            ("b", "HpcGpuSourceDown", "source=nodes"): "active",
            ("b", "HpcGpuSourceDown", "source=jobs"): "suppressed",
            ("c", "HpcGpuSourceDown", "source=jobs"): "active",
            ("b", "HpcGpuManyNodesUnavailable", ""): "active",
            ("b", "HpcGpuNodeUnavailable", "node=n1"): "suppressed",
            ("c", "HpcGpuNodeUnavailable", "node=n1"): "active",
            ("c", "HpcGpuJobIdle", "node=n2"): "active",
            ("c", "HpcGpuAllocatedButIdle", "node=n2"): "suppressed",
            ("c", "HpcGpuAllocatedButIdle", "node=n3"): "active",
            ("c", "HpcGpuManyUnavailable", "gpu_type=k80"): "active",
            ("c", "HpcGpuDemandFarAboveCapacity", "gpu_type=k80"): "suppressed",
            ("c", "HpcGpuDemandFarAboveCapacity", "gpu_type=p100"): "active",
        }
        for case, (cluster, name, label) in enumerate(alerts):
            amtool("alert", "add", f"alertname={name}", f"cluster={cluster}", f"case={case}", *label.split())

        def states_are_as_expected():
            found = json.loads(
                amtool("alert", "query", "--active", "--inhibited", "-o", "json", 'case=~".+"')
            )
            states = {int(alert["labels"]["case"]): alert["status"]["state"] for alert in found}
            self.assertEqual(states, dict(enumerate(alerts.values())))
            return True

        wait_for("inhibition", states_are_as_expected)
