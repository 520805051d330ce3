"""The random sites draw from Slurm's lists: what Slurm names is drawn, or is beside the point for a reason."""

import dataclasses
import gzip
import re
import unittest

import slurm_lists as lists
from random_sites import LONG_RUN, BusyPlan, FullPlan, ways
from slurm_site import Node, Site


class SlurmsLists(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        """Some keys are printed only where they are set, so each drawn setting has a node or a partition."""
        nodes = {
            f"n{number}": Node(kind="bound", settings=setting)
            for number, setting in enumerate(ways(lists.NODE_SETTINGS))
        }
        settings = [way for entries in lists.DRAWN["partition"][:-1] for way in ways(entries)]
        partitions = {
            f"p{number}": (nodes, setting)
            for number, setting in enumerate(settings)
            if "Topology=" not in setting
        }
        cls.site = Site(cls.addClassCleanup, nodes, partitions)
        cls.site.run("scontrol", "update", "NodeName=n0", "Comment=note", "Extra=note")
        cls.site.run("scontrol", "create", "reservation", "Start=now", "Duration=9", "Users=bob", "Nodes=n0")

    def assert_accounted_for(self, which, names):
        """Slurm reads these names in any letter case."""
        drawn = {name for entries in lists.DRAWN[which] for name in entries}
        beside = set(" ".join(lists.BESIDE_THE_POINT[which].values()).split())
        self.assertEqual(drawn & beside, set())
        known = {name.lower() for name in drawn | beside}
        self.assertEqual({name for name in names if name.lower() not in known}, set())
        found = {name.lower() for name in names} & {name.lower() for name in drawn}
        self.assertGreater(len(found), len(drawn) / 2, "Slurm's list was not read")

    def keys(self, what):
        return re.findall(r"(?<!\S)(\w+)=", self.site.run("scontrol", "--all", "--details", "show", what))

    def test_options_of_sbatch(self):
        self.assert_accounted_for("sbatch", re.findall(r"--[a-z][a-z-]+", self.site.run("sbatch", "--help")))

    def test_keys_of_a_node(self):
        self.assert_accounted_for("node", self.keys("nodes"))

    def test_keys_of_a_partition(self):
        self.assert_accounted_for("partition", self.keys("partitions"))

    def test_words_of_select_type_parameters(self):
        manual = gzip.decompress(
            (self.site.root / "usr/share/man/man5/slurm.conf.5.gz").read_bytes()
        ).decode()
        section = manual.split(".TP\n\\fBSelectTypeParameters\\fR\n")[1].split("\\fBSlurmctldAddr\\fR")[0]
        self.assert_accounted_for("SelectTypeParameters", re.findall(r"\.TP.*\n\\fB(\w+)\\fR", section))


class LongRun(unittest.TestCase):
    def test_every_entry_comes_up(self):
        plans = [BusyPlan(seed) for seed in LONG_RUN]
        jobs = [job.options for plan in plans for queue in plan.queues for job in queue]
        sites = [plan.site() for plan in plans] + [FullPlan(seed).site() for seed in LONG_RUN]
        text = "\n".join([*jobs, *map(str, sites)])
        text += "\n".join(f"{key}={value}" for site in sites for key, value in site["settings"].items())
        tables = [
            entries for found in lists.DRAWN.values() for entries in found if entries is not lists.NODE_SHAPES
        ]
        tables += [lists.CLUSTER_SETTINGS, lists.QOS_SETTINGS, lists.UNUSUAL_LIMITS]
        words = {
            word.partition("{")[0] for entries in tables for way in ways(entries) for word in way.split()
        }
        self.assertEqual({word for word in words if word not in text}, set())
        nodes = [dataclasses.asdict(node).items() for plan in plans for node in plan.nodes.values()]
        fields = {field for shape in ways(lists.NODE_SHAPES) for field in shape.items()}
        self.assertEqual(fields - set().union(*nodes), set())
