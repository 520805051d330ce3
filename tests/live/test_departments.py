"""Departments and rate cards beside `sreport`. The jobs really run, and then their times are moved to last month."""

import json
import re
import unittest

import slurm_rest
from slurm_site import Node, Site
from support import wait_for
from test_report import HOUR, at

PARENTS = {
    "science": "root",
    "optics": "science",
    "lasers": "optics",
    "closed": "science",
    "arts": "root",
    "music": "arts",
}
# The account, partition, QOS, GPUs and hours of each job.
JOBS = [
    ("lasers", "owned", "normal", 4, 3),
    ("lasers", "gpu", "normal", 1, 2),
    ("optics", "gpu", "normal", 2, 1),
    ("science", "gpu", "low", 1, 5),
    ("closed", "gpu", "normal", 3, 1),
    ("music", "owned", "normal", 2, 4),
    ("physics", "gpu", "normal", 1, 1),
]
CARD = f"""rates:
  - {{ cluster: other, partition: elsewhere, price: 9 }}
  - {{ reservation: course, price: 0 }}
  - {{ qos: low, price: 0 }}
  - {{ account: optics, partition: owned, price: 0 }}
  - {{ account: science, price: 1 }}
  - {{ type: a100, from: "@{at(1)}", price: 3 }}
  - {{ type: a100, price: 2 }}
"""


class Departments(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        accounts = [f"add account {name} Parent={parent} QOS=normal,low" for name, parent in PARENTS.items()]
        accounts += [f"add user alice Account={','.join(PARENTS)}"]
        nodes = {"n1": Node(gpus=8), "n2": Node(gpus=8)}
        partitions = {"gpu": (["n1"], "Default=YES"), "owned": (["n2"], "")}
        cls.site = site = Site(cls.addClassCleanup, nodes, partitions, accounts=accounts)
        site.allocate(("alice", f"-A {a} -p {p} -q {qos} --gres=gpu:{gpus}") for a, p, qos, gpus, _ in JOBS)
        site.cancel("--user=alice")
        site.run(
            "scontrol",
            "create",
            "ReservationName=course",
            "StartTime=now",
            "Duration=1",
            "Users=root",
            "Nodes=n1",
        )

        def sql(*statements):
            return site.run("mariadb", "-N", "slurm_acct_db", "-e", ";".join(statements)).split()

        recorded = (
            "select count(*) from lab_job_table where time_end and `partition` != ''",
            "select count(*) from lab_resv_table",
        )
        wait_for("the database", lambda: sql(*recorded) == [str(len(JOBS)), "1"])
        site.run("scontrol", "delete", "ReservationName=course")
        site.change_accounts("delete account closed")
        times = f"time_submit={at(0)}, time_eligible={at(0)}, time_start={at(0)}"
        sql(
            *(
                f"update lab_job_table set {times}, time_end={at(job[4])} where id_job={id}"
                for id, job in enumerate(JOBS, 1)
            ),
            f"update lab_event_table set time_start={at(-24)} where !time_end",
            f"update lab_resv_table set time_start={at(-9)}, time_end={at(-8)}",
        )
        site.run("sacctmgr", "-i", "rollup", f"uts{at(0)}", f"uts{at(6)}")
        slurm_rest.make_operator(site)
        site.change_accounts("add cluster other")
        slurm_rest.issue_token(site)
        # Before v0.0.40, slurmrestd does not show deleted accounts.
        cls.transports = [[], slurm_rest.flags()] if site.version >= 2311 else [[]]

    def report(self, *flags, card=CARD, user="monitor"):
        (self.site.root / "lab/rates.yml").write_text(card)
        period = (f"--since=@{at(0)}", f"--until=@{at(6)}")
        return self.site.attempt(
            "hpc-gpu-exporter", "report", "--by=department", "--format=json", *period, *flags, user=user
        )

    def rows(self, *flags):
        report = self.report(*flags)
        self.assertEqual(report.returncode, 0, report.stderr)
        return {row["department"]: row for row in json.loads(report.stdout)["rows"]}

    def test_departments_equal_the_first_level_of_sreports_tree(self):
        command = (
            "sreport",
            "-nP",
            "-t",
            "seconds",
            "-T",
            "gres/gpu",
            "cluster",
            "AccountUtilizationByUser",
            "Tree",
        )
        tree = self.site.run(*command, f"start=uts{at(0)}", f"end=uts{at(6)}", "format=Account,Login,Used")
        theirs = {name: int(seconds) for name, seconds in re.findall(r"(?m)^ (\w+)\|\|(\d+)$", tree)}
        self.assertEqual(theirs, {"science": 24 * HOUR, "arts": 8 * HOUR, "physics": HOUR}, tree)
        for flags in self.transports:
            self.assertEqual({name: row["seconds"]["gpu"] for name, row in self.rows(*flags).items()}, theirs)

    def test_card_spares_the_owner_and_scavengers_and_follows_a_change_of_price(self):
        for flags in self.transports:
            costs = {name: row["cost"] for name, row in self.rows("--rates=/lab/rates.yml", *flags).items()}
            self.assertEqual(costs, {"science": 2 + 2 + 3, "arts": 2 * (2 + 3 * 3), "physics": 2})

    def test_name_that_slurm_lacks_is_refused(self):
        for name, line in (("other", 2), ("course", 3), ("low", 4), ("optics", 5), ("owned", 5), ("a100", 7)):
            refused = self.report("--rates=/lab/rates.yml", card=CARD.replace(f": {name},", f": {name}x,"))
            self.assertEqual([refused.returncode, refused.stdout], [1, ""])
            self.assertRegex(refused.stderr, f'line {line}:.* has no \\w+ "{name}x"')

    def test_account_info_has_the_tree(self):
        for flags in self.transports:
            series = self.site.metrics(*flags).series("hpc_gpu_account_info")
            found = {labels["account"]: (labels["parent"], labels["department"]) for labels, _ in series}
            self.assertEqual({name: found[name][0] for name in PARENTS}, PARENTS)
            self.assertEqual(
                [found[name][1] for name in ("lasers", "closed", "arts")], ["science", "science", "arts"]
            )

    def test_tree_that_private_data_hides_fails_the_bill(self):
        config = self.site.root / "etc/slurm/slurmdbd.conf"
        self.addCleanup(self.site.configure_database, "")
        self.addCleanup(config.write_text, config.read_text())
        self.site.configure_database("PrivateData=users")
        for user in ("dave", "alice"):
            hidden = self.report(user=user)
            self.assertEqual(hidden.returncode, 1)
            gaps = json.loads(hidden.stdout)["gaps"]
            self.assertIn(("withheld", "accounts"), [(gap["gap"], gap["detail"]) for gap in gaps])
