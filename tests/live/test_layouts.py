"""No busy job is named on any layout of cards, with Slurm's own NVML plugin and a stock prolog.

Every device has a job of its own, so no unused card can refute a wrong number. One Prometheus sees the site as many
clusters: one for each way to set up the exporters, and for each choice of the jobs that work.
"""

import collections
import dataclasses
import itertools
import json
import re
import unittest

import dcgm_exporter
from alerting import Alerting, fast_rules
from monitoring import scratch_folder
from slurm_lab import SCRIPTS, SUITE
from slurm_site import RUNNING, Node, Site
from support import wait_for

DCGM = "127.0.0.1:9400"
H100, A100 = "gpu:nvidia_h100_80gb_hbm3", "gpu:nvidia_a100"
# A node's cards are named by the start of its name.
GRES = {
    "h100-plain": "gpu:4",
    "h100-sub": "gpu:h100:4",
    "h100-full": f"{H100}:4",
    "h100-files": "gpu:h100:4",
    "shuffled-auto": "gpu:h100:4",
    "shuffled-both": "gpu:h100:4",
    "shuffled-files": "gpu:h100:4",
    "mig-plain": "gpu:8",
    "mig-model": "gpu:a100:8",
    "mig-sub": "gpu:3g.40gb:2,gpu:2g.20gb:2,gpu:1g.10gb:4",
    "mig-full": f"{A100}_3g.40gb:2,{A100}_2g.20gb:2,{A100}_1g.10gb:4",
    "mixed-plain": "gpu:4",
    "mixed-sub": "gpu:a100:2,gpu:3g.40gb:2",
    "mixed-full": f"{A100}-sxm4-80gb:2,{A100}_3g.40gb:2",
    "hmixed-full": f"{H100}:2,{H100}_3g.40gb:2",
}
KINDS = {"h100-files": "live", "shuffled-files": "live", "shuffled-both": "nvml-and-files"}
IN_ORDER = {node for node in GRES if node.startswith("h100")}
DETECTED = IN_ORDER | {"shuffled-auto", "shuffled-both"}
# Whether the job with an index works. Of any two of four jobs, each works once while the other does not.
WORKS = {
    "none": lambda index: False,
    "even": lambda index: index % 2 == 0,
    "odd": lambda index: index % 2 == 1,
    "low": lambda index: index % 4 < 2,
    "high": lambda index: index % 4 >= 2,
}


@dataclasses.dataclass
class Setup:
    numbering: str
    labels: bool
    minors: bool
    exact: set  # the nodes on which every idle job is named
    untrue: set = (
        frozenset()
    )  # the nodes that are left out, as the setup makes a claim about them that is false


SETUPS = {
    "bare": Setup("", False, False, set()),
    # Nothing shows here that the minor numbers are out of order: docs/job-gpus.md asks for their label.
    "labels": Setup("", True, False, DETECTED, untrue={"shuffled-files"}),
    "labels-minors": Setup("", True, True, IN_ORDER),
    "pci": Setup("pci", False, False, DETECTED, untrue={"shuffled-files"}),
    "pci-labels": Setup("pci", True, True, DETECTED, untrue={"shuffled-files"}),
    "minor-labels": Setup("minor", True, True, IN_ORDER),
}


def card_file(node):
    return (SCRIPTS / f"cards/{node.split('-')[0]}.cards").read_text()


def devices(node):
    """The number in PCI order of each pair of a minor number and a MIG instance, or None."""
    found = {}
    for gpu, card in enumerate(card_file(node).split("card ")[1:]):
        instances = re.findall(r"mig (\d+)", card) or [None]
        found |= {(int(card.split()[0]), instance and int(instance)): gpu for instance in instances}
    return found


@unittest.skipIf(SUITE == "bookworm", "the stand-in driver has not been tried with Slurm 22.05")
class Layouts(unittest.TestCase):
    def setUp(self):
        nodes = {
            n: Node(kind=KINDS.get(n, "nvml"), cards=card_file(n), gres=gres) for n, gres in GRES.items()
        }
        settings = {"Prolog": "/opt/lab/prolog", "SchedulerParameters": RUNNING}
        self.site = Site(self.addCleanup, nodes, {"gpu": (GRES, "Default=YES")}, settings)
        self.folder = scratch_folder(self.addCleanup)
        self.site.start_beside(*dcgm_exporter.server_command(self.folder, DCGM))

    def fill(self, nodes):
        """Starts a job on each device. Returns each node's `hpc_job` labels, by Slurm's index."""
        self.site.enqueue(("alice", f"-w {node} --gres=gpu:1") for node in nodes for _ in devices(node))

        def labels():
            folder = self.site.root / "lab/job-mapping"
            found = {n: {int(f.name): f.read_text().strip() for f in (folder / n).glob("*")} for n in nodes}
            return all(sum(map(bool, found[n].values())) == len(devices(n)) for n in nodes) and found

        return wait_for("the prologs", labels)

    def held_devices(self, node):
        """The device that Slurm hands out for each index, by the device files in slurmd's own list."""
        driver = f"LD_LIBRARY_PATH=/opt/nvml FAKE_NVML=/opt/lab/{node}.cards"
        listed = self.site.run(
            "sh", "-c", f"{driver} HWLOC_SYNTHETIC='package:2 core:8 pu:1' slurmd -G -N {node} 2>&1"
        )
        files = re.findall(r"Gres Name=gpu .* File=/dev/nvidia(\d)(?:,\S*?nvidia-cap(\d+))?", listed)
        # The lab numbers an instance's file 3 + 135 * minor + 9 * instance.
        held = [(int(minor), (int(cap) - 3) % 135 // 9 if cap else None) for minor, cap in files]
        self.assertCountEqual(held, devices(node), listed)
        return held

    def exposition(self, node, busy=(), labels=None, minors=False, hostname=None, lacks=()):
        return "".join(
            dcgm_exporter.sample(
                hostname or node,
                gpu,
                90 * ((minor, instance) in busy),
                instance,
                # dcgm-exporter looks for the file `1` for a card, and `1.2` for an instance on it.
                hpc_job=labels and instance is None and labels.get(gpu),
                DCGM_FI_DEV_MINOR_NUMBER=minors and str(minor),
            )
            for (minor, instance), gpu in devices(node).items()
            if gpu not in lacks
        )

    def publish(self, name, text):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").rename(self.folder / f"{name}.txt")

    def test_idle_jobs_are_named_where_that_is_sure_and_no_busy_job_ever(self):
        jobs = self.fill(GRES)
        held = {node: self.held_devices(node) for node in GRES}
        exporters = {
            numbering: self.site.serve(
                "--collector.jobs",
                f"--state-dir=/lab/state-{port}",
                *[f"--gpu-numbering={numbering}"] * bool(numbering),
                port=port,
            )
            for port, numbering in enumerate(("", "pci", "minor"), 10077)
        }
        targets, expected = [], set()
        for (name, setup), (choice, works) in itertools.product(SETUPS.items(), WORKS.items()):
            cluster, text = f"{name}-{choice}", ""
            for node in GRES.keys() - setup.untrue:
                busy = [device for index, device in enumerate(held[node]) if works(index)]
                text += self.exposition(node, busy, setup.labels and jobs[node], setup.minors)
                if node in setup.exact or not busy:
                    expected |= {
                        (cluster, node, job) for index, job in jobs[node].items() if not works(index)
                    }
            self.publish(cluster, text)
            targets += [
                {"targets": [exporters[setup.numbering].address], "labels": {"cluster": cluster}},
                {"targets": [DCGM], "labels": {"cluster": cluster, "__metrics_path__": f"/{cluster}.txt"}},
            ]
        keep = {"source_labels": ["__name__"], "regex": "DCGM.*|hpc_gpu_(job|node)_.*", "action": "keep"}
        scrape = {"job_name": "all", "static_configs": targets, "metric_relabel_configs": [keep]}
        # The interval is also the time that a scrape may take.
        scrape["scrape_interval"] = "10s"
        alerts = Alerting(self.site, exporters[""], fast_rules(), [scrape])

        def named():
            return alerts.ever_named("HpcGpuJobIdle", "cluster", "node", "job_id")

        wait_for("the idle jobs", lambda: self.assertEqual(expected - named(), set()) or True, 240)
        self.assertEqual(named() - expected, set())
        # Nor has the dashboard ever charged a job that no alert names.
        charged = alerts.query("count_over_time(job_node:hpc_gpu_idle_devices:min[1h])")
        self.assertEqual({(each["cluster"], each["node"], each["job_id"]) for each in charged}, expected)
        self.assertEqual(alerts.messages("HpcGpuNumberingRefuted"), [])
        mismatched = alerts.ever_named("HpcGpuDeviceMismatch", "node")
        self.assertEqual(mismatched, {"mig-plain", "mig-model", "mixed-plain"})

    def test_alerts_on_blind_spots_fire_and_resolve(self):
        missing, mismatch = "HpcGpuActivityMissing", "HpcGpuDeviceMismatch"
        job = self.fill(["h100-sub"])["h100-sub"][0]

        def publish(nodes=GRES, **changes):
            options = collections.defaultdict(
                dict, {name.replace("_", "-"): each for name, each in changes.items()}
            )
            self.publish("all", "".join(self.exposition(node, **options[node]) for node in nodes))

        # One machine is known by its name in Kubernetes, one by another host name, and one has lost a card.
        renamed = {"h100_sub": {"hostname": "worker-17"}, "h100_full": {"hostname": "rack4-2.example.org"}}
        publish(**renamed, h100_plain={"lacks": [3]})
        target = {"targets": [DCGM], "labels": {"__metrics_path__": "/all.txt"}}
        scrape = {"job_name": "dcgm", "static_configs": [target]}
        alerts = Alerting(self.site, self.site.serve("--collector.jobs"), fast_rules(), [scrape])

        for node in ("h100-sub", "h100-full"):
            receiver, text = alerts.notified("firing", missing, node=node)
            self.assertEqual(
                (receiver, text.split(".")[0]),
                ("admins", f"Prometheus has no GPU activity for node {node} of lab"),
            )
        self.assertIn(
            "does not see 1 of the devices", alerts.notified("firing", mismatch, node="h100-plain")[1]
        )
        self.assertIn("It sees 8 MIG instances", alerts.notified("firing", mismatch, node="mig-plain")[1])
        self.assertEqual(alerts.ever_named(missing, "node"), {"h100-sub", "h100-full"})

        pod = json.dumps(
            {"namespace": "slurm", "podName": "slurm-worker-0", "node": "worker-17"}, separators=",:"
        )
        self.site.run("scontrol", "update", "NodeName=h100-sub", f"Comment={pod}")
        self.site.run("scontrol", "update", "NodeName=h100-full", "NodeHostName=rack4-2")
        self.site.run("scontrol", "update", "NodeName=mig-plain", "State=DRAIN", "Reason=planned")
        publish(**renamed)
        for name, node in (
            (missing, "h100-sub"),
            (missing, "h100-full"),
            (mismatch, "h100-plain"),
            (mismatch, "mig-plain"),
        ):
            alerts.notified("resolved", name, node=node)
        alerts.notified("firing", "HpcGpuJobIdle", job_id=job, node="h100-sub")

        # Every dcgm-exporter dies. The drained node needs none.
        publish([])
        self.assertIn(f" {len(GRES) - 1} nodes of lab.", alerts.notified("firing", missing, node=None)[1])
        self.assertEqual(alerts.ever_named(missing, "node"), {"h100-sub", "h100-full", None})
        publish(**renamed)
        alerts.notified("resolved", missing, node=None)
