"""Tries the exporter's claims on a random site, with Slurm as the truth, and gathers the disagreements."""

import collections
import json
import os
import pathlib
import re
import shlex
import shutil
import subprocess
import sys

from random_sites import USERS, Job
from slurm_lab import SUITE
from slurm_site import HELD_BACK, RUNNING, SALLOC, Site
from support import Metrics

QUESTIONS_IN_A_ROUND = 12
SBATCH = "sbatch --parsable -o /dev/null --wrap 'exec sleep 9999'"
# A node takes no job while another is completing on it.
END_TRIALS = """end_trials() {
    scancel --name=trial
    while [ -n "$(squeue -ah -t CG -o %i)" ]; do sleep 0.02; done
}
"""


def command(job, program):
    become = f"setpriv --reuid={job.user} --regid={job.user} --init-groups"
    return f"{become} {program} {shlex.join(job.options.split())}"


class Verdict:
    """What a run has compared. With CAPTURES=DIR, the capture behind each disagreement is kept there."""

    def __init__(self):
        self.counts, self.disagreements, self.kept = collections.Counter(), [], set()

    def report(self, kind, text, capture, fails=True):
        line = f"{kind} {capture.name}: {text}"
        self.disagreements += [line] * fails
        self.counts[kind] += 1
        print(line, file=sys.stderr, flush=True)
        if (folder := os.environ.get("CAPTURES")) and capture.name not in self.kept:
            self.kept.add(capture.name)
            shutil.rmtree(pathlib.Path(folder, capture.name), ignore_errors=True)
            shutil.copytree(capture.folder, pathlib.Path(folder, capture.name))


class Capture:
    """One moment of a site. The exporter answers from it outside the cluster, which is quicker."""

    def __init__(self, site, name, verdict):
        self.name, self.folder, self.verdict = name, site.root / "lab" / name, verdict
        self.has_failed = False
        self.exporter = site.root / "usr/local/bin/hpc-gpu-exporter"
        site.run("hpc-gpu-exporter", "capture", f"/lab/{name}", user="monitor")

    def ask(self, *args):
        """Reports the first command that fails. `free --gpus` exits with 1 for a no."""
        line = [self.exporter, *args, "--replay", self.folder]
        result = subprocess.run(line, capture_output=True, text=True, check=False)
        if result.returncode not in (0, int(args[0] == "free")) and not self.has_failed:
            self.has_failed = True
            said = " ".join(result.stderr.splitlines()[1:2])
            self.verdict.report("FAILED-COMMAND", f"{' '.join(args)} exits {result.returncode}: {said}", self)
        return result

    def metrics(self):
        return Metrics(self.ask("metrics").stdout)

    def pending(self):
        """By the id that sbatch gave, the rows of `jobs --pending`."""
        rows = map(json.loads, self.ask("jobs", "--pending", "--format=json").stdout.splitlines())
        return {row["job_id"].partition("_")[0]: row for row in rows}


class Judge:
    def __init__(self, plan, verdict, cleanup):
        self.plan, self.verdict, self.counts = plan, verdict, verdict.counts
        self.site = Site(cleanup, **plan.site())
        self.captures = 0

    def capture(self, moment):
        self.captures += 1
        return Capture(self.site, f"{SUITE}-seed{self.plan.seed}-{self.captures}-{moment}", self.verdict)

    def shell(self, lines):
        return self.site.attempt("sh", input="\n".join(["cd /tmp", END_TRIALS, *lines])).stdout

    def allocate(self, jobs):
        self.shell(command(job, SALLOC) for job in jobs)

    def submit(self, jobs):
        """By id, the jobs that Slurm accepts."""
        ids = self.shell(f'echo "$({command(job, SBATCH)})"' for job in jobs).splitlines()
        return {job_id: job for job_id, job in zip(ids, jobs, strict=True) if job_id}

    def idle_gpus(self):
        rows = self.site.run("sinfo", "-ahN", "-O", "NodeList:|,GresUsed:99").splitlines()
        used = dict(re.match(r"(\w+)\|gpu:\w+:(\d+)", row).groups() for row in rows)
        return {name: node.gpus - int(used[name]) for name, node in self.plan.nodes.items()}


class LimitJudge(Judge):
    def judge(self):
        """The runnable GPUs of a full site are those that Slurm starts when it gets room."""
        site, users = self.site, f"--user={','.join(USERS)}"
        # Slurm turns the percentages of a relative QOS into counts as it reads its configuration.
        if "Relative" in self.plan.unusual:
            site.set_scheduler(HELD_BACK)
        self.allocate(self.plan.running)
        by_idle = collections.defaultdict(list)
        for node, idle in self.idle_gpus().items():
            by_idle[idle].append(node)
        self.allocate(
            Job("root", f"-p all -w {','.join(nodes)} --gres=gpu:{idle}")
            for idle, nodes in by_idle.items()
            if idle
        )
        assert not any(self.idle_gpus().values()), "the site is not full"
        self.submit(self.plan.queue)
        site.schedule(",bf_max_job_user=3,default_queue_depth=5")
        capture, before = self.capture("full"), site.running_gpus(users)
        metrics = capture.metrics()
        runnable = metrics.sum("hpc_gpu_runnable_devices")
        is_upper_bound = metrics.sum("hpc_gpu_exporter_gap_info", gap="limits", detail="node")
        # The room comes all at once, or small jobs would overtake and use up the limits.
        site.set_scheduler(HELD_BACK)
        site.cancel("--user=root")
        site.schedule()
        started = site.running_gpus(users) - before
        self.counts.update({"runnable GPUs": int(runnable), "GPUs started with room": started})
        if runnable < 0.95 * started or runnable > 1.05 * started and not is_upper_bound:
            text = f"we say {runnable:.0f}, Slurm starts {started} | {self.plan.describe()}"
            self.verdict.report("WRONG-RUNNABLE", text, capture)


class ClaimJudge(Judge):
    def judge(self):
        site, plan = self.site, self.plan
        reserve = "scontrol create reservation Flags=IGNORE_JOBS"
        self.shell(
            [
                f"{reserve} Reservation=course Start=now Duration=7-0 Users=alice,bob Nodes={plan.reserved_now}",
                (
                    f"{reserve} Start=now+2hours Duration=60 Users=root"
                    f" Nodes={','.join(set(plan.reserved_soon) - {plan.reserved_now})}"
                ),
            ]
        )
        if any("Relative" in partition.limits for partition in plan.partitions.values()):
            site.set_scheduler(HELD_BACK)
        self.allocate(plan.running)
        for turn, queue in enumerate(plan.queues):
            if turn:
                site.set_scheduler(HELD_BACK)
            running = [job_id for job_id, (state, _) in self.jobs().items() if state == "RUNNING"]
            assert running, "the site has started no job"
            queue = [Job(job.user, job.options.replace("{job}", running[0])) for job in queue]
            self.judge_round(self.submit(queue))

    def judge_round(self, jobs):
        self.counts["jobs"] += len(jobs)
        held_back = self.capture("held")
        # A trial is a new job, which the waiting ones would be ahead of. So they are held, and later cancelled.
        ids = ",".join(job_id for job_id, job in jobs.items() if "--hold" not in job.options)
        # scontrol exits with 1 if any of the jobs is over a limit, and yet holds or releases them all.
        self.site.attempt("scontrol", "hold", ids)
        assert self.held() == set(jobs), f"not held: {set(jobs) - self.held()}"
        self.site.set_scheduler(RUNNING)
        self.judge_changes(jobs, held_back)
        self.site.attempt("scontrol", "release", ids)
        assert not self.held() & set(ids.split(",")), f"still held: {self.held()}"
        self.site.settle()
        settled = self.judge_fits(jobs)
        self.judge_recall(jobs, held_back)
        self.site.run("scancel", "--state=PENDING")
        self.judge_changes(jobs, settled)
        # A settled site has little left, so some jobs end before the questions about what is free.
        ids = sorted(self.jobs())
        self.shell(
            [f"scancel --state=PENDING; scancel {' '.join(self.plan.dice.sample(ids, len(ids) // 2))}"]
        )
        self.shell(["end_trials"])
        free = self.capture("free")
        preempted = self.judge_free(free)
        self.judge_answers(self.capture("free") if preempted else free)

    def jobs(self):
        """The state and the nodes of each job and task in the queue."""
        rows = map(str.split, self.site.run("squeue", "-ah", "-o", "%i %T %N").splitlines())
        return {job_id: (state, "".join(nodes)) for job_id, state, *nodes in rows}

    def held(self):
        rows = map(str.split, self.site.run("squeue", "-ah", "-t", "PD", "-o", "%F %Q").splitlines())
        return {job_id for job_id, priority in rows if priority == "0"}

    def report(self, kind, text, job, capture, fails=True):
        settings = self.plan.describe(job.partitions, job.options)
        self.verdict.report(kind, f"{text} | {job} | {settings}", capture, fails)

    def judge_fits(self, jobs):
        """No job fits once Slurm has settled. Returns a capture of that moment."""
        # Slurm may look settled between two tasks of an array, or while it makes its plans anew.
        for last_look in (False, True):
            capture = self.capture("settled")
            rows, metrics = capture.pending(), capture.metrics()
            fitting = {job_id: row for job_id, row in rows.items() if row["cause"] == "fits"}
            causes = metrics.by("cause", "hpc_gpu_idle_wanted_cause_devices")
            if last_look or not (fitting or "fits" in causes):
                break
            self.site.settle()
        if (fitting or "fits" in causes) and self.is_backfill_stuck():
            self.verdict.report("stuck", f"backfill never reaches jobs {', '.join(fitting)}", capture, False)
            return capture
        self.counts.update(f"settled as {row['cause']}" for row in rows.values())
        for job_id, row in fitting.items():
            text = f"job {job_id} waits for {row['scheduler_reason'][:30]}, start {row['expected_start']}"
            self.report("FALSE-FITS", text, jobs[job_id], capture)
        if "fits" in causes and not fitting:
            self.verdict.report("FALSE-FITS", f"{causes['fits']:.0f} GPUs, in the metric only", capture)
        if sum(causes.values()) != metrics.sum("hpc_gpu_idle_wanted_devices"):
            self.verdict.report("WRONG-SUM", f"the causes {causes} are not all the wanted GPUs", capture)
        return capture

    def is_backfill_stuck(self):
        """Slurm 24.11 can spend every cycle on one job. It never settles then, and `fits` is the right alarm."""
        backfill = self.site.run("sdiag").split("Backfilling stats")[1]
        microseconds, tested, queued = (
            int(re.search(rf"{name}: +(\d+)", backfill)[1])
            for name in ("Mean cycle", "Last depth cycle", "Last queue length")
        )
        return tested < queued and microseconds > 500_000

    def judge_recall(self, jobs, held_back):
        """The jobs that have started should have fitted while the scheduler was held back."""
        rows = held_back.pending()
        now = self.site.run("squeue", "-ah", "-t", "all", "-o", "%F %N").splitlines()
        for job_id in sorted({row.split()[0] for row in now if len(row.split()) > 1} & jobs.keys(), key=int):
            self.counts["started"] += 1
            cause = rows[job_id]["cause"] if job_id in rows else "unlisted"
            if cause == "fits":
                self.counts["started with fits"] += 1
            else:
                self.report(
                    "missed", f"job {job_id} had {cause}, and started", jobs[job_id], held_back, False
                )

    def refusals(self, jobs):
        """Tries each job alone. Gives None if it starts, or else what Slurm says."""
        lines = [
            f"{command(job, f'{SALLOC} -J trial')} && {{ echo yes; end_trials; }} || echo no" for job in jobs
        ]
        answers = self.shell(lines).split()
        return [None if said == "yes" else self.refusal(job) for job, said in zip(jobs, answers, strict=True)]

    def refusal(self, job):
        """An immediate allocation gets one look and cannot wait for preemption, so the scheduler has the last word."""
        site = self.site
        result = site.attempt("sh", input=f"cd /tmp; {command(job, f'{SBATCH} -J trial')}")
        if result.returncode != 0:
            return f"refused: {' '.join(result.stderr.replace('sbatch: error:', '').split())[:80]}"
        site.settle()
        state, reason = site.run("squeue", "-ah", "-j", result.stdout.strip(), "-o", "%T %r").split(
            maxsplit=1
        )
        self.shell(["end_trials"])
        return f"waits for {reason.strip()[:30]}" if state == "PENDING" else None

    def judge_changes(self, jobs, capture):
        """Each certain change lets its job start."""
        trials = []
        for job_id, row in capture.pending().items():
            if job_id not in jobs or row["cause"] in ("fits", "held", "dependency", "begin_time"):
                continue
            task = re.sub(r"\[(\d+).*", r"\1", row["job_id"])
            change = json.loads(capture.ask("why", task, "--format=json").stdout or "{}").get("change")
            if change and change["certain"]:
                options = " ".join(change["options"])
                trials.append((job_id, options, jobs[job_id].without("--array").replace(options)))
        self.counts["certain changes"] += len(trials)
        for (job_id, options, _), refusal in zip(
            trials, self.refusals([job for *_, job in trials]), strict=True
        ):
            if refusal:
                self.report("FAILED-CHANGE", f"job {job_id} with {options} {refusal}", jobs[job_id], capture)

    def judge_answers(self, capture):
        """A job starts where `free --gpus` says yes, and on the nodes that it lists with no remark. Two of them are tried."""
        trials = []
        for _ in range(QUESTIONS_IN_A_ROUND):
            flags = self.plan.question()
            asked = [f"{flag}={value}" for flag, value in flags.items()]
            answer = capture.ask("free", "--format=json", *asked)
            self.counts["questions"] += 1
            if answer.returncode == 0:
                names = {"--gpus": "--gres=gpu:", "--cpus": "--cpus-per-task=", "--memory": "--mem="}
                options = " ".join(names.get(flag, f"{flag}=") + value for flag, value in flags.items())
                overview = json.loads(answer.stdout)
                assert overview["nodes"], f"free {asked} says yes and names no node"
                places = [
                    f"--nodelist={node['name']}"
                    for node in overview["nodes"]
                    if "--time" in flags or not node["free_until"]
                ]
                trials += [
                    Job("restd", f"{options} {place}") for place in {*places[:1], *places[-1:]} or {""}
                ]
        self.counts["nodes named by free"] += len(trials)
        for job, refusal in zip(trials, self.refusals(trials), strict=True):
            if refusal:
                self.report("FALSE-YES", refusal, job, capture)

    def default_job(self, name, in_use):
        """The one-GPU job that a free GPU promises room for, and whether its memory is the same for any size of job."""
        partition = self.plan.partitions[name]
        own = partition.settings
        job = Job(
            "root" if "RootOnly" in own else "restd",
            f"--partition={name} --account=staff --gres=gpu:1 --time=30",
        )
        if "gpu=0" not in partition.limits:
            job = job.replace("--qos=over")
        if "DefMemPerGPU" in own:
            # Slurm applies this default only from its second look at a job, and --immediate allows one.
            return job.replace(f"--mem-per-gpu={own['DefMemPerGPU']}"), False
        for settings in (own, self.plan.settings):
            if "DefMemPerCPU" in settings or "DefMemPerNode" in settings:
                return job, "DefMemPerNode" in settings
        # With no default at all, users pass --mem on a shared node, and where all its memory would need too many CPUs.
        return (job.replace("--mem=1G"), False) if in_use or "MaxMemPerCPU" in own else (job, True)

    def fill(self, jobs, idle):
        """Repeats each node's job, up to so many times. Gives the GPUs that each node gave, and the jobs just then."""
        lines = [
            " && ".join([command(job.replace(f"--nodelist={node}"), f"{SALLOC} -J trial")] * times)
            for node, (job, times) in jobs.items()
        ]
        self.shell(lines)
        left, running = self.idle_gpus(), self.jobs()
        self.shell(["end_trials"])
        return {node: idle[node] - left[node] for node in idle}, running

    def given(self, names, idle, in_use, qos=""):
        """As `fill`, with default jobs in these partitions, which share no node."""
        jobs, once = {}, {}
        for name in names:
            for node in self.plan.partitions[name].nodes:
                job, is_per_job = self.default_job(name, node in in_use)
                jobs[node] = job.replace(qos), idle[node]
                if is_per_job and idle[node]:
                    once[node] = job.replace(qos), 1
        # One job can take all the GPUs, so a default for each job has to be left only once.
        started = self.fill(once, idle)[0] if once else {}
        for node, (job, _) in once.items():
            jobs[node] = job.replace("--mem=1"), idle[node] * bool(started[node])
        return self.fill(jobs, idle)

    def judge_free(self, capture):
        """No more GPUs are free than Slurm gives, and no fewer unless the exporter says that it cannot tell.

        Returns the nodes on which a trial has preempted a job.
        """
        plan, metrics = self.plan, capture.metrics()
        before, idle = self.jobs(), self.idle_gpus()
        busy = self.site.run("sinfo", "-ahN", "-o", "%N %C").splitlines()
        in_use = {row.split()[0] for row in busy if " 0/" not in row}
        unsure = set(metrics.by("node", "hpc_gpu_node_stranded_devices", cause="unknown"))
        rows = json.loads(capture.ask("free", "--all", "--format=json").stdout)["partitions"]
        # A partition with MinNodes gives a one-GPU job several nodes, and so several GPUs.
        unsure |= {name for name, partition in plan.partitions.items() if "MinNodes" in partition.settings}
        # The cause of a node's stranded GPUs is that of its best partition, so each partition has its own doubts.
        unsure |= {row["name"] for row in rows if row.get("unmodelled")}
        most, disturbed, reported = collections.Counter(), set(), set()

        def free(family, **labels):
            """With an empty queue, a plan that Slurm still shows is in nobody's way."""
            return int(sum(metrics.sum(family, state=state, **labels) or 0 for state in ("free", "planned")))

        def compare(what, ours, slurms, nodes, names, detail=""):
            if disturbed & set(nodes):
                self.counts["free figures not compared, as a trial preempted"] += 1
                return
            self.counts.update({"free figures": 1, "GPUs said free": ours, "GPUs given": slurms})
            is_wrong = ours > slurms or ours < slurms and not unsure & {*nodes, *names}
            # What is wrong with a partition is not told again for its nodes.
            if is_wrong and not reported & set(names):
                reported.update(names if what in names else ())
                text = f"{what}: we say {ours}, Slurm gives {slurms} {detail}| {plan.describe(names)}"
                self.verdict.report("TOO-MANY-FREE" if ours > slurms else "TOO-FEW-FREE", text, capture)

        # The partitions of one letter share no node. Those that preempt come last.
        tiers = collections.defaultdict(list)
        for name, partition in plan.partitions.items():
            tiers[partition.settings.get("PriorityTier", "1"), name[-1]].append(name)
        for _, names in sorted(tiers.items()):
            given, now = self.given(names, idle, in_use)
            for job_id, (_, nodes) in before.items():
                if now.get(job_id) != before[job_id]:
                    disturbed.update(self.site.run("scontrol", "show", "hostnames", nodes).split())
            for name in names:
                partition = plan.partitions[name]
                own = collections.Counter({node: given[node] for node in partition.nodes})
                ours, most = free("hpc_gpu_partition_devices", partition=name), most | own
                compare(name, ours, own.total(), partition.nodes, [name], f"{dict(+own)} ")
                whole_nodes = {"EXCLUSIVE", "NODE"} & set(partition.settings.values())
                if re.search(r"GrpTRES=gres/gpu=[1-9]", partition.limits) and not whole_nodes:
                    headroom = metrics.sum("hpc_gpu_partition_headroom_devices", partition=name)
                    capped = sum(self.given([name], idle, in_use, "--qos=staff")[0].values())
                    if headroom is not None:
                        compare(
                            f"headroom of {name}", min(ours, int(headroom)), capped, partition.nodes, [name]
                        )
        for node in plan.nodes:
            names = [name for name, partition in plan.partitions.items() if node in partition.nodes]
            compare(node, free("hpc_gpu_node_devices", node=node), most[node], [node], names)
        self.site.run("scancel", "--state=PENDING")
        return disturbed
