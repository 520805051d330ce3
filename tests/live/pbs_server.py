"""Configures a PBS server that is already installed, and submits jobs to it. It deletes all jobs and queues.

Run as root on the server's host, with PBS's commands on PATH. The server needs four hosts or more, each with a MoM
of its own, a shared /home, and the ordinary users of PBS_TEST_USERS. The last of those runs the exporter.
"""

import json
import os
import pathlib
import pwd
import re
import shutil
import subprocess
import tempfile
import time

from support import EXPORTER, Metrics, wait_for

*USERS, MONITOR = os.environ["PBS_TEST_USERS"].split()
CONFIG = dict(re.findall(r"(\w+)=(.*)", pathlib.Path("/etc/pbs.conf").read_text()))
HOME = pathlib.Path(CONFIG["PBS_HOME"])


def as_user(name):
    """The arguments of `subprocess` that leave nothing of root's rights."""
    return {"user": name, "group": pwd.getpwnam(name).pw_gid, "extra_groups": [], "cwd": "/"}


def run(*command, user="root", check=True):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **as_user(user))
    assert done.returncode == 0 or not check, f"{command}: {done.stderr}"
    return done.stdout.strip()


def qmgr(*commands, check=True):
    for command in commands:
        run("qmgr", "-c", command, check=check)


def vnodes():
    return json.loads(run("pbsnodes", "-av", "-F", "json"))["nodes"]


def jobs():
    return json.loads(run("qstat", "-f", "-t", "-F", "json")).get("Jobs", {})


def state(job):
    return jobs().get(job, {}).get("job_state")


def submit(user, *options, command=("/bin/sleep", "3600")):
    return run("qsub", "-koe", *options, "--", *command, user=user)


def reserve(user, *options, delay=8):
    start = time.strftime("%Y%m%d%H%M.%S", time.localtime(time.time() + delay))
    return run("pbs_rsub", "-R", start, "-D", "3600", *options, user=user).split()[0]


def settle():
    """Returns once the scheduler has had several cycles in which no job changed."""
    last, same = None, 0
    while same < 3:
        qmgr("set server scheduling=true")
        time.sleep(1)
        now = {name: (job["job_state"], job["substate"]) for name, job in jobs().items()}
        last, same = now, same + 1 if now == last else 0


def clear():
    """Leaves no job, reservation or queue, and every vnode in service."""
    qmgr("set server scheduling=false")
    for reservation in re.findall(r"Resv ID: (\S+)", run("pbs_rstat", "-f")):
        run("pbs_rdel", reservation, check=False)

    def is_empty():
        names = run("qselect").split()
        run("qdel", "-Wforce", *names, check=False)
        return not names and not run("pbs_rstat")

    wait_for("an empty queue", is_empty)
    for name in vnodes():
        qmgr(f"unset node {name} queue", f"unset node {name} resources_available.Qlist", check=False)
        qmgr(f"set node {name} state-=offline")
    qmgr("unset server default_queue", "unset server restrict_res_to_release_on_suspend")
    qmgr(*(f"delete queue {name}" for name in re.findall(r"Queue: (\S+)", run("qstat", "-Qf"))))
    qmgr("set server scheduling=true", "set server query_other_jobs=true", "unset server operators")


def prepare():
    """Defines the resources, and lets the exporter's user read the log in the way that the manual gives."""
    kinds = {"ngpus": "long,flag=nh", "gpu_type": "string_array,flag=h", "Qlist": "string_array,flag=h"}
    qmgr(*(f"create resource {name} type={kind}" for name, kind in kinds.items()), check=False)
    qmgr("set server flatuid=true", "set server mailer=/bin/true", "set server backfill_depth=6")
    qmgr(f"set server managers={USERS[-1]}@*")
    path = HOME / "sched_priv/sched_config"
    text = re.sub(r"(?m)^strict_ordering:.*", "strict_ordering: true ALL", path.read_text())
    checked = "ncpus, mem, arch, host, vnode, ngpus, gpu_type, Qlist"
    path.write_text(re.sub(r"(?m)^resources:.*", f'resources: "{checked}"', text))
    run("kill", "-HUP", (HOME / "sched_priv/sched.lock").read_text().strip())
    run("setfacl", "-m", f"u:{MONITOR}:x", HOME / "server_priv")


def create_queue(name, **settings):
    qmgr(f"create queue {name} queue_type=execution,enabled=true,started=true")
    qmgr(*(f"set queue {name} {key.replace('__', '.')}={value}" for key, value in settings.items()))


def restart():
    run("qterm", "-t", "quick")
    start = [f"{CONFIG['PBS_EXEC']}/sbin/pbs_server"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    wait_for("the server to start", lambda: subprocess.run(start, check=False, **quiet).returncode == 0)
    wait_for("the nodes", lambda: not any("unknown" in node["state"] for node in vnodes().values()))


class Exporter:
    """A copy of the binary that the monitoring user may run, with a folder for its state."""

    def __init__(self):
        self.folder = pathlib.Path(tempfile.mkdtemp())
        shutil.chown(self.folder, MONITOR)
        self.folder.chmod(0o755)
        self.path = shutil.copy(EXPORTER, self.folder)

    def run(self, *arguments, user=MONITOR):
        command = [self.path, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False, **as_user(user))

    def metrics(self, *flags):
        return Metrics(self.run("metrics", "--no-accounting", *flags).stdout)
