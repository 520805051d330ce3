"""Each job's GPUs on each node, against what `scontrol` says of that one job."""

import re
import unittest

import slurm_rest
from slurm_lab import Lab
from support import wait_for


def published(metrics):
    """By job and node: the hold, the count, and the indices."""
    return {
        (labels["job_id"], labels["node"]): (
            labels["hold"],
            count,
            {int(device["index"]) for device, _ in metrics.series("hpc_gpu_job_device_info", **labels)},
        )
        for labels, count in metrics.series("hpc_gpu_job_node_devices")
    }


def indices(gres):
    found = set()
    for detail in re.findall(r"\((.*?)\)", gres):
        for position, item in enumerate(detail.removeprefix("IDX:").split(",")):
            if "/" in item:
                found |= set() if item.startswith("0/") else {position}
            else:
                found |= set(range(int(item.split("-")[0]), int(item.split("-")[-1]) + 1))
    return found


class JobGpus(unittest.TestCase):
    maxDiff = None

    def start(self, nodes, *options, user="alice"):
        job = self.lab.submit("-w", nodes, *options, user=user)
        wait_for(f"job {job} to run", lambda: set(self.lab.job_state(job).split()) == {"RUNNING"})
        return job

    def slurm_says(self):
        held = {}
        for row in self.lab.run("squeue", "-ah", "-t", "R,S", "-o", "%i %A %T").splitlines():
            job, raw_id, state = row.split()
            records = self.lab.run("scontrol", "-d", "show", "job", job).split("Comment=")[0]
            record = records.split(f"JobId={raw_id} ", 1)[1].split("\nJobId=")[0]
            for nodes, gres in re.findall(r"^ +Nodes=(\S+) .* GRES=(\S+)", record, re.MULTILINE):
                hold = "suspended" if state == "SUSPENDED" else "running" if "gpu" in gres else "shared"
                for node in self.lab.run("scontrol", "show", "hostnames", nodes).split():
                    held[job, node] = (hold, len(indices(gres)), indices(gres))
        return held

    def assert_agrees(self, metrics, truth, may_lack):
        """`may_lack` has the nodes for which the exporter need not know."""
        found = published(metrics)
        for place, whole in truth.items():
            if place[1] in may_lack and found.get(place) in (None, (*whole[:2], set())):
                found[place] = whole
        self.assertEqual(found, truth)
        return True

    def test_counts_and_indices_equal_those_of_slurm(self):
        self.lab = lab = Lab(self.addCleanup)
        slurm_rest.issue_token(lab)
        first = self.start("a100-1", "--gres=gpu:1")
        requeued = self.start("a100-1", "--gres=gpu:1", "--requeue", user="bob")
        uneven = self.start("a100-[1-2]", "-N2", "--gpus=5")
        forgery = f"x\n\nJobId={first} JobName=x\n   JOB_GRES=gpu:a100:1\n     Nodes=a100-1 CPU_IDs=0 Mem=1 GRES=gpu:a100:1(IDX:3)"
        self.start("h100-1", "--gres=gpu:1", "--job-name=caf\udce9", f'--comment={forgery}"}}]', user="bob")
        array = self.start("h100-1", "--gres=gpu:2", "--array=1-3")
        self.start("plain[1-2]", "-N2", "--gpus=5")
        self.start("mixed1", "--gres=gpu:a100:1,gpu:v100:1")
        self.start("mixed1", "--gres=gpu:v100:1")
        self.start("excl1", "--exclusive", "--gres=gpu:1")
        self.start("mig1", "-p", "mig", "--gres=gpu:2g.20gb:1")
        for units in (3, 2):
            self.start("shard1", "-p", "shared", f"--gres=shard:{units}")
        self.start("mps1", "-p", "shared", "--gres=mps:50")
        lab.run("scontrol", "suspend", self.start("susp1", "-p", "susp", "--gres=gpu:2"))

        in_parts = {"shard1", "mps1"} if lab.version < 2311 else set()
        with_several = (
            {"a100-1", "a100-2", "h100-1", "mixed1", "plain1", "plain2"} if lab.version < 2405 else set()
        )
        flags = ["--collector.jobs", "--no-accounting"]
        commands = lab.serve(*flags)
        rest = lab.serve(*flags, *slurm_rest.serving_flags(), "--slurm.rest-sees-all", port=10078, user="bob")

        def agree():
            truth = self.slurm_says()
            wait_for(
                "the commands", lambda: self.assert_agrees(commands.scrape(), truth, in_parts | with_several)
            )
            wait_for("REST", lambda: self.assert_agrees(rest.scrape(), truth, in_parts))
            return truth

        before = agree()
        self.assertEqual(len(before), 18)
        self.assertEqual(before[uneven, "a100-1"][1] + before[uneven, "a100-2"][1], 5)
        rows = lab.run("squeue", "-h", "-j", array, "-o", "%i %A").splitlines()
        raw_ids = dict(map(str.split, rows))
        self.assertEqual(len(set(raw_ids.values())), 3)
        for exporter in (commands, rest):
            info = {
                labels["job_id"]: labels["raw_job_id"]
                for labels, _ in exporter.scrape().series("hpc_gpu_job_info")
            }
            self.assertEqual({job: info[job] for job in raw_ids}, raw_ids)

        # The requeued job comes back to the same node, on the GPU that `first` had.
        lab.run("scancel", first)
        lab.run("scontrol", "requeue", requeued)
        lab.await_state(requeued, "PENDING")

        def runs_again():
            # Slurm holds a requeued job back for two minutes, so this is repeated until it has taken effect.
            lab.attempt("scontrol", "update", f"JobId={requeued}", "StartTime=now")
            return lab.job_state(requeued) == "RUNNING"

        wait_for("the requeued job", runs_again)
        self.assertNotEqual(agree()[requeued, "a100-1"], before[requeued, "a100-1"])
        self.assertEqual("GPU indices" in commands.log(), lab.version < 2405)
