"""A Slurm cluster that a test describes and changes, behind the stand-in commands."""

import pathlib
import shutil
import tempfile

from support import ROOT

FIXTURES = ROOT / "tests/fixtures/slurm"


def node(name, state="MIXED", partitions="gpu", cpus_used=2, gib_used=4, extra="", **gpus):
    """It has 16 CPUs and 64 GiB. `h100=(8, 3)` is eight H100s, of which jobs have three."""
    total, used = (",".join(f"gpu:{kind}:{counts[i]}" for kind, counts in gpus.items()) for i in (0, 1))
    return (
        f"NodeName={name} CoresPerSocket=16 Sockets=1 CPUAlloc={cpus_used} CPUTot=16 Gres={total} GresUsed={used} "
        f"RealMemory=65536 AllocMem={gib_used * 1024} State={state} Partitions={partitions} AllocTRES= {extra}"
    )


def partition(name, state="UP", settings="DefMemPerCPU=1024 MaxTime=UNLIMITED"):
    return f"PartitionName={name} State={state} {settings}"


def reservation(name, nodes, start, end, state, flags="SPEC_NODES"):
    return (
        f"ReservationName={name} StartTime={start} EndTime={end} Nodes={nodes} Flags={flags} "
        f"TRES=cpu=16 Users=alice State={state}"
    )


class Cluster:
    def __init__(self, cleanup, nodes, partitions=(), reservations=()):
        self.folder = pathlib.Path(tempfile.mkdtemp())
        cleanup(shutil.rmtree, self.folder)
        for command in ("scontrol", "squeue", "sacct", "sacctmgr", "sdiag"):
            (self.folder / command).symlink_to(FIXTURES / "stand-in")
        for answer in ("config", "database-config", "qos", "associations", "squeue-version"):
            shutil.copy(FIXTURES / f"24.11-typed-tres/{answer}.txt", self.folder)
        self.answer("nodes", nodes)
        self.answer("partitions", [partition("gpu"), *partitions])
        self.answer("reservations", reservations or ["No reservations in the system"])
        self.answer("jobs", [])
        self.answer("runs", [])
        self.flags = ["--scheduler=slurm", f"--bin-dir={self.folder}", f"--state-dir={self.folder}"]

    def answer(self, query, lines):
        draft = self.folder / "draft"
        draft.write_text("".join(line + "\n" for line in lines))
        draft.replace(self.folder / f"{query}.txt")

    def fail(self, query, message):
        (self.folder / f"{query}.sh").write_text(f"echo '{message}' >&2; exit 1\n")
