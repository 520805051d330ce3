"""Settings that make idle GPUs unusable, or only seem to. Slurm itself judges each by a flood of jobs."""

import re
import unittest

from slurm_lab import Lab
from support import wait_for

PARTITIONS = {"plan1": "plan", "susp1": "susp", "preempt1": "preempt"} | dict.fromkeys(
    ["cpufull1", "memfull1", "excl1", "resv1", "maint1", "epilog1", "resvgpu1", "shrink1", "shrink2"], "gpu"
)


def specialise(lab, settings):
    config = lab.root / "etc/slurm/slurm.conf"
    for node, setting in settings.items():
        config.write_text(re.sub(rf"(?m)^NodeName={node} .*", rf"\g<0> {setting}", config.read_text()))
    lab.stop_daemon("slurmctld")
    lab.start_daemon("slurmctld")
    wait_for("the controller", lambda: lab.attempt("scontrol", "reconfigure").returncode == 0)
    wait_for(
        "the nodes",
        lambda: (
            lab.run("sinfo", "-h", "-n", ",".join(PARTITIONS), "-t", "idle", "-o", "%D").strip()
            == str(len(PARTITIONS))
        ),
    )


class Settings(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        lab = cls.lab = Lab(cls.addClassCleanup)
        specialise(lab, {"cpufull1": "CoreSpecCount=2", "memfull1": "MemSpecLimit=4000"})
        lab.run("scontrol", "update", "PartitionName=plan", "JobDefaults=DefCpuPerGPU=4")
        lab.run("scontrol", "update", "PartitionName=susp", "JobDefaults=DefMemPerGPU=20000")
        exclusive = "Exclusive=USER" if lab.version >= 2605 else "ExclusiveUser=YES"
        lab.run("scontrol", "update", "PartitionName=preempt", exclusive)
        jobs = [
            lab.submit("-w", node, "-p", PARTITIONS[node], "--gres=gpu:1", *options)
            for node, *options in [
                ("plan1", "-n10", "--cpus-per-gpu=10"),
                ("susp1", "--mem=30000"),
                ("cpufull1", "-c14"),
                ("memfull1", "--mem=60000"),
                ("excl1", "--exclusive=user"),
                ("preempt1",),
            ]
        ]
        for job in jobs:
            lab.await_state(job, "RUNNING")

        def reserve(nodes, *options, start="now"):
            lab.run(
                "scontrol",
                "create",
                "reservation",
                f"Nodes={nodes}",
                f"StartTime={start}",
                "Duration=60",
                "Users=alice",
                *options,
            )

        reserve("resv1", "CoreCnt=4")
        reserve("epilog1", "Flags=TIME_FLOAT", start="now+60minutes")
        reserve("maint1", "Flags=TIME_FLOAT,MAINT", start="now+60minutes")
        if lab.version >= 2302:
            reserve("resvgpu1", "TRES=gres/gpu:a100=2")
            reserve("shrink[1-2]", "TRES=gres/gpu:a100=5,cpu=4")
        wait_for("the node's flag", lambda: "RESERVED" in lab.run("scontrol", "show", "node", "resv1"))
        cls.metrics = lab.metrics()
        cls.started = lab.flood({node: [partition] for node, partition in PARTITIONS.items()})

    def check(self, node, **states):
        self.assertEqual(self.metrics.by("state", "hpc_gpu_node_devices", node=node), states)
        self.assertEqual(self.started[node], states.get("free", 0))

    def test_default_cpus_for_a_gpu(self):
        self.check("plan1", allocated=1, free=1, stranded=2)

    def test_default_memory_for_a_gpu(self):
        self.check("susp1", allocated=1, free=1, stranded=2)

    def test_specialised_cores_and_memory(self):
        self.check("cpufull1", allocated=1, stranded=3)
        self.check("memfull1", allocated=1, stranded=3)

    def test_node_that_one_user_holds(self):
        self.check("excl1", allocated=1, stranded=3)
        self.check("preempt1", allocated=1, stranded=3)

    def test_reservation_of_cores(self):
        self.check("resv1", free=4)

    def test_floating_reservations(self):
        self.check("epilog1", free=4)
        self.check("maint1", free=4)

    def test_reservation_of_gpus_without_cpus(self):
        if self.lab.version < 2302:
            self.skipTest("Slurm 22.05 cannot reserve GPUs")
        self.check("resvgpu1", reserved=2, stranded=2)

    def test_reservation_of_gpus_on_two_nodes_is_right_in_total(self):
        if self.lab.version < 2302:
            self.skipTest("Slurm 22.05 cannot reserve GPUs")
        # 24.11 takes every core of both nodes, whatever was asked for.
        rest, starts = ("free", 3) if self.lab.version >= 2605 else ("stranded", 0)
        self.assertEqual(self.metrics.by("state", "hpc_gpu_node_devices", node="shrink1"), {"reserved": 4})
        self.assertEqual(
            self.metrics.by("state", "hpc_gpu_node_devices", node="shrink2"), {"reserved": 1, rest: 3}
        )
        self.assertEqual(self.started["shrink1"] + self.started["shrink2"], starts)
