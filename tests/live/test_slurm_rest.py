"""The exporter against a real slurmrestd. The tests share one loaded cluster, and run in order."""

import json
import unittest

import slurm_rest
from slurm_lab import Lab
from support import Metrics, wait_for

SOURCES = {"nodes", "jobs", "reservations", "accounting"}
EVERYTHING = ["--collector.users", "--collector.jobs", "--accounting.since=1h", "--accounting.hold=0s"]
TIMINGS = {"hpc_gpu_source_duration_seconds", "hpc_gpu_source_last_success_timestamp_seconds"}
# What each slurmrestd has besides its newest API.
OLDER_VERSIONS = {2205: [], 2411: [40, 41], 2605: [42, 43, 44]}
HOLDINGS = {"hpc_gpu_job_device_info", "hpc_gpu_job_node_devices"}
SEES_ALL = "--slurm.rest-sees-all"


def figures(metrics):
    return {
        (name, tuple(sorted(labels.items()))): value
        for name, labels, value in metrics.samples
        # Only REST has gaps of the API.
        if name.startswith("hpc_gpu_") and name not in TIMINGS and labels.get("gap") != "api"
    }


def sources_up(metrics):
    return set(metrics.by("source", "hpc_gpu_source_up"))


def completed(exporter):
    return exporter.scrape().sum("hpc_gpu_finished_jobs_total", outcome="completed") or 0


class Rest(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.lab = Lab(cls.addClassCleanup)
        cls.truth = cls.lab.load_workload()
        # Slurm passes these bytes on as they are, which makes its reply invalid JSON.
        cls.lab.submit("--hold", "--gres=gpu:1", "--job-name=caf\udce9")
        cls.url = slurm_rest.server_with_whole_arrays(cls.lab)

    def setUp(self):
        self.token = slurm_rest.issue_token(self.lab)

    def rest(self, *flags, url=None):
        result = self.lab.attempt(
            "hpc-gpu-exporter", "metrics", *EVERYTHING, *slurm_rest.flags(url or self.url), *flags, user="bob"
        )
        return Metrics(result.stdout), result.stderr

    def run_short_job(self):
        self.lab.await_state(self.lab.submit("--gres=gpu:1", "-w", "shrink2", seconds=1), "COMPLETED")

    def assert_same_as_commands(self, *flags, url=None):
        def quiet_reading():
            """Backfill clears and sets PLANNED as it goes, so a reading may fall between the two."""
            commands = figures(self.lab.metrics(*EVERYTHING))
            if url or self.lab.version < 2605:
                # Only API v0.0.45 shows PreemptType.
                commands = {key: n for key, n in commands.items() if key[0] != "hpc_gpu_preemptible_devices"}
            metrics, log = self.rest(*flags, url=url)
            differences = set(commands.items()) ^ set(figures(metrics).items())
            if self.lab.version < 2405:
                # Only REST tells which GPUs the jobs of a shared node hold. test_job_gpus checks those.
                differences -= {item for item in figures(metrics).items() if item[0][0] in HOLDINGS}
            self.assertEqual(differences, set(), log)
            return metrics

        metrics = wait_for("equal figures", quiet_reading, seconds=30)
        self.assertEqual(sources_up(metrics), SOURCES)
        self.assertEqual(metrics.sum("hpc_gpu_source_rejected_records_total"), 0)
        return metrics

    def test_1_figures_equal_those_of_the_commands_and_the_truth(self):
        metrics = self.assert_same_as_commands(SEES_ALL)
        gpus = [counts for node in self.truth["nodes"].values() for counts in node["gpus"].values()]
        under_shares = 2
        self.assertEqual(
            metrics.sum("hpc_gpu_devices", state="allocated"),
            sum(counts["allocated"] for counts in gpus) + under_shares,
        )
        waiting = sum(
            job["tasks"] for job in self.truth["pending"] if job["asks"] or "--exclusive" in job["options"]
        )
        self.assertEqual(metrics.sum("hpc_gpu_pending_jobs"), waiting + 1)
        outcomes = metrics.by("outcome", "hpc_gpu_finished_device_seconds_total")
        self.assertEqual(set(outcomes), {"completed", "preempted", "requeued", "other"})

    def test_1_long_list_of_array_tasks_is_completed_or_complained_of(self):
        metrics, log = self.rest(SEES_ALL, url=slurm_rest.LAB_URL)
        is_cut = self.lab.version < 2405
        self.assertEqual(metrics.sum("hpc_gpu_source_rejected_records_total"), int(is_cut))
        self.assertEqual("SLURM_BITSTR_LEN=0" in log, is_cut)

    def test_2_each_older_api_gives_them_too(self):
        if not OLDER_VERSIONS[self.lab.version]:
            self.skipTest("the older APIs of this Slurm are not supported")
        for version in OLDER_VERSIONS[self.lab.version]:
            with self.subTest(version):
                url = slurm_rest.start_server(self.lab, "-d", f"v0.0.{version}")
                self.assertIn(f"API v0.0.{version}", self.rest(SEES_ALL, "--log.level=debug", url=url)[1])
                self.assert_same_as_commands(SEES_ALL, url=url)

    def test_3_finished_runs_are_listed_alike(self):
        def runs(*flags):
            lines = self.lab.run("hpc-gpu-exporter", "jobs", "--all", "--format=json", *flags).splitlines()
            return sorted(lines)

        listed = runs(*slurm_rest.flags(self.url), SEES_ALL)
        self.assertEqual(listed, runs())
        ended = {job["id"] for job in self.truth["started"] if job["state"] in ("COMPLETED", "PREEMPTED")}
        self.assertLessEqual(ended, {int(json.loads(line)["job_id"]) for line in listed})

    def test_4_capture_replays_to_the_same_figures_and_has_no_token(self):
        def replayed():
            self.lab.run("rm", "-rf", "/lab/capture")
            self.lab.run("hpc-gpu-exporter", "capture", "/lab/capture", *slurm_rest.flags(self.url), SEES_ALL)
            replay = figures(self.lab.metrics("--replay=/lab/capture", *EVERYTHING))
            live = figures(self.rest(SEES_ALL)[0])
            # A capture has the jobs that ran or were eligible, which one cancelled while held never was.
            kept = {item for item in live.items() if ("outcome", "cancelled") not in item[0][1]}
            self.assertEqual(kept - set(replay.items()), set())
            return True

        wait_for("equal figures", replayed, seconds=30)
        for file in (self.lab.root / "lab/capture").iterdir():
            self.assertNotIn(self.token.encode(), file.read_bytes())

    def test_5_expired_token_marks_the_sources_down_and_a_new_one_heals_them(self):
        flags = [SEES_ALL, "--max-age=0s", "--accounting.hold=0s", "--log.level=debug"]
        exporter = self.lab.serve(*slurm_rest.serving_flags(self.url), *flags, "--state-dir=/lab/renewal")
        self.addCleanup(exporter.stop)
        wait_for("all sources", lambda: sources_up(exporter.scrape()) == SOURCES)
        devices = exporter.scrape().sum("hpc_gpu_devices")

        expiring = slurm_rest.issue_token(self.lab, seconds=1)
        wait_for("no source", lambda: not sources_up(exporter.scrape()))
        self.assertIsNone(exporter.scrape().sum("hpc_gpu_devices"))
        wait_for("the cause", lambda: "the token expired at" in exporter.log())
        self.run_short_job()

        renewed = slurm_rest.issue_token(self.lab)
        wait_for("all sources again", lambda: sources_up(exporter.scrape()) == SOURCES)
        self.assertEqual(exporter.scrape().sum("hpc_gpu_devices"), devices)
        wait_for("the run that ended meanwhile", lambda: completed(exporter) == 1)
        for token in (self.token, expiring, renewed):
            self.assertNotIn(token.split(".")[2], exporter.log())

    def test_6_change_of_transport_counts_each_run_once(self):
        shared = ["--state-dir=/lab/switch", "--accounting.hold=0s"]
        transports = [[], [*slurm_rest.serving_flags(self.url), SEES_ALL], []]
        for count, flags in enumerate(transports, start=1):
            exporter = self.lab.serve(*shared, *flags, port=10078)
            wait_for("accounting", lambda exporter=exporter: "accounting" in sources_up(exporter.scrape()))
            self.run_short_job()
            wait_for("the run", lambda exporter=exporter, count=count: completed(exporter) >= count)
            self.assertEqual(completed(exporter), count)
            exporter.stop()

    def test_7_hidden_data_is_never_zero_and_an_operator_outlasts_slurmdbd(self):
        metrics, log = self.rest()
        # Only the newest API tells that the controller hides nothing, and none tells it of slurmdbd.
        known_open = {"nodes", "jobs", "reservations"} if self.lab.version >= 2605 else {"nodes"}
        self.assertEqual(sources_up(metrics), known_open)
        self.assertIn(SEES_ALL, log)

        self.lab.make_private()
        metrics, log = self.rest()
        self.assertEqual(sources_up(metrics), {"nodes"})
        # A false promise is found out, as the nodes run jobs and the queue is empty.
        metrics, log = self.rest(SEES_ALL)
        self.assertIsNone(metrics.sum("hpc_gpu_pending_jobs"))
        self.assertIn("PrivateData in slurm.conf hides other users' jobs", log)

        slurm_rest.make_operator(self.lab)
        self.assert_same_as_commands()

        exporter = self.lab.serve(*slurm_rest.serving_flags(self.url), "--state-dir=/lab/outage", port=10079)
        wait_for("all sources", lambda: sources_up(exporter.scrape()) == SOURCES)
        self.lab.run("sh", "-c", "kill $(cat /lab/slurmdbd.pid)")
        wait_for("the outage", lambda: "accounting" not in sources_up(exporter.scrape()))
        waiting = exporter.scrape().sum("hpc_gpu_pending_jobs")
        self.lab.submit("--hold", "--gres=gpu:1")
        wait_for("a later poll", lambda: exporter.scrape().sum("hpc_gpu_pending_jobs") == waiting + 1)
        self.assertEqual(sources_up(exporter.scrape()), SOURCES - {"accounting"})
