"""With each word of PrivateData, a reader without a password gets no name that Slurm refuses an ordinary user."""

import re
import time
import unittest

import slurm_rest
from alerting import Alerting, shortened
from slurm_site import RUNNING, Node, Site
from support import Metrics, wait_for

# bcrypt of "right".
WEB_CONFIG = "basic_auth_users: {prom: $2b$04$sXnxKO2ykE/342ogqA11yexpUuo7qTh24fvj72NV6UXtNTj5zLyGe}"
COLLECTORS = ("--collector.users", "--collector.jobs", "--accounting.hold=0s")
ROUTES = ("/metrics", "/", "/api/v1/gpus")
# What the test creates. The job's id is added once it is known.
NAMES = {
    "account": "wombatlab",
    "user": "carol",
    "reservation": "quokka-course",
    "node": "numbat1",
    "partition": "dingo",
}
# For each word, the commands with which an ordinary user is refused each name in slurm.conf and in slurmdbd.conf.
# A word has to withhold the names of both, as sreport would show what `usage` hides only after an hour.
REFUSALS = {
    "accounts": ({}, {"account": "sacctmgr -nP show account"}),
    "events": ({}, {}),
    "jobs": (
        dict.fromkeys(("job", "user", "account"), "squeue -a -o %i,%u,%a"),
        dict.fromkeys(("job", "user", "account"), "sacct -anP -o JobID,User,Account"),
    ),
    "nodes": ({"node": "sinfo -N"}, {}),
    "partitions": ({"partition": "scontrol show partitions"}, {}),
    "reservations": (
        {"reservation": "scontrol show reservations"},
        {"reservation": "sacctmgr -nP show reservation"},
    ),
    "usage": (dict.fromkeys(("user", "account"), "sshare -anP"), {}),
    "users": ({"user": "scontrol show assoc_mgr flags=users"}, {"user": "sacctmgr -nP show user"}),
}
FILES = ("slurm.conf", "slurmdbd.conf")
# The exception to "both": slurmdbd parses these words and never uses them, so in its file they hide nothing.
IGNORED_BY_SLURMDBD = ("nodes", "partitions")


def private_site(cleanup):
    site = Site(
        cleanup,
        {"numbat1": Node(), "numbat2": Node(), "numbat3": Node()},
        {"dingo": (["numbat1", "numbat2", "numbat3"], "Default=YES")},
        {"SchedulerParameters": RUNNING, "FirstJobId": 7654321},
        ("add account wombatlab", "add user carol Account=wombatlab"),
    )
    site.change_accounts("add user monitor Account=physics AdminLevel=Operator")
    slurm_rest.issue_token(site)
    return site


def set_private_data(site, controller, database):
    """Restarts slurmdbd, as it would go on with the old setting for a while after a reconfigure."""
    for name, words in zip(FILES, (controller, database), strict=True):
        file = site.root / "etc/slurm" / name
        others = re.sub(r"PrivateData=.*\n", "", file.read_text())
        file.write_text(others + (f"PrivateData={words}\n" if words else ""))
    site.stop_daemon("slurmdbd")
    site.start_daemon("slurmdbd")
    wait_for("slurmdbd", lambda: site.attempt("sacctmgr", "show", "cluster").returncode == 0)
    wait_for("the controller", lambda: site.attempt("scontrol", "reconfigure").returncode == 0)
    setting = rf"PrivateData += {controller or 'none'}\n"
    wait_for("the setting", lambda: re.search(setting, site.run("scontrol", "show", "config")))
    wait_for("the operator", lambda: site.attempt("sinfo", user="monitor").returncode == 0)


class Names(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.site = site = private_site(cls.addClassCleanup)
        job = site.submit("--gres=gpu:2", "-w", "numbat1", user="carol")
        site.await_state(job, "RUNNING")
        reservation = "Reservation=quokka-course StartTime=now Duration=600 Users=carol Nodes=numbat2"
        site.run("scontrol", "create", *reservation.split())
        cls.names = NAMES | {"job": job}
        (site.root / "lab/web.yml").write_text(WEB_CONFIG)

    def found_in(self, text):
        return {kind for kind, name in self.names.items() if name in text}

    def served(self, flags, passwords=("",), user="monitor"):
        """For each password, the kinds of name that some route gives, once every source is up."""
        exporter = self.site.serve(*COLLECTORS, *flags, user=user)

        def read(route, password):
            return self.site.get(f"http://{password}{exporter.address}{route}") or ""

        wait_for(
            "every source", lambda: Metrics(read("/metrics", passwords[-1])).sum("hpc_gpu_source_up") == 4
        )
        found = [self.found_in("".join(read(route, password) for route in ROUTES)) for password in passwords]
        exporter.stop()
        return found

    def test_each_word_in_each_file_by_commands_and_by_rest(self):
        set_private_data(self.site, "", "")
        for kind, command in (item for files in REFUSALS.values() for file in files for item in file.items()):
            wait_for(
                command, lambda k=kind, c=command: k in self.found_in(self.site.run(*c.split(), user="bob"))
            )

        protected = ("--web.config.file=/lab/web.yml", "--web.public-page")
        for word, refusals in REFUSALS.items():
            for file, refused in zip(FILES, refusals, strict=True):
                set_private_data(self.site, *(word if name == file else "" for name in FILES))
                for kind, command in refused.items():
                    answer = self.site.attempt(*command.split(), user="bob").stdout
                    self.assertNotIn(kind, self.found_in(answer), f"{word} in {file}: {command}")
                hidden = set().union(*refusals)
                if file == "slurmdbd.conf" and word in IGNORED_BY_SLURMDBD:
                    [(kind, command)] = refusals[0].items()
                    self.assertIn(kind, self.found_in(self.site.run(*command.split(), user="bob")))
                    hidden = set()
                for transport in ((), slurm_rest.flags()):
                    with self.subTest(word=word, file=file, by_rest=bool(transport)):
                        [anonymous] = self.served(transport)
                        public, whole = self.served((*transport, *protected), ("", "prom:right@"))
                        self.assertEqual((anonymous | public) & hidden, set())
                        self.assertEqual(whole, set(self.names))

    def test_site_that_is_seen_to_hide_nothing_serves_every_name(self):
        set_private_data(self.site, "", "")
        self.assertEqual(self.served((), user="bob"), [set(self.names)])
        # 26.05 does not show slurmdbd's setting, which could hide from others what it tells an operator.
        self.assertEqual(
            self.served(()), [{"node", "partition"} if self.site.version >= 2605 else set(self.names)]
        )
        self.assertEqual(self.served((*slurm_rest.flags(), "--web.ignore-private-data")), [set(self.names)])

    def test_jobs_that_only_slurmdbd_hides_are_not_counted_as_none(self):
        set_private_data(self.site, "", "jobs")
        since = f"--accounting.since=@{int(time.time()) - 3600}"
        wait_for(
            "accounting to be down",
            lambda: self.site.metrics(since, user="bob").sum("hpc_gpu_source_up", source="accounting") == 0,
        )
        set_private_data(self.site, "", "")
        self.assertEqual(self.site.metrics(since, user="bob").sum("hpc_gpu_source_up"), 4)

    def test_student_gets_plain_notes(self):
        def answer(*args):
            result = self.site.attempt("hpc-gpu-exporter", *args, user="bob")
            self.assertNotRegex(result.stdout + result.stderr, "sacctmgr|WARN")
            return result

        set_private_data(self.site, *["accounts,events,jobs,reservations,usage,users"] * 2)
        job = self.site.submit("--gres=gpu:4", "-w", "numbat1", user="bob")
        self.addCleanup(self.site.run, "scancel", job)
        for args in (("free",), ("why", job)):
            self.assertEqual(answer(*args).stderr, "")
            self.assertIn("Other users' jobs are hidden", answer(*args).stdout)
        for args in (("jobs",), ("jobs", "--pending"), ("jobs", "--running")):
            self.assertRegex(answer(*args).stderr, r"\Ahpc-gpu-exporter: Only your own jobs count.*\n\Z")
        set_private_data(self.site, "nodes", "")
        self.assertRegex(
            answer("free").stderr, r"\Ahpc-gpu-exporter: the scheduler hides the nodes from you.*\n\Z"
        )


class Totals(unittest.TestCase):
    def test_with_everything_hidden_alerts_fire_and_a_maintenance_mutes_them(self):
        site = private_site(self.addCleanup)
        set_private_data(site, ",".join(REFUSALS), "accounts,events,jobs,reservations,usage,users")
        # The job takes every CPU of the cluster, and so strands all the GPUs that the second one wants.
        site.await_state(site.submit("-N3", "--cpus-per-task=16", "-t", "30", user="carol"), "RUNNING")
        site.submit("--gres=gpu:1", "--array=1-8", "-t", "30", user="carol")
        rules = shortened("hpc-gpu.rules.yml", (r"for: \d+[mh]", "for: 3s"))
        exporters = [site.serve(), site.serve(*slurm_rest.flags(), "--state-dir=/lab/by-rest", port=10078)]
        by_rest = {"targets": [exporters[1].address], "labels": {"cluster": "rest"}}
        alerts = Alerting(site, exporters[0], rules, [{"job_name": "rest", "static_configs": [by_rest]}])

        def await_alert(status, name):
            for cluster in ("lab", "rest"):
                alerts.notified(status, name, cluster=cluster)

        await_alert("firing", "HpcGpuStranded")
        for exporter in exporters:
            metrics = exporter.scrape()
            self.assertEqual(metrics.by("state", "hpc_gpu_devices"), {"stranded": 12})
            self.assertEqual(metrics.sum("hpc_gpu_pending_devices"), 8)
            self.assertEqual(len(metrics.by("detail", "hpc_gpu_exporter_gap_info", gap="withheld")), 6)
            self.assertIn("--web.ignore-private-data", exporter.log())

        maintenance = "Reservation=bilby StartTime=now+2hours Duration=60 Users=root Nodes=ALL Flags=MAINT"
        site.run("scontrol", "create", *maintenance.split())
        await_alert("resolved", "HpcGpuStranded")
        for exporter in exporters:
            self.assertNotIn("bilby", exporter.scrape().text)
            self.assertEqual(exporter.scrape().by("state", "hpc_gpu_devices"), {"stranded": 12})

        site.run("scontrol", "delete", "Reservation=bilby")
        site.cancel("--user=carol")
        site.run("scontrol", "update", "NodeName=numbat[1-3]", "State=DRAIN", "Reason=fans")
        await_alert("firing", "HpcGpuManyUnavailable")
        site.run("scontrol", "create", *maintenance.replace("+2hours", "").split())
        await_alert("resolved", "HpcGpuManyUnavailable")
        muted = alerts.query("instance:hpc_gpu_maintenance:present")
        self.assertEqual({labels["cluster"] for labels in muted}, {"lab", "rest"})
