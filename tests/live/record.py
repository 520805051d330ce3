"""Records the lab cluster as a capture, with the truth about what was submitted.

    [SLURM_SUITE=forky] python3 tests/live/record.py SCENARIO FOLDER

Like the live tests, this needs root on Debian, and `cargo build`.
"""

import contextlib
import json
import pathlib
import shutil
import sys

from slurm_lab import Lab

scenario, folder = sys.argv[1], pathlib.Path(sys.argv[2])
with contextlib.ExitStack() as stack:
    lab = Lab.for_scenario(stack.callback, scenario)
    truth = lab.load_workload()
    lab.run("hpc-gpu-exporter", "capture", "--collector.jobs", "/lab/capture", user="monitor")
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(lab.root / "lab/capture", folder)
    (folder / "truth.json").write_text(json.dumps(truth, ensure_ascii=False, separators=(",", ":")) + "\n")
