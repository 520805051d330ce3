"""Slurm clusters and jobs that a seed draws from slurm_lists. Nothing here starts a cluster."""

import dataclasses
import itertools
import random

import slurm_lists as lists
from slurm_site import Node

# Each user's default account. Only optics has limits on the busy site.
USERS = {"alice": "physics", "bob": "chem", "carol": "optics", "dave": "optics", "erin": "lasers"}
GROUPS, NODES_IN_A_GROUP = 4, 4
ROUNDS, JOBS_IN_A_ROUND = 2, 60
LONG_RUN = range(1, 13)
# An option replaces the job's other options for the same resource.
SAME_RESOURCE = (
    {"--mem", "--mem-per-cpu", "--mem-per-gpu"},
    {"--cpus-per-task", "--cpus-per-gpu", "--mincpus"},
    {"--gres", "--gpus", "--gpus-per-node", "--gpus-per-socket", "--gpus-per-task", "--tres-per-task"},
    {"--time", "--time-min"},
)
# restd tries what is free. The QOS over lifts those limits of a partition that add up over jobs.
PLENTY = "gres/gpu=9999,node=9999,billing=99999"
ADD_QOS = "add qos staff,over"
ACCOUNTS = (
    f"modify qos over set Flags=OverPartQOS GrpTRES={PLENTY} MaxTRESPerUser={PLENTY}",
    "modify qos over set MaxJobsPerUser=9999 GrpTRESRunMins=gres/gpu=9999999",
    "add account optics,lasers Parent=physics",
    "add account staff QOS=staff,over DefaultQOS=staff",
    "add user restd Account=staff,physics,chem DefaultAccount=staff",
    "add user root Account=staff",
    "add user carol,dave Account=optics",
    "add user erin Account=lasers",
    "add user bob Account=physics",
)


def ways(entries):
    return [way for found in entries.values() for way in found]


def deal(cards, turn, count=1):
    """The cards of one turn. Successive turns go through a shuffled pack, so that every card comes up."""

    def card(place):
        pack, index = divmod(place, len(cards))
        return random.Random(f"{pack} {cards}").sample(cards, len(cards))[index]

    return [card(place) for place in range((turn - 1) * count, turn * count)]


def usual(dice, tables):
    return [dice.choice(ways(entries)) for chance, entries in tables if dice.random() < chance]


def maybe(dice, chance, *choices):
    return dice.choice(choices) if dice.random() < chance else ""


def pairs(text):
    return {word.partition("=")[0]: word.partition("=")[2] for word in text.split()}


@dataclasses.dataclass
class Job:
    user: str
    options: str = ""

    def replace(self, text):
        new = pairs(text).keys()
        gone = set(new).union(*(names for names in SAME_RESOURCE if names & new))
        return Job(self.user, " ".join([*self.without(*gone).options.split(), *text.split()]))

    def without(self, *names):
        return Job(self.user, " ".join(w for w in self.options.split() if w.partition("=")[0] not in names))

    @property
    def partitions(self):
        return pairs(self.options)["--partition"].split(",")

    def __str__(self):
        return f"{self.user} {self.options}"


@dataclasses.dataclass
class Partition:
    nodes: list
    settings: dict
    limits: str = ""  # of its QOS

    def add(self, setting):
        self.settings |= pairs(setting)

    def __str__(self):
        return " ".join(f"{key}={value}" for key, value in self.settings.items())


class BusyPlan:
    """Groups of like nodes, each with one to three partitions, and the jobs for them."""

    def __init__(self, seed):
        self.seed, self.dice = seed, random.Random(seed)
        self.nodes, self.partitions, self.topology = {}, {}, ""
        self.draw_cluster()
        self.draw_nodes()
        self.draw_partitions()
        self.draw_topology()
        self.qos = {name: self.deal(choices)[0] for name, choices in lists.QOS_SETTINGS.items()}
        self.reserved_soon = self.dice.sample(sorted(self.nodes), 3)
        self.reserved_now = self.dice.choice(sorted(self.nodes))
        self.running = [self.running_job(node) for node in self.nodes for _ in range(self.dice.randint(0, 3))]
        self.queues = [self.queue(seed * ROUNDS - turn) for turn in range(ROUNDS)]

    def deal(self, cards, count=1):
        return deal(cards, self.seed, count)

    def draw_cluster(self):
        words = self.deal(ways(lists.SELECT_UNITS)) + self.deal([*ways(lists.SELECT_WORDS), "", "", ""])
        if "CR_ONE_TASK_PER_CORE" in words:
            # Slurm 26.05 refuses this word beside CR_CPU.
            words[0] = words[0].replace("CR_CPU", "CR_Core")
        self.settings = {"SelectTypeParameters": ",".join(filter(None, words))}
        for choices in lists.CLUSTER_SETTINGS.values():
            self.settings |= pairs(self.deal(choices)[0])

    def draw_nodes(self):
        dice = self.dice
        unusual = self.deal(ways(lists.NODE_SETTINGS), 2) + [""] * (GROUPS - 2)
        for group, setting in enumerate(unusual):
            shape = {}
            for choices in lists.NODE_SHAPES.values():
                shape |= dice.choice(choices)
            if "Restricted" in setting:
                # Slurm takes these cores from those that each GPU is bound to.
                shape |= {"kind": "bound", "sockets": 2, "cores": 24}
            if (
                "Spec" in setting
                and "CR_Socket" in self.settings["SelectTypeParameters"]
                and "Mem" not in setting
            ):
                # Slurm does not start if every socket of a node has a specialised core.
                shape |= {"sockets": 4}
            for number in range(NODES_IN_A_GROUP):
                own = "" if number % 2 and setting.startswith(("State", "TmpDisk", "Weight")) else setting
                features = dice.choice(ways(lists.NODE_FEATURES))
                self.nodes[f"g{group}n{number}"] = Node(
                    **shape, settings=f"Features={features} {own}".strip()
                )

    def draw_partitions(self):
        dice = self.dice
        for group in range(GROUPS):
            members = [name for name in self.nodes if name.startswith(f"g{group}")]
            for letter in "abc"[: dice.choice((1, 2, 3) if group == 0 else (2, 3))]:
                partition = Partition(members if letter == "a" else sorted(dice.sample(members, 3)), {})
                partition.add(" ".join(usual(dice, lists.USUAL_PARTITION_SETTINGS)))
                if letter == "b" and "partition_prio" in self.settings.get("PreemptType", ""):
                    partition.add("PriorityTier=2")
                self.partitions[f"g{group}{letter}"] = partition
        names = sorted(self.partitions)
        for setting in self.deal(ways(lists.PARTITION_SETTINGS), 6):
            self.partitions[dice.choice(names)].add(setting)
        for name, limits in zip(dice.sample(names, 2), self.deal(ways(lists.PARTITION_QOS), 2), strict=True):
            # Slurm matches the name of a QOS in any letter case.
            self.partitions[name].add(f"QOS={dice.choice((name, name, name.upper()))}")
            self.partitions[name].limits = limits

    def draw_topology(self):
        """Each two nodes are a switch or a block. Only topology.yaml gives a partition a topology of its own."""
        names = sorted(self.nodes)
        twos = {f"t{first}": ",".join(names[first : first + 2]) for first in range(0, len(names), 2)}
        plugin = self.settings.get("TopologyPlugin", "")
        if any("Topology" in partition.settings for partition in self.partitions.values()):
            self.settings.pop("TopologyPlugin", None)
            self.topology = "- topology: none\n  cluster_default: true\n  flat: true\n"
            self.topology += "- topology: blocks\n  cluster_default: false\n  block:\n    blocks:\n"
            self.topology += "".join(
                f"    - block: {name}\n      nodes: {two}\n" for name, two in twos.items()
            )
        elif plugin == "topology/tree":
            self.topology = "".join(f"SwitchName={name} Nodes={two}\n" for name, two in twos.items())
            self.topology += f"SwitchName=top Switches={','.join(twos)}\n"
        elif plugin == "topology/block":
            self.topology = "".join(f"BlockName={name} Nodes={two}\n" for name, two in twos.items())
            self.topology += "BlockSizes=2,4\n"

    def site(self):
        """The arguments of slurm_site.Site."""
        always = {"DefMemPerCPU": None, "Licenses": "solver:5", "MpiParams": "ports=30000-30009"}
        changes = self.qos | {name: partition.limits for name, partition in self.partitions.items()}
        accounts = [f"modify qos {name} set {change}" for name, change in changes.items() if change]
        # The lab itself adds each QOS that a partition names.
        is_named = any("AllowQos" in partition.settings for partition in self.partitions.values())
        new_qos = [] if is_named else [ADD_QOS]
        return {
            "nodes": self.nodes,
            "partitions": {name: (entry.nodes, str(entry)) for name, entry in self.partitions.items()},
            "settings": always | self.settings,
            "accounts": [*new_qos, *ACCOUNTS, "modify account optics set GrpTRES=gres/gpu=8", *accounts],
            "topology": self.topology,
        }

    def running_job(self, node):
        dice = self.dice
        partition = dice.choice([name for name, entry in self.partitions.items() if node in entry.nodes])
        socket = self.nodes[node].cores * self.nodes[node].threads // self.nodes[node].sockets
        options = [
            f"--partition={partition} --nodelist={node} --time=600 --time-min=100",
            maybe(dice, 0.7, "--gres=gpu:1", "--gres=gpu:1", "--gres=gpu:2"),
            maybe(dice, 0.7, *(f"--cpus-per-task={cpus}" for cpus in (1, 2, 3, 4, 6, 7, 12, socket, socket))),
            maybe(dice, 0.9, *(f"--mem={size}" for size in (500, 4000, 4000, 9000, 9000, 25000, 50000))),
            maybe(dice, 0.3, "--qos=low"),
            maybe(dice, 0.3, "--distribution=block:block"),
            maybe(dice, 0.1, "--exclusive=user", "--exclusive=mcs", "--licenses=solver:2", "--oversubscribe"),
        ]
        return Job(dice.choice(("alice", "alice", "bob")), " ".join(" ".join(options).split()))

    def queue(self, turn):
        """Two thirds of the jobs are plain. {job} is left in the options, for the id of a running job."""
        dice = self.dice
        unusual = deal(ways(lists.UNUSUAL_OPTIONS), turn, JOBS_IN_A_ROUND // 4)
        jobs = []
        for _, option in itertools.zip_longest(range(JOBS_IN_A_ROUND), unusual):
            group = f"g{dice.randrange(GROUPS)}"
            names = [name for name in self.partitions if name.startswith(group)]
            names = dice.sample(names, min(len(names), dice.choice((1, 1, 1, 2))))
            user = dice.choice(("alice", "alice", "bob", "bob", "carol"))
            job = Job(user, " ".join(usual(dice, lists.USUAL_OPTIONS))).replace(option or "")
            setting = self.describe(names)
            invited = [name for text, found in lists.INVITED_BY.items() if text in setting for name in found]
            invited = [way for name in invited for way in lists.UNUSUAL_OPTIONS.get(name, ())]
            job = job.replace(maybe(dice, 0.2 * bool(invited), *invited))
            node = dice.choice(self.partitions[names[0]].nodes)
            words = {"node": node, "type": self.nodes[node].gpu_type, "account": USERS[user], "bar": "|"}
            jobs.append(Job(user, job.options.format(partitions=",".join(names), job="{job}", **words)))
        return dice.sample(jobs, len(jobs))

    def question(self):
        """The flags of a `free --gpus`."""
        dice = self.dice
        account, qos = dice.choice(("physics", "chem")), dice.choice(("normal", "normal", "low", "high"))
        flags = [
            f"--gpus={dice.choice((1, 1, 2, 2, 3, 4))} --partition={dice.choice(sorted(self.partitions))}",
            maybe(dice, 0.5, "--cpus=1", "--cpus=3", "--cpus=6", "--cpus=12"),
            maybe(dice, 0.5, "--memory=2G", "--memory=12G", "--memory=30G"),
            maybe(dice, 0.5, "--time=00:30:00", "--time=04:00:00"),
        ]
        return pairs(f"{' '.join(flags)} --account={account} --qos={qos}")

    def describe(self, partitions, job=""):
        """The settings of these partitions, of their nodes, of the cluster and of the QOS in a job's options."""
        entries = {name: self.partitions[name] for name in partitions}
        parts = [f"{name}: {entry} {entry.limits}" for name, entry in entries.items()]
        node = self.nodes[f"{partitions[0][:2]}n0"]
        shape = (
            f"gpus={node.gpus} {node.kind} sockets={node.sockets} cores={node.cores} threads={node.threads}"
        )
        parts.append(f"nodes: {shape} mem={node.memory} {node.settings.partition(' ')[2]}")
        parts.append(" ".join(f"{key}={value}" for key, value in self.settings.items()).partition("=")[2])
        parts += [f"{name}: {change}" for name, change in self.qos.items() if change and f"={name}" in job]
        return " ".join(" | ".join(parts).split())


class FullPlan:
    """Limits, a few running jobs, and a queue that has room for all that the limits allow."""

    def __init__(self, seed):
        self.seed, dice = seed, random.Random(seed)
        self.nodes = {f"n{n}": Node(gpus=8, gpu_type=("a100", "h100")[n % 2]) for n in range(20)}

        def limits(choices):
            return " ".join(
                f"{dice.choice(names.split('|'))}={dice.randint(low, high)}"
                for names, low, high in choices
                if dice.random() < 0.35
            )

        self.limits = {f"qos {name}": limits(lists.QOS_LIMITS) for name in ("normal", "small", "capped")}
        self.limits["qos capped"] += maybe(dice, 0.5, " Flags=OverPartQOS")
        for account in dict.fromkeys(USERS.values()):
            self.limits[f"account {account}"] = limits(lists.ACCOUNT_LIMITS)
        self.limits |= {f"user {user}": limits(lists.USER_LIMITS) for user in USERS}
        cards = [(whom, way) for whom, found in lists.UNUSUAL_LIMITS.items() for way in found]
        [(whom, way)] = deal(cards, seed)
        self.unusual = f"{whom} {way}"
        # Other limits of the same owner would hide the unusual one, or turn into percentages with it.
        self.limits[whom] = way

        def job():
            gres = dice.choice(("gpu:1", "gpu:1", "gpu:2", "gpu:a100:1", "gpu:h100:2"))
            options = [maybe(dice, 0.3, "--partition=small"), maybe(dice, 0.3, "--qos=capped")]
            options.append(maybe(dice, 0.3 * ("license" in way), "--licenses=solver"))
            return Job(dice.choice(sorted(USERS)), f"--gres={gres} {' '.join(options)}")

        self.running = [job() for _ in range(6)]
        self.queue = [job().replace(maybe(dice, 0.2, "--array=1-5", "--array=1-20%3")) for _ in range(40)]

    def site(self):
        everywhere = sorted(self.nodes)
        tres = "gres/gpu,gres/gpu:a100,gres/gpu:h100,license/solver"
        changes = [f"modify {whom} set {change}" for whom, change in self.limits.items() if change]
        return {
            "nodes": self.nodes,
            "partitions": {
                "gpu": (everywhere, "Default=YES"),
                "small": (everywhere, "QOS=small"),
                "all": (everywhere, ""),
            },
            "settings": {"Licenses": "solver:99", "AccountingStorageTRES": tres},
            "accounts": [ADD_QOS, *ACCOUNTS, "modify user root set QOS=staff DefaultQOS=staff", *changes],
        }

    def describe(self):
        limits = (f"{whom} {change}" for whom, change in self.limits.items() if change)
        return " | ".join(dict.fromkeys([self.unusual, *limits]))
