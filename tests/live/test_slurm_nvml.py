"""Slurm with AutoDetect=nvml: its own plugin reads the cards of tests/lab/slurm/cards from a stand-in driver."""

import collections
import re
import unittest

from slurm_lab import SCRIPTS, SUITE
from slurm_site import Node, Site

CPUS_OF_A_SOCKET = 8


def devices(cards):
    """The name that Slurm detects, the MIG profile and the socket of each device in a file of cards."""
    found = []
    for card in (SCRIPTS / f"cards/{cards}.cards").read_text().split("card ")[1:]:
        head, *instances = card.splitlines()
        _, _, cpus, _, name = head.split(maxsplit=4)
        name, socket = name.lower().replace(" ", "_"), int(cpus.split("-")[0]) // CPUS_OF_A_SOCKET
        profiles = [f"{slices}g.{-(-int(mib) // 1024)}gb" for *_, slices, mib in map(str.split, instances)]
        instance_devices = [(f"{name.split('-')[0]}_{profile}", profile, socket) for profile in profiles]
        found += instance_devices or [(name, "", socket)]
    return found


@unittest.skipIf(SUITE == "bookworm", "the stand-in driver has not been tried with Slurm 22.05")
class Nvml(unittest.TestCase):
    CARDS = ("h100", "mig", "mixed")

    @classmethod
    def setUpClass(cls):
        def node(cards):
            counts = collections.Counter(name for name, *_ in devices(cards))
            gres = ",".join(f"gpu:{name}:{count}" for name, count in counts.items())
            return Node(kind="nvml", cards=(SCRIPTS / f"cards/{cards}.cards").read_text(), gres=gres)

        nodes = {cards: node(cards) for cards in cls.CARDS}
        cls.site = Site(cls.addClassCleanup, nodes, {"gpu": (cls.CARDS, "Default=YES")})

    def test_slurm_binds_each_type_to_the_sockets_of_its_cards(self):
        for node in self.CARDS:
            expected = collections.defaultdict(set)
            for name, _, socket in devices(node):
                expected[name].add(str(socket))
            gres = self.site.run("sinfo", "-h", "-n", node, "-o", "%G")
            shown = re.findall(r"gpu:([^:]+):\d+\(S:([\d-]+)\)", gres)
            self.assertEqual({name: set(sockets.split("-")) for name, sockets in shown}, expected)

    def test_detected_names_give_types_and_mig_profiles(self):
        metrics = self.site.metrics()
        for node in self.CARDS:
            counts = collections.Counter((name, profile) for name, profile, _ in devices(node))
            served = collections.Counter()
            for labels, value in metrics.series("hpc_gpu_node_devices", node=node):
                served[labels["gpu_type"], labels["mig_profile"]] += value
            self.assertEqual(served, counts)

    def test_job_that_enforces_binding_gets_no_gpu_of_a_full_socket(self):
        self.addCleanup(self.site.cancel, "--user=alice")
        # Without --ntasks, Slurm gives such a job all the free cores of its socket.
        bound = "--ntasks=1 --gres=gpu:1 --gres-flags=enforce-binding"
        self.site.allocate([("alice", f"-w h100 {bound} -c{CPUS_OF_A_SOCKET}")])
        sockets = [socket for *_, socket in devices("h100")]
        self.assertEqual(self.site.given("gpu", lambda _: [bound] * 4)["h100"], sockets.count(1))
        self.assertEqual(self.site.given("gpu")["h100"], len(sockets) - 1)
