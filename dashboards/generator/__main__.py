"""Writes the dashboards' JSON:  python3 dashboards/generator [FOLDER]"""

import json
import pathlib
import sys

import accounting
import demand
import jobs
import mig
import nodes
import overview

folder = pathlib.Path(sys.argv[1]) if len(sys.argv) > 1 else pathlib.Path(__file__).parents[1]
for board in (overview.BOARD, nodes.BOARD, mig.BOARD, demand.BOARD, accounting.BOARD, jobs.BOARD):
    (folder / f"{board['uid']}.json").write_text(json.dumps(board, indent=2) + "\n")
