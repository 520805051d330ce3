"""The exporter on a real Son of Grid Engine. The tests of a class share one cluster, and run in order."""

import collections
import json
import subprocess
import sys
import unittest

from support import EXPORTER, ROOT, Metrics, wait_for

SCRIPTS = ROOT / "tests/lab/gridengine"
sys.path.insert(0, str(SCRIPTS))
import workload
from workload import HOMES, Job, sh

ACCOUNTING = "/var/lib/gridengine/default/common/accounting"
REASONS = {"error": "other", "array_limit": "limit", "waiting": "resources", "start_time": "begin_time"}
SECRET = "s3cret-token"


def on(host, *command):
    """As an ordinary user. qconf is denied on `login`."""
    return [SCRIPTS / "run", "-u", "carol", *(["-h", host] if host != "master" else []), *command]


def exporter(*args, host="master", zone="UTC"):
    command = on(host, "env", f"TZ={zone}", "/home/hpc-gpu-exporter", *args)
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def figures(text):
    """Without what differs between two polls of one state."""
    varying = ("process_", "hpc_gpu_source_duration", "hpc_gpu_source_last")
    return [sample for sample in Metrics(text).samples if not sample[0].startswith(varying)]


class Server:
    def __init__(self, host):
        self.host, self.pid_file = host, f"/home/carol/{host}.pid"
        script = f'echo $$ >{self.pid_file}; exec /home/hpc-gpu-exporter "$@" 2>>/home/carol/{host}.log'
        flags = ["--web.listen-address=127.0.0.1:10077", f"--state-dir=/home/carol/state-{host}"]
        flags += ["--interval=1s", "--accounting.hold=0s", "--collector.users"]
        self.process = subprocess.Popen(on(host, "sh", "-c", script, "-", *flags))

    def scrape(self):
        get = r'exec 3<>/dev/tcp/127.0.0.1/10077 && printf "GET /metrics HTTP/1.0\r\n\r\n" >&3 && cat <&3'
        reply = subprocess.run(on(self.host, "bash", "-c", get), capture_output=True, text=True, check=False)
        assert self.process.poll() is None, (HOMES / f"carol/{self.host}.log").read_text()
        return Metrics(reply.stdout)

    def until(self, check):
        wait_for("the metrics", lambda: check(self.scrape()) or True, seconds=60)

    def kill(self):
        sh(f"kill -KILL $(cat {self.pid_file})", check=False)
        self.process.wait(60)


class GridEngine(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.servers = {}
        cls.addClassCleanup(lambda: [server.process.wait(60) for server in cls.servers.values()])
        cls.addClassCleanup(subprocess.run, [SCRIPTS / "down"], check=True)
        subprocess.run([SCRIPTS / "up"], check=True, stdout=subprocess.DEVNULL)
        workload.install(EXPORTER)
        for host in "master", "login":
            cls.servers[host] = Server(host)
            wait_for("a poll", lambda host=host: cls.servers[host].scrape().sum("hpc_gpu_devices"))
        cls.truth = workload.busy()

    def states(self, metrics, node):
        return metrics.by("state", "hpc_gpu_node_devices", node=node)

    def check_truth(self, metrics):
        for host, pools in self.truth["hosts"].items():
            for pool in pools.values():
                self.assertEqual(metrics.sum("hpc_gpu_node_devices", node=host), pool["total"], host)
                self.assertEqual(self.states(metrics, host)["allocated"], pool["used"], host)
        self.assertEqual(self.states(metrics, "gpu02"), {"allocated": 3, "reserved": 1})
        # A job with `-R y` waits for all of gpu03.
        self.assertEqual(self.states(metrics, "gpu03"), {"allocated": 6, "stranded": 2})
        self.assertEqual(self.states(metrics, "gpu04"), {"allocated": 3, "unavailable": 1})
        self.assertEqual(self.states(metrics, "gpu05"), {"allocated": 1, "unavailable": 3})
        pending = {REASONS.get(why, why): sum(gpus.values()) for why, gpus in self.truth["pending"].items()}
        # Only the disabled host and the lost one have gpu_job.
        pending["unavailable"] = self.truth["pending"]["waiting"]["gpu_job"]
        pending["resources"] -= pending["unavailable"]
        self.assertEqual(metrics.by("reason", "hpc_gpu_pending_devices"), pending)
        self.assertEqual(metrics.by("account", "hpc_gpu_account_allocated_devices"), {"vision": 1, "": 16})

    def test_1_figures_equal_what_was_submitted_with_and_without_qconf(self):
        self.assertIn(
            "denied",
            subprocess.run(on("login", "qconf", "-sc"), capture_output=True, text=True, check=False).stderr,
        )
        for host, server in self.servers.items():
            with self.subTest(host):
                self.check_truth(Metrics(exporter("metrics", host=host)))
                server.until(self.check_truth)

    def test_2_capture_replays_and_keeps_no_environment(self):
        job = Job("odd", f"-h -l gpu=1 -v TOKEN={SECRET},BYTES=$(printf 'a\\377\\001')")
        self.addCleanup(sh, f"qdel {job.id}")
        exporter("capture", "/home/carol/plain")
        exporter("capture", "--anonymize", "/home/carol/masked")
        live = exporter("metrics", "--no-accounting")
        self.assertEqual(Metrics(live).sum("hpc_gpu_pending_devices", reason="held"), 11)
        replayed = exporter("metrics", "--no-accounting", "--replay=/home/carol/plain")
        self.assertLessEqual(set(map(str, figures(live))), set(map(str, figures(replayed))))
        masked = Metrics(exporter("metrics", "--replay=/home/carol/masked"))
        self.assertEqual(masked.series("hpc_gpu_devices"), Metrics(live).series("hpc_gpu_devices"))
        for file in (HOMES / "carol/plain").iterdir():
            self.assertNotIn(SECRET.encode(), file.read_bytes(), file.name)

    def test_3_times_in_the_repeated_autumn_hour_stay_apart(self):
        # In Berlin, both of its ends read 02:30.
        reservation = str(workload.reserve("-l gpu=1 -q gpu.q@gpu03 -a 203510280030 -d 1:0:0"))
        metrics = Metrics(exporter("metrics", zone="Europe/Berlin"))
        for end, time in ("start", 2077144200), ("end", 2077147800):
            found = metrics.sum(f"hpc_gpu_reservation_{end}_timestamp_seconds", reservation=reservation)
            self.assertEqual(found, time)

    def test_4_counters_match_the_accounting_file_across_a_restart_and_a_rotation(self):
        workload.clear()
        short = [
            Job("spread", "-pe rr 3 -l gpu=1", "4 all", user="bob", request={"gpu": 1}),
            Job("fails", "-l gpu=2", "1 none 7", request={"gpu": 2}),
        ]
        workload.drain()
        self.servers["master"].until(lambda metrics: self.check_counters(metrics, short))
        self.servers["master"].kill()
        sh(f"mv {ACCOUNTING} {ACCOUNTING}.0")
        short.append(Job("unseen", "-pe mpi2 4 -l gpu=1", "1 all", request={"gpu": 1}))
        workload.drain()
        self.servers["master"] = Server("master")
        for host, server in self.servers.items():
            with self.subTest(host):
                server.until(lambda metrics: self.check_counters(metrics, short))

        runs = map(json.loads, exporter("jobs", "--format=json").splitlines())
        nodes = {int(run["job_id"]): (run["nodes"], run["nodes_basis"]) for run in runs}
        for job in short:
            self.assertEqual(nodes[job.id], (job.truth()["runs"][0]["nodes"], "exact"), job.name)

    def check_counters(self, metrics, short):
        """GPUs come from the submissions, and times from the file."""
        jobs = {job["job"]: job for job in self.truth["jobs"] + [job.truth() for job in short]}
        expected, ended = collections.Counter(), set()
        for line in sh(f"cat {ACCOUNTING}*").stdout.decode().splitlines():
            fields = line.split(":")
            if line.startswith("#") or fields[41] != "NONE" or fields[9] == "0":
                continue
            job = jobs[int(fields[5])]
            ended.add(job["job"])
            each = sum(job.get("request", {}).values())
            gpus = each * (1 if "gpu_job" in job["qsub"] else int(fields[34]))
            expected[job["user"]] += gpus * (int(fields[10]) - int(fields[9]))
        self.assertLessEqual({job for job in jobs if jobs[job]["runs"]}, ended)
        self.assertEqual(metrics.by("user", "hpc_gpu_user_finished_device_seconds_total"), dict(expected))
        self.assertEqual(metrics.sum("hpc_gpu_source_rejected_records_total"), 0)

    def test_5_changed_total_exclusive_job_and_full_host_show_at_once(self):
        sh("""{ qconf -sc; echo 'exclusive excl BOOL EXCL YES YES 0 0'; } >/run/c && qconf -Mc /run/c &&
              qconf -aattr exechost complex_values exclusive=true gpu01""")
        Job("alone", "-l gpu=1,excl -q gpu.q@gpu01").started()
        Job("all_slots", "-pe smp 16 -q gpu.q@gpu02").started()
        Job("part", "-l gpu=2.3 -q gpu.q@gpu03").started()
        sh("qconf -mattr exechost complex_values gpu=2 gpu03")
        sh("qconf -mattr exechost complex_values gpu_job=6 gpu04")

        def check(metrics):
            self.assertEqual(self.states(metrics, "gpu01"), {"allocated": 1, "stranded": 3})
            self.assertEqual(self.states(metrics, "gpu02"), {"stranded": 4})
            self.assertEqual(self.states(metrics, "gpu03"), {"allocated": 2})
            self.assertEqual(metrics.by("node", "hpc_gpu_node_oversubscribed_devices"), {"gpu03": 1})
            self.assertEqual(self.states(metrics, "gpu04"), {"free": 6})

        for host, server in self.servers.items():
            with self.subTest(host):
                server.until(check)

    def test_6_master_that_is_down_marks_the_sources_down_until_it_is_back(self):
        def sources_are(up):
            live = ("nodes", "jobs", "reservations")
            return lambda metrics: self.assertEqual(
                [metrics.sum("hpc_gpu_source_up", source=s) for s in live], [up] * 3
            )

        sh("qconf -km")
        self.servers["master"].until(sources_are(0))
        wait_for(
            "the master to start",
            lambda: sh("qconf -sh || sge_qmaster && qconf -sh", check=False).returncode == 0,
        )
        self.servers["master"].until(sources_are(1))


class Bills(unittest.TestCase):
    def setUp(self):
        self.addCleanup(subprocess.run, [SCRIPTS / "down"], check=True)
        subprocess.run([SCRIPTS / "up"], check=True, stdout=subprocess.DEVNULL)
        workload.install(EXPORTER)

    def await_records(self, count):
        workload.drain()
        wait_for(
            "the records", lambda: int(sh(f"grep -c '^[^#]' {ACCOUNTING}", check=False).stdout or 0) == count
        )

    def test_resources_named_after_a_model_with_and_without_the_cluster(self):
        sh("""{ qconf -sc; echo 'nvidia_v100 v100 INT <= YES JOB 0 0'; echo 'gpu_pascal gp BOOL == YES NO 0 0'; } >/run/c &&
              qconf -Mc /run/c && qconf -aattr exechost complex_values nvidia_v100=4 cpu01 &&
              qconf -aattr exechost complex_values gpu_pascal=true gpu01""")
        suspended = Job("suspended", "-l v100=2", "8 all").started()
        sh(f"qmod -sj {suspended.id} && sleep 5 && qmod -usj {suspended.id}")
        bare, flagged = Job("bare", "-l v100", "2 all"), Job("flagged", "-l gpu=1,gpu_pascal=1", "2 all")
        self.await_records(3)

        def gpus(*args, host="master"):
            """Each job's GPUs, or `None` if they are in doubt."""
            runs = map(json.loads, exporter("jobs", "--format=json", *args, host=host).splitlines())
            return {
                int(run["job_id"]): run["gpu_seconds"] and run["gpu_seconds"] / run["seconds"] for run in runs
            }

        submitted, alone = (
            {suspended.id: 2, bare.id: 1, flagged.id: 1},
            ["--bin-dir=/nonexistent", ACCOUNTING],
        )
        self.assertEqual(gpus(), submitted)
        self.assertEqual(gpus(host="login"), submitted)
        self.assertEqual(gpus(*alone, "--gridengine.resource=gpu,nvidia_v100"), submitted)
        self.assertEqual(gpus(*alone), {suspended.id: 2, bare.id: None, flagged.id: None})
        # The check of a record's times relies on ru_wallclock including suspension.
        fields = sh(f"grep :suspended: {ACCOUNTING}").stdout.decode().split(":")
        self.assertEqual(int(fields[13]), int(fields[10]) - int(fields[9]))

    def test_department_of_finished_and_running_jobs(self):
        lines = "name optics\\ntype DEPT\\nfshare 0\\noticket 0\\nentries alice\\n"
        sh(f"printf '{lines}' >/run/department && qconf -Au /run/department")
        Job("finished", "-l gpu=1", "2 all")
        self.await_records(1)
        running = Job("running", "-l gpu=2", "600 all").started()

        def departments():
            rows = json.loads(exporter("report", "--by=job,department", "--format=json"))["rows"]
            return {int(row["job"]): row["department"] for row in rows}

        wait_for("a second of the running job", lambda: len(departments()) == 2)
        self.assertEqual(departments(), {running.id - 1: "optics", running.id: "optics"})


def quota(*rules):
    """The commands that add a resource quota set, and that remove it."""
    text = "\n".join(["{", "name lab", "enabled true", *(f"limit {rule}" for rule in rules), "}"])
    return f"echo '{text}' >/run/quota && qconf -Arqs /run/quota", "qconf -drqs lab"


def setting(kind, key, value, name, usual="NONE"):
    """The commands that change a setting, and that change it back."""
    if "@" in name:
        return f"qconf -aattr {kind} {key} {value} {name}", f"qconf -purge {kind} {key} {name}"
    return f"qconf -rattr {kind} {key} {value} {name}", f"qconf -rattr {kind} {key} {usual} {name}"


class Claims(unittest.TestCase):
    """Grid Engine judges `free`: it is given a one-GPU job for each GPU, and starts as many as it can."""

    @classmethod
    def setUpClass(cls):
        cls.addClassCleanup(subprocess.run, [SCRIPTS / "down"], check=True)
        subprocess.run([SCRIPTS / "up"], check=True, stdout=subprocess.DEVNULL)
        workload.install(EXPORTER)
        sh("""printf 'group_name @rack\\nhostlist gpu01\\n' >/run/o && qconf -Ahgrp /run/o &&
              printf 'calendar_name soon\\nyear %s=off\\nweek NONE\\n' $(date -d '+3 days' +%d.%m.%Y) >/run/o &&
              qconf -Acal /run/o &&
              { qconf -sc; echo 'scratch sc MEMORY <= YES YES 10G 0'; echo 'whole wh BOOL EXCL YES YES 0 0'; } |
              sed 's/^h_vmem .*/h_vmem h_vmem MEMORY <= YES YES 4G 0/' >/run/o && qconf -Mc /run/o""")

    def change(self, do, undo):
        sh(do)
        self.addCleanup(sh, undo)

    def job(self, options):
        self.addCleanup(workload.drain)
        self.addCleanup(sh, "qdel -u '*'", check=False)
        return Job("judge", options, "600")

    def started(self, options, tasks=8):
        """The tasks that have started once the scheduler has started a later job, and so has passed them."""
        job = self.job(f"-t 1-{tasks} {options}")
        Job("later", "-p -1000 -q cpu.q", "0").started()
        rows = sh("qstat -u '*' -s r").stdout.decode().splitlines()
        return sum(row.split()[0] == str(job.id) for row in rows)

    def judge(self, queue, free, starts, gaps=(), options=""):
        metrics = Metrics(exporter("metrics", "--no-accounting"))
        self.assertEqual(
            metrics.sum("hpc_gpu_partition_devices", partition=queue, state="free", gpu_type="a100"), free
        )
        self.assertEqual(set(metrics.by("detail", "hpc_gpu_exporter_gap_info")), set(gaps))
        self.assertEqual(self.started(f"-l gpu=1,gpu_type=a100 -q {queue} {options}"), starts)

    def can_have(self, *flags):
        command = on("master", "/home/hpc-gpu-exporter", "free", "--gpus=1", *flags)
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def test_ordinary_site_keeps_its_free_gpus(self):
        self.change(*quota("hosts {*} to slots=$num_proc*8"))
        self.judge("short.q", free=8, starts=8)

    def test_queue_disabled_on_one_host(self):
        self.change("qmod -d short.q@gpu02", "qmod -e short.q@gpu02")
        self.judge("short.q", free=4, starts=4)

    def test_load_alarm_in_one_queue(self):
        self.change(*setting("queue", "load_thresholds", "np_load_avg=0", "short.q@gpu02"))
        self.judge("short.q", free=4, starts=4)

    def test_subordinated_queue(self):
        self.change(*setting("queue", "subordinate_list", "short.q=1", "gpu.q"))
        self.job("-q gpu.q@gpu01").started()
        self.judge("short.q", free=4, starts=4)

    def test_queue_with_few_slots(self):
        self.change(*setting("queue", "slots", "3", "short.q", usual="16"))
        self.job("-q short.q@gpu01").started()
        self.judge("short.q", free=5, starts=5)

    def test_queue_with_few_gpus(self):
        self.change(*setting("queue", "complex_values", "gpu=1", "short.q"))
        self.judge("short.q", free=0, starts=2, gaps=["complex_values"])

    def test_quota_on_the_slots_of_each_host(self):
        self.change(*quota("hosts {@rack} to slots=3"))
        self.job("-q gpu.q@gpu01").started()
        self.judge("short.q", free=6, starts=6)

    def test_quota_that_bars_a_queue_from_some_hosts(self):
        self.change(*quota("queues short.q hosts @rack to gpu=0"))
        self.judge("short.q", free=4, starts=4, gaps=["resource quotas"])

    def test_quota_that_is_used_up(self):
        self.change(*quota("to gpu=2"))
        self.job("-l gpu=2 -q gpu.q@gpu03").started()
        self.judge("gpu.q", free=0, starts=0, gaps=["resource quotas", "resource quota"])

    def test_quota_on_each_user_leaves_the_gpus_to_others(self):
        self.change(*quota("users {*} to gpu=3"))
        self.judge("short.q", free=8, starts=3, gaps=["resource quotas"])
        Job("other_user", "-l gpu=3 -q short.q", user="bob").started()

    def test_access_list(self):
        self.change(*setting("queue", "user_lists", "arusers", "short.q"))
        self.judge("short.q", free=8, starts=8, gaps=["access lists"])

    def test_default_memory(self):
        self.change(
            "qconf -aattr exechost complex_values h_vmem=9G gpu01",
            "qconf -dattr exechost complex_values h_vmem gpu01",
        )
        self.judge("short.q", free=6, starts=6)

    def test_other_consumable_with_a_default(self):
        self.change(
            "qconf -aattr exechost complex_values scratch=5G gpu01",
            "qconf -dattr exechost complex_values scratch gpu01",
        )
        self.judge("short.q", free=4, starts=4, gaps=["scratch"])

    def test_exclusive_complex_of_any_name(self):
        self.change(
            "qconf -aattr exechost complex_values whole=true gpu01",
            "qconf -dattr exechost complex_values whole gpu01",
        )
        self.job("-l whole -q gpu.q@gpu01").started()
        self.judge("short.q", free=4, starts=4)

    def test_calendar_that_closes_a_queue_soon(self):
        self.change(*setting("queue", "calendar", "soon", "short.q"))
        self.judge("short.q", free=0, starts=0, gaps=["calendar"], options="-l h_rt=200:0:0")

    def test_job_that_reserves_a_host(self):
        self.job("-l gpu=1,h_rt=1:0:0 -q gpu.q@gpu01").started()
        self.job("-R y -l gpu=4 -q gpu.q@@rack")
        self.judge("short.q", free=4, starts=4, gaps=["qsub -R y"], options="-p -500")

    def test_time_limit(self):
        self.change(*setting("queue", "h_rt", "1:0:0", "short.q", usual="INFINITY"))
        for time, starts in ("1:00:01", 0), ("1:00:00", 1):
            self.assertEqual(self.can_have("--partition=short.q", f"--time={time}"), bool(starts), time)
            self.assertEqual(self.started(f"-l gpu=1,h_rt={time} -q short.q", tasks=1), starts, time)
