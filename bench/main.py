"""Measures the exporter side by side with what it is compared to, and exits with 1 if a target is missed.

The parts that use a real scheduler need root on Debian, and install it in a chroot.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import accounting
import generated
import grown
import history
import rules
from measure import ROOT, Figure

PARTS: dict[str, Callable[[Path, Path], Iterator[Figure]]] = {
    "slurm": grown.figures,
    "churn": generated.churn,
    "scale": generated.scale,
    "pending": generated.pending,
    "endless": generated.endless,
    "accounting": accounting.figures,
    "backfill": history.backfill,
    "report": history.report,
    "bill": history.bill,
    "rates": history.rates,
    "steps": history.steps,
    "sacct": history.saved,
    "rules": rules.figures,
}


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/hpc-gpu-exporter"


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--exporter", type=Path, help="measure this binary in place of a release build")
    args = parser.parse_args()
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")

    exporter = (args.exporter or build()).resolve()
    missed = 0
    for part in args.parts or PARTS:
        print(f"\n{part} (load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores)", flush=True)
        # /tmp may be in memory, and the accounting files take gigabytes.
        with tempfile.TemporaryDirectory(prefix="hpc-gpu-bench-", dir="/var/tmp") as folder:
            for figure in PARTS[part](exporter, Path(folder)):
                print(figure, flush=True)
                missed += not figure.is_met()
    return 1 if missed else 0


if __name__ == "__main__":
    raise SystemExit(main())
