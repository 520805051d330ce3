"""`cargo install` gives a binary that needs nothing from the checkout."""

import shutil
import tempfile
import unittest

from installed import NAME, TARGET, WORK, assert_serves_the_demo, run
from support import ROOT


class CargoInstall(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory(dir=WORK))
        # An install replaces the checkout's own binary, or moves it away.
        self.addCleanup(run, "cargo", "build", "--locked", cwd=ROOT)

    def install(self, *source):
        # The debug profile reuses the dependencies that are already compiled.
        target = ("--debug", "--target-dir", TARGET)
        run("cargo", "install", "--locked", *target, "--root", self.folder, *source)
        return f"{self.folder}/bin/{NAME}"

    def test_from_the_package_archive(self):
        run(
            "cargo",
            "package",
            "--locked",
            "--no-verify",
            "--allow-dirty",
            "--target-dir",
            self.folder,
            cwd=ROOT,
        )
        (archive,) = (WORK / self.folder / "package").glob("*.crate")
        self.assertLess(archive.stat().st_size, 10_000_000, "the limit of crates.io")
        # With the archive's old dates, cargo would take the checkout's binary for up to date.
        run("tar", "--touch", "-xf", archive, "-C", self.folder)
        sources = WORK / self.folder / archive.stem
        binary = self.install("--path", sources)
        shutil.rmtree(sources)
        assert_serves_the_demo(binary)

    def test_from_a_git_url(self):
        assert_serves_the_demo(self.install("--git", ROOT.as_uri(), NAME))
