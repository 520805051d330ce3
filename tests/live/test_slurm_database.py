"""One slurmdbd with two clusters, and records that it overwrites, never ends, hides or purges."""

import json
import re
import time
import unittest

import slurm_rest
from slurm_site import RUNNING, Node, Site
from support import wait_for

SECONDS = "hpc_gpu_account_finished_device_seconds_total"
DAY = 86400


def start_site(cleanup):
    nodes = {f"n{number}": Node() for number in (1, 2, 3)}
    site = Site(cleanup, nodes, {"gpu": (list(nodes), "Default=YES")}, {"SchedulerParameters": RUNNING})
    slurm_rest.make_operator(site, "restd")
    slurm_rest.issue_token(site, "restd")
    return site


def bill(site, *flags, user="monitor"):
    """The exit status, each account's GPU seconds, and the gaps."""
    result = site.attempt("hpc-gpu-exporter", "report", "--by=account", "--format=json", *flags, user=user)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    seconds = {row["account"]: row["seconds"]["gpu"] for row in report["rows"]}
    return result.returncode, seconds, {(gap["gap"], gap["detail"]) for gap in report["gaps"]}


class TwoClusters(unittest.TestCase):
    def test_every_command_answers_about_the_named_cluster(self):
        site = start_site(self.addCleanup)
        site.run("/opt/lab/add-cluster")
        wait_for("small", lambda: "idle" in site.attempt("sinfo", "-M", "small").stdout)
        # Each cluster has a job 1. On small it waits, while jobs 2 and 3 hold the two GPUs.
        site.submit("--gres=gpu:3")
        for options in (["--hold"], [], []):
            site.submit("-M", "small", "--gres=gpu:1", *options, user="carol")
        wait_for("the records", lambda: site.run("sacct", "-LanX").count("RUNNING") == 3)
        time.sleep(1)

        def on(cluster, *args):
            return site.attempt("env", f"SLURM_CLUSTERS={cluster}", "hpc-gpu-exporter", *args, user="monitor")

        self.assertIn("held", on("small", "why", "1").stdout)
        self.assertIn("does not wait", on("small", "why", "1", "--slurm.cluster=lab").stdout)
        running = on("small", "jobs", "--running", "--format=json").stdout.splitlines()
        self.assertEqual([json.loads(line)["user"] for line in running], ["carol", "carol"])
        states = json.loads(on("small", "report", "--format=json").stdout)
        self.assertEqual([row["gpu_type"] for row in states["rows"]], ["h100"])
        self.assertEqual(states["capacity_basis"], "events")
        # slurmrestd 22.05 does not name its cluster.
        rest = slurm_rest.flags() + (["--slurm.rest-cluster=lab"] if site.version < 2311 else [])
        for flags, account in [
            ([], "physics"),
            (["--slurm.cluster=small", "--account=biology"], "biology"),
            (["--slurm.cluster=lab", *rest], "physics"),
        ]:
            status, seconds, _ = bill(site, *flags)
            self.assertEqual((status, list(seconds)), (0, [account]))
        for cluster, flags, complaint in [
            ("smal", [], 'no cluster "smal"'),
            ("lab,small", [], "name one with --slurm.cluster"),
            ("small", rest, "use one of small"),
        ]:
            refused = on(cluster, "report", *flags)
            self.assertEqual((refused.returncode, refused.stdout), (1, ""))
            self.assertIn(complaint, refused.stderr)

        self.assertEqual(on("small", "capture", "--collector.jobs", "/lab/capture").returncode, 0)
        replayed = site.metrics("--replay=/lab/capture", "--collector.jobs")
        self.assertEqual(replayed.by("gpu_type", "hpc_gpu_devices"), {"h100": 2})
        if site.version >= 2405:
            self.assertIn('"gres_detail"', (site.root / "lab/capture/job-details.txt").read_text())

        exporter = site.serve("--slurm.cluster=small", "--state-dir=/lab/counters", "--accounting.hold=0s")
        wait_for("every source", lambda: exporter.scrape().sum("hpc_gpu_source_up") == 4)
        site.run("sh", "-c", "scancel 1; scancel -M small 2")
        counted = wait_for("the run", lambda: exporter.scrape().by("account", SECONDS))
        self.assertEqual(list(counted), ["biology"])
        self.assertTrue((site.root / "lab/counters/slurm-small/state.json").exists())


class Records(unittest.TestCase):
    def setUp(self):
        self.site = start_site(self.addCleanup)

    def sql(self, statement):
        self.site.run("mariadb", "slurm_acct_db", "-e", statement)

    def records(self, job):
        rows = self.site.run("env", "SLURM_TIME_FORMAT=%s", "sacct", "-nPXD", "-j", job, "-oState,Submit,End")
        return [row.split("|") for row in rows.splitlines()]

    def resize_twice_in_a_second(self):
        """Shrinks a job from three GPUs to one. Returns it, its start, and the second of both resizes."""
        site = self.site
        while True:
            job = site.submit("-N3", "--gres=gpu:1")
            wait_for("the record", lambda job=job: [row[0] for row in self.records(job)] == ["RUNNING"])
            start = int(site.run("env", "SLURM_TIME_FORMAT=%s", "squeue", "-hj", job, "-o%S"))
            resize = f"scontrol update JobId={job} NodeList"
            # The resizes come at the beginning of a second, after the job has run for a whole one.
            tick = "s=$(date +%s); while [ $(date +%s) = $s ]; do sleep 0.02; done"
            script = f"cd /tmp; {tick}; {tick}; date +%s; {resize}=n1,n2; {resize}=n1; date +%s"
            first, last = re.findall(r"(?m)^\d+$", site.run("sh", "-ec", script))
            if first == last:
                return job, start, int(first)
            # The machine was too busy, so another job is tried.
            site.cancel("--name=wrap")
            self.sql(f"DELETE FROM lab_job_table WHERE id_job={job}")

    def test_job_that_is_resized_twice_in_a_second_counts_to_its_end(self):
        site = self.site
        job, start, resized = self.resize_twice_in_a_second()
        wait_for("the false end", lambda: ["RESIZING", str(resized), str(resized)] in self.records(job))
        flags = [f"--accounting.since=@{resized}", "--accounting.hold=0s"]
        exporters = [
            site.serve(*flags, "--state-dir=/lab/by-commands"),
            site.serve(*flags, "--state-dir=/lab/by-rest", *slurm_rest.serving_flags(), port=10078),
        ]

        def await_counters(seconds):
            for exporter in exporters:
                wait_for("the runs", lambda exporter=exporter: exporter.scrape().sum(SECONDS) == seconds)

        await_counters(3 * (resized - start))
        wait_for("the period to end", lambda: time.time() > resized + 5)
        for transport in ([], slurm_rest.flags()):
            for since, seconds in [(start, 3 * (resized - start) + 4), (resized + 3, 1)]:
                found = bill(site, f"--since=@{since}", f"--until=@{resized + 4}", *transport)
                # Until the job ends, 22.05 now and then shows the resources from before the last resize.
                if site.version < 2411 and "node=1" not in site.run(
                    "sacct", "-nPXD", "-j", job, "-oAllocTRES"
                ):
                    self.assertEqual((found[0], ("records", "resized") in found[2]), (1, True))
                else:
                    self.assertEqual(found[:2], (0, {"physics": seconds}), transport)
        site.run("scancel", job)
        [end] = wait_for("the end", lambda: [end for state, _, end in self.records(job) if "CANCEL" in state])
        await_counters(3 * (resized - start) + int(end) - resized)

    def test_runaway_hidden_and_purged_jobs_are_noticed(self):
        site, now = self.site, int(time.time())
        jobs = [site.submit("--gres=gpu:2", user=user, seconds=0) for user in ("alice", "bob")]
        for job in jobs:
            wait_for("the record", lambda job=job: "COMPLETED" in site.run("sacct", "-nX", "-j", job))
        # The controller does not know these ids. Each job waited for three days, and ran for an hour.
        start = now - 4 * DAY
        times = f"time_submit={start - 3 * DAY}, time_eligible={start}, time_start={start}"
        copy = "CREATE TABLE old SELECT * FROM lab_job_table WHERE time_end GROUP BY id_job"
        change = f"UPDATE old SET job_db_inx=id_job+100, id_job=id_job+100, {times}, time_end={start + 3600}"
        self.sql(f"{copy}; {change}; INSERT INTO lab_job_table SELECT * FROM old")
        period = [f"--since=@{start}", f"--until=@{start + 7200}"]
        self.assertEqual(bill(site, *period), (0, {"physics": 7200, "chem": 7200}, set()))

        self.sql("UPDATE lab_job_table SET time_end=0, state=1 WHERE id_job=101")
        for transport in ([], slurm_rest.flags()):
            status, _, gaps = bill(site, *period, *transport)
            self.assertEqual((status, ("records", "runaway") in gaps), (1, True))
        self.sql(f"UPDATE lab_job_table SET time_end={start + 3600}, state=3 WHERE id_job=101")

        self.site.configure_database("PrivateData=jobs")
        self.assertEqual(bill(site, *period, user="alice")[1:], ({"physics": 7200}, {("withheld", "jobs")}))
        self.assertIn("Only your own", site.attempt("hpc-gpu-exporter", "jobs", user="alice").stderr)
        self.assertEqual(bill(site, *period, user="restd"), (0, {"physics": 7200, "chem": 7200}, set()))

        # The purge date is between the submission and the start. slurmdbd purges in the rollup that it has missed.
        self.sql(f"UPDATE lab_last_ran_table SET hourly_rollup={now - DAY}, daily_rollup={now - 2 * DAY}")
        self.site.configure_database("PurgeJobAfter=5days")
        if site.version < 2302:
            wait_for("the purge", lambda: not site.run("sacct", "-nX", "-j", "101"))
        status, seconds, gaps = bill(site, *period, user="restd")
        if site.version < 2302:
            self.assertEqual((status, seconds, gaps), (1, {}, {("purge", "jobs")}))
        else:
            self.assertEqual((status, seconds), (0, {"physics": 7200, "chem": 7200}))
