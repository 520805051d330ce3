"""The exporter on a real Son of Grid Engine. The tests share one cluster, and run in order."""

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
        self.assertEqual(self.states(metrics, "gpu03"), {"allocated": 6, "free": 2})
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
