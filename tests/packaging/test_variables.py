"""A misspelt HPC_GPU_* variable would be ignored in silence."""

import re
import unittest

from installed import NAME, TARGET, run
from support import ROOT


def variables(text):
    return set(re.findall(r"HPC_GPU_\w+", text))


class Variables(unittest.TestCase):
    def test_packaging_names_only_variables_that_the_exporter_reads(self):
        files = [ROOT / name for name in ("Dockerfile", "compose.yaml", "docs/deployment.md", "docs/web.md")]
        files += (ROOT / "packaging/systemd").iterdir()
        named = variables("".join(file.read_text() for file in files))
        self.assertTrue(named)
        self.assertEqual(named - variables(run(TARGET / "debug" / NAME, "serve", "--help")), set())
