"""Seeded random sites, with Slurm as the judge of what fits, what a change starts, what is free and what is runnable.

SEEDS=1-12 is the long run, with over 1,000 jobs. Each disagreement prints a line with the name of a capture, which
CAPTURES=DIR keeps for `--replay`.
"""

import contextlib
import os
import sys
import unittest

from random_sites import BusyPlan, FullPlan
from slurm_judge import ClaimJudge, LimitJudge, Verdict

FIRST, LAST = map(int, os.environ.get("SEEDS", "1-3").split("-"))
LEAST_RECALL = 0.9
# In a short run only about 100 jobs start, so chance alone moves the share by several points.
LEAST_RECALL_IF_SHORT = 0.8


class RandomSites(unittest.TestCase):
    def judge(self, plan, judge):
        verdict = Verdict()
        print(file=sys.stderr)  # ends unittest's own line
        for seed in range(FIRST, LAST + 1):
            with self.subTest(seed=seed), contextlib.ExitStack() as stack:
                judge(plan(seed), verdict, stack.callback).judge()
        print(dict(sorted(verdict.counts.items())), file=sys.stderr)
        with self.subTest("disagreements"):
            self.assertEqual(len(verdict.disagreements), 0, "each is printed above")
        return verdict.counts

    def test_slurm_does_what_is_claimed(self):
        counts = self.judge(BusyPlan, ClaimJudge)
        least = LEAST_RECALL if counts["jobs"] >= 1000 else LEAST_RECALL_IF_SHORT
        self.assertGreaterEqual(counts["started with fits"] / counts["started"], least)
        for tried in ("certain changes", "nodes named by free", "GPUs said free"):
            self.assertGreater(counts[tried], 0, tried)

    def test_runnable_gpus_are_those_that_slurm_starts_when_it_has_room(self):
        self.assertGreater(self.judge(FullPlan, LimitJudge)["GPUs started with room"], 0)
