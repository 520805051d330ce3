"""A Slurm cluster with nodes, partitions and limits of a test's own choice, and ways to let Slurm judge it."""

import collections
import dataclasses
import itertools
import json
import pathlib
import re
import tempfile

from slurm_lab import SCRIPTS, SUITE, Lab
from support import wait_for

# The scheduler is held back until `schedule`. Allocations by `allocate` do not need it.
HELD_BACK = "sched_interval=-1,bf_interval=-1"
RUNNING = "sched_interval=1,bf_interval=1,batch_sched_delay=0"
DEFAULTS = {"SchedulerParameters": HELD_BACK, "Epilog": None, "PreemptType": None, "PreemptMode": None}
EXCLUSIVE_USER = "Exclusive=USER" if SUITE == "forky" else "ExclusiveUser=YES"
EXCLUSIVE_NODE = "OverSubscribe=EXCLUSIVE"
MARKS = itertools.count()
# On 26.05, salloc now and then hangs after it has been refused.
SALLOC = "timeout -s KILL 10 salloc -Q --no-shell --immediate"


@dataclasses.dataclass
class Node:
    """`kind` is live; bound, for GPUs that gres.conf ties to sockets; nvml, for GPUs that Slurm detects; or
    nvml-and-files, if gres.conf lists them too.

    An nvml node has `cards` in the form of fake-nvml.c, or else `gpus` cards spread over its sockets.
    """

    gpus: int = 4
    gpu_type: str = "a100"
    cores: int = 16
    threads: int = 1
    memory: int = 64000
    settings: str = ""
    sockets: int = 2
    kind: str = "live"
    cards: str = ""
    gres: str = ""  # in place of `gpus` of `gpu_type`

    def row(self, name):
        gres = self.gres or (f"gpu:{self.gpu_type}:{self.gpus}" if self.gpus else "-")
        shape = f"Sockets={self.sockets} CoresPerSocket={self.cores // self.sockets} ThreadsPerCore={self.threads}"
        return f"{name}\t{gres}\t-\t{self.kind}\t{shape} RealMemory={self.memory} {self.settings}\n"

    def card_file(self):
        cpus = self.cores * self.threads // self.sockets
        firsts = [gpu * self.sockets // self.gpus * cpus for gpu in range(self.gpus)]
        return self.cards or "".join(
            f"card {gpu} {gpu + 16:x} {first}-{first + cpus - 1} 81920 NVIDIA {self.gpu_type.upper()}\n"
            for gpu, first in enumerate(firsts)
        )


class Site(Lab):
    """`partitions` gives each one's nodes and settings. A setting of None is taken out of slurm.conf."""

    def __init__(self, cleanup, nodes, partitions, settings=None, accounts=(), topology=""):
        self.nodes, self.partitions = nodes, partitions
        settings = DEFAULTS | (settings or {})
        self.preempts = bool(settings["PreemptType"])
        lines = (SCRIPTS / "inside/slurm.conf").read_text().splitlines()
        lines = [line for line in lines if line.split("=")[0] not in settings]
        lines += [f"{key}={value}" for key, value in settings.items() if value is not None]
        files = {
            "slurm.conf": "\n".join(lines) + "\n",
            "nodes.tsv": "".join(node.row(name) for name, node in nodes.items()),
            "partitions.conf": "PartitionName=DEFAULT DefaultTime=60\n"
            + "".join(
                f"PartitionName={name} Nodes={','.join(members)} {extra}\n"
                for name, (members, extra) in partitions.items()
            ),
        }
        files |= {f"{name}.cards": node.card_file() for name, node in nodes.items() if "nvml" in node.kind}
        if topology:
            files["topology.yaml" if topology.startswith("-") else "topology.conf"] = topology
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                pathlib.Path(folder, name).write_text(text)
            super().__init__(cleanup, site=folder)
        self.change_accounts(*accounts)

    def change_accounts(self, *commands):
        """Runs sacctmgr's commands. The controller hears of them in order, so a last new QOS shows that it has."""
        mark = f"mark{next(MARKS)}"
        self.run(
            "sh", "-e", input="".join(f"sacctmgr -i {line}\n" for line in (*commands, f"add qos {mark}"))
        )
        wait_for("the controller", lambda: mark in self.run("scontrol", "show", "assoc_mgr", "flags=qos"))

    def script(self, commands):
        """Runs pairs of a user and a shell command in one go, since entering the cluster takes time."""
        lines = [f"setpriv --reuid={user} --regid={user} --init-groups {line}" for user, line in commands]
        return self.attempt("sh", input="cd /tmp\n" + "\n".join(lines))

    def allocate(self, jobs):
        """Starts those of the pairs of a user and options that can start at once."""
        self.script((user, f"{SALLOC} {options}") for user, options in jobs)

    def enqueue(self, jobs):
        """Submits pairs of a user and options. Slurm refuses those that could never start."""
        self.script((user, f"sbatch -Q -o /dev/null {job} --wrap 'exec sleep 9999'") for user, job in jobs)

    def running(self, *filters):
        """The node list, QOS and number of GPUs of each running job."""
        rows = self.run("squeue", "-ah", "-t", "R", *filters, "-O", "NodeList:|,QOS:|,tres-alloc:|")
        return [
            (nodes, qos, int((re.findall(r"gres/gpu=(\d+)", tres) or [0])[0]))
            for nodes, qos, tres, _ in (row.split("|") for row in rows.splitlines())
        ]

    def running_gpus(self, *filters):
        return sum(gpus for *_, gpus in self.running(*filters))

    def cancel(self, *filters):
        self.run("scancel", *filters)
        wait_for("the jobs to end", lambda: not self.run("squeue", "-ah", *filters))
        wait_for("their nodes", lambda: "COMPLETING" not in self.run("scontrol", "-a", "show", "nodes"))

    def given(self, partition, jobs=lambda node: ["--gres=gpu:1"] * 8, first_only=False, user="bob"):
        """By node, how many GPUs Slurm gives to these jobs, up to the first that it refuses, or else starts."""
        salloc = f"{SALLOC} -J probe -p {partition}"
        loops = [
            (" || " if first_only else " && ").join(f"{salloc} -w {node} {job}" for job in jobs(node))
            for node in self.partitions[partition][0]
        ]
        self.attempt("sh", input="cd /tmp\n" + "\n".join(loops), user=user)
        gpus = collections.Counter()
        for node, _, count in self.running("--name=probe"):
            gpus[node] += count
        self.cancel("--name=probe")
        return gpus

    def set_scheduler(self, parameters):
        config = self.root / "etc/slurm/slurm.conf"
        line = f"SchedulerParameters={parameters}"
        config.write_text(re.sub("SchedulerParameters=.*", line, config.read_text()))
        wait_for("the controller", lambda: self.attempt("scontrol", "reconfigure").returncode == 0)
        wait_for("the setting", lambda: f"= {parameters}\n" in self.run("scontrol", "show", "config"))

    def schedule(self, parameters=""):
        """Lets the scheduler run, and waits until it has done what it can."""
        self.set_scheduler(RUNNING + parameters)
        self.settle()

    def settle(self):
        """Waits until no job has changed its state for two cycles of backfill."""
        look = "squeue -ahr -S i -o '%i %T'; echo ===; sdiag"
        last = {"jobs": None}

        def is_settled():
            jobs, statistics = self.run("sh", "-c", look).split("===\n", 1)
            main, backfill = map(int, re.findall(r"Total cycles: +(\d+)", statistics))
            if jobs != last["jobs"] or "COMPLETING" in jobs and "PENDING" in jobs and self.preempts:
                last.update(jobs=jobs, main=main, backfill=backfill)
            # Backfill counts no cycle while it finds no job that may start.
            idle = backfill == last["backfill"] and main > last["main"] + 5
            return "PENDING" not in jobs or backfill > last["backfill"] + 1 or idle

        wait_for("the scheduler", is_settled)

    def free(self, *flags):
        return self.attempt("hpc-gpu-exporter", "free", *flags, user="monitor")

    def overview(self, *flags):
        return json.loads(self.free("--format=json", *flags).stdout)
