"""Writes what Grid Engine's commands would print for the cluster of slurm_cluster.py."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from measure import ROOT
from slurm_cluster import (
    CARDS,
    GPUS_A_NODE,
    PENDING_JOBS,
    RUNNING_JOBS,
    TIME,
    WIDE_PARTITIONS,
    Cluster,
    Rack,
    write_lines,
)

STAND_IN = """#!/bin/sh
cd "${0%/*}"
case ${0##*/}:$* in
qhost:*) cat qhost.txt ;;
qrstat:*) echo '<qrstat></qrstat>' ;;
qstat:-help) cat version.txt ;;
qstat:-j*) cat qstat-details.txt ;;
qstat:*) printf . >>polls; cat qstat.txt ;;
qconf:-sc) cat qconf-complexes.txt ;;
qconf:-se*) cat qconf-hosts.txt ;;
qconf:-spl) cat qconf-pe-names.txt ;;
qconf:-sp*) cat qconf-pes.txt ;;
esac
"""


class GridEngine:
    def __init__(self, scale: int) -> None:
        self.cluster = cluster = Cluster(scale)
        self.hosts = [(rack, name, cluster.chance.randint(1, GPUS_A_NODE)) for rack, name in cluster.hosts()]
        assert len(self.hosts) == RUNNING_JOBS * scale, "each host runs one job"
        self.jobs = (RUNNING_JOBS + PENDING_JOBS) * scale

    def model(self, rack: Rack) -> str:
        return CARDS[rack.number % len(CARDS)]

    def totals(self) -> Iterator[str]:
        for rack, name, _ in self.hosts:
            yield f"hostname {name}\ncomplex_values slots=64,gpu={GPUS_A_NODE},gpu_type={self.model(rack)}"

    def qhost(self) -> Iterator[str]:
        yield "<qhost>"
        for rack, name, used in self.hosts:
            yield f"<host name='{name}'>"
            values = [("arch", "hl", "lx-amd64"), ("load_avg", "hl", "2.25"), ("slots", "hc", "63.000000")]
            values += [("gpu", "hc", f"{GPUS_A_NODE - used}.000000"), ("gpu_type", "hf", self.model(rack))]
            for key, dominance, value in values:
                yield f"<resourcevalue name='{key}' dominance='{dominance}'>{value}</resourcevalue>"
            for queue in (rack.partition, *WIDE_PARTITIONS):
                slots = {
                    "slots_used": int(queue == rack.partition),
                    "slots": 64,
                    "slots_resv": 0,
                    "state_string": "",
                }
                fields = "".join(
                    f"<queuevalue name='{key}'>{value}</queuevalue>" for key, value in slots.items()
                )
                yield f"<queue name='{queue}'>{fields}</queue>"
            yield "</host>"
        yield "</qhost>"

    def job(self, number: int, state: str, user: str, requests: dict[str, object], more: str) -> str:
        asked = "".join(
            f'<hard_request name="{key}">{value}</hard_request>' for key, value in requests.items()
        )
        return (
            f"<job_list><JB_job_number>{number}</JB_job_number><JB_owner>{user}</JB_owner><state>{state}</state>"
            f"<JB_submission_time>2025-06-15T15:{number // 60 % 60:02}:{number % 60:02}</JB_submission_time>"
            f"<slots>1</slots>{asked}{more}</job_list>"
        )

    def qstat(self) -> Iterator[str]:
        cluster, chance = self.cluster, self.cluster.chance
        yield "<job_info><queue_info>"
        for number, (rack, name, used) in enumerate(self.hosts, 1):
            for queue in (rack.partition, *WIDE_PARTITIONS):
                yield f"<Queue-List><name>{queue}@{name}</name><slots_resv>0</slots_resv>"
                yield f'<resource name="gpu" type="hc">{GPUS_A_NODE - used}</resource>'
                if queue == rack.partition:
                    yield self.job(number, "r", cluster.owner().split("|")[0], {"gpu": used}, "")
                yield "</Queue-List>"
        yield "</queue_info><job_info>"
        for first in range(len(self.hosts) + 1, self.jobs + 1, 6):
            rack, user = chance.choice(cluster.racks), cluster.owner().split("|")[0]
            requests: dict[str, object] = {
                "gpu": chance.choice([1, 1, 2, 4, 8]),
                "h_rt": chance.choice([1, 8, 48]) * 3600,
            }
            requests |= chance.choice([{}, {"gpu_type": self.model(rack)}])
            queue = f"<hard_req_queue>{chance.choice([rack.partition, *WIDE_PARTITIONS])}</hard_req_queue>"
            state = chance.choice(["qw"] * 7 + ["hqw"])
            yield from (self.job(number, state, user, requests, queue) for number in range(first, first + 6))
        yield "</job_info></job_info>"

    def details(self) -> Iterator[str]:
        yield "<detailed_job_info>"
        for number in range(1, self.jobs + 1):
            yield (
                f"<element><JB_job_number>{number}</JB_job_number><JB_submission_time>{TIME}</JB_submission_time>"
                f"<JB_project>project{number // 6 % (50 * self.cluster.scale)}</JB_project></element>"
            )
        yield "</detailed_job_info>"


def write(folder: Path, scale: int) -> dict[str, str]:
    """The folder then serves as --bin-dir. Returns the variables that the exporter needs."""
    site = GridEngine(scale)
    shutil.copytree(ROOT / "tests/fixtures/gridengine/busy", folder)
    answers = {"qhost": site.qhost(), "qstat": site.qstat(), "qstat-details": site.details()}
    write_lines(folder, answers | {"qconf-hosts": site.totals()})
    (folder / "default/common").mkdir(parents=True)
    (folder / "default/common/accounting").touch()
    for program in ("qhost", "qstat", "qrstat", "qconf"):
        (folder / program).write_text(STAND_IN)
        (folder / program).chmod(0o755)
    return {"SGE_ROOT": str(folder), "SGE_CELL": "default"}
