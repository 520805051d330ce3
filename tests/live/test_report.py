"""`report` beside `sreport`, on a history that Slurm itself recorded.

`sreport` knows only whole hours. So the jobs and events really happen, within seconds, and then their times
alone are moved in Slurm's database to the hours around a past month's end, and those hours are rolled up.

    hour from midnight  -3    -2    -1    0     1     2     3     4
    first, 3 GPUs       [running                ]
    wide, 8 GPUs                    [waiting    ][runs]
    capped, 2 GPUs            [over its limit               ]
    drained1                  [drained    ]
    maint1                                                  [maint]
"""

import datetime
import json
import unittest

from slurm_lab import Lab
from support import wait_for

HOUR = 3600
TODAY = datetime.datetime.now(datetime.UTC).replace(hour=0, minute=0, second=0, microsecond=0)
MIDNIGHT = (TODAY.replace(day=1) - datetime.timedelta(days=1)).replace(day=1)
MONTH_BEFORE = MIDNIGHT - datetime.timedelta(days=1)


def at(hour):
    return int(MIDNIGHT.timestamp()) + hour * HOUR


class Report(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.lab = lab = Lab(cls.addClassCleanup)
        lab.run("sacctmgr", "-i", "modify", "qos", "capped", "set", "MaxTRESPerUser=gres/gpu=1")
        cls.first = lab.submit("-p", "plan", "-w", "plan1", "--gres=gpu:3")
        lab.await_state(cls.first, "RUNNING")
        capped = lab.submit("-p", "busy2", "-q", "capped", "--gres=gpu:2", user="bob")
        wide = lab.submit("-p", "plan", "-N2", "--gres=gpu:4", user="bob")
        lab.run("scontrol", "update", "NodeName=drained1", "State=DRAIN", "Reason=a | b")
        options = ("StartTime=now", "Duration=1", "Users=root", "Flags=MAINT", "Nodes=maint1")
        lab.run("scontrol", "create", "ReservationName=firmware", *options)
        wait_for("the limit", lambda: "QOS" in lab.run("squeue", "-h", "-j", capped, "-o", "%r"))
        # The next scheduling pass keeps the reason, which reaches the database when the job starts.
        passes = cls.scheduling_passes()
        wait_for("another pass", lambda: cls.scheduling_passes() > passes)
        lab.run("scancel", cls.first)
        lab.await_state(wide, "RUNNING")
        lab.run("sacctmgr", "-i", "modify", "qos", "capped", "set", "MaxTRESPerUser=gres/gpu=2")
        lab.await_state(capped, "RUNNING")
        lab.run("scancel", wide, capped)
        lab.run("scontrol", "update", "NodeName=drained1", "State=RESUME")
        lab.run("scontrol", "delete", "ReservationName=firmware")
        wait_for(
            "the database",
            lambda: (
                cls.sql(
                    "select count(*) from lab_job_table where time_end",
                    "select count(*) from lab_event_table where node_name in ('drained1', 'maint1') and !time_end",
                    "select count(*) from lab_resv_table where time_end <= unix_timestamp()",
                )
                == ["3", "0", "1"]
            ),
        )

        def job(id, eligible, start, end):
            times = f"time_submit={at(eligible)}, time_eligible={at(eligible)}, time_end={at(end)}"
            return f"update lab_job_table set {times}, time_start={at(start)} where id_job={id}"

        cls.sql(
            job(cls.first, -3, -3, 1),
            job(wide, -1, 1, 2),
            job(capped, -2, 3, 3),
            f"update lab_event_table set time_start={at(-24)} where !time_end",
            f"update lab_event_table set time_start={at(-2)}, time_end={at(0)} where node_name='drained1'",
            f"update lab_resv_table set time_start={at(3)}, time_end={at(4)}",
        )
        lab.run("sacctmgr", "-i", "rollup", f"uts{at(-3)}", f"uts{at(3)}")

    @classmethod
    def scheduling_passes(cls):
        return int(cls.lab.run("sdiag").split("Total cycles:")[1].split()[0])

    @classmethod
    def sql(cls, *statements):
        return cls.lab.run("mariadb", "-N", "slurm_acct_db", "-e", ";".join(statements)).split()

    def report(self, since, until, *flags, user="monitor"):
        command = ("hpc-gpu-exporter", "report", "--format=json", f"--since={since}", f"--until={until}")
        return json.loads(self.lab.run(*command, *flags, user=user))

    def hours(self, since, until, *flags, **options):
        report = self.report(f"@{at(since)}", f"@{at(until)}", *flags, **options)
        return {row["gpu_type"]: row["hours"] for row in report["rows"]}

    def sreport(self, tres):
        """Hours from -3 to 3, by the heading of each column."""
        command = ("sreport", "-P", "-t", "seconds", "-T", tres, "cluster", "utilization")
        *_, header, row = self.lab.run(*command, f"start=uts{at(-3)}", f"end=uts{at(3)}").splitlines()
        cells = list(zip(header.split("|"), row.split("|"), strict=True))[2:]
        return {name: int(seconds) / HOUR for name, seconds in cells}

    def test_report_has_the_idle_wanted_hours_that_sreport_prints_as_zero(self):
        theirs, ours = self.sreport("gres/gpu:a100"), self.hours(-3, 3)
        self.assertEqual(theirs["Planned"], 0)
        # For two hours `wide` waited beside five idle GPUs. `capped` could not have had any.
        self.assertEqual(ours["a100"]["idle_wanted"], 2 * 5)
        self.assertEqual([theirs["Allocated"], ours["a100"]["allocated"]], [3 * 4 + 8] * 2)
        # invalid1 is down throughout.
        self.assertEqual([theirs["Down"], ours["a100"]["unavailable"]], [4 * 2 + 4 * 6] * 2)
        self.assertEqual([theirs["Reported"], ours["a100"]["capacity"]], [110 * 6] * 2)
        self.assertEqual(theirs["Idle"], ours["a100"]["idle"] + ours["a100"]["idle_wanted"])

    def test_cloud_node_is_powered_down_and_future_node_is_no_capacity(self):
        h100 = self.hours(-3, 3)["h100"]
        self.assertEqual((h100["capacity"], h100["powered_down"], h100["idle"]), (32 * 6, 8 * 6, 24 * 6))

    def test_past_maintenance_is_unavailable(self):
        self.assertEqual([self.hours(hour, hour + 1)["a100"]["unavailable"] for hour in (3, 4)], [8, 4])

    def test_job_across_a_months_end_is_split_and_adds_up_to_its_record(self):
        months = [f"{day:%Y-%m}" for day in (MONTH_BEFORE, MIDNIGHT, TODAY)]
        bills = [self.report(*period, "--by=account", "--user=alice") for period in (months[:2], months[1:])]
        parts = [row["seconds"]["gpu"] for bill in bills for row in bill["rows"]]
        self.assertEqual(parts, [3 * 3 * HOUR, 3 * 1 * HOUR])
        command = ("hpc-gpu-exporter", "jobs", "--format=json", "--user=alice", f"--since=@{at(0)}")
        record = json.loads(self.lab.run(*command, f"--until=@{at(9)}", user="monitor"))
        self.assertEqual((record["job_id"], record["gpu_seconds"]), (self.first, sum(parts)))

    def test_jobs_that_still_run_or_wait_count_and_a_capture_gives_the_same(self):
        running = self.lab.submit("-p", "susp", "--gres=gpu:3")
        self.lab.await_state(running, "RUNNING")
        waiting = self.lab.submit("-p", "susp", "--gres=gpu:2", "--array=1-5")
        over_limit = self.lab.submit("-p", "busy2", "-q", "capped", "--gres=gpu:3", user="bob")
        self.addCleanup(self.lab.run, "scancel", running, waiting, over_limit)
        since = int(self.lab.run("date", "+%s")) + 1

        def three_seconds(*flags):
            rows = self.report(f"@{since}", f"@{since + 3}", *flags)["rows"]
            (a100,) = (row["seconds"] for row in rows if row["gpu_type"] == "a100")
            self.assertEqual((a100["allocated"], a100["idle_wanted"]), (3 * 3, 1 * 3))
            return rows

        wait_for("the database", lambda: self.sql(f"select 1 from lab_job_table where id_job={over_limit}"))
        live = wait_for("three seconds to pass", three_seconds)
        self.lab.run("hpc-gpu-exporter", "capture", "--anonymize", "/lab/capture", user="monitor")
        self.assertEqual(three_seconds("--replay=/lab/capture"), live)
        self.assertNotIn("cloud1", (self.lab.root / "lab/capture/events.txt").read_text())

    def test_hidden_events_leave_down_time_unknown(self):
        conf = self.lab.root / "etc/slurm/slurmdbd.conf"
        public = conf.read_text()
        self.addCleanup(self.lab.run, "sacctmgr", "-i", "reconfigure")
        self.addCleanup(conf.write_text, public)
        conf.write_text(public + "PrivateData=events\n")
        self.lab.run("sacctmgr", "-i", "reconfigure")

        report = self.report(f"@{at(-3)}", f"@{at(3)}", user="bob")
        self.assertEqual(report["capacity_basis"], "inventory")
        self.assertIn("PrivateData", " ".join(report["notes"]))
        (a100,) = (row["hours"] for row in report["rows"] if row["gpu_type"] == "a100")
        self.assertEqual((a100["allocated"], a100["unavailable"], a100["idle_wanted"]), (20, None, 10))
