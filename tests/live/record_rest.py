"""Records one quiet moment of the lab cluster twice, through the commands and through slurmrestd.

    [SLURM_SUITE=forky] python3 tests/live/record_rest.py tests/fixtures/slurm-rest/26.05

Like the live tests, this needs root on Debian, and `cargo build`.
"""

import contextlib
import gzip
import json
import pathlib
import shutil
import sys

import slurm_rest
from slurm_lab import Lab

folder = pathlib.Path(sys.argv[1])
with contextlib.ExitStack() as stack:
    lab = Lab(stack.callback)
    truth = lab.load_workload()
    slurm_rest.make_operator(lab)
    slurm_rest.issue_token(lab)
    transports = {"commands": [], "rest": slurm_rest.flags(slurm_rest.server_with_whole_arrays(lab))}
    shutil.rmtree(folder, ignore_errors=True)
    for name, flags in transports.items():
        lab.run("hpc-gpu-exporter", "capture", "--collector.jobs", f"/lab/{name}", *flags, user="monitor")
        (folder / name).mkdir(parents=True)
        for file in (lab.root / "lab" / name).iterdir():
            (folder / name / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))
    (folder / "truth.json").write_text(json.dumps(truth, ensure_ascii=False, separators=(",", ":")) + "\n")
