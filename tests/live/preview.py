"""Draws the dashboards from the demo and its history:  preview.py FOLDER

Needs `cargo build`, tests/live/install-monitoring, Chromium, and `npm ci` in tests/monitoring.
"""

import contextlib
import subprocess
import sys
import time

from monitoring import demo_with_history, draw_command

DAYS = 56

with contextlib.ExitStack() as stack:
    prometheus = demo_with_history(stack.callback)
    now = time.time()
    subprocess.run(draw_command(prometheus.address, now - DAYS * 86400, now, sys.argv[1]), check=True)
