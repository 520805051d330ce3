"""Answers as the Slurm command that it is named after, from the files that slurm_cluster.py puts beside it.

At each poll, one job in a hundred leaves the queue, as many with new ids join it, the controller's clock
moves on by half a minute, and a run has ended in each of those seconds.
"""

import os
import sys

FOLDER, PROGRAM = os.path.split(sys.argv[0])
FIRST_CLOCK = 1_760_000_000
SECONDS_A_POLL = 30


def read(name: str) -> bytes:
    with open(f"{FOLDER}/{name}.txt", "rb") as file:
        return file.read()


def calls(program: str) -> int:
    return os.path.getsize(f"{FOLDER}/{program}.calls")


def option(prefix: str) -> str:
    return next(word.removeprefix(prefix) for word in sys.argv if word.startswith(prefix))


def clock() -> int:
    return FIRST_CLOCK + SECONDS_A_POLL * calls("sdiag")


def queue() -> bytes:
    jobs = read("jobs").splitlines(keepends=True)
    length = len(jobs) // 2
    first = calls("squeue") * length // 100
    ids = range(first, first + length)
    text = b"".join((b"#|" + jobs[job % len(jobs)]).replace(b"#", b"%d" % job) for job in ids)
    # A tab stands for the `|` between features.
    return text.replace(b"|", option("ArrayJobID:").split(",")[0].encode()).replace(b"\t", b"|")


def finished_runs() -> bytes:
    runs = read("runs").splitlines(keepends=True)
    ends = range(int(option("--starttime=uts")), min(int(option("--endtime=uts")), clock()))
    text = b"".join(runs[end % len(runs)] % {b"id": end, b"start": end - 600, b"end": end} for end in ends)
    return text.replace(b"|", option("--delimiter=").encode())


def answer() -> bytes:
    match PROGRAM:
        case "squeue" if "--version" in sys.argv:
            return b"slurm 26.05.5\n"
        case "squeue" if "--json" in sys.argv:
            return b'{"jobs": []}'
        case "squeue":
            return queue()
        case "sacct":
            return finished_runs()
        case "sdiag":
            return b"sdiag output at some time (%d)\nDBD Agent queue size: 0\n" % clock()
        case "sacctmgr":
            return (
                read("database-config")
                if sys.argv[-1] == "config"
                else b"root|||||||||||||\n" * ("associations" in sys.argv)
            )
        case _:
            return read(sys.argv[-1])


if __name__ == "__main__":
    with open(f"{FOLDER}/{PROGRAM}.calls", "ab") as tally:
        tally.write(b"." * (PROGRAM != "squeue" or "-O" in sys.argv))
    sys.stdout.buffer.write(answer())
