"""`backfill`, through promtool into Prometheus 2 and 3."""

import datetime
import json
import pathlib
import random
import re
import subprocess
import sys
import time
import unittest
import urllib.parse

import demo_workload as demo
from monitoring import (
    Dashboard,
    Prometheus,
    demo_with_history,
    load_history,
    prometheus_command,
    scratch_folder,
)
from slurm_lab import Lab
from support import ROOT, wait_for

HOUR, DAY = 3600, 86400
VERSIONS = {"prometheus": "127.0.0.1:9093", "prometheus2": "127.0.0.1:9092"}
ACCOUNTS = {"physics": "alice", "chem": "bob"}
BY_ACCOUNT = "hpc_gpu_account_finished_device_seconds_total"
UNRELATED_MINUTES = 170


class PrometheusInLab(Prometheus):
    def __init__(self, lab, program, config):
        super().__init__(VERSIONS[program])
        self.lab, self.folder = lab, scratch_folder(lab.cleanup)
        self.command = prometheus_command(self.folder, self.address, config, program)
        self.process = lab.start_beside(*self.command)

    def restart(self, config):
        self.process.terminate()
        self.process.wait()
        prometheus_command(self.folder, self.address, config)
        self.process = self.lab.start_beside(*self.command, "--storage.tsdb.retention.time=2y")

    def ask(self, path, **parameters):
        body = self.lab.get(f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        assert body, f"no answer to {parameters}"
        return json.loads(body)["data"]

    def by(self, label, query, moment):
        found = self.ask("query", query=query, time=moment)["result"]
        return {series["metric"].get(label): float(series["value"][1]) for series in found}


def scraping(target, job, **settings):
    return {"scrape_configs": [{"job_name": job, "static_configs": [{"targets": [target]}], **settings}]}


class AYearOfSlurm(unittest.TestCase):
    """The jobs are written into a real Slurm's database. The exporter counts from just over three hours ago."""

    @classmethod
    def setUpClass(cls):
        cls.lab = lab = Lab(cls.addClassCleanup)
        now = int(time.time())
        cls.seam = now - 3 * HOUR - 60
        first = datetime.datetime.fromtimestamp(now, datetime.UTC).replace(day=1, hour=0, minute=0, second=0)
        months = [first.year * 12 + first.month - 1 - back for back in range(12, -1, -1)]
        cls.borders = [int(first.replace(month // 12, month % 12 + 1).timestamp()) for month in months]
        cls.write_jobs(now)

        cls.start_with_an_unrelated_series(now)
        exporter = lab.serve(f"--accounting.since=@{cls.seam}", "--accounting.hold=1h")
        for server in cls.servers.values():
            server.restart(scraping(exporter.address, "gpus"))
        for server in cls.servers.values():
            server.await_result(f"count({BY_ACCOUNT} == 0) == {len(ACCOUNTS)}")
        exporter.stop()
        lab.serve("--accounting.hold=0s")
        # The printed commands name the folder as the cluster sees it, and promtool runs outside.
        folder = scratch_folder(cls.addClassCleanup) / "history"
        inside = pathlib.Path(f"{lab.root}{folder}")
        cls.addClassCleanup(subprocess.run, ["rm", "-rf", inside.parent], check=True)
        folder.symlink_to(inside)
        labels = ("--label=job=gpus", f"--label=instance={exporter.address}")
        backfill = ("hpc-gpu-exporter", "backfill", f"--output={folder}", f"--since=@{cls.borders[0]}")
        commands = lab.run(*backfill, *labels, user="monitor")
        for program, server in cls.servers.items():
            load_history(commands, server.folder / "data", program)
            server.restart(scraping(exporter.address, "gpus"))
        for server in cls.servers.values():
            server.await_result(f'count(increase({BY_ACCOUNT}{{origin=""}}[1h]) > 0) == {len(ACCOUNTS)}')

    @classmethod
    def write_jobs(cls, now):
        """An account has one job of under an hour at a time, so the one at a month's border is under 1% of it."""

        def sql(statements):
            return cls.lab.run("mariadb", "-N", "slurm_acct_db", input=statements).split()

        gpu, a100 = sql("select id from tres_table where name in ('gpu', 'gpu:a100') order by name")
        dice, rows, cls.runs, cls.holdings = random.Random(1), [], [], []
        for account, user in ACCOUNTS.items():
            [association] = sql(f"select id_assoc from lab_assoc_table where user = '{user}' limit 1")
            # One job of each account runs across the seam.
            for start in range(cls.seam - 600 + 5400, cls.borders[0] - DAY, -5400):
                count, end, job = dice.randint(1, 4), start + dice.randint(1200, HOUR), 1000 + len(rows)
                held = f"'1=4,4=1,{gpu}={count},{a100}={count}'"
                times = f"{start - 60}, {start - 60}, {start}, {end}"
                rows.append(
                    f"({job}, {job}, {association}, 1, '{account}', 'gpu', 3, {times}, 'a100-1', 1, {held}, {held})"
                )
                cls.runs.append((account, end, count * (end - start)))
                cls.holdings.append((range(start, end), count))
        assert max(end for _, end, _ in cls.runs) < now
        columns = (
            "job_db_inx, id_job, id_assoc, id_qos, account, `partition`, state, time_submit, time_eligible"
        )
        columns += ", time_start, time_end, nodelist, nodes_alloc, tres_alloc, tres_req"
        sql(f"update lab_event_table set time_start = {cls.seam - 10 * DAY} where !time_end")
        sql(f"set sql_mode = ''; insert into lab_job_table ({columns}) values {', '.join(rows)}")

    @classmethod
    def start_with_an_unrelated_series(cls, now):
        """Its samples are only in the server's head, from which a block that ends too late would drop them."""
        folder = scratch_folder(cls.addClassCleanup)
        times = range(now - UNRELATED_MINUTES * 60, now, 60)
        (folder / "other.txt").write_text("".join(f"unrelated 1 {second}000\n" for second in times))
        cls.lab.start_beside(
            "sh",
            "-c",
            'exec "$@" >/dev/null',
            "-",
            sys.executable,
            "-m",
            "http.server",
            "--bind=127.0.0.1",
            "-d",
            folder,
            9094,
        )
        wait_for("the other target", lambda: cls.lab.get("http://127.0.0.1:9094/other.txt"))
        config = scraping("127.0.0.1:9094", "other", metrics_path="/other.txt", scrape_interval="5s")
        cls.servers = {program: PrometheusInLab(cls.lab, program, config) for program in VERSIONS}
        for server in cls.servers.values():
            server.await_result(f"count_over_time(unrelated[4h]) == {UNRELATED_MINUTES}")

    def last_scrape(self, server):
        return float(server.await_result(f'max(timestamp({BY_ACCOUNT}{{origin=""}}))')[0]["value"][1])

    def assert_within_a_percent(self, server, since, until, expected):
        query = f"sum by (account) (increase({BY_ACCOUNT}[{int(until - since)}s]))"
        found = server.by("account", query, until)
        self.assertEqual(found.keys(), ACCOUNTS.keys())
        for account in ACCOUNTS:
            self.assertAlmostEqual(
                found[account] / expected[account], 1, delta=0.01, msg=(server.address, since)
            )

    def bill(self, since, *flags):
        [report] = self.lab.json_lines("report", f"--since=@{since}", *flags)
        return report["rows"]

    def test_each_month_is_within_a_percent_of_the_report(self):
        rows = self.bill(self.borders[0], f"--until=@{self.borders[-1]}", "--by=month,account")
        self.assertEqual(len(rows), 12 * len(ACCOUNTS))
        for server in self.servers.values():
            for since, until in zip(self.borders, self.borders[1:], strict=False):
                month = time.strftime("%Y-%m", time.gmtime(since))
                expected = {row["account"]: row["seconds"]["gpu"] for row in rows if row["month"] == month}
                self.assert_within_a_percent(server, since, until, expected)

    def test_across_the_seam_no_run_is_lost_or_counted_twice(self):
        since = self.seam - 30 * DAY
        billed = {row["account"]: row["seconds"]["gpu"] for row in self.bill(since, "--by=account")}
        submitted = {
            name: sum(
                seconds for account, end, seconds in self.runs if account == name and end >= self.borders[0]
            )
            for name in ACCOUNTS
        }
        for server in self.servers.values():
            now = self.last_scrape(server)
            self.assert_within_a_percent(server, since, now, billed)
            self.assertEqual(
                server.by("account", f"sum by (account) (last_over_time({BY_ACCOUNT}[1d]))", now), submitted
            )

    def test_unrelated_series_loses_no_sample(self):
        for server in self.servers.values():
            found = server.by("job", "count_over_time(unrelated[1d])", time.time())
            self.assertEqual(found, {"other": UNRELATED_MINUTES})

    def test_history_has_the_labels_and_bounds_of_a_scrape(self):
        for server in self.servers.values():
            for name in (
                BY_ACCOUNT,
                "hpc_gpu_finished_device_seconds_total",
                "hpc_gpu_job_wait_seconds_bucket",
            ):
                labels = {"accounting": [], "": []}
                for series in server.ask("series", **{"match[]": name}):
                    labels[series.pop("origin", "")].append(series)
                self.assertTrue(labels[""])
                self.assertCountEqual(*labels.values())

    def test_before_the_events_begin_only_allocated_is_known(self):
        for server in self.servers.values():
            query = "sum by (state) (increase(hpc_gpu_history_device_seconds_total[2d]))"
            self.assertEqual(server.by("state", query, self.seam - 20 * DAY).keys(), {"allocated"})
            self.assertLess({"allocated", "idle", "unavailable"}, server.by("state", query, self.seam).keys())

    def test_partition_has_the_jobs_on_its_nodes_and_is_unknown_before_the_events(self):
        """The jobs ran in `gpu` on a100-1. That node and a100-2 are also `short`, with eight GPUs."""
        for server in self.servers.values():
            board = Dashboard("overview", server, "GPUs")
            board.values["__interval"] = "1s"
            query = board.expand(board.panels["Utilization by partition over time"]["targets"][1]["expr"])
            first = (self.seam - DAY) // 300 * 300
            for moment in range(first, first + 5400, 600):
                held = sum(count for during, count in self.holdings if moment in during)
                shares = server.by("partition", query, moment)
                self.assertEqual((shares["short"], shares["busy"]), (held / 8, 0))
            self.assertEqual(server.by("partition", query, first - 20 * DAY), {})


class DashboardsOnPrometheus3(unittest.TestCase):
    """The demo's last five days. Its nodes, and which of them are out of service, are in demo_workload.py."""

    program = "prometheus"

    @classmethod
    def setUpClass(cls):
        cls.prometheus = demo_with_history(cls.addClassCleanup, "--since=5d", program=cls.program)

    def board(self, name, days_ago=0):
        board = Dashboard(name, self.prometheus, "GPUs")
        board.time -= days_ago * DAY
        board.values |= {"__range": "1d", "{__to:date:seconds}": str(int(board.time))}
        return board

    def shown(self, board, title):
        """The last value of each series, by its legend."""
        return {
            re.sub(
                r"{{(\w+)}}", lambda label, series=series: series["metric"][label[1]], target["legendFormat"]
            ): float(series.get("values", [series.get("value")])[-1][1])
            for target in board.panels[title]["targets"]
            for series in board.series(target)
        }

    def test_in_the_past_only_what_accounting_knows_has_a_figure(self):
        boards = [self.board(name, 2) for name in ("overview", "nodes", "mig", "demand", "jobs")]
        filled = {
            title
            for board in boards
            for title, panel in board.panels.items()
            if any(map(board.series, panel["targets"]))
        }
        known = {
            "GPUs by state",
            "Utilization by type over time",
            "Utilization by partition over time",
            "Wait before start",
            "Wait by type",
            "Partitions",
            "Held by QOS",
        }
        self.assertEqual(filled, known)
        board = self.board("accounting", 2)
        empty = {
            title for title, panel in board.panels.items() if not any(map(board.series, panel["targets"]))
        }
        # The demo knows the size of every run.
        self.assertEqual(empty, {"Hours idle while wanted", "Hours of unknown size", "Withheld"})

    def test_states_are_marked_and_add_up_to_the_cluster(self):
        gpus = sum(
            count for _, gpus in demo.NODES.values() for name, count in gpus.items() if "g." not in name
        )
        for name, title, hours in (("overview", "GPUs by state", 1), ("accounting", "Hours by state", 24)):
            states = self.shown(self.board(name, 2), title)
            words = ("allocated", "idle", "idle, wanted at most", "powered_down", "unavailable")
            self.assertEqual(states.keys(), {f"{word} (from accounting)" for word in words})
            self.assertAlmostEqual(sum(states.values()) / hours, gpus, 3)
            self.assertAlmostEqual(states["unavailable (from accounting)"] / hours, 4, 3)
            self.assertAlmostEqual(states["powered_down (from accounting)"] / hours, 8, 3)
        board = self.board("accounting", 2)
        allocated = self.shown(board, "Hours allocated")["from accounting"]
        [utilization] = self.shown(board, "Utilization").values()
        self.assertAlmostEqual(utilization, allocated / 24 / (gpus - 4), delta=0.01)
        by_type = self.shown(self.board("overview", 2), "Utilization by type over time")
        self.assertGreater(by_type["h100 (from accounting)"], by_type["l40s (from accounting)"])
        # In the demo, a partition is all the GPUs of one type.
        self.assertEqual(
            self.shown(self.board("overview", 2), "Utilization by partition over time"),
            {
                f"{demo.PARTITIONS[name]} (from accounting)": by_type[f"{name} (from accounting)"]
                for name in ("a100", "h100", "l40s")
            },
        )

    def test_departments_are_the_sums_of_their_accounts(self):
        for days_ago in (0, 2):
            board = self.board("accounting", days_ago)
            accounts, departments = (
                self.shown(board, "Hours by account"),
                self.shown(board, "Hours by department"),
            )
            self.assertEqual(departments.keys(), demo.DEPARTMENTS.keys())
            for name, own in demo.DEPARTMENTS.items():
                self.assertAlmostEqual(departments[name], sum(accounts.get(account, 0) for account in own))

    def test_range_across_the_seam_shows_both_apart(self):
        board = self.board("accounting")
        for title in ("Hours allocated", "Utilization"):
            self.assertEqual(self.shown(board, title).keys(), {"live", "from accounting"})

    def test_past_is_shaded_and_the_present_is_not(self):
        board = self.board("overview")
        [annotation] = json.loads((ROOT / "dashboards/hpc-gpu-overview.json").read_text())["annotations"][
            "list"
        ]
        for days_ago, expected in ((2, [{"capacity_basis": "events"}]), (0, [])):
            found = self.prometheus.ask(
                "query", query=board.expand(annotation["expr"]), time=board.time - days_ago * DAY
            )
            self.assertEqual([series["metric"] for series in found["result"]], expected)


class DashboardsOnPrometheus2(DashboardsOnPrometheus3):
    program = "prometheus2"
