"""What a real Slurm records when a node gets other GPUs, and the types that older runs are then billed under."""

import json
import re
import time
import unittest
from datetime import UTC, datetime

from slurm_site import Node, Site
from support import wait_for

# Each node has four l40s at first, which Slurm does not record. It does record h200.
SWAPS = {"recorded": "h200:4", "drained": "h200:4", "fewer": "b200:2", "unseen": "b200:4"}
NODES = ["kept", "back", *SWAPS]


class Swaps(unittest.TestCase):
    def setUp(self):
        self.lab = Site(
            self.addCleanup,
            {name: Node(gpu_type="l40s") for name in NODES},
            {"gpu": (["ALL"], "Default=YES")},
            {"AccountingStorageTRES": "gres/gpu,gres/gpu:h200"},
        )

    def edit(self, name, pattern, replacement):
        path = self.lab.root / "etc/slurm" / name
        path.write_text(re.sub(pattern, replacement, path.read_text()))

    def restart(self):
        def counts():
            return self.lab.run("sacctmgr", "-nP", "show", "event", "event=cluster", "format=TimeStart")

        # An event is identified by its second.
        time.sleep(1)
        before = counts()
        self.lab.stop_daemon("slurmctld")
        self.lab.start_daemon("slurmctld")
        wait_for("a new count of the cluster", lambda: counts() != before)

    def run_on(self, nodes):
        self.lab.allocate(("alice", f"--gres=gpu:1 -w {node}") for node in nodes)
        self.assertEqual(self.lab.running_gpus(), len(nodes))
        time.sleep(2)
        self.lab.cancel("--user=alice")
        wait_for("the records", lambda: not self.lab.run("sacct", "-anX", "--state=running"))

    def report(self, *flags):
        done = self.lab.attempt("hpc-gpu-exporter", "report", "--format=json", *flags, user="monitor")
        return json.loads(done.stdout), done.returncode

    def test_runs_before_a_swap_do_not_get_the_new_type(self):
        lab = self.lab
        time.sleep(1)
        self.run_on(NODES)
        time.sleep(1)
        until = f"--until={datetime.now(UTC):%FT%TZ}"
        bill, status = self.report("--by=type", until)
        self.assertEqual(([row["gpu_type"] for row in bill["rows"]], status), (["l40s"], 0))
        capacity = self.report(until)[0]["totals"][0]["seconds"]["capacity"]

        lab.run("scontrol", "update", "nodename=drained,fewer", "state=drain", "reason=swap")
        for node, gpus in SWAPS.items():
            lab.run("sh", "-c", f"kill $(cat /lab/slurmd-{node}.pid)")
            self.edit("slurm.conf", rf"(NodeName={node} .*gpu:)l40s:4", rf"\g<1>{gpus}")
            self.edit("gres.conf", rf"(NodeName={node} .*)l40s", rf"\g<1>{gpus[:4]}")
            self.edit("gres.conf", rf"NodeName={node} .*nvidia[{gpus[-1]}-9].*\n", "")
        self.restart()
        self.edit("slurm.conf", "NodeName=back", "#NodeName=back")
        self.restart()
        new = "NodeName=new NodeAddr=127.0.0.1 Port=18000 Gres=gpu:l40s:4"
        self.edit("slurm.conf", "#NodeName=back", f"{new}\nNodeName=back")
        self.restart()
        # Until a node registers, the controller shows its old type.
        for node in SWAPS:
            lab.start_daemon("slurmd", "-N", node)
        wait_for("the new types", lambda: "l40s" not in lab.run("sinfo", "-hn", ",".join(SWAPS), "-o", "%G"))
        lab.run("scontrol", "update", "nodename=fewer", "state=resume")
        wait_for("the node", lambda: lab.run("sinfo", "-hn", "fewer", "-o", "%T").strip() == "idle")
        self.run_on(["fewer"])

        # Slurm records nothing of a swap between two types that it does not record, if the count stays.
        expected = ["l40s", "unknown", "unknown", "unknown", "unknown", "b200", "b200"]
        bill, status = self.report("--by=job,type")
        self.assertEqual(([row["gpu_type"] for row in bill["rows"]], status), (expected, 1))
        jobs = sorted(lab.json_lines("jobs"), key=lambda job: int(job["job_id"]))
        self.assertEqual([job["gpus"][0]["gpu_type"] for job in jobs], expected)
        states = self.report(until)[0]
        self.assertEqual(
            {row["gpu_type"]: row["seconds"]["capacity"] * len(NODES) / capacity for row in states["rows"]},
            {"l40s": 1, "b200": 1, "unknown": 4},
        )
