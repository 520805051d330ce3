"""The exporter on a real PBS server. None is packaged, so this is run by hand: see pbs_server.py.

PBS_TEST_USERS='alice bob monitor' tests/live/run real_pbs
"""

import collections
import itertools
import json
import os
import pathlib
import random
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import unittest
import urllib.request

import pbs_server as pbs
from pbs_server import MONITOR, USERS, qmgr, submit
from support import Metrics, wait_for

SEEDS = range(*map(int, os.environ.get("SEEDS", "0 10").split()))

# Notes the time and its number of GPUs five times a second. After `hold` seconds it may release its other hosts.
JOB = """#!/bin/bash
gpus=$2 kept=$3 hold=$4
for ((tick = 0; tick < $5 * 5; tick++)); do
    echo "$EPOCHREALTIME $gpus" >>"$1/$PBS_JOBID.$$"
    if ((tick == hold * 5 && kept < gpus)); then
        until RELEASE -a; do sleep 1; done &
        gpus=$kept
    fi
    sleep 0.2
done
"""


class Case(unittest.TestCase):
    def setUp(self):
        pbs.prepare()
        pbs.clear()
        self.exporter = pbs.Exporter()
        self.addCleanup(shutil.rmtree, self.exporter.folder)
        self.hosts = collections.defaultdict(list)
        for name, vnode in pbs.vnodes().items():
            self.hosts[vnode["resources_available"]["host"]].append(name)

    def equip(self, host, gpus, cpus, memory_gb, **resources):
        """The host's first vnode stays empty if it has others."""
        for vnode in self.hosts[host]:
            is_empty = vnode == host and len(self.hosts[host]) > 1
            sizes = {"ngpus": gpus, "ncpus": cpus, "mem": f"{memory_gb}gb"}
            values = resources | ({} if is_empty else sizes)
            qmgr(f"set node {vnode} " + ",".join(f"resources_available.{k}='{v}'" for k, v in values.items()))

    def plain_site(self):
        pbs.create_queue("gpu")
        qmgr("set server default_queue=gpu")
        for host in self.hosts:
            self.equip(host, 8, 16, 64, gpu_type="a100")


class States(Case):
    def random_site(self, chance):
        """Gives each host's queue. The queues reach their nodes by `Qlist`, or have nodes of their own."""
        for name in ("listed", "own", "stopped"):
            defaults = {"default_chunk__ncpus": chance.choice([1, 2, 4])}
            defaults |= chance.choice([{}, {"default_chunk__mem": f"{chance.choice([8, 16])}gb"}])
            pbs.create_queue(name, **defaults, **({} if name == "own" else {"default_chunk__Qlist": name}))
        first, *others = self.hosts
        queues = {first: "own"} | {
            host: chance.choice(["listed"] * 6 + ["own", "stopped"]) for host in others
        }
        for host, queue in queues.items():
            sizes = chance.choice([2, 4, 8]), chance.choice([8, 12, 16]), chance.choice([48, 64, 128])
            self.equip(host, *sizes, gpu_type=chance.choice(["a100,cc80", "h100"]), Qlist=f"{queue},spare")
            qmgr(*(f"set node {vnode} queue=own" for vnode in self.hosts[host] if queue == "own"))
        qmgr("set queue stopped started=false")
        if chance.random() < 0.3:
            qmgr("set server restrict_res_to_release_on_suspend=ncpus")
        return queues

    def random_workload(self, chance, queues):
        listed = [host for host, queue in queues.items() if queue == "listed"]
        reservations = []
        for host in chance.sample(listed, min(2, len(listed))):
            place = chance.choice(["free", "free", "excl", "exclhost"])
            options = ["-l", f"select=1:ngpus=2:ncpus=2:host={host}", "-l", f"place={place}"]
            reservations.append(pbs.reserve(USERS[0], *options))
        if chance.random() < 0.4:
            reservations.append(pbs.reserve(USERS[-1], "--hosts", chance.choice(list(queues))))
        time.sleep(10)
        for name in (name.split(".")[0] for name in reservations if name[0] == "R"):
            if chance.random() < 0.6:
                pbs.run(
                    "qsub",
                    "-koe",
                    "-q",
                    name,
                    "-lselect=ngpus=1",
                    "--",
                    "/bin/sleep",
                    "999",
                    user=USERS[0],
                    check=False,
                )
        for _ in range(chance.randint(8, 16)):
            host = chance.choice(list(queues))
            chunk = f"ngpus={chance.choice([0, 1, 1, 1, 2, 3])}:ncpus={chance.choice([1, 2, 5, 7])}"
            chunk += chance.choice(["", "", ":mem=30gb"])
            select = chance.choice([f"1:{chunk}:host={host}"] * 3 + [f"2:{chunk}"])
            options = ["-q", queues[host], "-l", f"select={select}", "-l", "walltime=2:00:00"]
            options += ["-l", "place=" + chance.choice(["free"] * 6 + ["scatter", "excl", "exclhost"])]
            submit(chance.choice(USERS), *options, *chance.choice([[]] * 5 + [["-J", "1-3%2"]]))
        # Most of these wait, and become top jobs.
        for host in chance.sample(list(queues), 3):
            gpus = sum(pbs.vnodes()[name]["resources_available"].get("ngpus", 0) for name in self.hosts[host])
            submit(
                USERS[0],
                "-q",
                queues[host],
                "-l",
                f"select=ngpus={gpus}:host={host}",
                "-l",
                "walltime=2:00:00",
            )
        pbs.settle()
        running = [name for name, job in pbs.jobs().items() if job["job_state"] == "R"]
        for job in chance.sample(running, min(len(running), chance.randint(0, 2))):
            pbs.run("qsig", "-s", "suspend", job)
        for vnode in chance.sample(sorted(pbs.vnodes()), chance.randint(0, 2)):
            qmgr(f"set node {vnode} state=offline")
        pbs.settle()

    def test_one_gpu_jobs_start_on_exactly_the_free_and_planned_devices(self):
        seen = collections.Counter()
        for seed in SEEDS:
            with self.subTest(seed=seed):
                pbs.clear()
                chance = random.Random(seed)
                queues = self.random_site(chance)
                self.random_workload(chance, queues)
                metrics = self.exporter.metrics()
                self.assertEqual(metrics.sum("hpc_gpu_source_rejected_records_total"), 0)
                seen.update(metrics.by("state", "hpc_gpu_node_devices"))
                nodes = self.exporter.run("free", "--nodes").stdout + pbs.run("pbsnodes", "-avSj")
                claimed, probes = collections.Counter(), {}
                for host, queue in queues.items():
                    states = metrics.by("state", "hpc_gpu_node_devices", node=host)
                    claimed[host] = int(states.get("free", 0) + states.get("planned", 0))
                    options = ["-q", queue, "-l", f"select=ngpus=1:host={host}", "-l", "walltime=300"]
                    probes |= {submit(USERS[0], *options): host for _ in range(claimed[host] + 1)}
                pbs.settle()
                jobs = pbs.jobs()
                started = collections.Counter(
                    host for job, host in probes.items() if jobs[job]["job_state"] == "R"
                )
                self.assertEqual(dict(+claimed), dict(started), "\n" + nodes)
        print(f"\ndevices by state: {dict(seen)}")
        self.assertLessEqual(
            {"allocated", "unavailable", "reserved", "stranded", "planned", "free"}, set(seen)
        )


class Counters(Case):
    def serve_with_kills(self, chance, stop):
        """Kills the exporter at random moments until `stop` is set, and leaves the last one running."""
        flags = [
            f"--web.listen-address={self.address}",
            f"--state-dir={self.exporter.folder}",
            "--interval=1s",
        ]
        command = [
            self.exporter.path,
            *flags,
            "--accounting.hold=0s",
            "--collector.users",
            "--log.level=error",
        ]
        while True:
            self.process = subprocess.Popen(command, **pbs.as_user(MONITOR))
            if stop.wait(chance.uniform(2, 9)):
                return
            self.process.kill()
            self.process.wait()
            self.kills += 1

    def scrape(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return Metrics(opener.open(f"http://{self.address}/metrics").read().decode())
        except OSError as error:
            raise AssertionError(error) from error

    def test_counters_equal_the_jobs_own_clocks(self):
        chance, clocks = random.Random(SEEDS[0]), pathlib.Path(tempfile.mkdtemp(dir="/home"))
        self.addCleanup(shutil.rmtree, clocks)
        clocks.chmod(0o777)
        (clocks / "job").write_text(JOB.replace("RELEASE", shutil.which("pbs_release_nodes")))
        (clocks / "job").chmod(0o755)
        self.plain_site()
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.address, self.kills = f"127.0.0.1:{unused.getsockname()[1]}", 0
        began, stop = int(time.time()) + 1, threading.Event()
        time.sleep(2)
        killer = threading.Thread(target=self.serve_with_kills, args=(chance, stop))
        killer.start()
        self.addCleanup(lambda: (stop.set(), killer.join(), self.process.kill(), self.process.wait()))
        wait_for("the first poll", lambda: self.scrape().sum("hpc_gpu_source_up") == 4)

        def start(project, hosts=1, keeps_hosts=True, *options):
            each, seconds = chance.randint(1, 3), chance.randint(45, 70)
            options = ["-P", project, "-l", f"select={hosts}:ngpus={each}", "-l", "place=scatter", *options]
            arguments = [
                clocks,
                each * hosts,
                each * (hosts if keeps_hosts else 1),
                chance.randint(12, 20),
                seconds,
            ]
            job = submit(chance.choice(USERS), *options, command=[clocks / "job", *map(str, arguments)])
            projects[job.split(".")[0].removesuffix("[]")] = project
            return job

        projects = {}
        start("plain", 2)
        start("array", 1, True, "-J", "1-3")
        start("released", 3, False)
        start("newline", 1, True, "-A", "one\n01/01/2027 00:00:00;E;999.pbs;user=x\ntwo")
        rerun, suspended, deleted = start("rerun"), start("suspended"), start("deleted")
        both = start("released_and_rerun", 2, False)
        time.sleep(25)
        pbs.run("qrerun", rerun, both)
        pbs.run("qsig", "-s", "suspend", suspended)
        pbs.run("qdel", deleted)
        time.sleep(10)
        pbs.restart()
        time.sleep(15)
        pbs.run("qsig", "-s", "resume", suspended)
        wait_for("all jobs to end", lambda: not pbs.jobs(), seconds=300)
        stop.set()
        killer.join()

        own, slack = collections.Counter(), collections.Counter()
        for path in clocks.glob("[0-9]*"):
            project = projects[path.name.split(".")[0].split("[")[0]]
            ticks = [tuple(map(float, line.split())) for line in path.read_text().splitlines()]
            steps = [(later[0] - at, gpus) for (at, gpus), later in itertools.pairwise(ticks)]
            own[project] += sum(length * gpus for length, gpus in steps if length < 5)
            # The log has whole seconds, and includes the time that PBS takes to start and end a job.
            slack[project] += 4 * ticks[0][1]
        runs = len(list(clocks.glob("[0-9]*")))
        wait_for("every run", lambda: self.scrape().sum("hpc_gpu_finished_jobs_total") == runs)
        metrics = self.scrape()
        counted = metrics.by("account", "hpc_gpu_account_finished_device_seconds_total")
        print(f"\n{self.kills} kills;", {name: (counted.get(name), round(own[name], 1)) for name in own})
        self.assertEqual(set(counted), set(projects.values()))
        for project, seconds in own.items():
            self.assertAlmostEqual(counted[project], seconds, delta=slack[project], msg=project)
        self.assertEqual(
            metrics.by("outcome", "hpc_gpu_finished_jobs_total"),
            {"completed": runs - 3, "requeued": 2, "cancelled": 1},
        )

        # The server's runs and its files give the same figures, to the second.
        for files in ([], [str(pbs.HOME / "server_priv/accounting")]):
            listed = self.exporter.run("jobs", "--format=json", f"--since=@{began}", *files)
            sums = collections.Counter()
            for row in map(json.loads, listed.stdout.splitlines()):
                sums[row["account"]] += row["gpu_seconds"]
            self.assertEqual((listed.returncode, dict(sums)), (0, counted), listed.stderr)


class Privacy(Case):
    def test_hidden_jobs_are_down_for_a_user_and_seen_by_an_operator(self):
        self.plain_site()
        job = submit(USERS[0], "-l", "select=ngpus=3", "-v", "TOKEN=not-a-real-secret,DOT=.5")
        submit(USERS[0], "-l", "select=ngpus=2", "-h", "-J", "1-4")
        wait_for("the job", lambda: pbs.state(job) == "R")
        capture = self.exporter.folder / "capture"
        saved = self.exporter.run("capture", str(capture))
        self.assertEqual(saved.returncode, 0, saved.stderr)
        self.assertNotIn("secret", "".join(path.read_text() for path in capture.iterdir()) + saved.stderr)

        qmgr("set server query_other_jobs=false")
        metrics = self.exporter.metrics()
        self.assertEqual(metrics.sum("hpc_gpu_source_up", source="jobs"), 0)
        self.assertIsNone(metrics.sum("hpc_gpu_pending_devices"))
        self.assertEqual(metrics.sum("hpc_gpu_devices", state="allocated"), 3)
        self.assertIn("does not wait", self.exporter.run("why", job, user=USERS[0]).stdout)

        qmgr(f"set server operators={MONITOR}@*")
        self.assertEqual(self.exporter.metrics().by("reason", "hpc_gpu_pending_devices"), {"held": 8})
