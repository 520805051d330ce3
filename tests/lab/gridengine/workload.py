#!/usr/bin/env python3
"""Puts work on the lab cluster, and says what is true of it.

    workload.py EXPORTER FOLDER     straight after `up`, records the test fixtures (three minutes)

The truth comes from the submissions below and from where each job itself found that it was placed
(job.sh), never from the output that it describes.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

RUN = Path(__file__).resolve().parent / "run"
HOMES = Path(os.environ.get("GE_LAB", "/tmp/gridengine-lab")) / "state/home"

# Mirrors configure() in `up`.
SCOPE = {"gpu": "slot", "gpu_job": "job"}
CAPACITY = {
    "gpu01": {"gpu": 4},
    "gpu02": {"gpu": 4},
    "gpu03": {"gpu": 8},
    "gpu04": {"gpu_job": 4},
    "gpu05": {"gpu_job": 4},
    "cpu01": {},
}


def sh(command, user="root", check=True):
    done = subprocess.run([RUN, "-u", user, "sh", "-c", command], capture_output=True, check=False)
    if check and done.returncode:
        raise RuntimeError(f"{command}: {(done.stdout + done.stderr).decode()}")
    return done


def wait_until(what, condition, seconds=120):
    deadline = time.time() + seconds
    while not condition():
        if time.time() > deadline:
            raise RuntimeError(f"timed out waiting until {what}\n" + sh("qstat -u '*'").stdout.decode())
        time.sleep(0.25)


def drain():
    wait_until("no job is left", lambda: not sh("qstat -u '*'").stdout)


class Job:
    def __init__(self, name, options, args="7200 all", user="alice", **facts):
        """facts: request (resource -> amount) and whatever else truth.json should say."""
        self.name, self.options, self.user, self.facts = name, options, user, facts
        out = sh(
            f"qsub -terse -o /dev/null -j y -N {shlex.quote(name)} {options} /home/job.sh {args}", user
        ).stdout.decode()
        self.id = int(out.split(".")[0])

    def placements(self):
        """task -> [(host, slots)], master host first."""
        found = {}
        for path in sorted((HOMES / self.user).glob(f"placed.{self.id}.*")):
            task = path.name.split(".")[2]
            rows = [line.split() for line in path.read_text().splitlines()]
            if rows:
                found[None if task == "undefined" else int(task)] = [(h, int(n)) for h, n in rows]
        return found

    def started(self, tasks=1):
        wait_until(f"{self.name} starts", lambda: len(self.placements()) >= tasks)
        return self

    def truth(self):
        runs = []
        for task, rows in self.placements().items():
            slots = Counter()
            for host, n in rows:
                slots[host] += n
            held = {}
            for resource, amount in self.facts.get("request", {}).items():
                held[resource] = {
                    "slot": {host: amount * n for host, n in slots.items()},
                    "host": {host: amount for host in slots},
                    "job": {rows[0][0]: amount},
                }[SCOPE[resource]]
            runs.append(
                {"task": task, "nodes": len(slots), "master": rows[0][0], "slots": slots, "held": held}
            )
        return {
            "job": self.id,
            "name": self.name,
            "user": self.user,
            "qsub": self.options,
            **self.facts,
            "runs": runs,
        }


def reserve(options):
    return int(sh(f"qrsub {options}", "alice").stdout.split()[3])


def later(hours):
    return time.strftime("%Y%m%d%H%M", time.gmtime(time.time() + hours * 3600))


def truth_now(jobs, **facts):
    jobs = [job.truth() for job in jobs]
    hosts = {
        host: {r: {"total": n, "used": 0, "unused": n} for r, n in pools.items()}
        for host, pools in CAPACITY.items()
    }
    pending = {}
    for job in jobs:
        for run in job["runs"]:
            for resource, by_host in run["held"].items():
                for host, amount in by_host.items():
                    if resource in hosts[host]:
                        hosts[host][resource]["used"] += amount
                        hosts[host][resource]["unused"] -= amount
        for reason, demand in job.get("pending", {}).items():
            pending.setdefault(reason, Counter()).update(demand)
    return {"scope": SCOPE, "hosts": hosts, "pending": pending, **facts, "jobs": jobs}


def history():
    """Jobs of every shape and outcome, all finished."""
    jobs = []

    def add(name, options, args="3 all", **facts):
        jobs.append(Job(name, options, args, **facts))
        return jobs[-1]

    one = {"gpu": 1}
    add("no_gpu", "-q cpu.q")
    add("serial", "-l gpu=1 -P vision -A grant7", request=one)
    add("shortcut", "-l g=2,h_rt=0:10:0", request={"gpu": 2}, user="bob")
    add("bare_name", "-l gpu", request=one)
    add("colon_in_request", "-l 'gpu=1,gpu_type=h100|a:b'", request=one)
    add("smp_per_job", "-pe smp 4 -l gpu_job=2", request={"gpu_job": 2})
    add("smp_fraction", "-pe smp 4 -l gpu=0.5", request={"gpu": 0.5})
    add("array", "-t 1-3 -l gpu=1", request=one, user="bob")
    drain()
    add("smp_per_slot", "-pe smp 4 -l gpu=1", request=one)
    add("fixed_tasks", "-pe mpi2 4 -l gpu=1", request=one)
    add("fixed_summary", "-pe mpi2_sum 4 -l gpu=1", request=one)
    add("per_job_two_hosts", "-pe rr 2 -q gpu.q@gpu04,gpu.q@gpu05 -l gpu_job=2", request={"gpu_job": 2})
    drain()
    add("rr_tasks", "-pe rr 3 -l gpu=1", request=one)
    add("rr_summary", "-pe rr_sum 3 -l gpu=1", request=one)
    add("rr_loose", "-pe rr_loose 3 -l gpu=1", "3 none", request=one)
    add("rr_one_slave_used", "-pe rr 3 -l gpu=1", "3 first", request=one)
    drain()
    add("fill_tasks", "-pe fill 10 -l gpu=1", request=one)
    drain()
    add("slot_range", "-pe 'mpi*' 2-6 -l gpu=2", request={"gpu": 2})
    drain()
    # The same request twice: one node on empty hosts, two when both are half taken.
    twin = "-pe fill_sum 4 -l gpu=1 -q gpu.q@gpu01,gpu.q@gpu02"
    add("fill_twin", twin, request=one)
    drain()
    victims = [
        add("deleted_running", f"-l gpu=2 -q gpu.q@{host}", "600", request={"gpu": 2}).started()
        for host in ("gpu01", "gpu02")
    ]
    add("fill_twin", twin, request=one).started()
    add("over_time", "-l gpu=1,h_rt=3 -q gpu.q@gpu03", "600", request=one)
    add("exit_7", "-l gpu=1 -q gpu.q@gpu03", "2 none 7", request=one)
    add("rescheduled", "-l gpu=1 -q gpu.q@gpu03", "2 none 99", request=one, attempts=2)
    never = add("deleted_pending", "-h -l gpu=1", request=one)
    broken = add("failed_to_start", "-l gpu=1 -q gpu.q@gpu03 -wd /no/such/dir", request=one)
    ar = reserve("-l gpu=1 -q gpu.q@gpu03 -d 600")
    add("in_reservation", f"-ar {ar} -l gpu=1", request=one, ar=ar).started()
    wait_until("the start fails", lambda: b"Eqw" in sh("qstat -u '*'").stdout)
    sh("qdel " + " ".join(str(job.id) for job in [*victims, never, broken]))
    drain()
    sh(f"qrdel {ar}")
    time.sleep(3)  # flush_time
    return {"scope": SCOPE, "jobs": [job.truth() for job in jobs]}


def busy():
    """Running, suspended and waiting jobs, reservations, disabled queues and a lost host."""
    one = {"gpu": 1}
    active = reserve("-N active -pe smp 2 -l gpu=1 -q gpu.q@gpu02 -d 48:0:0")
    future = reserve(f"-N future -l gpu=2 -q gpu.q@gpu03 -a {later(72)} -d 1:0:0")
    running = [
        Job("serial", "-l gpu=1 -q gpu.q@gpu01 -P vision", request=one),
        Job("other_queue", "-l g=1 -q short.q@gpu01", request=one, user="bob"),
        Job("two_hosts", "-pe mpi2 4 -l gpu=1 -q gpu.q@gpu01,gpu.q@gpu02", request=one),
        Job("in_reservation", f"-ar {active} -l gpu=1", request=one, ar=active),
        Job("smp_fraction", "-pe smp 4 -l gpu=0.5,gpu_type=h100", request={"gpu": 0.5}, user="bob"),
        Job('a&b<c>"', "-l gpu=1 -q gpu.q@gpu03", request=one),
        Job(
            "per_job_two_hosts",
            "-pe rr 2 -masterq gpu.q@gpu04 -q gpu.q@gpu04,gpu.q@gpu05 -l gpu_job=3",
            request={"gpu_job": 3},
        ),
        Job("on_lost_host", "-pe smp 4 -l gpu_job=1 -q gpu.q@gpu05", request={"gpu_job": 1}, user="bob"),
        Job("no_gpu", "-pe smp 2 -q cpu.q"),
        Job("suspended", "-l gpu=1 -q gpu.q@gpu03", request=one),
    ]
    for job in running:
        job.started()
    wait_until(
        "the job is suspended",
        lambda: b" s " in sh(f"qmod -sj {running[-1].id}; qstat -u '*' -s s", check=False).stdout,
    )
    broken = Job("error", "-l gpu=1 -q gpu.q@gpu03 -wd /no/such/dir", pending={"error": one})
    wait_until("the start fails", lambda: b"Eqw" in sh("qstat -u '*'").stdout)
    array = Job(
        "throttled_array",
        "-t 1-20:3 -tc 2 -l gpu=1 -q gpu.q@gpu03",
        user="bob",
        request=one,
        pending={"array_limit": {"gpu": 5}},
    ).started(2)
    part_held = Job(
        "part_held_array",
        "-t 1-6 -pe smp 2 -l gpu=2 -q gpu.q@gpu01",
        pending={"waiting": {"gpu": 16}, "held": {"gpu": 8}},
    )
    sh(f"qhold {part_held.id}.3-4")
    waiting = [
        Job("reserving", "-R y -l gpu=8,gpu_type=h100,h_rt=1:0:0", pending={"waiting": {"gpu": 8}}),
        Job("slot_range", "-pe 'mpi*' 6-12 -l gpu=2", user="bob", pending={"waiting": {"gpu": 12}}),
        Job("per_job", "-pe smp 8 -l gpu_job=4", pending={"waiting": {"gpu_job": 4}}),
        Job("held", "-h -l gpu=2", pending={"held": {"gpu": 2}}),
        Job("dependent", f"-hold_jid {running[0].id} -l gpu=1", pending={"dependency": one}),
        Job("deferred", f"-a {later(24)} -l gpu=1", user="bob", pending={"start_time": one}),
        Job("for_future_ar", f"-ar {future} -l gpu=2", ar=future, pending={"reservation": {"gpu": 2}}),
        Job("no_gpu_waiting", "-pe smp 16 -q cpu.q", pending={"waiting": {}}),
    ]
    sh("qmod -d gpu.q@gpu04 short.q@gpu02 && ip link set gpu05 down")
    wait_until("gpu05 is unknown", lambda: b"gpu05" in sh("qstat -f -qs u").stdout)
    return truth_now(
        running + [broken, array, part_held] + waiting,
        disabled_queues=["gpu.q@gpu04", "short.q@gpu02"],
        unreachable_hosts=["gpu05"],
        reservations=[
            {"ar": active, "active": True, "held": {"gpu": {"gpu02": 2}}, "idle": {"gpu": {"gpu02": 1}}},
            {"ar": future, "active": False, "held": {"gpu": {"gpu03": 2}}},
        ],
    )


def clear():
    """No waiting job starts meanwhile, and each running one gets its accounting record."""
    sh("qmod -d '*' && ip link set gpu05 up")
    wait_until("gpu05 is back", lambda: not sh("qstat -f -qs u -s r").stdout.count(b"@"))
    sh("qdel -u '*'", check=False)
    drain()
    sh("qmod -e '*'; qrdel -u '*'", check=False)


def variants():
    """Other places a site can put its GPU count, MIG as plain counters, and a default request."""
    sh("""{ qconf -sc; printf '%s\\n' 'gpu_queue gq INT <= YES YES 0 0' 'gpu_global gg INT <= YES YES 0 0' \\
          'gpu_default gd INT <= YES YES 1 0' 'mig_1g.10gb mig1 INT <= YES YES 0 0' \\
          'mig_3g.40gb mig3 INT <= YES YES 0 0'; } > /run/complexes && qconf -Mc /run/complexes &&
          qconf -aattr exechost complex_values gpu_default=2 gpu02 &&
          qconf -aattr exechost complex_values mig_1g.10gb=4 gpu03 &&
          qconf -aattr exechost complex_values mig_3g.40gb=1 gpu03 &&
          qconf -aattr exechost complex_values gpu_global=10 global &&
          qconf -aattr queue complex_values gpu_queue=2 gpu.q@gpu04 &&
          qconf -aattr queue complex_values gpu=1 short.q""")
    SCOPE.update(
        {r: "slot" for r in ("gpu_queue", "gpu_global", "gpu_default", "mig_1g.10gb", "mig_3g.40gb")}
    )
    CAPACITY["gpu02"]["gpu_default"] = 2
    CAPACITY["gpu03"].update({"mig_1g.10gb": 4, "mig_3g.40gb": 1})
    CAPACITY["gpu04"]["gpu_queue"] = 2
    jobs = [
        Job("queue_capped", "-l gpu=1 -q short.q@gpu01", request={"gpu": 1}),
        Job("by_default", "-q gpu.q@gpu02", request={"gpu_default": 1}),
        Job("mig_small", "-l mig1=3", request={"mig_1g.10gb": 3}),
        Job("mig_large", "-l mig_3g.40gb=1", request={"mig_3g.40gb": 1}),
        Job("queue_level", "-l gpu_queue=1", request={"gpu_queue": 1}),
        Job("global_level", "-l gpu_global=3 -q cpu.q", request={"gpu_global": 3}),
        Job("over_capacity", "-l gpu=4 -q gpu.q@gpu03", request={"gpu": 4}),
    ]
    for job in jobs:
        job.started()
    sh("qconf -mattr exechost complex_values gpu=3 gpu03")  # a device is taken out of service
    CAPACITY["gpu03"]["gpu"] = 3
    # A load sensor that reports fewer devices than the bookkeeping has left.
    (HOMES / "sensor").write_text(
        '#!/bin/sh\nwhile read -r line && [ "$line" != quit ]; do '
        "printf 'begin\\ngpu02:gpu:1\\nend\\n'; done\n"
    )
    sh(
        "chmod +x /home/sensor && echo load_sensor /home/sensor >> /run/gridengine/gpu02 && "
        "qconf -Mconf /run/gridengine/gpu02"
    )
    wait_until("the sensor reports", lambda: b"hl:gpu=" in sh("qhost -F gpu -h gpu02").stdout)
    return truth_now(
        jobs,
        cluster={"gpu_global": {"total": 10, "used": 3}},
        load_sensor={"gpu02": {"gpu": 1}},
        queue_limits={"short.q": {"gpu": 1}, "gpu.q@gpu04": {"gpu_queue": 2}},
    )


def install(exporter):
    """Returns its path inside the cluster."""
    shutil.copy(exporter, HOMES / "hpc-gpu-exporter")
    return "/home/hpc-gpu-exporter"


def record(exporter, folder):
    exporter = install(exporter)
    for scenario in history, busy, variants:
        truth, name = scenario(), scenario.__name__
        sh(f"{exporter} capture /home/carol/{name}" + " --no-accounting" * (name == "variants"), "carol")
        shutil.rmtree(folder / name, ignore_errors=True)
        shutil.copytree(HOMES / "carol" / name, folder / name)
        (folder / name / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")
        clear()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    record(Path(sys.argv[1]), Path(sys.argv[2]))
