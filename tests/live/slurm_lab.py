"""A real Slurm cluster, and processes beside it. SLURM_SUITE chooses the version."""

import collections
import json
import os
import pathlib
import re
import shutil
import subprocess
import tempfile
import urllib.parse

from monitoring import prometheus_command, scratch_folder
from support import EXPORTER, ROOT, Metrics, wait_for

SCRIPTS = ROOT / "tests/lab/slurm"
SUITE = os.environ.get("SLURM_SUITE", "trixie")
# What each scenario has in AccountingStorageTRES.
SCENARIOS = {"typed-tres": "typed", "untyped-tres": "untyped", "no-gpu-tres": "none", "private-data": "typed"}


class Lab:
    """Starts an empty cluster. `cleanup` is a test's addCleanup or addClassCleanup."""

    def __init__(self, cleanup, tres="typed", exporter=EXPORTER, site=""):
        self.cleanup = cleanup
        self.folder = pathlib.Path(os.environ.get("SLURM_LAB_DIR", "/var/tmp/slurm-lab")) / SUITE
        self.root = self.folder / "root"
        subprocess.run([SCRIPTS / "up", SUITE, tres, site], check=True, stdout=subprocess.DEVNULL)
        cleanup(subprocess.run, [SCRIPTS / "down", SUITE], check=True)
        self.init_pid = (self.folder / "init.pid").read_text().strip()
        self.version = int((self.root / "lab/version").read_text())  # such as 2411
        shutil.copy(exporter, self.root / "usr/local/bin/hpc-gpu-exporter")

    @classmethod
    def for_scenario(cls, cleanup, scenario):
        lab = cls(cleanup, SCENARIOS[scenario])
        if scenario == "private-data":
            lab.make_private()
        return lab

    def command(self, *args, user=None):
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"] if user else []
        home = ["env", f"HOME=/home/{user}"] if user else []
        return [SCRIPTS / "run", SUITE, *become, *home, *map(str, args)]

    def attempt(self, *args, user=None, **options):
        command = self.command(*args, user=user)
        return subprocess.run(command, check=False, capture_output=True, errors="replace", **options)

    def run(self, *args, user=None, **options):
        """Runs a command inside the cluster, as root by default, and returns its output."""
        result = self.attempt(*args, user=user, **options)
        assert result.returncode == 0, f"{args} exited {result.returncode}: {result.stderr}"
        return result.stdout

    def on_network(self, *args):
        """The command line that runs a program of this machine on the cluster's own loopback."""
        return ["nsenter", "--target", self.init_pid, "--net", *map(str, args)]

    def start_beside(self, *args):
        """Starts such a program, Prometheus for one, until the test ends."""
        process = subprocess.Popen(self.on_network(*args), stderr=subprocess.DEVNULL)
        self.cleanup(process.wait)
        self.cleanup(process.kill)
        return process

    def get(self, url):
        """The body at a URL on the cluster's loopback, or None if there is no good answer."""
        result = self.attempt("curl", "--silent", "--fail", "--globoff", "--max-time", "20", url)
        return result.stdout if result.returncode == 0 else None

    def submit(self, *options, user="alice", seconds=86400):
        """Submits a job that sleeps, and returns its id."""
        sbatch = ["sbatch", "--parsable", "--output=/dev/null", "--chdir=/tmp", *options]
        return self.run(*sbatch, "--wrap", f"sleep {seconds}", user=user).strip()

    def job_state(self, job):
        return self.run("squeue", "-a", "-h", "-t", "all", "-j", job, "-o", "%T").strip()

    def await_state(self, job, state):
        wait_for(f"job {job} to be {state}", lambda: self.job_state(job) == state)

    def load_workload(self):
        """Fills the cluster, waits for backfill, and returns the truth about what was submitted."""
        self.run("/opt/lab/workload")
        wait_for("backfill", lambda: "PLANNED" in self.run("scontrol", "show", "node", "plan2"))
        wait_for("a silent node", lambda: "NOT_RESPONDING" in self.run("scontrol", "show", "node", "noresp1"))
        return json.loads(subprocess.check_output(["python3", SCRIPTS / "truth.py", self.root, "monitor"]))

    def make_private(self):
        self.run("/opt/lab/make-private")
        wait_for("PrivateData", lambda: "jobs,reservations" in self.run("scontrol", "show", "config"))

    def backfill_cycles(self):
        return int(re.search(r"Backfilling stats.*?Total cycles: (\d+)", self.run("sdiag"), re.DOTALL)[1])

    def flood(self, nodes):
        """Sends more five-minute one-GPU jobs than fit to each node, from a new user. Returns how many start."""
        self.run("sacctmgr", "-i", "add", "user", "restd", "Account=chem")
        wait_for(
            "the new user",
            lambda: self.attempt("sbatch", "--test-only", "--wrap=:", user="restd").returncode == 0,
        )
        sbatch = "sbatch -Q -o /dev/null -D /tmp -t 5 --gres=gpu:1 --array=1-9 --wrap 'sleep 300'"
        commands = [
            f"{sbatch} -w {name} -p {partitions[0]}" for name, partitions in nodes.items() if partitions
        ]
        # Slurm refuses some of them at once, which is an answer too.
        self.attempt("sh", "-c", "\n".join(commands), user="restd")

        def started():
            return collections.Counter(
                self.run("squeue", "-ah", "-u", "restd", "-t", "R", "-o", "%N").split()
            )

        while True:
            before, cycles = started(), self.backfill_cycles()
            wait_for("backfill", lambda cycles=cycles: self.backfill_cycles() > cycles)
            if before and started() == before:
                return before

    def stop_daemon(self, name):
        pid = self.run("pgrep", "--oldest", "--exact", name).strip()
        self.run("kill", pid)
        wait_for(f"{name} to stop", lambda: self.attempt("kill", "-0", pid).returncode != 0)

    def start_daemon(self, *command):
        # Without pipes, which the daemon would keep open.
        subprocess.run(
            self.command(*command), check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def configure_database(self, setting):
        with (self.root / "etc/slurm/slurmdbd.conf").open("a") as config:
            print(setting, file=config)
        self.stop_daemon("slurmdbd")
        self.start_daemon("slurmdbd")
        wait_for("slurmdbd", lambda: self.attempt("sacct").returncode == 0)

    def start_prometheus(self, target):
        """Returns a function that gives the labels and value of each series of a query."""
        config = {"scrape_configs": [{"job_name": "gpus", "static_configs": [{"targets": [target]}]}]}
        self.start_beside(*prometheus_command(scratch_folder(self.cleanup), "127.0.0.1:9090", config))

        def query(text):
            body = self.get(f"http://127.0.0.1:9090/api/v1/query?query={urllib.parse.quote(text)}")
            found = json.loads(body)["data"]["result"] if body else []
            return [(series["metric"], float(series["value"][1])) for series in found]

        return query

    def json_lines(self, *args):
        lines = self.run("hpc-gpu-exporter", *args, "--format=json", user="monitor").splitlines()
        return [json.loads(line) for line in lines]

    def metrics(self, *flags, user="monitor"):
        """One poll, by the `metrics` command."""
        return Metrics(self.run("hpc-gpu-exporter", "metrics", *flags, user=user))

    def serve(self, *flags, port=10077, user="monitor"):
        return Exporter(self, flags, port, user)


class Exporter:
    """The exporter serving inside the cluster. It polls every second unless told otherwise."""

    def __init__(self, lab, flags, port, user):
        self.lab = lab
        self.address = f"127.0.0.1:{port}"
        self.pid_file = f"/lab/exporter-{port}.pid"
        self.output = tempfile.NamedTemporaryFile()  # noqa: SIM115, closed by the cleanup
        if not any(str(flag).startswith("--interval") for flag in flags):
            flags = [*flags, "--interval=1s"]
        (lab.root / self.pid_file[1:]).unlink(missing_ok=True)
        script = f'echo $$ >{self.pid_file}; exec hpc-gpu-exporter "$@"'
        command = lab.command(
            "sh", "-c", script, "-", "--web.listen-address", self.address, *flags, user=user
        )
        self.process = subprocess.Popen(command, stdout=self.output, stderr=self.output)
        lab.cleanup(self.output.close)
        lab.cleanup(self.stop, "KILL")
        listens = ("curl", "--silent", f"http://{self.address}/-/healthy")
        wait_for("the exporter", lambda: lab.attempt(*listens).returncode == 0 or self.has_exited())

    def has_exited(self):
        return self.process.poll() is not None

    def pid(self):
        """As the cluster's own processes see it."""
        return (self.lab.root / self.pid_file[1:]).read_text().strip()

    def log(self):
        return pathlib.Path(self.output.name).read_text()

    def scrape(self):
        text = wait_for(
            "a scrape", lambda: self.lab.get(f"http://{self.address}/metrics") or self.has_exited()
        )
        assert not self.has_exited(), f"the exporter exited: {self.log()}"
        return Metrics(text)

    def stop(self, signal="TERM"):
        if not self.has_exited():
            self.lab.attempt("kill", f"-{signal}", self.pid())
        return self.process.wait(60)
