"""GPU time is counted exactly once, whatever is killed or stopped meanwhile."""

import collections
import concurrent.futures
import random
import re
import threading
import time
import unittest

from slurm_lab import Lab
from support import Metrics, wait_for

SECONDS = "hpc_gpu_account_finished_device_seconds_total"


def seconds_by_sacct(lab, *filters):
    """From every record of every state, by other options than the exporter's."""
    fields = "Account,Submit,Start,End,AllocTRES"
    lines = lab.run(
        "env", "SLURM_TIME_FORMAT=%s", "sacct", "-anPXD", "-S", "now-1hour", "-o", fields, *filters
    ).splitlines()
    totals = collections.Counter()
    for account, submit, start, end, tres in (line.split("|") for line in lines):
        if gpus := re.search(r"gres/gpu=(\d+)", tres):
            assert end.isdigit(), f"a run has not ended: {lines}"
            totals[account] += int(gpus[1]) * (int(end) - max(int(start), int(submit)))
    return dict(totals)


class Accounting(unittest.TestCase):
    def setUp(self):
        self.lab = Lab(self.addCleanup)
        self.useful_scrapes = 0

    def run_awkward_jobs(self):
        """Requeued, preempted, suspended, resized, heterogeneous, an array, and one that never starts."""
        lab = self.lab
        requeued = lab.submit("-w", "plain2", "--gres=gpu:1")
        preempted = lab.submit("-p", "preempt", "-q", "spot", "--gres=gpu:3")
        suspended = lab.submit("-p", "susp", "--gres=gpu:2", user="bob")
        resized = lab.submit("-w", "shrink[1-2]", "-N2", "--gres=gpu:3", user="bob")
        lab.submit("-w", "excl1", "--gres=gpu:2", ":", "-w", "excl2", "--gres=gpu:1", seconds=2)
        lab.submit("-w", "h100-1", "--gres=gpu:1", "--array=1-4", seconds=1)
        lab.run("scancel", lab.submit("--hold", "--gres=gpu:2"))
        for job in (requeued, preempted, suspended, resized):
            lab.await_state(job, "RUNNING")
        time.sleep(2)
        lab.run("scontrol", "suspend", suspended)
        lab.run("scontrol", "requeue", requeued)
        lab.run("scontrol", "update", f"JobId={resized}", "NodeList=shrink1")
        lab.submit("-p", "preempt", "-q", "high", "--gres=gpu:4", user="bob", seconds=1)
        lab.await_state(preempted, "PREEMPTED")
        time.sleep(2)
        lab.run("scontrol", "resume", suspended)
        lab.run("scancel", requeued, suspended, resized)
        return suspended

    def submit_until(self, done):
        chance = random.Random(1)
        while not done.wait(0.4):
            gpus, user = f"--gres=gpu:{chance.randint(1, 4)}", chance.choice(["alice", "bob"])
            self.lab.submit("-p", "busy", gpus, user=user, seconds=chance.randint(0, 3))

    def scrape_until(self, done):
        """Counts the scrapes that had finished runs in them."""
        highest = {}
        while not done.wait(0.1):
            if not (text := self.lab.get("http://127.0.0.1:10077/metrics")):
                continue
            metrics = Metrics(text)
            for name, labels, value in metrics.samples:
                if re.fullmatch(r"hpc_gpu_(?!source_).*_(total|bucket|count|sum)", name):
                    series = name, tuple(labels.items())
                    self.assertGreaterEqual(value, highest.get(series, 0), series)
                    highest[series] = value
            self.useful_scrapes += bool(metrics.sum(SECONDS))

    def await_useful_scrapes(self, count, scraping):
        """Gives way if the scraper has failed, so that its failure is the one reported."""
        enough = self.useful_scrapes + count
        wait_for("scrapes of finished runs", lambda: self.useful_scrapes >= enough or scraping.done())

    def test_twenty_kills_and_an_outage_of_slurmdbd_lose_nothing(self):
        lab, chance = self.lab, random.Random(2)
        flags = ["--state-dir=/lab/counters", "--accounting.hold=0s", "--interval=500ms"]
        # After a start during the outage, accounts would be withheld until slurmdbd has shown its PrivateData.
        flags.append("--web.ignore-private-data")
        exporter = lab.serve(*flags)
        wait_for("a first reading", lambda: exporter.scrape().sum("hpc_gpu_source_up") == 4)
        done = threading.Event()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            try:
                submitting, scraping = (
                    pool.submit(self.submit_until, done),
                    pool.submit(self.scrape_until, done),
                )
                awkward = pool.submit(self.run_awkward_jobs)
                for kill in range(20):
                    if kill == 8:
                        # 22.05 itself loses a resize that happens during the outage.
                        suspended = awkward.result()
                        lab.stop_daemon("slurmdbd")
                        wait_for(
                            "a backlog", lambda: not re.search(r"DBD Agent queue size: 0", lab.run("sdiag"))
                        )
                    if kill == 14:
                        self.assertEqual(exporter.scrape().sum("hpc_gpu_source_up", source="accounting"), 0)
                        lab.start_daemon("slurmdbd")
                    if kill >= 8 and kill % 2 == 0:
                        # On a busy machine, random kills alone leave few scrapes to compare.
                        self.await_useful_scrapes(2, scraping)
                    time.sleep(chance.uniform(0, 1.5))
                    exporter.stop("KILL")
                    exporter = lab.serve(*flags)
            finally:
                done.set()
            submitting.result()
            scraping.result()
            self.assertGreater(self.useful_scrapes, 10)

        wait_for("the jobs to end", lambda: not lab.run("squeue", "-ah"))
        wait_for("the backlog to drain", lambda: "DBD Agent queue size: 0" in lab.run("sdiag"))
        known = set(lab.run("squeue", "-ah", "-t", "all", "-o", "%A").split())
        recorded = (
            "sacct",
            "-anPX",
            "-S",
            "now-1hour",
            "-E",
            "now",
            "-s",
            "CD,CA,PR",
            "-r",
            "busy,gpu,preempt,susp",
        )
        wait_for("the last records", lambda: set(lab.run(*recorded, "-o", "JobIDRaw").split()) == known)
        expected = seconds_by_sacct(lab)
        self.assertEqual(expected.keys(), {"physics", "chem"})
        wait_for(
            "the counters",
            lambda: self.assertEqual(exporter.scrape().by("account", SECONDS), expected) or True,
        )

        self.assertEqual(
            exporter.scrape().by("partition", SECONDS).keys(), {"busy", "gpu", "preempt", "susp"}
        )

        runs = lab.json_lines("jobs")
        listed = collections.Counter()
        for run in runs:
            listed[run["account"]] += run["gpu_seconds"]
        self.assertEqual(dict(listed), expected)
        outcomes = collections.Counter(run["outcome"] for run in runs)
        self.assertEqual(exporter.scrape().by("outcome", "hpc_gpu_finished_jobs_total"), dict(outcomes))
        self.assertEqual([outcomes[each] for each in ("requeued", "preempted", "other")], [1, 1, 1])
        # It ran for two seconds or more, and then kept its GPUs for as long again.
        self.assertGreaterEqual(next(run["seconds"] for run in runs if run["job_id"] == suspended), 4)

    def test_prometheus_sees_an_accounts_first_job_as_an_increase(self):
        exporter = self.lab.serve("--state-dir=/lab/counters")
        query = self.lab.start_prometheus(exporter.address)
        wait_for("a scrape", lambda: query('hpc_gpu_source_up{source="accounting"} == 1'))
        self.lab.await_state(self.lab.submit("--gres=gpu:a100:3", user="bob", seconds=2), "COMPLETED")
        expected = wait_for("the record", lambda: seconds_by_sacct(self.lab))["chem"]
        [(_, increase)] = wait_for(
            "an increase", lambda: query(f'increase({SECONDS}{{account="chem"}}[10m]) > 0')
        )
        # increase() extrapolates by up to one scrape interval.
        self.assertTrue(expected <= increase < 2 * expected, (expected, increase))
        self.assertEqual(query(f"min_over_time({SECONDS}[10m])")[0][1], 0)
