"""`:PORT` and IPv6 addresses, in a network namespace that has nothing but loopback."""

import subprocess
import sys
import unittest

from support import EXPORTER

# Runs in the namespace, and prints the loopback addresses at which the exporter answers.
PROBE = """
import fcntl, pathlib, socket, struct, subprocess, sys, urllib.request

exporter, address, *switches = sys.argv[1:]
for switch in switches:
    pathlib.Path("/proc/sys/net/ipv6", switch).write_text("1")
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))

process = subprocess.Popen([exporter, "--demo", "--web.listen-address", address], stderr=subprocess.PIPE)
try:
    next(line for line in process.stderr if b"listening" in line)
    for host in ("127.0.0.1", "[::1]"):
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{host}:10077/metrics")
            print(host)
        except OSError:
            pass
finally:
    process.kill()
"""


class Listen(unittest.TestCase):
    def answering(self, address, *switches):
        command = ["unshare", "--net", sys.executable, "-c", PROBE, EXPORTER, address, *switches]
        return subprocess.check_output(command, text=True, timeout=60).split()

    def test_bare_port_takes_both_families(self):
        self.assertEqual(self.answering(":10077"), ["127.0.0.1", "[::1]"])

    def test_bare_port_takes_both_families_where_ipv6_sockets_keep_to_their_own(self):
        self.assertEqual(self.answering(":10077", "bindv6only"), ["127.0.0.1", "[::1]"])

    def test_bare_port_works_where_ipv6_is_off(self):
        self.assertEqual(self.answering(":10077", "conf/all/disable_ipv6"), ["127.0.0.1"])

    def test_address_takes_only_its_own_family(self):
        self.assertEqual(self.answering("[::1]:10077"), ["[::1]"])
        self.assertEqual(self.answering("0.0.0.0:10077"), ["127.0.0.1"])
