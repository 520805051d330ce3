"""The status page in Chromium. With SCREENSHOT=FILE, it saves the picture that the docs show."""

import collections
import json
import os
import pathlib
import re
import shutil
import tempfile
import unittest

import demo_truth as truth
from browser import Browser, start_logged
from support import EXPORTER, wait_for

LETTERS = {
    "allocated": "A",
    "unavailable": "X",
    "reserved": "R",
    "powered_down": "Z",
    "stranded": "S",
    "planned": "P",
    "free": "F",
}
COLOURS = "[getComputedStyle(e).color, getComputedStyle(e).backgroundColor]"


def contrast(*colours):
    """As WCAG defines it."""

    def luminance(colour):
        channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    dark, light = sorted(map(luminance, colours))
    return (light + 0.05) / (dark + 0.05)


class StatusPage(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser(cls.addClassCleanup)

    def serve(self, *flags):
        command = [EXPORTER, "--web.listen-address=127.0.0.1:0", "--log.format=json", *flags]
        self.exporter, address = start_logged(self.addCleanup, command, r'"address":"([^"]+)"')
        self.browser.complaints()
        return f"http://{address}/"

    def open(self, url, selector="#nodes li", **options):
        wait_for(
            "the first poll", lambda: self.browser.open(url, **options) or self.browser.each(selector, "1")
        )

    def changed_fixture(self, file, change):
        folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(truth.FOLDER, folder, dirs_exist_ok=True)
        (folder / file).write_text(change((folder / file).read_text()))
        return f"--replay={folder}"

    def nodes(self):
        return self.browser.each("#nodes h3")

    def test_each_device_has_a_cell_with_its_state_and_nothing_comes_from_outside(self):
        self.open(self.serve(truth.REPLAY))
        expected = collections.Counter()
        for devices in truth.DEVICES:
            expected[devices.node, LETTERS[devices.state]] += devices.count
        cells = self.browser.each("#nodes i", "[e.closest('li').firstChild.textContent, e.textContent]")
        self.assertEqual(collections.Counter(map(tuple, cells)), expected)
        self.assertEqual(
            self.browser.each("#totals p")[0], f"{truth.count('free')} of {truth.count('.*')} GPUs free"
        )
        self.assertEqual(self.browser.each("#sources td:nth-child(2)"), ["up"] * 4)
        self.assertEqual(self.browser.evaluate("performance.getEntriesByType('resource').length"), 0)
        self.assertEqual(self.browser.complaints(), [])
        if path := os.environ.get("SCREENSHOT"):
            pathlib.Path(path).write_bytes(self.browser.screenshot())

    def test_link_leads_to_the_metrics_wherever_they_are(self):
        self.open(self.serve(truth.REPLAY, "--web.telemetry-path=/gpu/metrics"))
        self.browser.click("nav a")
        self.assertIn("hpc_gpu_devices{", self.browser.each("body")[0])

    def test_filter_narrows_nodes_and_rows_and_survives_a_reload(self):
        url = self.serve(truth.REPLAY)
        self.open(url)
        self.browser.type("input", "H100")
        self.assertEqual(self.nodes(), ["busy3", "cloud1", "h100-1", "h100-2"])
        self.browser.click("option[value=Z]")
        self.assertEqual(self.nodes(), ["cloud1"])
        self.open(self.browser.evaluate("location.href"))
        self.assertEqual(
            (self.nodes(), self.browser.each("#summary td:first-child")), (["cloud1"], ["cloud"])
        )
        self.open(url + "#q=power+supply")
        self.assertEqual(self.nodes(), ["down1"])

    def test_light_and_dark_are_readable_and_a_phone_needs_no_sideways_scrolling(self):
        url = self.serve(truth.REPLAY)
        papers = set()
        for scheme in ("light", "dark"):
            self.open(url, scheme=scheme, width=375)
            pairs = self.browser.each("body, #legend i", COLOURS)
            self.assertEqual(len({background for _, background in pairs}), 1 + len(LETTERS))
            self.assertGreaterEqual(min(contrast(*pair) for pair in pairs), 4.5, (scheme, pairs))
            self.assertLessEqual(self.browser.evaluate("document.documentElement.scrollWidth"), 375)
            papers.add(pairs[0][1])
        self.assertEqual(len(papers), 2)

    def test_text_from_the_scheduler_stays_text(self):
        markup = "\"'><img/src='x'><b>&amp;</li>"
        marked = self.changed_fixture(
            "nodes.txt",
            lambda text: text.replace("power supply", markup).replace("Name=down1", f"Name={markup}"),
        )
        self.open(self.serve(marked))
        self.assertIn(markup, self.nodes())
        self.assertTrue(
            any(f"DOWN: {markup}" in title for title in self.browser.each("#nodes li", "e.title"))
        )
        self.assertEqual((self.browser.each("img"), self.browser.complaints()), ([], []))

    def test_source_that_is_down_is_shown_and_its_figures_are_not_zero(self):
        def fail_squeue(text):
            manifest = json.loads(text)
            manifest["answers"]["jobs"] = {"status": 1, "stderr": "<b>no controller</b>"}
            return json.dumps(manifest)

        self.open(self.serve(self.changed_fixture("capture.json", fail_squeue)))
        self.assertRegex(self.browser.each(".alarm")[0], "jobs source is down.*<b>no controller</b>")
        self.assertEqual(set(self.browser.each("#summary td:nth-child(6)")), {"?", ""})

    def test_page_renews_itself_and_says_when_it_cannot(self):
        self.open(self.serve(truth.REPLAY) + "#q=mig2")
        self.browser.evaluate("document.querySelector('#nodes').remove()")
        self.browser.evaluate("refresh()")
        self.assertEqual((self.nodes(), self.browser.each("#lost")), (["mig2"], []))
        self.exporter.kill()
        self.exporter.wait()
        self.browser.evaluate("refresh()")
        self.assertEqual((self.nodes(), len(self.browser.each("#lost"))), (["mig2"], 1))

    def test_five_thousand_nodes_are_all_there_but_only_a_screenful_is_laid_out(self):
        def multiply(text):
            line = next(line for line in text.splitlines() if line.startswith("NodeName=h100-1 "))
            return "".join(line.replace("h100-1", f"n{number:04}") + "\n" for number in range(5000))

        self.open(self.serve(self.changed_fixture("nodes.txt", multiply)))
        laid_out = self.browser.each("#nodes i", "e.checkVisibility({contentVisibilityAuto: true})")
        self.assertEqual(len(laid_out), 40_000)
        self.assertLess(sum(laid_out), 4000)
        self.browser.type("input", "n499")
        self.assertEqual(self.nodes(), [f"n499{digit}" for digit in range(10)])
