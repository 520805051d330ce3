"""The tarball's binary on the C library of RHEL 8, with nothing else installed."""

import unittest

from installed import NAME, WORK, assert_serves_the_demo, run, unpack_tarball


class OldGlibc(unittest.TestCase):
    def test_tarball_serves_the_demo_under_glibc_2_28(self):
        run("micromamba", "create", "-y", "-p", WORK / "glibc", "-c", "conda-forge", "sysroot_linux-64=2.28")
        root = WORK / "glibc/x86_64-conda-linux-gnu/sysroot"
        self.assertIn("version 2.28", run("chroot", root, "/lib64/ld-linux-x86-64.so.2", "/lib64/libc.so.6"))
        unpack_tarball(root / "usr")
        assert_serves_the_demo("chroot", root, f"/usr/bin/{NAME}")
