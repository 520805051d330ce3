"""Records the demo on a real Slurm:  SLURM_SUITE=forky python3 tests/live/record_demo.py demo

Slurm's clock is set back with libfaketime, and stepped through two months. So the node events, the reservations
and the jobs that still run or wait are Slurm's own. The finished jobs and their steps are written into its database.
Like the live tests, this needs root on Debian, and `cargo build`.
"""

import contextlib
import functools
import json
import pathlib
import shutil
import sys
import time

import demo_workload as demo
from demo_workload import DAY, HOUR
from slurm_lab import Lab
from support import apt_install, wait_for

CLUSTER = "campus"
# From slurm.h.
STATES = {"COMPLETED": 3, "CANCELLED": 4, "FAILED": 5, "TIMEOUT": 6, "PREEMPTED": 8, "OUT_OF_MEMORY": 11}
RESOURCES = 3
BATCH_STEP = -5
# The seconds after the last submission at which the capture is made.
CAPTURED = 131
FIRST_JOB = 410_001
BILLING = {"a100": 16, "h100": 40, "l40s": 10, "1g.10gb": 3, "3g.40gb": 8}
SETTINGS = {
    "ClusterName": CLUSTER,
    "StateSaveLocation": "/lab/campus",
    "SlurmdTimeout": "0",
    # A step of the clock looks like a reboot.
    "ReturnToService": "2",
    "GresTypes": "gpu",
    "JobAcctGatherType": "jobacct_gather/linux",
    "DefMemPerCPU": demo.MIB_A_CPU,
    "MinJobAge": "2",
    "SuspendTime": 365 * DAY,
    "AccountingStorageTRES": ",".join(["gres/gpu", *(f"gres/gpu:{name}" for name in demo.DEMAND)]),
}
FAKED = ["env", "LD_PRELOAD=/lab/faketime.so", "FAKETIME_TIMESTAMP_FILE=/lab/clock"]
FAKED += ["FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"]
# Jobs that wait for something other than GPUs, and those that they wait for. {last} is the job before.
EXTRAS = [
    (-26 * HOUR, "climate2", "-p gpu --gres=gpu:a100:4 -c48 -t 24:00:00 --hold"),
    (-9 * HOUR, "astro3", "-p viz -c64 -t 24:00:00 -w gpu-l05"),
    (-8 * HOUR, "robotics3", "-p viz --gres=gpu:l40s:1 -c8 --mem=480G -t 24:00:00 -w gpu-l06"),
    (-7 * HOUR, "robotics3", "-p viz --gres=gpu:l40s:2 -c16 -t 4:00:00 --dependency=afterok:{last}"),
    (-4 * HOUR, "vision2", "-p viz --gres=gpu:l40s:2 -c8 -t 8:00:00 --reservation=ml-course"),
    (-3 * HOUR, "genomics3", "-p viz --gres=gpu:l40s:1 -c8 -t 8:00:00 -q sweep --array=1-12"),
    (-2 * HOUR, "radiology3", "-p mig --gres=gpu:1g.10gb:1 -c4 -t 4:00:00 --array=1-8%2"),
    (-90 * 60, "radiology2", "-p viz --gres=gpu:l40s:2 -c16 -t 4:00:00 -w gpu-l05"),
    (-40 * 60, "robotics1", "-p viz --gres=gpu:l40s:1 -c8 --mem=64G -t 4:00:00 -w gpu-l06"),
]


class Campus:
    def __init__(self, lab):
        self.lab, self.clock, self.last = lab, demo.CLOCK, None
        self.jobs = demo.history()
        self.finished = [job for job in self.jobs if job.start is not None and job.start + job.seconds < 600]

    def sql(self, statements):
        return self.lab.run("mariadb", "-N", "slurm_acct_db", input=statements).split()

    def set_clock(self, moment):
        draft = self.lab.root / "lab/clock.new"
        draft.write_text(f"{self.clock + moment - int(time.time()):+}\n")
        draft.replace(draft.with_name("clock"))

    def configure(self):
        etc = self.lab.root / "etc/slurm"
        replaced = (*SETTINGS, "NodeName", "PartitionName")
        lines = [
            line for line in (etc / "slurm.conf").read_text().splitlines() if not line.startswith(replaced)
        ]
        lines += [f"{name}={value}" for name, value in SETTINGS.items()]
        lines.append(f"FirstJobId={FIRST_JOB + len(self.finished)}")
        devices = []
        for port, (node, (_, gpus)) in enumerate(demo.NODES.items(), 18001):
            gres = ",".join(f"gpu:{name}:{count}" for name, count in gpus.items())
            size = f"Sockets=2 CoresPerSocket={demo.CPUS // 2} RealMemory={demo.MEMORY_MIB}"
            lines.append(f"NodeName={node} NodeAddr=127.0.0.1 Port={port} {size} Gres={gres}")
            types = [name for name, count in gpus.items() for _ in range(count)]
            devices += [f"NodeName={node} Name=gpu Type={t} File=/dev/nvidia{i}" for i, t in enumerate(types)]
        weights = ",".join(f"GRES/gpu:{name}={weight}" for name, weight in BILLING.items())
        for name, hours in demo.LONGEST_HOURS.items():
            nodes = ",".join(node for node, (partition, _) in demo.NODES.items() if partition == name)
            lines.append(
                f"PartitionName={name} Nodes={nodes} MaxTime={hours}:00:00 DefaultTime=4:00:00 DefCpuPerGPU=4"
                f" TRESBillingWeights={weights} Default={'YES' if name == 'gpu' else 'NO'}"
            )
        (etc / "slurm.conf").write_text("\n".join(lines) + "\n")
        (etc / "gres.conf").write_text("\n".join(devices) + "\n")

    def start(self):
        lab = self.lab
        lab.stop_daemon("slurmctld")
        lab.run("sh", "-c", "kill $(cat /lab/slurmd-*.pid)")
        self.configure()
        script = [
            "install -d -o slurm /lab/campus",
            "rm -f /lab/slurmctld.pid /lab/log/slurmctld.log",
            "[ -e /dev/nvidia8 ] || mknod /dev/nvidia8 c 195 8",
            f"sacctmgr -i add cluster {CLUSTER}",
            "sacctmgr -i add qos sweep MaxTRESPerUser=gres/gpu=2",
            "sacctmgr -i add qos scavenger",
        ]
        add_account = (
            f"sacctmgr -i add account Cluster={CLUSTER} QOS=normal,scavenger,sweep DefaultQOS=normal"
        )
        for department, accounts in demo.DEPARTMENTS.items():
            script.append(f"{add_account} Name={department}")
            script.append(f"{add_account} Name={','.join(accounts)} Parent={department}")
        for user, account in demo.USERS.items():
            script.append(f"id {user} || useradd {user}")
            script.append(f"sacctmgr -i add user {user} Account={account} Cluster={CLUSTER}")
        lab.run("sh", "-ec", "\n".join(script))

        apt_install("libfaketime")
        [library] = pathlib.Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        shutil.copy(library, lab.root / "lab/faketime.so")
        self.set_clock(demo.BEGINNING)
        # Started as root, it would make shared memory for libfaketime that its children cannot open.
        lab.start_daemon("runuser", "-u", "slurm", "--", *FAKED, "/usr/sbin/slurmctld", "-i")
        for node in demo.NODES:
            lab.run("mkdir", "-p", f"/lab/spool/{node}")
            lab.start_daemon(*FAKED, "slurmd", "-N", node)
        wait_for("the nodes", lambda: lab.run("sinfo", "-h", "-o", "%T").split() == ["idle"])

    def scontrol(self, *words):
        self.lab.run("scontrol", *words)

    def reserve(self, name, nodes, start, end, *options):
        begin = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(self.clock + start))
        period = (f"StartTime={begin}", f"Duration={(end - start) // 60}")
        self.scontrol("create", f"ReservationName={name}", f"Nodes={','.join(nodes)}", *period, *options)

    def submit(self, user, options):
        words = options.format(last=self.last).split()
        self.last = self.lab.submit("-J", "train", *words, user=user, seconds=30 * DAY)
        return self.last

    def submit_generated(self, job):
        each = job.count // job.node_count
        options = f"-p {demo.PARTITIONS[job.gpu_type]} -N{job.node_count} --gres=gpu:{job.gpu_type}:{each}"
        options += f" -c{job.cpus // job.node_count} -t {job.limit_hours}:00:00 -q {job.qos}"
        if job.start is None:
            self.submit(job.user, options)
        else:
            number = self.submit(job.user, f"{options} -w {','.join(job.nodes)}")
            self.lab.await_state(number, "RUNNING")
            self.eligible[number] = job.submit

    def play(self):
        """What runs goes first, so that what waits finds the GPUs taken."""
        self.eligible, do = {}, functools.partial
        past, course = demo.MAINTENANCE, demo.COURSE
        maintenance = ("Users=root", "Flags=MAINT,IGNORE_JOBS")
        upgrade = 9 * DAY - self.clock % DAY + 8 * HOUR
        steps = [
            (past.start - DAY, do(self.reserve, past.reason, *past[:3], *maintenance)),
            (-6 * DAY, do(self.reserve, course.reason, *course[:3], "Accounts=vision")),
            (-5 * DAY, do(self.reserve, "upgrade", demo.NODES, upgrade, upgrade + 8 * HOUR, *maintenance)),
        ]
        for outage in demo.OUTAGES:
            update = do(self.scontrol, "update", f"NodeName={','.join(outage.nodes)}")
            reason = [f"Reason={outage.reason}"] if outage.reason else []
            steps.append((outage.start, do(update, f"State={outage.state}", *reason)))
            steps += [(outage.end, do(update, "State=RESUME"))] if outage.end < 0 else []
        unfinished = [job for job in self.jobs if job not in self.finished]
        steps += [(job.start, do(self.submit_generated, job)) for job in unfinished if job.start is not None]
        later = [(job.submit, do(self.submit_generated, job)) for job in unfinished if job.start is None]
        later += [(moment, do(self.submit, user, options)) for moment, user, options in EXTRAS]
        for part in (steps, later):
            for moment, step in sorted(part, key=lambda step: step[0]):
                self.set_clock(moment)
                step()
                # Slurm acts once a second, and must do so before the clock moves on.
                time.sleep(0 if step.func == self.submit_generated else 6 if step.func == self.submit else 3)
        self.set_clock(CAPTURED - 20)

    def write_finished_jobs(self):
        def table(query):
            words = self.sql(query)
            return dict(zip(words[::2], words[1::2], strict=True))

        tres = table("select name, id from tres_table where type = 'gres'")
        associations = table(f"select user, id_assoc from {CLUSTER}_assoc_table where user != ''")
        qos = table("select name, id from qos_table")
        statements = ["set sql_mode = ''"]
        for number, job in enumerate(self.finished, FIRST_JOB):
            held = f"1={job.cpus},2={job.cpus * demo.MIB_A_CPU},4={job.node_count}"
            held += f",5={job.count * BILLING[job.gpu_type]}"
            held += f",{tres['gpu']}={job.count},{tres['gpu:' + job.gpu_type]}={job.count}"
            row = {
                "job_db_inx": number,
                "id_job": number,
                "id_assoc": associations[job.user],
                "id_qos": qos[job.qos],
                "account": demo.USERS[job.user],
                "partition": demo.PARTITIONS[job.gpu_type],
                "state": STATES[job.outcome],
                "state_reason_prev": RESOURCES if job.start - job.submit > 30 else 0,
                "time_submit": self.clock + job.submit,
                "time_eligible": self.clock + job.submit,
                "time_start": self.clock + job.start,
                "time_end": self.clock + min(job.start + job.seconds, -60),
                "nodelist": ",".join(job.nodes),
                "nodes_alloc": job.node_count,
                "tres_alloc": held,
                "tres_req": held,
            }
            usage = (
                f"{tres['gpumem']}={job.count * job.mib << 20},{tres['gpuutil']}={job.count * job.percent}"
            )
            step = {name: row[name] for name in ("job_db_inx", "state", "time_start", "time_end", "nodelist")}
            # The script does the work of a job on one node, and `srun` that of a larger one.
            step |= {"id_step": BATCH_STEP if job.node_count == 1 else 0, "tres_usage_in_tot": usage}
            for name, record in (("job", row), ("step", step)):
                values = ", ".join(f"`{column}` = '{value}'" for column, value in record.items())
                statements.append(f"insert into {CLUSTER}_{name}_table set {values}")
        for number, moment in self.eligible.items():
            times = f"time_submit = {self.clock + moment}, time_eligible = {self.clock + moment}"
            statements.append(f"update {CLUSTER}_job_table set {times} where id_job = {number}")
        self.sql(";\n".join(statements))

    def settle(self):
        def has_settled():
            reasons = self.lab.run("squeue", "-h", "-t", "PD", "-o", "%r").split()
            return "None" not in reasons and "DBD Agent queue size: 0" in self.lab.run("sdiag")

        time.sleep(15)
        wait_for("the scheduler and its database", has_settled)

    def capture(self, folder):
        """A capture asks for the last day and the last jobs, so two wrappers make it ask for all."""
        since = f"uts{self.clock + demo.BEGINNING - DAY}"
        for command, option in (("sacct", "--starttime"), ("sacctmgr", "Start")):
            wrapper = self.lab.root / "usr/local/bin" / command
            rewrite = f'"${{@/#{option}=*/{option}={since}}}"'
            wrapper.write_text(
                f'#!/bin/bash\nset -- "${{@/#--jobs=*/{option}=}}"\nexec /usr/bin/{command} {rewrite}\n'
            )
            wrapper.chmod(0o755)
            self.lab.cleanup(wrapper.unlink)
        self.lab.run(
            *FAKED, "hpc-gpu-exporter", "capture", "--collector.jobs", "/lab/capture", user="monitor"
        )
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.lab.root / "lab/capture", folder)
        # The binary stays small without the jobs' own rows among the steps, and with a short separator.
        rows = (folder / "steps.txt").read_text().splitlines(keepends=True)
        (folder / "steps.txt").write_text("".join(row for row in rows if "gres/gpumem" in row))
        separator = json.loads((folder / "capture.json").read_text())["separator"]
        for path in folder.iterdir():
            text = path.read_text()
            assert "~" not in text.replace(separator, "") or separator not in text, path
            path.write_text(text.replace(separator, "~"))


with contextlib.ExitStack() as stack:
    campus = Campus(Lab(stack.callback))
    campus.start()
    campus.play()
    campus.settle()
    campus.write_finished_jobs()
    campus.capture(pathlib.Path(sys.argv[1]))
