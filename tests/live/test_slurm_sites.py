"""One production setting in each test: what the exporter says, and what Slurm then does.

A node has 16 CPUs, 64,000 MB and 4 GPUs, under CR_Core_Memory and DefMemPerCPU=1000.
"""

import collections
import json
import unittest

import slurm_rest
from slurm_site import EXCLUSIVE_NODE, EXCLUSIVE_USER, HELD_BACK, Node, Site
from support import wait_for

# The first of the labs whose REST API shows that setting.
SHOWS_OVERSUBSCRIBE = 2411
USERS = ("alice", "bob", "carol")
CAPPED = ("add user carol Account=chem", "modify qos normal set MaxTRESPerUser=gres/gpu=2")


def causes(metrics):
    return metrics.by("cause", "hpc_gpu_idle_wanted_cause_devices")


def await_hidden_plan(site):
    """Backfill makes its plans anew each second, so one reading may have none."""
    wait_for("the cause", lambda: causes(site.metrics()) in ({"unknown": 1}, {"backfill": 1}))


def free(metrics, **partition):
    return metrics.sum("hpc_gpu_partition_devices", state="free", **partition)


def stranded(metrics, node):
    return metrics.by("cause", "hpc_gpu_node_stranded_devices", node=node)


def runnable(metrics):
    return metrics.sum("hpc_gpu_runnable_devices")


class SiteTest(unittest.TestCase):
    def site(self, partitions, nodes=None, **options):
        """`partitions` gives each one's nodes, as in `n1 n2`, and its settings."""
        partitions = {name: (members.split(), extra) for name, (members, extra) in partitions.items()}
        usual = {name: Node() for members, _ in partitions.values() for name in members}
        return Site(self.addCleanup, usual | (nodes or {}), partitions, **options)

    def over_rest(self, site):
        site.change_accounts("add user monitor Account=physics AdminLevel=Operator")
        slurm_rest.issue_token(site)
        return site.metrics(*slurm_rest.flags(), "--slurm.rest-cluster=lab")

    def listed(self, site, *flags):
        return [node["name"] for node in site.overview(*flags)["nodes"]]


class Room(SiteTest):
    def test_default_memory_for_a_job_is_a_gate(self):
        site = self.site({"gpu": ("n1 n2", "DefMemPerNode=16000")})
        site.allocate(
            [("alice", f"-p gpu --gres=gpu:1 -w {job}") for job in ("n1 --mem=56000", "n2 --mem=40000")]
        )
        for metrics in (site.metrics(), self.over_rest(site)):
            self.assertEqual((stranded(metrics, "n1"), free(metrics)), ({"memory": 3}, 3))
        self.assertEqual(site.given("gpu", lambda _: ["--gres=gpu:3", "--gres=gpu:1"], True), {"n2": 3})

    def test_with_no_default_memory_a_job_needs_an_empty_node(self):
        site = self.site({"gpu": ("n1 n2", "")}, {"n2": Node(memory=1)}, settings={"DefMemPerCPU": None})
        site.allocate([("alice", "-p gpu --gres=gpu:1 -w n1 --mem=61500")])
        self.assertEqual(site.metrics().by("node", "hpc_gpu_node_devices", state="free"), {"n1": 2, "n2": 4})
        self.assertIn("In gpu, a job without --mem needs an empty node", site.free().stdout)
        self.assertEqual(site.given("gpu", lambda _: ["--gres=gpu:4", "--gres=gpu:1"], True), {"n2": 4})

    def test_cpu_partition_that_forbids_gpus_frees_none(self):
        site = self.site(
            {"gpu": ("n1 n2 n3", "DefCpuPerGPU=4"), "cpu": ("n1 n2", "QOS=cpu")},
            accounts=["modify qos cpu set MaxTRESPerJob=gres/gpu=0"],
        )
        jobs = ("-p cpu -w n1 -c14", "-p cpu -w n2 -c12", "-p gpu -w n3 --gres=gpu:4")
        site.allocate([("alice", job) for job in jobs])
        metrics = site.metrics()
        self.assertEqual([free(metrics, partition=name) for name in ("gpu", "cpu")], [1, 0])
        self.assertEqual(stranded(metrics, "n1"), {"cpus": 4})
        self.assertRegex(site.free().stdout, r"cpu +a100 +0/8 .*QOS allows no GPU\ngpu +a100 +1/12 ")
        self.assertEqual([site.given(name).total() for name in ("gpu", "cpu")], [1, 0])

    def test_exclusive_partition_has_nothing_free_beside_another_partitions_job(self):
        site = self.site(
            {"gpu": ("n1", ""), "node": ("n1 n2", EXCLUSIVE_NODE), "user": ("n1 n2", EXCLUSIVE_USER)}
        )
        site.allocate([("alice", "-p gpu --gres=gpu:1")])
        metrics = site.metrics()
        self.assertEqual([free(metrics, partition=name) for name in site.partitions], [3, 4, 4])
        if site.version >= SHOWS_OVERSUBSCRIBE:
            self.assertEqual(free(self.over_rest(site), partition="node"), 4)
        self.assertEqual(self.listed(site, "--gpus=1", "--partition=node,user"), ["n2"])
        self.assertEqual([site.given(name) for name in site.partitions], [{"n1": 3}, {"n2": 4}, {"n2": 4}])

    def test_partition_whose_qos_is_used_up_has_no_headroom(self):
        site = self.site({"gpu": ("n1 n2 n3", "QOS=cap")}, accounts=["modify qos cap set GrpTRES=gres/gpu=4"])
        site.allocate([("alice", "-p gpu --gres=gpu:3")])
        self.assertEqual(site.metrics().sum("hpc_gpu_partition_headroom_devices"), 1)
        self.assertEqual([site.free(f"--gpus={gpus}").returncode for gpus in (1, 2)], [0, 1])
        site.allocate([("alice", "-p gpu --gres=gpu:1")])
        metrics = site.metrics()
        self.assertEqual((free(metrics), metrics.sum("hpc_gpu_partition_headroom_devices")), (8, 0))
        self.assertIn("QOS allows no more", site.free().stdout)
        self.assertEqual(site.given("gpu"), {})

    def test_memory_goes_by_the_thread_where_cpus_are_allocated(self):
        nodes = {"n1": Node(cores=8, threads=2)}
        site = self.site({"gpu": ("n1", "")}, nodes, settings={"SelectTypeParameters": "CR_CPU_Memory"})
        site.allocate([("alice", "-p gpu --mem=59000")])
        self.assertEqual((free(site.metrics()), site.given("gpu")), (4, {"n1": 4}))

    def test_partitions_may_limit_or_oversubscribe_cpus(self):
        site = self.site({"most": ("n1", "MaxCPUsPerNode=8"), "twice": ("n2", "OverSubscribe=FORCE:2")})
        site.allocate([("alice", "-p most --gres=gpu:1 -c7"), ("alice", "-p twice -c16")])
        for metrics in [site.metrics(), self.over_rest(site)][: 1 + (site.version >= SHOWS_OVERSUBSCRIBE)]:
            self.assertEqual([free(metrics, partition=name) for name in site.partitions], [1, 4])
        self.assertEqual([site.given(name).total() for name in site.partitions], [1, 4])

    def test_owner_is_offered_the_node_that_a_preemptible_job_fills(self):
        site = self.site(
            {"spare": ("n1 n2", "PriorityTier=1"), "owner": ("n1", "PriorityTier=5 PreemptMode=OFF")},
            settings={"PreemptType": "preempt/partition_prio", "PreemptMode": "CANCEL"},
        )
        site.enqueue([("alice", f"-p spare -w {node} --gres=gpu:4 -c8 --mem=60000") for node in site.nodes])
        site.schedule()
        self.assertEqual(site.metrics().sum("hpc_gpu_preemptible_devices"), 4)
        job = ("--gpus=4", "--cpus=16", "--memory=64000")
        self.assertRegex(site.free(*job).stdout, r"n1 +owner +a100 +0/4 .*4 preemptible")
        self.assertEqual(site.free(*job, "--partition=spare").returncode, 1)
        site.await_state(
            site.submit("-p", "owner", "--gres=gpu:4", "-c16", "--mem=64000", user="bob"), "RUNNING"
        )

    def test_short_job_is_offered_planned_gpus(self):
        site = self.site({"gpu": ("n1 n2", "Default=YES")})
        site.allocate([("alice", "-w n1 --gres=gpu:4 -t 60")])
        site.enqueue([("alice", "-N2 --gres=gpu:4")])
        site.schedule()
        wait_for("the plan", lambda: "PLANNED" in site.run("scontrol", "show", "node", "n2"))
        self.assertEqual([self.listed(site, flag) for flag in ("--gpus=1", "--time=2h")], [[], []])
        self.assertEqual(self.listed(site, "--gpus=4", "--time=10m"), ["n2"])
        site.enqueue([("bob", "--gres=gpu:4 -t 120")])
        site.settle()
        self.assertEqual((site.running_gpus("--user=bob"), causes(site.metrics())), (0, {"backfill": 4}))
        site.await_state(site.submit("--gres=gpu:4", "-t", "10", user="bob"), "RUNNING")


class Demand(SiteTest):
    def test_jobs_that_lack_memory_do_not_fit_on_free_gpus(self):
        site = self.site({"gpu": ("n1 n2 n3 n4", "Default=YES")})
        site.enqueue([("alice", "--gres=gpu:1 -c4 --mem=24G -t 2-0 --array=1-30")])
        self.assertEqual(causes(site.metrics()), {"fits": 16})
        site.schedule()
        self.assertEqual(site.running_gpus(), 8)
        for metrics in (site.metrics(), self.over_rest(site)):
            self.assertEqual((free(metrics), causes(metrics)), (8, {"memory": 8}))

    def test_jobs_own_memory_counts_beside_a_default_for_each_gpu(self):
        """The job's own memory and the default must both be left, unless it asks by the GPU."""
        jobs = ["--mem=30G", "", "--mem=2G", "--mem-per-gpu=2G", "--mem=2G", ""]
        partitions = {
            f"p{n}": (f"n{n}", "DefMemPerGPU=14000" + " DefMemPerCPU=1000" * (n > 3)) for n in range(6)
        }
        site = self.site(partitions, settings={"DefMemPerCPU": None})
        site.allocate([("alice", f"-p p{n} --mem={55000 if n > 1 else 40000}") for n in range(6)])
        site.enqueue([("bob", f"--gres=gpu:1 -p p{n} {job}") for n, job in enumerate(jobs)])
        self.assertEqual(causes(site.metrics()), {"memory": 4, "fits": 2})
        site.schedule()
        self.assertEqual(sorted(node for node, *_ in site.running("--user=bob")), ["n1", "n3"])
        self.assertNotIn("fits", causes(self.over_rest(site)))
        job = site.run("squeue", "-h", "-t", "PD", "-p", "p2", "-o", "%i").strip()
        self.assertIn("p2 needs 13G left for each GPU", site.run("hpc-gpu-exporter", "why", job))

    def test_capped_users_on_a_full_cluster_want_only_their_caps(self):
        site = self.site({"gpu": ("n1 n2", "Default=YES")}, accounts=CAPPED)
        site.allocate([("alice", "--qos=low --gres=gpu:4")] * 2)
        site.enqueue([(user, "--gres=gpu:1 --array=1-200") for user in USERS])
        site.schedule()
        metrics = site.metrics()
        self.assertEqual(
            (runnable(metrics), metrics.sum("hpc_gpu_pending_devices", reason="limit")), (6, 594)
        )
        # Older servers do not tell whether limits are enforced, and no job waits for one yet.
        self.assertEqual(runnable(self.over_rest(site)), 6 if site.version >= 2605 else 600)
        site.run("hpc-gpu-exporter", "capture", "--anonymize", "/lab/capture", user="monitor")
        self.assertEqual(runnable(site.metrics("--replay=/lab/capture")), 6)
        self.assertEqual(
            site.attempt("grep", "-rE", "alice|carol|physics|chem", "/lab/capture").returncode, 1
        )
        site.cancel("--qos=low")
        site.settle()
        self.assertEqual(site.running_gpus(), 6)

    def test_capped_jobs_that_backfill_never_reaches_are_not_runnable(self):
        site = self.site({"gpu": ("n1 n2 n3", "Default=YES")}, accounts=CAPPED)
        site.allocate([(user, "--gres=gpu:2") for user in USERS])
        # It waits for all the nodes, so that only backfill looks at the jobs behind it.
        site.enqueue([("alice", "--qos=low -N3 --exclusive --gres=gpu:4")])
        site.enqueue([(user, "--gres=gpu:1 -t 5") for user in USERS for _ in range(40)])
        site.schedule(",bf_max_job_user=10")
        self.assertEqual(site.running_gpus(), 6)
        self.assertGreaterEqual(site.run("squeue", "-h", "-o", "%r").count("Priority"), 80)
        for metrics in (site.metrics(), self.over_rest(site)):
            self.assertEqual(metrics.by("job_size", "hpc_gpu_runnable_devices"), {"9-64": 12})
            self.assertNotIn("fits", causes(metrics))

    def test_exclusive_jobs_want_every_gpu_of_their_nodes(self):
        nodes = {"h1": Node(gpu_type="h100"), "c1": Node(gpus=0)}
        partitions = {
            "whole": ("n1 n2", EXCLUSIVE_NODE),
            "both": ("n3 h1", ""),
            "mixed": ("n3 c1", EXCLUSIVE_NODE),
        }
        site = self.site(partitions, nodes)
        jobs = ("-p whole -N2 --array=1-5", "-p both --exclusive --gres=gpu:1", "-p mixed")
        site.enqueue([("alice", job) for job in jobs])
        for metrics in (site.metrics(), self.over_rest(site)):
            self.assertEqual(
                metrics.by("partition", "hpc_gpu_partition_pending_devices"), {"whole": 40, "both": 4}
            )
        site.schedule()
        self.assertEqual([site.running_gpus("-p", name) for name in ("whole", "both")], [8, 4])

    def test_job_is_runnable_if_one_of_its_partitions_would_start_it(self):
        site = self.site({"gpu": ("n1", ""), "off": ("n2", "State=DOWN"), "short": ("n3", "MaxTime=1:00:00")})
        site.allocate([("alice", "-p gpu --gres=gpu:4")])
        orders = ("gpu,off", "off,gpu", "gpu,short", "short,gpu")
        site.enqueue([("bob", f"-p {names} --gres=gpu:1 -t 120") for names in orders])
        site.schedule()
        for metrics in (site.metrics(), self.over_rest(site)):
            self.assertEqual((runnable(metrics), causes(metrics)), (4, {}))
        site.cancel("--user=alice")
        site.settle()
        self.assertEqual(site.running(), [("n1", "normal", 1)] * 4)

    def test_limits_that_cannot_be_read_are_named_and_leave_an_upper_bound(self):
        site = self.site({"gpu": ("n1", "Default=YES")}, accounts=CAPPED)
        site.enqueue([("alice", "--gres=gpu:1 --array=1-9")])
        site.stop_daemon("slurmdbd")
        exporter = site.serve()
        wait_for("the queue", lambda: runnable(exporter.scrape()) == 9)
        self.assertEqual(causes(exporter.scrape()), {"unknown": 4})
        self.assertEqual(exporter.log().count("runnable demand is an upper bound"), 1)

    def test_job_that_may_run_into_the_hidden_plan_of_another_does_not_fit(self):
        site = self.site({"a": ("n1", ""), "b": ("n2", "")})
        site.allocate([("alice", "-p a --gres=gpu:4 -t 20"), ("alice", "-p b --gres=gpu:3 -t 40")])
        site.enqueue([("alice", "-p a,b --gres=gpu:4"), ("bob", "-p b --gres=gpu:1 -t 120")])
        site.schedule()
        self.assertEqual(site.running_gpus("--user=bob"), 0)
        await_hidden_plan(site)

    def test_job_with_several_partitions_needs_the_default_memory_of_each(self):
        site = self.site({"a": ("n1", "DefMemPerNode=16000"), "b": ("n1", "DefMemPerCPU=2500")})
        site.allocate([("alice", "-p a --mem=59000")])
        site.enqueue([("bob", f"-p {names} --gres=gpu:1 -c7") for names in ("a,b", "b,a")])
        site.schedule()
        self.assertEqual(site.running_gpus(), 0)
        self.assertEqual(causes(site.metrics()), {"memory": 2})

    def test_job_that_may_run_into_the_hidden_plan_of_an_array_does_not_fit(self):
        site = self.site({"gpu": ("n1", "Default=YES")})
        site.allocate([("alice", "--gres=gpu:3 -t 30")])
        site.enqueue([("alice", "--gres=gpu:4 -t 60 --array=1-4"), ("bob", "--gres=gpu:1 -t 50")])
        site.schedule()
        self.assertEqual(site.running_gpus("--user=bob"), 0)
        await_hidden_plan(site)


class Limits(SiteTest):
    def runnable_by_qos(self, site, *flags):
        listed = site.run("hpc-gpu-exporter", "jobs", "--pending", "--format=json", *flags, user="monitor")
        tasks = collections.Counter()
        for job in map(json.loads, listed.splitlines()):
            tasks[job["qos"]] += job["tasks"] * (job["reason"] in ("priority", "resources"))
        return +tasks

    def test_slurm_starts_as_many_tasks_as_are_runnable(self):
        # Each QOS has its settings, the options of an array of six one-GPU tasks, and how many of them may start.
        cases = {
            "billed": ("MaxTRESPerUser=billing=25", "", 2),
            "node": ("MaxTRESPerUser=node=1", "--gres=gpu:3", 2),
            "minutes": ("GrpTRESRunMins=gres/gpu=200", "", 3),
            "doubled": ("GrpTRESRunMins=gres/gpu=200 UsageFactor=2 Flags=UsageFactorSafe", "", 1),
            "short": ("MaxWall=30", "-t 60", 0),
            "large": ("MinTRES=gres/gpu=2", "", 0),
            "small": ("MaxTRESMins=cpu=100", "-c2 -t 60", 0),
            "threads": ("GrpTRES=cpu=5", "-p smt", 2),
            "licensed": ("Priority=0", "-L ansys:2", 2),
            "scaled": ("LimitFactor=1.5", "-A capped", 3),
            "part": ("Priority=0", "-p part", 2),
        }
        partitions = {
            "gpu": ("n1 n2 n3 n4", "Default=YES TRESBillingWeights=CPU=1,GRES/gpu=10"),
            "smt": ("n5", ""),
            "part": ("n6", "QOS=capped"),
        }
        site = self.site(
            partitions,
            {f"n{n}": Node(gpus=8) for n in range(1, 5)} | {"n5": Node(cores=8, threads=2)},
            settings={"Licenses": "ansys:5"},
            accounts=[
                *(f"add qos {name} {settings}" for name, (settings, *_) in cases.items()),
                f"modify user alice set QOS+={','.join(cases)}",
                "add account capped GrpTRES=gres/gpu=2 QOS=scaled DefaultQOS=scaled",
                "add user alice Account=capped",
                "add user monitor Account=physics AdminLevel=Operator",
            ],
        )
        if site.version >= 2311:
            site.change_accounts("modify qos capped set Flags=Relative GrpTRES=gres/gpu=50")
            site.set_scheduler(HELD_BACK)
        else:
            site.change_accounts("modify qos capped set GrpTRES=gres/gpu=2")
        site.enqueue(
            ("alice", f"-q {name} --array=1-6 --gres=gpu:1 {job}") for name, (_, job, _) in cases.items()
        )
        self.assertEqual(len(site.run("squeue", "-h").splitlines()), len(cases))
        expected = {name: tasks for name, (*_, tasks) in cases.items() if tasks}
        self.assertEqual(self.runnable_by_qos(site), expected)
        slurm_rest.issue_token(site)
        over_rest = self.runnable_by_qos(site, *slurm_rest.flags(), "--slurm.rest-cluster=lab")
        # Older servers do not show the licences.
        self.assertEqual(over_rest, expected | ({} if site.version >= 2605 else {"licensed": 6}))
        site.schedule()
        self.assertEqual(collections.Counter(qos for _, qos, _ in site.running()), expected)
        self.assertEqual(self.runnable_by_qos(site), {})

    def test_why_gives_what_is_left_of_a_limit_on_past_use(self):
        site = self.site(
            {"gpu": ("n1", "Default=YES")},
            settings={"AccountingStorageEnforce": "associations,limits,qos,safe"},
            accounts=["modify account physics set GrpTRESMins=cpu=9000,gres/gpu=50"],
        )
        job = site.submit("--gres=gpu:1", "-t", "60")
        self.assertEqual(
            site.metrics().by("detail", "hpc_gpu_exporter_gap_info", gap="limits"), {"GrpTRESMins": 1}
        )
        site.schedule()
        self.assertIn(
            "Account physics allows all its jobs together 50 GPU minutes. Jobs have used 0,",
            " ".join(site.run("hpc-gpu-exporter", "why", job).split()),
        )
