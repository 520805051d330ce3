"""What the random sites draw from Slurm's own lists, and what of those lists is beside the point.

A table maps a name, as Slurm prints it, to the ways in which it is set. test_slurm_lists compares the names with Slurm's.
"""

from slurm_lab import SUITE

RELEASE = {"bookworm": 2205, "trixie": 2411}.get(SUITE, 2605)
# The first release that takes a setting with this text in it, of those that the lab runs.
SINCE = {
    2411: (
        "MaxCPUsPerSocket",
        "RestrictedCoresPerGPU",
        "_GRES",
        "Relative",
        "nvml",
        "topology/block",
        "ExclusiveTopo",
        "--exclusive=topo",
        "--segment",
        "--tres-",
        "--resv-ports",
        "--qos=normal,",
        "WITHIN",
        "RunMinsPer",
        # What YES does on Slurm 22.05 is a known limit.
        "OverSubscribe=YES",
    ),
    2605: ("Exclusive=", "--spread-segments", "CR_NO_DIST_TOPO_BLOCK", "Topology="),
}
UNTIL = {2411: ("ExclusiveUser", "ExclusiveTopo")}


def table(entries):
    """Keeps what this release has. A text stands for its alternatives, which | separates."""
    lacks = [text for first, texts in SINCE.items() if RELEASE < first for text in texts]
    lacks += [text for last, texts in UNTIL.items() if RELEASE > last for text in texts]
    kept = {
        name: [way for way in ways.split("|") if not any(text in way for text in lacks)]
        for name, ways in entries.items()
    }
    return {name: ways for name, ways in kept.items() if ways}


def assignments(entries):
    """A table of settings that are written NAME=VALUE."""
    return table(
        {name: "|".join(f"{name}={way}" for way in ways.split("|")) for name, ways in entries.items()}
    )


def options(*ways):
    """A table of sbatch's options. Each way is listed under the option that it starts with."""
    entries = {}
    for way in ways:
        entries.setdefault(way.split()[0].split("=")[0], []).append(way)
    return table({name: "|".join(found) for name, found in entries.items()})


# Every job draws from each of these, with this chance. Repeats make a choice likelier.
USUAL_OPTIONS = (
    (1, options("--partition={partitions}")),
    (0.55, options(*(f"--cpus-per-task={cpus}" for cpus in (1, 2, 2, 4, 4, 7)), "--cpus-per-gpu=3")),
    (0.7, options("--mem=2G", "--mem=6G", "--mem=6G", "--mem=24G", "--mem=40G", "--mem-per-cpu=3G")),
    (0.7, options("--time=30", "--time=30", "--time=4:00:00", "--time=2-0")),
    (0.25, options("--qos=low", "--qos=high", "--qos=capped")),
    (1, options(*["--gres=gpu:1"] * 6, *["--gres=gpu:2"] * 2, "--gres=gpu:4", "--gres=gpu:{type}:1")),
)
UNUSUAL_OPTIONS = options(
    "--account=physics",
    "--array=1-4",
    "--array=1-9%2",
    "--begin=now+1hour",
    "--constraint=ib",
    "--constraint=ib&nvme",
    "--constraint=[left{bar}right] --nodes=2",
    "--contiguous --nodes=2",
    "--core-spec=2",
    "--cores-per-socket=4",
    "--cpus-per-gpu=4",
    "--deadline=now+5hours",
    "--dependency=afterok:{job}",
    "--distribution=cyclic --ntasks=4",
    "--distribution=block:block",
    "--distribution=plane=2 --ntasks=4 --nodes=2",
    "--exclude={node}",
    "--exclusive",
    "--exclusive=user",
    "--exclusive=mcs",
    "--exclusive=topo",
    "--extra-node-info=2:2",
    "--gpu-bind=closest",
    "--gpus=1",
    "--gpus=3",
    "--gpus={type}:6",
    "--gpus-per-node=2",
    "--gpus-per-socket=1 --sockets-per-node=2",
    "--gpus-per-task=1 --ntasks=1",
    "--gpus-per-task=1 --ntasks=2",
    "--gres-flags=enforce-binding",
    "--gres-flags=disable-binding",
    "--hint=nomultithread",
    "--hint=compute_bound",
    "--hint=memory_bound",
    "--hold",
    "--licenses=solver:2",
    "--mcs-label={account} --exclusive=mcs",
    "--mem=0",
    "--mem-per-cpu=7G",
    "--mem-per-gpu=12G",
    "--mincpus=6",
    "--nice=100",
    "--no-requeue",
    "--nodelist={node}",
    "--nodes=2",
    "--nodes=1-3",
    "--nodes=2 --ntasks=3 --cpus-per-task=4",
    "--nodes=3",
    "--ntasks=4",
    "--ntasks-per-core=1 --ntasks=4",
    "--ntasks-per-gpu=2 --gpus=2",
    "--ntasks-per-node=3",
    "--ntasks-per-socket=1 --ntasks=2",
    "--overcommit --ntasks=20",
    "--oversubscribe",
    "--prefer=nvme",
    "--qos=normal,high",
    "--reservation=course",
    "--resv-ports=2",
    "--segment=2 --nodes=2",
    "--sockets-per-node=1",
    "--sockets-per-node=2",
    "--spread-job --ntasks=3",
    "--spread-segments --segment=1 --nodes=2",
    "--switches=1 --nodes=2",
    "--thread-spec=2",
    "--threads-per-core=1",
    "--time-min=20 --time=2-0",
    "--tmp=50G",
    "--tres-bind=gres/gpu:closest",
    "--tres-per-task=gres/gpu=1 --ntasks=2",
    "--use-min-nodes --nodes=1-2",
)
# Options that a job takes more often where a setting has this text, since they matter only there.
BINDING = ("--gres-flags", "--cpus-per-gpu", "--gpus-per-task", "--gpus-per-socket", "--ntasks-per-gpu")
INVITED_BY = {
    "bound": BINDING,
    "nvml": BINDING,
    "threads=2": ("--hint", "--threads-per-core", "--ntasks-per-core"),
    "opology": ("--switches", "--nodes", "--segment", "--exclusive"),
    "MCSPlugin": ("--mcs-label", "--exclusive"),
    "TmpDisk": ("--tmp",),
    "MaxMemPer": ("--mem-per-cpu", "--mem"),
    "MinNodes": ("--nodes",),
    "OverSubscribe": ("--oversubscribe",),
    "AllowSpec": ("--core-spec", "--thread-spec"),
    "ReqResv": ("--reservation",),
}

# The fields of slurm_site.Node that every group of nodes draws.
NODE_SHAPES = {
    "Gres": [
        {"gpus": gpus, "gpu_type": gpu_type, "kind": kind}
        for gpus in (2, 4, 4, 8)
        for gpu_type in ("a100", "h100", "v100")
        for kind in table({"kind": "live|live|bound|nvml"})["kind"]
    ],
    "Sockets": [{"sockets": sockets} for sockets in (2, 2, 2, 2, 1, 4)],
    "CoresPerSocket": [{"cores": cores} for cores in (8, 16, 16, 24)],
    "ThreadsPerCore": [{"threads": threads} for threads in (1, 1, 2)],
    "RealMemory": [{"memory": memory} for memory in (64000, 64000, 96000)],
}
NODE_FEATURES = {"AvailableFeatures": ["left", "right", "left,ib", "right,ib", "left,ib,nvme"]}
NODE_SETTINGS = assignments(
    {
        "CoreSpecCount": "1|2",
        "CpuBind": "core",
        "MemSpecLimit": "4000",
        "RestrictedCoresPerGPU": "1|2",
        "TmpDisk": "20000|100000",
        "Weight": "10",
    }
) | table({"CPUSpecList": "CpuSpecList=0,1", "State": "State=DRAIN Reason=repair"})

USUAL_PARTITION_SETTINGS = (
    (0.35, table({"JobDefaults": "DefCpuPerGPU=2|DefCpuPerGPU=3|DefCpuPerGPU=4"})),
    (
        0.4,
        assignments({"DefMemPerCPU": "2500", "DefMemPerNode": "16000"})
        | table({"JobDefaults": "DefMemPerGPU=14000"}),
    ),
    (0.2, assignments({"MaxTime": "2:00:00"})),
)
# Each access list lets in the user restd, with the account staff, who tries what is free.
PARTITION_SETTINGS = assignments(
    {
        "AllocNodes": "head,localhost",
        "AllowAccounts": "physics,staff",
        "AllowGroups": "alice,restd",
        "AllowQos": "normal,staff,over",
        "CpuBind": "socket",
        "DefaultTime": "3:00:00",
        "DenyAccounts": "chem",
        "DenyQos": "low,high",
        "Exclusive": "NODE|USER|TOPO",
        "ExclusiveTopo": "YES",
        "ExclusiveUser": "YES",
        "GraceTime": "600",
        "Hidden": "YES",
        "LLN": "YES",
        "MaxCPUsPerNode": "8",
        "MaxCPUsPerSocket": "2",
        "MaxMemPerCPU": "3000",
        "MaxMemPerNode": "20000",
        "MaxNodes": "1",
        "MinNodes": "2",
        "OverSubscribe": "EXCLUSIVE|FORCE:2|YES",
        "OverTimeLimit": "60",
        "PreemptMode": "OFF",
        "PriorityJobFactor": "5",
        "PriorityTier": "3",
        "ReqResv": "YES",
        "RootOnly": "YES",
        "SelectTypeParameters": "CR_Socket_Memory",
        "State": "DOWN|DRAIN",
        "Topology": "blocks",
        "TRESBillingWeights": "CPU=1,Mem=0.25G,GRES/gpu=8",
    }
)
PARTITION_QOS = table(
    {
        "QoS": "GrpTRES=gres/gpu=3|GrpTRES=gres/gpu=7|GrpTRES=gres/gpu=0|MaxTRESPerUser=gres/gpu=0"
        "|MaxTRESPerJob=gres/gpu=0|MaxTRESPerNode=gres/gpu=0|MaxTRESPerNode=gres/gpu=2|MaxTRESPerNode=cpu=4"
        "|MaxTRESPerJob=gres/gpu=2|MaxTRESPerJob=mem=20G|MaxTRESPerUser=gres/gpu=2|MaxTRESPerUser=node=1"
        "|MaxWall=1:00:00|MinTRES=gres/gpu=1|MinTRES=gres/gpu=2|MaxTRESMins=gres/gpu=120|GrpTRES=billing=20"
        "|GrpTRESRunMins=gres/gpu=2000|MaxJobsPerUser=2|Flags=Relative GrpTRES=gres/gpu=50"
        "|Flags=DenyOnLimit MaxTRESPerJob=cpu=6"
    }
)

# The first word of SelectTypeParameters, and those that may follow it.
SELECT_UNITS = table(
    {
        "CR_Core_Memory": "|".join(["CR_Core_Memory"] * 5),
        "CR_CPU_Memory": "CR_CPU_Memory|CR_CPU_Memory",
        **{word: word for word in ("CR_Core", "CR_CPU", "CR_Socket", "CR_Socket_Memory")},
    }
)
SELECT_WORDS = table(
    {
        word: word
        for word in (
            "CR_ONE_TASK_PER_CORE",
            "CR_CORE_DEFAULT_DIST_BLOCK",
            "CR_NO_DIST_TOPO_BLOCK",
            "CR_LLN",
            "CR_Pack_Nodes",
            "ENFORCE_BINDING_GRES",
            "LL_SHARED_GRES",
            "MULTIPLE_SHARING_GRES_PJ",
        )
    }
    # Alone, this word makes Slurm refuse every job.
    | {"ONE_TASK_PER_SHARING_GRES": "ONE_TASK_PER_SHARING_GRES,MULTIPLE_SHARING_GRES_PJ"}
)
# Each site takes one way from each of these, and an empty one changes nothing.
CLUSTER_SETTINGS = table(
    {
        "memory": "DefMemPerCPU=1000|DefMemPerCPU=1000|DefMemPerNode=12000|"
        "|DefMemPerCPU=1000 MaxMemPerCPU=4000|DefMemPerCPU=1000 MaxMemPerNode=48000",
        "topology": "|||TopologyPlugin=topology/tree|TopologyPlugin=topology/block",
        "preemption": "||||PreemptType=preempt/qos PreemptMode=REQUEUE"
        "|PreemptType=preempt/qos PreemptMode=CANCEL PreemptExemptTime=1:00:00"
        "|PreemptType=preempt/qos PreemptMode=REQUEUE,WITHIN"
        "|PreemptType=preempt/partition_prio PreemptMode=REQUEUE"
        "|PreemptType=preempt/partition_prio PreemptMode=CANCEL PreemptExemptTime=1:00:00"
        "|PreemptType=preempt/partition_prio PreemptMode=SUSPEND,GANG",
        "other": "|||MCSPlugin=mcs/account MCSParameters=ondemand,ondemandselect"
        "|MCSPlugin=mcs/account MCSParameters=enforced,select|AllowSpecResourcesUsage=YES|EnforcePartLimits=ALL"
        "|PriorityType=priority/multifactor PriorityWeightJobSize=1000 PriorityWeightPartition=1000"
        "|AccountingStorageEnforce=associations,limits,qos,safe",
    }
)
# For the QOS that some of the jobs use.
QOS_SETTINGS = table(
    {
        "capped": "MaxTRESPerUser=gres/gpu=2|GrpTRES=node=2|MaxWall=1:00:00|MaxTRESPerJob=billing=4"
        "|GrpTRESMins=gres/gpu=600|Flags=DenyOnLimit MaxTRESPerNode=gres/gpu=1|Flags=NoReserve"
        "|Flags=PartitionTimeLimit,PartitionMaxNodes,PartitionMinNodes MaxWall=3-0"
        "|Flags=OverPartQOS MaxTRESPerUser=gres/gpu=6|Flags=RequiresReservation"
        "|Flags=NoDecay,UsageFactorSafe UsageFactor=2 GrpTRESRunMins=gres/gpu=1000"
        "|Flags=EnforceUsageThreshold UsageThreshold=0.1",
        "low": "||GraceTime=600|PreemptExemptTime=1:00:00",
    }
)

# Limits with the range of their values, for the site that is full. A site takes one of the unusual ones.
QOS_LIMITS = (
    ("GrpTRES=gres/gpu", 8, 30),
    ("GrpJobs", 6, 20),
    ("MaxTRESPerUser=gres/gpu|MaxTRESPerUser=gres/gpu:a100|MaxTRESPerUser=cpu", 2, 10),
    ("MaxJobsPerUser", 2, 6),
    ("MaxTRESPerAccount=gres/gpu", 6, 16),
    ("MaxJobsPerAccount", 4, 10),
)
ACCOUNT_LIMITS = (("GrpTRES=gres/gpu", 6, 24), ("GrpJobs", 4, 14), ("MaxJobs", 3, 8))
USER_LIMITS = (("GrpTRES=gres/gpu", 2, 10), ("MaxJobs", 2, 6))
UNUSUAL_LIMITS = table(
    {
        "qos normal": "MaxTRESPerUser=node=1|MaxTRESPerUser=billing=3|GrpTRESRunMins=gres/gpu=600"
        "|MaxTRESRunMinsPerUser=cpu=200|LimitFactor=2|LimitFactor=0.5|GrpTRES=license/solver=3",
        "qos capped": "Flags=Relative GrpTRES=gres/gpu=3",
        "qos small": "Flags=Relative MaxTRESPerUser=gres/gpu=1",
        "account physics": "GrpTRES=node=2|GrpTRES=billing=8|GrpTRESRunMins=cpu=500",
    }
)

# Names in Slurm's lists that nothing draws, under the reason.
BESIDE_THE_POINT = {
    "sbatch": {
        "changes only what sbatch itself prints or reads": "--help --usage --version --verbose --quiet"
        " --parsable --wait --wrap --ignore-pbs",
        "shapes the job's processes, once it has its nodes": "--chdir --input --output --error --export"
        " --export-file --get-user-env --propagate --signal --container --container-id --container-type"
        " --cpu-freq --gpu-freq --mem-bind --profile --oom-kill-step",
        "is only a note or a message": "--comment --job-name --mail-type --mail-user --wckey",
        "matters only after the job has started": "--no-kill --requeue",
        "is another way to write a drawn option or to choose the user": "--nodefile --uid --gid",
        "needs an operator": "--priority --reboot",
        "needs what the lab lacks: burst buffers, a federation, a Cray, or features that need a boot": "--bb"
        " --bbf --clusters --cluster-constraint --network --power --delay-boot",
    },
    "node": {
        "names the node or its software": "NodeName NodeAddr NodeHostName BcastAddr Port Arch OS Version"
        " InstanceId InstanceType",
        "is a measurement or a time": "CPULoad FreeMem BootTime SlurmdStartTime LastBusyTime ResumeAfterTime"
        " CurrentWatts AveWatts CapWatts ExtSensorsJoules ExtSensorsWatts ExtSensorsTemp",
        "follows from drawn settings": "CPUTot CPUEfctv CfgTRES ActiveFeatures Partitions Reason"
        " ReservationName Topology",
        "follows from drawn jobs": "CPUAlloc AllocMem AllocTRES GresUsed Owner MCS_label",
        "only groups the sockets, which are drawn": "Boards",
        "is never set: Slurm cannot drain a GPU": "GresDrain",
        "is an administrator's note": "Comment Extra",
        "belongs to power saving, whose states test_slurm_workload checks": "SuspendTime",
    },
    "partition": {
        "names the partition or its nodes, which every site draws": "PartitionName Nodes NodeSets",
        "follows from its nodes": "TotalCPUs TotalNodes TRES",
        "chooses a job's partition as it is submitted": "Default Alternate",
        "concerns only root's jobs": "DisableRootJobs",
        "belongs to power saving, whose states test_slurm_workload checks": "ResumeTimeout SuspendTimeout"
        " SuspendTime PowerDownOnIdle",
    },
    "SelectTypeParameters": {
        "is for select/linear or a Cray": "CR_Memory OTHER_CONS_RES OTHER_CONS_TRES",
    },
}
DRAWN = {
    "sbatch": (*(entries for _, entries in USUAL_OPTIONS), UNUSUAL_OPTIONS),
    "node": (NODE_SHAPES, NODE_FEATURES, NODE_SETTINGS),
    "partition": (*(entries for _, entries in USUAL_PARTITION_SETTINGS), PARTITION_SETTINGS, PARTITION_QOS),
    "SelectTypeParameters": (SELECT_UNITS, SELECT_WORDS),
}
