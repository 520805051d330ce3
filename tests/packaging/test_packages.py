"""The tarball, the .deb and the .rpm of packaging/build, each installed in a clean Debian."""

import os
import shutil
import unittest

from installed import NAME, assert_serves_the_demo, dist, fresh_debian, package, run, unpack_tarball
from support import ROOT

SETTINGS = f"etc/{NAME}/environment"


class Packages(unittest.TestCase):
    def setUp(self):
        self.root = fresh_debian()
        self.addCleanup(shutil.rmtree, self.root)

    def check_installation(self, prefix):
        assert_serves_the_demo("chroot", f"--userspec={NAME}:{NAME}", self.root, f"/{prefix}/bin/{NAME}")
        self.assertEqual(
            run("chroot", self.root, "systemd-analyze", "verify", "--man=no", f"{NAME}.service"), ""
        )

        share = self.root / prefix / "share"
        for folder, pattern in (("dashboards", "*.json"), ("alerts", "*.rules.yml")):
            expected = sorted(path.name for path in (ROOT / folder).glob(pattern))
            self.assertTrue(expected)
            self.assertEqual(sorted(path.name for path in (share / NAME / folder).glob(pattern)), expected)
        provisioning = (share / NAME / "dashboards/provisioning.yml").read_text()
        self.assertIn(f"path: /{prefix}/share/{NAME}/dashboards\n", provisioning)
        self.assertEqual(
            (share / "doc" / NAME / "CHANGELOG.md").read_text(), (ROOT / "CHANGELOG.md").read_text()
        )
        self.assertIn("rustls v", (share / "doc" / NAME / "THIRD-PARTY-LICENSES").read_text())

        page = run(
            "man", "--local-file", share / f"man/man1/{NAME}.1.gz", env=os.environ | {"MANWIDTH": "200"}
        )
        self.assertIn("HPC_GPU_WEB_CONFIG_FILE", page)
        complete = f"""source {share}/bash-completion/completions/{NAME}
            COMP_WORDS=({NAME} capt) COMP_CWORD=1
            $(complete -p {NAME} | grep -oP '(?<=-F )\\S+') {NAME} capt {NAME}
            echo "${{COMPREPLY[@]}}"
        """
        self.assertEqual(run("bash", "-c", complete), "capture\n")

    def check_life_cycle(self, install, remove):
        run(*install)
        self.check_installation("usr")
        (self.root / SETTINGS).write_text("HPC_GPU_INTERVAL=1m\n")
        run(*install)
        self.assertEqual((self.root / SETTINGS).read_text(), "HPC_GPU_INTERVAL=1m\n")
        run(*remove)
        self.assertEqual(list((self.root / "usr").rglob(f"*{NAME}*")), [])

    def test_deb_installs_serves_keeps_settings_and_goes_away(self):
        shutil.copy(package("*.deb"), self.root / "package.deb")
        dpkg = ("chroot", self.root, "dpkg")
        self.check_life_cycle((*dpkg, "--install", "/package.deb"), (*dpkg, "--purge", NAME))

    def test_rpm_installs_serves_keeps_settings_and_goes_away(self):
        # Debian has the libraries, but rpm's database does not know that.
        rpm = ("rpm", "--root", self.root, "--nodeps")
        self.check_life_cycle((*rpm, "--upgrade", "--replacepkgs", package("*.rpm")), (*rpm, "--erase", NAME))

    def test_tarball_unpacks_into_usr_local_and_serves_without_a_time_zone_database(self):
        run("sha256sum", "--check", "SHA256SUMS", cwd=dist())
        unpack_tarball(self.root / "usr/local")
        shutil.rmtree(self.root / "usr/share/zoneinfo")
        run("chroot", self.root, "useradd", "--system", "--user-group", NAME)
        self.check_installation("usr/local")

    def test_unit_is_hardened_and_its_setuid_drop_in_is_valid(self):
        run("dpkg", "--root", self.root, "--install", package("*.deb"))
        analyze = ("chroot", self.root, "systemd-analyze")
        unit = f"/usr/lib/systemd/system/{NAME}.service"
        # The scale of exposure ends at 100, near which a unit without hardening lies.
        run(*analyze, "security", "--offline=yes", "--threshold=25", unit)
        drop_ins = self.root / f"etc/systemd/system/{NAME}.service.d"
        drop_ins.mkdir()
        shutil.copy(self.root / f"usr/share/{NAME}/systemd/setuid-helper.conf", drop_ins)
        self.assertEqual(run(*analyze, "verify", "--man=no", f"{NAME}.service"), "")
