"""Seeded random sites, with Slurm as the judge of what is free, what is runnable and what fits.

SEEDS=1-30 chooses other seeds than the few that run by default. A site has 24 nodes.
"""

import collections
import contextlib
import os
import random
import sys
import unittest

import random_sites
from random_sites import USERS
from slurm_site import EXCLUSIVE_NODE, HELD_BACK
from support import wait_for

FIRST, LAST = map(int, os.environ.get("SEEDS", "1-3").split("-"))
CAUSES = "hpc_gpu_idle_wanted_cause_devices"


class RandomSites(unittest.TestCase):
    def each_seed(self, check):
        """`check` gets a source of random numbers and a cleanup, and counts what it has compared."""
        self.counts = collections.Counter()
        for seed in range(FIRST, LAST + 1):
            with self.subTest(seed=seed), contextlib.ExitStack() as stack:
                check(random.Random(seed), stack.callback)
        print(dict(self.counts), file=sys.stderr)

    def test_free_gpus_are_those_that_slurm_gives(self):
        def check(dice, cleanup):
            site = random_sites.BusySite(dice, cleanup)
            metrics, wrong = site.metrics(), []
            most = collections.Counter()

            def compare(what, name, ours, slurms):
                self.counts.update({what: 1, f"{what} that differ": int(ours != slurms)})
                wrong.extend([f"{name}: we say {ours}, Slurm {slurms}"] * (ours != slurms))

            def row(partition):
                return metrics.sum("hpc_gpu_partition_devices", partition=partition, state="free")

            for partition in site.capped:
                headroom = metrics.sum("hpc_gpu_partition_headroom_devices", partition=partition)
                members, settings = site.partitions[partition]
                if EXCLUSIVE_NODE in settings:
                    headroom -= headroom % site.nodes[members[0]].gpus
                given = site.given_by_default(partition).total()
                compare("capped rows", partition, min(row(partition), headroom), given)
                site.change_accounts(f"modify qos {partition} set GrpTRES=gres/gpu=-1")
            for partition in site.partitions:
                given = site.given_by_default(partition)
                compare("rows", f"{partition} {given}", row(partition), given.total())
                most |= given
            for node in site.nodes:
                compare(
                    "nodes", node, metrics.sum("hpc_gpu_node_devices", node=node, state="free"), most[node]
                )
            preemptible = site.running_gpus("--qos=low") if site.preempts else 0
            compare("sites", "preemptible", metrics.sum("hpc_gpu_preemptible_devices"), preemptible)
            self.assertFalse(wrong, wrong and site.describe())

        self.each_seed(check)

    def test_runnable_gpus_are_those_that_slurm_starts_when_it_has_room(self):
        def check(dice, cleanup):
            site = random_sites.full_site_with_limits(dice, cleanup)
            site.schedule(",bf_max_job_user=3,default_queue_depth=5")
            runnable = site.metrics().sum("hpc_gpu_runnable_devices")
            users = f"--user={','.join(USERS)}"
            before = site.running_gpus(users)
            # The room comes all at once, or small jobs would overtake and use up the limits.
            site.set_scheduler(HELD_BACK)
            site.cancel("--user=root")
            site.schedule()
            started = site.running_gpus(users) - before
            self.counts.update(runnable=int(runnable), started=started, off=int(abs(runnable - started)))
            self.assertAlmostEqual(runnable, started, delta=0.05 * started)

        self.each_seed(check)

    def test_jobs_fit_only_while_the_scheduler_is_held_back(self):
        def check(dice, cleanup):
            site = random_sites.BusySite(dice, cleanup)
            site.add_queue(dice)
            held_back, before = site.metrics().by("cause", CAUSES), site.running_gpus()
            site.schedule()

            def without_fits():
                """Slurm may look settled between two tasks of an array, or while it makes its plans anew."""
                metrics = site.metrics()
                self.assertNotIn("fits", metrics.by("cause", CAUSES), site.describe())
                return metrics

            metrics, started = wait_for("Slurm", without_fits, seconds=40), site.running_gpus() - before
            settled = metrics.by("cause", CAUSES)
            self.counts.update(settled, started=started, fitted_before=held_back.get("fits", 0))
            self.assertGreater(started, 0)
            self.assertIn("fits", held_back)
            self.assertEqual(sum(settled.values()), metrics.sum("hpc_gpu_idle_wanted_devices"))

        self.each_seed(check)
