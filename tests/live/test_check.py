"""`check` on a real Slurm, by its commands and by slurmrestd."""

import json
import re
import unittest

import slurm_rest
from slurm_site import Node, Site
from support import wait_for


class Check(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        # The lab accounts for a100, but not for l40s.
        nodes = {"n1": Node(), "n2": Node(gpu_type="l40s")}
        cls.site = Site(cls.addClassCleanup, nodes, {"gpu": (["n1", "n2"], "")})
        slurm_rest.make_operator(cls.site, "carol")
        slurm_rest.issue_token(cls.site, "carol")

    def check(self, *flags):
        result = self.site.attempt("hpc-gpu-exporter", "check", "--format=json", *flags, user="monitor")
        answer = json.loads(result.stdout)
        down = [source["source"] for source in answer["sources"] if not source["up"]]
        self.assertEqual(result.returncode, 1 if down else 0)
        return down, {(gap["gap"], gap["detail"]): gap for gap in answer["gaps"]}

    def untracked(self, gaps):
        return [detail for kind, detail in gaps if kind == "untracked_type"]

    def test_1_both_transports_find_the_type_that_is_not_accounted(self):
        for flags in ([], [*slurm_rest.flags(), "--slurm.rest-cluster=lab"]):
            down, gaps = self.check(*flags)
            self.assertEqual((down, self.untracked(gaps)), ([], ["l40s"]))
            self.assertEqual(("api", "events") in gaps, bool(flags))

    def test_2_remedy_closes_the_gap(self):
        remedy = self.check()[1]["untracked_type", "l40s"]["remedy"]
        added = re.match(r"Add (\S+) to AccountingStorageTRES", remedy)[1]
        config = self.site.root / "etc/slurm/slurm.conf"
        config.write_text(
            config.read_text().replace("AccountingStorageTRES=", f"AccountingStorageTRES={added},")
        )
        self.site.stop_daemon("slurmctld")
        self.site.start_daemon("slurmctld")
        wait_for("the setting", lambda: added in self.site.run("scontrol", "show", "config"))
        self.assertEqual(self.untracked(self.check()[1]), [])

    def test_3_database_that_is_away_is_down_alone(self):
        self.site.stop_daemon("slurmdbd")
        self.assertEqual(self.check()[0], ["accounting"])
