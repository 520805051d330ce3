"""Slurm clusters made by chance from the settings that production sites have."""

from slurm_lab import SUITE
from slurm_site import EXCLUSIVE_NODE, EXCLUSIVE_USER, Node, Site

USERS = ("alice", "bob", "carol", "dave", "erin")
GROUPS, NODES_IN_A_GROUP = 6, 4
MEMORY_DEFAULTS = ("DefMemPerCPU=2500", "DefMemPerNode=16000", "DefMemPerGPU=14000")
# What YES does on Slurm 22.05 is a known limit.
MAY_SHARE = "OverSubscribe=NO" if SUITE == "bookworm" else "OverSubscribe=YES"
SHARING = (EXCLUSIVE_NODE, EXCLUSIVE_USER, "OverSubscribe=FORCE:2", MAY_SHARE, "MaxCPUsPerNode=8")
NO_GPUS = ("MaxTRESPerJob", "MaxTRESPerNode", "MaxTRESPerUser", "GrpTRES")


def maybe(dice, chance, *choices):
    return dice.choice(choices) if dice.random() < chance else ""


class BusySite(Site):
    """Groups of nodes, each with one to three partitions, and running jobs. The scheduler is held back."""

    def __init__(self, dice, cleanup):
        nodes, partitions, accounts, self.capped = {}, {}, [], []
        for group in range(GROUPS):
            threads = dice.choice((1, 1, 2))
            shape = {"gpus": dice.choice((2, 4, 4, 8)), "gpu_type": dice.choice(("a100", "h100", "v100"))}
            node = Node(
                **shape, threads=threads, cores=16 // threads, settings=maybe(dice, 0.2, "MemSpecLimit=4000")
            )
            members = [f"g{group}n{number}" for number in range(NODES_IN_A_GROUP)]
            nodes |= dict.fromkeys(members, node)
            for letter in "abc"[: dice.choice((1, 2, 2, 3))]:
                name = f"g{group}{letter}"
                settings = [
                    maybe(dice, 0.35, "DefCpuPerGPU=2", "DefCpuPerGPU=3", "DefCpuPerGPU=4"),
                    maybe(dice, 0.5, *MEMORY_DEFAULTS),
                    maybe(dice, 0.4, *SHARING),
                    maybe(dice, 0.2, "MaxTime=2:00:00"),
                ]
                if letter != "a" and dice.random() < 0.25:
                    accounts.append(f"modify qos {name} set {dice.choice(NO_GPUS)}=gres/gpu=0")
                    settings.append(f"QOS={name}")
                elif dice.random() < 0.2:
                    accounts.append(f"modify qos {name} set GrpTRES=gres/gpu={dice.randint(2, 10)}")
                    settings.append(f"QOS={name}")
                    self.capped.append(name)
                partitions[name] = (
                    members if letter == "a" else sorted(dice.sample(members, 3)),
                    " ".join(settings),
                )
        self.preempts = dice.random() < 0.4
        self.settings = {
            "SelectTypeParameters": dice.choice(
                ("CR_Core_Memory",) * 3 + ("CR_CPU_Memory",) * 2 + ("CR_Core",)
            )
        }
        self.settings |= {"DefMemPerCPU": None} | dict(
            [
                dice.choice(
                    (
                        ("DefMemPerCPU", 1000),
                        ("DefMemPerCPU", 1000),
                        ("DefMemPerNode", 12000),
                        ("DefMemPerCPU", None),
                    )
                )
            ]
        )
        if self.preempts:
            self.settings |= {"PreemptType": "preempt/qos", "PreemptMode": "REQUEUE"}
        super().__init__(cleanup, nodes, partitions, self.settings, accounts)

        def job(node):
            partition = dice.choice([name for name, (members, _) in partitions.items() if node in members])
            options = [
                maybe(dice, 0.7, "--gres=gpu:1", "--gres=gpu:1", "--gres=gpu:2"),
                maybe(dice, 0.7, *(f"-c{cpus}" for cpus in (1, 2, 3, 4, 6, 7, 12, 14))),
                maybe(
                    dice, 0.8, *(f"--mem={size}" for size in (500, 4000, 9000, 25000, 30000, 50000, 59000))
                ),
                maybe(dice, 0.3, "--qos=low"),
            ]
            return "alice", f"-p {partition} -w {node} -t 600 --time-min=100 {' '.join(options)}"

        self.allocate([job(node) for node in nodes for _ in range(dice.choice((0, 1, 2, 2, 3, 4)))])
        self.in_use = {node for node, *_ in self.running()}
        for name in partitions:
            if name[-1] == "c" and dice.random() < 0.3:
                self.run("scontrol", "update", f"PartitionName={name}", "State=DOWN")

    def given_by_default(self, partition):
        """One-GPU jobs with the partition's defaults; or, where each job gets a fixed memory, the largest job."""
        settings = self.partitions[partition][1]
        divides = "DefMemPerCPU" in settings or "DefMemPerGPU" in settings
        per_job = "DefMemPerNode" in settings or "DefMemPerNode" in self.settings and not divides
        divides = divides or not per_job and self.settings["DefMemPerCPU"]
        if "DefMemPerGPU" in settings:
            # Slurm applies this default only from its second look at a job, and --immediate allows one.
            return self.given(partition, lambda _: ["--gres=gpu:1 --mem-per-gpu=14000"] * 8)
        if divides or EXCLUSIVE_NODE in settings:
            return self.given(partition)

        def largest(node):
            # With no default at all, users of a shared node pass --mem.
            memory = "" if per_job or node not in self.in_use else "--mem-per-gpu=1G"
            threads = self.nodes[node].threads
            each = int((settings.partition("DefCpuPerGPU=")[2] or "1")[0])
            cpus = -(-each // threads) * threads
            sizes = range(self.nodes[node].gpus, 0, -1)
            return [f"--gres=gpu:{gpus} -c{gpus * cpus} {memory}" for gpus in sizes]

        return self.given(partition, largest, first_only=True)

    def add_queue(self, dice):
        """Also reserves some nodes from two hours on."""
        soon = ("StartTime=now+2hours", "Duration=60", "Users=root", "Flags=IGNORE_JOBS")
        self.run(
            "scontrol",
            "create",
            "reservation",
            *soon,
            f"Nodes={','.join(dice.sample(sorted(self.nodes), 4))}",
        )

        def job():
            group = dice.randrange(GROUPS)
            names = [name for name in self.partitions if name.startswith(f"g{group}")]
            options = [
                f"-p {','.join(dice.sample(names, min(len(names), dice.choice((1, 1, 2)))))}",
                dice.choice(
                    (
                        "--gres=gpu:1",
                        "--gres=gpu:1",
                        "--gres=gpu:2",
                        "--gres=gpu:4",
                        "--gres=gpu:2 -N2",
                        "--gpus=3",
                        "-n2 --gpus-per-task=1",
                    )
                ),
                maybe(dice, 0.6, "-c2", "-c4", "-c7", "--cpus-per-gpu=3"),
                maybe(
                    dice, 0.7, "--mem=6G", "--mem=24G", "--mem=40G", "--mem-per-cpu=3G", "--mem-per-gpu=12G"
                ),
                maybe(dice, 0.7, "-t 30", "-t 4:00:00", "-t 2-0"),
                maybe(dice, 0.1, "--exclusive", "--exclusive=user"),
                maybe(dice, 0.2, "--array=1-6", "--array=1-9%2"),
            ]
            return dice.choice(USERS[:2]), " ".join(options)

        self.enqueue([job() for _ in range(60)])

    def describe(self):
        fields = "JobID,State,Reason,Partition,NodeList,SchedNodes,TimeLimit,tres-alloc,MinMemory,UserName"
        jobs = self.run(
            "squeue", "-ah", "-S", "N", "-O", ",".join(f"{field}: " for field in fields.split(","))
        )
        partitions = "".join(f"{name} {settings}\n" for name, settings in self.partitions.items())
        waiting = self.run("hpc-gpu-exporter", "jobs", "--pending")
        return f"\n{self.settings}\n{partitions}{self.free('--nodes').stdout}{jobs}{waiting}"


def full_site_with_limits(dice, cleanup):
    """Random limits, running jobs and a long queue. Jobs of root fill more nodes than the queue can use."""
    nodes = {f"n{number}": Node(gpus=8, gpu_type=("a100", "h100")[number % 2]) for number in range(24)}
    everywhere = sorted(nodes)
    partitions = {
        "gpu": (everywhere, "Default=YES"),
        "small": (everywhere, "QOS=small"),
        "all": (everywhere, ""),
    }

    def limits(*choices):
        return " ".join(
            f"{name}={dice.randint(low, high)}" for name, low, high in choices if dice.random() < 0.35
        )

    def qos_limits():
        return limits(
            ("GrpTRES=gres/gpu", 8, 30),
            ("GrpJobs", 6, 20),
            (
                dice.choice(
                    ("MaxTRESPerUser=gres/gpu", "MaxTRESPerUser=gres/gpu:a100", "MaxTRESPerUser=cpu")
                ),
                2,
                10,
            ),
            ("MaxJobsPerUser", 2, 6),
            ("MaxTRESPerAccount=gres/gpu", 6, 16),
            ("MaxJobsPerAccount", 4, 10),
        )

    accounts = ["add account optics,lasers Parent=physics"]
    homes = dict(zip(USERS, ("physics", "chem", "optics", "optics", "lasers"), strict=True))
    accounts += [f"add user {user} Account={homes[user]}" for user in USERS[2:]]
    changes = [(f"qos {name}", qos_limits()) for name in ("normal", "small", "capped")]
    changes += [("qos capped", maybe(dice, 0.5, "Flags=OverPartQOS"))]
    changes += [
        (f"account {name}", limits(("GrpTRES=gres/gpu", 6, 24), ("GrpJobs", 4, 14), ("MaxJobs", 3, 8)))
        for name in ("physics", "chem", "optics", "lasers")
    ]
    changes += [(f"user {user}", limits(("GrpTRES=gres/gpu", 2, 10), ("MaxJobs", 2, 6))) for user in USERS]
    accounts += [f"modify {whom} set {change}" for whom, change in changes if change]
    site = Site(
        cleanup, nodes, partitions, accounts=["modify user root set QOS=low DefaultQOS=low", *accounts]
    )

    def job():
        gres = dice.choice(("gpu:1", "gpu:1", "gpu:2", "gpu:a100:1", "gpu:h100:2"))
        return f"--gres={gres} {maybe(dice, 0.3, '-p small')} {maybe(dice, 0.3, '--qos=capped')}"

    site.allocate([(dice.choice(USERS), job()) for _ in range(6)])
    site.allocate(
        [("root", f"-p all -w {node} --gres=gpu:{gpus}") for node in nodes for gpus in (8, 4, 2, 1)]
    )
    queue = [
        (dice.choice(USERS), f"{job()} {maybe(dice, 0.2, '--array=1-5', '--array=1-20%3')}")
        for _ in range(45)
    ]
    site.enqueue(queue)
    return site
