"""The status page in Chromium."""

import collections
import re
import time
import unittest
import urllib.parse

import demo_truth as truth
from browser import ENTER, PHONE, TAB, Browser, start_exporter
from stand_in_cluster import FIXTURES, Cluster, node, partition, reservation
from support import ROOT, wait_for

LETTERS = {
    "allocated": "A",
    "unavailable": "X",
    "reserved": "R",
    "powered_down": "Z",
    "stranded": "S",
    "planned": "P",
    "free": "F",
}
NOW = int(time.time())
IN_TWO_DAYS, IN_THREE_DAYS = NOW + 2 * 86400, NOW + 3 * 86400
LONG = "x" * 70
MARKUP = "\"'><img/src='x'><b>&amp;</li>"

NODES = [
    node("a1", partitions="gpu,lab,old", a100=(4, 1)),
    node("h100-mixed", h100=(2, 2), v100=(2, 0)),
    node("h2", h100=(8, 5)),
    node("draining", "MIXED+DRAIN", extra=f"Reason=new firmware [root@{NOW - 2 * 86400}]", h100=(8, 8)),
    node("dead", "DOWN", extra="Reason=power supply", a100=(4, 0)),
    node("nocpu", "ALLOCATED", cpus_used=16, a100=(4, 1)),
    node("nomem", gib_used=64, a100=(4, 1)),
    node("owned", extra="Owner=alice(1001)", a100=(4, 1)),
    node("kept", "MIXED+PLANNED", a100=(4, 2)),
    node("booked", "IDLE+RESERVED", cpus_used=0, gib_used=0, a100=(4, 0)),
    node("repair", "IDLE+MAINTENANCE+RESERVED", cpus_used=0, gib_used=0, a100=(4, 0)),
    node("retired", "IDLE", "old", cpus_used=0, gib_used=0, k80=(4, 0)),
    node("asleep", "IDLE+POWERED_DOWN", cpus_used=0, gib_used=0, a100=(4, 0)),
    node(LONG, "DOWN", LONG, extra=f"Reason={LONG}", **{LONG: (16, 0)}),
    node(MARKUP, "DOWN", MARKUP, extra=f"Reason={MARKUP}", a100=(4, 0)),
]
PARTITIONS = [
    partition("old", "DOWN"),
    # a1 has 14 CPUs left.
    partition("lab", settings="JobDefaults=DefCpuPerGPU=16 AllowAccounts=physics MaxTime=3-00:00:00"),
]
RESERVATIONS = [
    reservation("course", "booked", NOW - 60, IN_TWO_DAYS, "ACTIVE"),
    reservation("fans", "repair", NOW - 60, IN_TWO_DAYS, "ACTIVE", "MAINT"),
    reservation("upgrade", "dead,h2", IN_THREE_DAYS, IN_THREE_DAYS + 3600, "INACTIVE", "MAINT"),
]


def briefly(seconds):
    return time.strftime("%a %-d %b %H:%M", time.localtime(seconds))


def card(name):
    return f'[id="node:{name}"]'


class PageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser(cls.addClassCleanup)

    def serve(self, *flags, **options):
        self.exporter, url = start_exporter(self.addCleanup, *flags, **options)
        return url

    def text(self, selector):
        """What a reader sees, once it is in view."""
        self.browser.evaluate(
            "document.querySelector(arguments[0]).scrollIntoView({block: 'nearest'})", selector
        )
        self.browser.settle()
        return " ".join(self.browser.each(selector, "e.innerText")[0].split())

    def nodes(self):
        return self.browser.each("#nodes summary > b")

    def rows(self):
        return self.browser.each("#partitions [data-type][id]", "e.id.slice(4)")

    def is_in_view(self, selector):
        at_its_middle = """(({x, y, width, height}) =>
            e.contains(document.elementFromPoint(x + width / 2, y + height / 2)))(e.getBoundingClientRect())"""
        return self.browser.each(selector, at_its_middle) == [True]

    def assert_accessible(self):
        self.assertEqual(self.browser.accessibility_findings(), [])


class Reading(PageTest):
    """One node for each thing that can stand between a job and a GPU."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cluster = Cluster(cls.addClassCleanup, NODES, PARTITIONS, RESERVATIONS)
        _, cls.url = start_exporter(cls.addClassCleanup, *cluster.flags)

    def found(self, fragment):
        self.browser.evaluate("location.hash = arguments[0]", fragment)
        return self.nodes()

    def test_name_and_free_types_come_first_and_sources_last(self):
        self.browser.open(self.url, width=PHONE, height=844)
        self.assertEqual(self.browser.each("h1"), ["lab"])
        self.assertTrue(self.is_in_view('[id="type:h100"]'))
        self.assertEqual(
            self.text('[id="type:h100"]'),
            f"h100 3 of 18 free Up to 3 on one node 3 free until {briefly(IN_THREE_DAYS)} (maintenance)",
        )
        order = self.browser.each("section", "[e.offsetTop, e.id]")
        self.assertEqual(
            [name for _, name in sorted(order)], ["types", "states", "partitions", "nodes", "sources"]
        )
        self.assertRegex(self.text("#states"), r"stranded Idle, but its node has no sure room for a job\. 9 ")

    def test_tap_shows_partitions_and_room(self):
        self.browser.open(self.url, width=PHONE)
        self.assertNotIn("Partitions", self.text(card("a1")))
        self.browser.tap(card("a1") + " summary")
        details = "Partitions gpu, lab (restricted), old (down) Left for jobs 14 CPUs, 60 GiB GPUs 3 free, 1 allocated"
        wait_for("the details", lambda: details in self.text(card("a1")), 10)

    def test_tap_on_a_type_lists_the_nodes_that_have_one_free(self):
        self.browser.open(self.url, width=PHONE)
        self.browser.tap('[id="type:h100"] a')
        wait_for("the filter", lambda: self.nodes() == ["h2"], 10)
        self.assertTrue(self.is_in_view(card("h2")))

    def test_tab_shows_each_node_and_enter_keeps_it_open(self):
        self.browser.open(self.url)
        self.browser.press(TAB, ENTER, TAB)
        self.assertIn("Left for jobs 14 CPUs, 60 GiB", self.text(card("a1")))
        self.browser.press(TAB, ENTER, TAB, TAB)
        self.assertIn(f"State MIXED+DRAIN Since {briefly(NOW - 2 * 86400)}", self.text(card("draining")))
        has_details = ["Partitions" in self.text(card(name)) for name in ("a1", "h100-mixed", "h2")]
        self.assertEqual(has_details, [False, True, False])

    def test_node_says_why_its_gpus_are_not_free(self):
        self.browser.open(self.url)
        notes = dict(self.browser.each("#nodes em", "[e.closest('li').id.slice(5), e.textContent]"))
        expected = {
            "h2": f"Free until {briefly(IN_THREE_DAYS)} (maintenance)",
            "draining": "Takes no new job: new firmware",
            "dead": "Takes no new job: power supply",
            "nocpu": "Stranded: too few CPUs are left",
            "nomem": "Stranded: too little memory is left",
            "owned": "Stranded: the node is held exclusively",
            "kept": "Planned for a waiting job",
            "booked": f"Held by a reservation until {briefly(IN_TWO_DAYS)}",
            "repair": f"Takes no new job: in maintenance until {briefly(IN_TWO_DAYS)}",
            "retired": "Takes no new job: in no partition that is up",
            "asleep": "Powered down",
            LONG: f"Takes no new job: {LONG}",
            MARKUP: f"Takes no new job: {MARKUP}",
        }
        self.assertEqual(notes, expected)

    def test_details_promise_no_room_and_no_return_that_is_not_there(self):
        self.browser.open(self.url)
        for name in ("owned", "dead", "booked"):
            self.browser.click(card(name) + " summary")
        self.assertIn("Left for jobs nothing", self.text(card("owned")))
        self.assertNotIn("CPUs", self.text(card("booked")))
        self.assertIn(f"Maintenance starts {briefly(IN_THREE_DAYS)}", self.text(card("dead")))
        self.assertNotIn("until", self.text(card("dead")))

    def test_draining_node_is_unavailable_though_all_its_gpus_are_busy(self):
        self.browser.open(self.url)
        self.browser.click("[name=state] [value=X]")
        self.assertEqual(self.nodes(), ["draining", "dead", "repair", "retired", LONG, MARKUP])

    def test_old_bookmarks_match_type_and_state_on_the_same_gpu(self):
        self.browser.open(self.url + "#q=h100&state=F", width=PHONE)
        self.assertEqual((self.nodes(), self.rows()), (["h2"], ["gpu:h100"]))
        self.assertEqual(self.browser.each("#filter [name]", "e.value"), ["h100", "", "", "F", ""])
        self.assertTrue(self.is_in_view(card("h2")))
        self.assertEqual(self.found("q=power+supply&state="), ["dead"])
        self.assertEqual(self.found("q=drain&state="), ["draining"])
        self.assertEqual(self.found("q=&state=Z"), ["asleep"])
        self.assertEqual(len(self.found("q=&state=")), len(NODES))

    def test_partition_offers_only_what_its_own_jobs_can_have(self):
        self.browser.open(self.url)
        self.assertEqual(self.text('[id="partition:old"]'), "old is down, and starts no job")
        self.assertNotIn("old", self.browser.each("[name=partition] option"))
        self.assertRegex(
            self.text('[id="partition:lab"]'), "only for some users · jobs up to 3 days .* 0 of 4"
        )
        for fragment, nodes in {
            "q=old+free": [],
            "q=old": ["a1", "retired"],
            "partition=lab&state=F": [],
            "partition=lab&state=S": ["a1"],
            "partition=gpu&type=a100&state=F": ["a1"],
        }.items():
            self.assertEqual(self.found(fragment), nodes, fragment)

    def test_card_shows_the_states_of_the_chosen_partition(self):
        self.browser.open(self.url)
        self.browser.click(card("a1") + " summary")
        for fragment, cells, said in [
            ("partition=lab", "SSSA", "Stranded: too few CPUs are left .* GPUs 3 stranded, 1 allocated"),
            ("q=lab", "SSSA", "Stranded"),
            ("partition=old", "AXXX", "Takes no new job: this partition is down"),
            ("partition=gpu", "FFFA", "GPUs 3 free, 1 allocated"),
            ("q=", "FFFA", "GPUs 3 free, 1 allocated"),
        ]:
            self.found(fragment)
            self.assertEqual("".join(self.browser.each(card("a1") + " i")), cells, fragment)
            self.assertRegex(self.text(card("a1")), said)

    def test_least_number_of_free_gpus_is_of_one_type_on_one_node(self):
        self.browser.open(self.url)
        self.browser.type("[name=free]", "3")
        self.assertEqual((self.nodes(), self.rows()), (["a1", "h2"], ["gpu:a100", "gpu:h100"]))
        for fragment, nodes in {
            "free=2": ["a1", "h100-mixed", "h2"],
            "free=4": [],
            "free=1&type=h100": ["h2"],
            "free=1&partition=lab": [],
        }.items():
            self.assertEqual(self.found(fragment), nodes, fragment)

    def test_back_after_a_link_to_a_section_returns_to_the_top_of_the_page(self):
        for fragment in ("", "#q=a100"):
            self.browser.open(self.url + fragment, height=500)
            self.browser.evaluate("scrollTo(0, 0)")
            self.browser.click("nav [href='#nodes']")
            self.assertFalse(self.is_in_view("h1"))
            self.browser.call("/back")
            self.assertEqual(self.browser.evaluate("location.href"), self.url + fragment)
            wait_for("the heading", lambda: self.is_in_view("h1"), 10)

    def test_search_finds_or_says_so_and_back_undoes_each_step(self):
        self.browser.open(self.url)
        steps = [
            ("H100 free", ["h2"], ["gpu:h100"]),
            ("stranded", ["nocpu", "nomem", "owned"], ["gpu:a100"]),
            ("powered down", ["asleep"], ["gpu:a100"]),
            ("h100-mixed", ["h100-mixed"], ["gpu:h100", "gpu:v100"]),
            ("b200", [], []),
        ]
        for typed, nodes, rows in steps:
            self.browser.evaluate("document.querySelector('input').select()")
            self.browser.press(*typed, ENTER)
            self.assertEqual((self.nodes(), self.rows()), (nodes, rows), typed)
        self.assertIn("No node matches", self.text("#nothing"))
        for typed, nodes, _ in [*steps[-2::-1], ("", self.all_names(), None)]:
            self.browser.call("/back")
            self.assertEqual((self.browser.each("[name=q]", "e.value"), self.nodes()), ([typed], nodes))

    def all_names(self):
        return [line.split()[0].removeprefix("NodeName=") for line in NODES]

    def test_link_to_a_section_leaves_the_filter_and_clear_removes_it(self):
        self.browser.open(self.url + "#q=dead")
        self.browser.click("nav [href='#sources']")
        self.assertEqual((self.nodes(), self.browser.each(":focus", "e.id")), (["dead"], ["sources"]))
        self.browser.click("#clear")
        self.assertEqual(self.nodes(), self.all_names())

    def test_text_from_the_scheduler_stays_text_and_no_user_is_named(self):
        self.browser.complaints()
        self.browser.open(self.url)
        self.assertEqual(self.found(urllib.parse.urlencode({"partition": MARKUP})), [MARKUP])
        self.assertEqual((self.browser.each("img"), self.browser.complaints()), ([], []))
        source = self.browser.evaluate("fetch('.').then((reply) => reply.text())")
        self.assertEqual(re.findall(r"alice|physics|course|root@", source), [])

    def test_both_themes_are_accessible_and_nothing_scrolls_sideways(self):
        backgrounds = set()
        for scheme, width in [("light", 1440), ("dark", 1440), ("light", PHONE), ("dark", 320)]:
            with self.subTest(scheme=scheme, width=width):
                # Tall enough that every node is laid out.
                self.browser.open(self.url, width, 6000, scheme)
                self.browser.evaluate("document.querySelectorAll('details').forEach((e) => (e.open = true))")
                self.browser.settle()
                self.assert_accessible()
                overflows = f"e.getBoundingClientRect().right > {width} ? e.outerHTML.slice(0, 80) : null"
                self.assertEqual(set(self.browser.each("body *", overflows)), {None})
                backgrounds.update(self.browser.each("body", "getComputedStyle(e).backgroundColor"))
                fills = self.browser.each("#states i", "[e.textContent, getComputedStyle(e).backgroundColor]")
                channels = {letter: [int(n) for n in re.findall(r"\d+", fill)] for letter, fill in fills}
                self.assertEqual([key for key, (r, g, b) in channels.items() if g > max(r, b)], ["F"])
        self.assertEqual(len(backgrounds), 2)

    def test_accessibility_check_can_fail(self):
        self.browser.open(self.url, scheme="dark")
        self.browser.evaluate("document.querySelector('h1').style.color = '#222'")
        self.assertEqual([rule for rule, *_ in self.browser.accessibility_findings()], ["color-contrast"])

    def test_page_is_whole_without_its_script(self):
        self.browser.emulate("setScriptExecutionDisabled", value=True)
        self.addCleanup(self.browser.emulate, "setScriptExecutionDisabled", value=False)
        self.browser.open(self.url)
        self.assertEqual(self.nodes(), self.all_names())
        self.assertEqual(self.browser.each("#filter", "e.checkVisibility()"), [False])


class Reasons(PageTest):
    def test_words_of_a_reason_are_found_even_if_they_name_a_state_or_a_type(self):
        reasons = {"work": "Planned maintenance", "full": "no free disk", "swap": "gets v100 cards"}
        nodes = [node(name, "DOWN", extra=f"Reason={text}", h100=(4, 0)) for name, text in reasons.items()]
        nodes += [node("kept", "MIXED+PLANNED", v100=(4, 2)), node("idle", h100=(4, 0))]
        self.browser.open(self.serve(*Cluster(self.addCleanup, nodes).flags))
        for typed, found in {
            "planned+maintenance": ["work"],
            "h100+maintenance+planned": ["work"],
            "planned": ["work", "kept"],
            "v100+planned": ["kept"],
            "v100+cards": ["swap"],
            "h100+free": ["idle"],
        }.items():
            self.browser.evaluate("location.hash = arguments[0]", f"q={typed}")
            self.assertEqual(self.nodes(), found, typed)

    def test_reason_that_is_cut_has_a_mark(self):
        nodes = [node(f"n{size}", "DOWN", extra="Reason=" + "é" * size, h100=(4, 0)) for size in (200, 201)]
        self.browser.open(self.serve(*Cluster(self.addCleanup, nodes).flags))
        whole = "Takes no new job: " + "é" * 200
        self.assertEqual(self.browser.each("#nodes em"), [whole, whole + "…"])


class Recordings(PageTest):
    def test_each_device_has_a_cell_with_its_state_and_nothing_comes_from_outside(self):
        self.browser.open(self.serve(truth.REPLAY))
        expected, visible = (
            collections.Counter(),
            [one for one in truth.DEVICES if one.partitions != ["secret"]],
        )
        hidden = collections.Counter({one.state: one.count for one in truth.DEVICES if one not in visible})
        self.assertEqual(hidden.total(), 4)
        for devices in visible:
            expected[devices.node, LETTERS[devices.state]] += devices.count
        cells = self.browser.each("#nodes i", "[e.closest('li').id.slice(5), e.textContent]")
        self.assertEqual(collections.Counter(map(tuple, cells)), expected)
        counts = self.browser.each("#states tbody tr", "[0, 1, 2].map((n) => e.cells[n].textContent.trim())")
        self.assertEqual(
            {name[0]: (int(gpus), int(mig)) for name, gpus, mig in counts},
            {
                letter: (truth.count(state) - hidden[state], truth.count(state, mig=True))
                for state, letter in LETTERS.items()
            },
        )
        self.assertRegex(self.text("#types"), r"Jobs also wait for \d+ GPUs of any type")
        self.assertRegex(
            self.text("#partitions"), "GPUs waited for .* any type [0-9]+ Jobs that accept several types"
        )
        self.assertEqual(self.browser.each(".health"), ["up"] * 4)
        self.assertEqual(self.browser.evaluate("performance.getEntriesByType('resource').length"), 0)
        self.assertEqual((self.browser.each(".notice"), self.browser.complaints()), ([], []))

    def test_title_and_link_to_the_metrics_follow_the_flags(self):
        flags = ["--web.telemetry-path=/gpu/metrics", "--web.page-title=Physics <GPUs>"]
        self.browser.open(self.serve(truth.REPLAY, *flags))
        self.assertEqual(self.browser.each("h1, title"), ["Physics <GPUs> · GPU status", "Physics <GPUs>"])
        self.browser.click("#metrics")
        self.assertIn("hpc_gpu_devices{", self.browser.each("body")[0])

    def test_lsf_and_grid_engine_have_queues(self):
        for capture in ("lsf/cluster", "gridengine/busy"):
            self.browser.open(self.serve(f"--replay={ROOT}/tests/fixtures/{capture}"))
            self.assertEqual(self.browser.each("#partitions h2"), ["Queues"])
            self.assertNotIn("partition", self.browser.each("main")[0].lower())
            self.assert_accessible()

    def test_private_data_is_one_plain_line(self):
        self.browser.open(self.serve(f"--replay={FIXTURES}/24.11-private-data"))
        (notice,) = self.browser.each(".notice, #warnings p")
        self.assertRegex(notice, r"^Waiting jobs .*are not shown, because they cannot be read from Slurm\.$")
        self.assertNotRegex(self.browser.each("main")[0], "sacctmgr|PrivateData|waited for|wait for")
        self.assertIn("down", self.browser.each(".health"))


class Renewal(PageTest):
    def many(self, count, first=0):
        """Cards of several heights."""
        kinds = [
            {"h100": (8, 3)},
            {"a100": (2, 1), "v100": (2, 2), "t4": (4, 0)},
            {"state": "DOWN", "extra": "Reason=" + "a long story " * 8, "a100": (4, 0)},
        ]
        return [node(f"n{number:04}", **kinds[number % 7 % 3]) for number in range(first, count)]

    def renew_until(self, what, probe):
        wait_for(what, lambda: self.browser.evaluate("refresh()") or probe())
        self.browser.settle()

    def top(self, selector):
        return self.browser.each(selector, "e.getBoundingClientRect().top")[0]

    def test_place_focus_and_open_node_stay_while_the_nodes_change(self):
        cluster = Cluster(self.addCleanup, self.many(600))
        url = self.serve(*cluster.flags, "--interval=1s")
        for width, first, used in [(PHONE, 40, 6), (1440, 0, 7)]:
            self.browser.open(url, width)
            # As in a browser that does not keep the place by itself.
            self.browser.evaluate("document.documentElement.style.overflowAnchor = 'none'")
            for name in ("n0100", "n0200", "n0301"):
                self.text(card(name))
            self.browser.click(card("n0301") + " summary")
            self.browser.evaluate("scrollBy(0, 300)")
            self.browser.settle()
            before = self.top(card("n0301"))
            nodes = self.many(600, first)
            nodes[301 - first] = node("n0301", h100=(8, used))
            cluster.answer("nodes", nodes)
            self.renew_until(
                "the change", lambda used=used: len(self.browser.each(card("n0301") + " .A")) == used
            )
            self.assertEqual(len(self.nodes()), 600 - first)
            self.assertAlmostEqual(self.top(card("n0301")), before, delta=2)
            self.assertEqual(self.browser.each("[open] > :focus", "e.closest('li').id"), ["node:n0301"])

    def test_renewal_keeps_the_search_that_is_being_typed_and_applies_it(self):
        cluster = Cluster(self.addCleanup, [node("h1", h100=(8, 8)), node("h2", h100=(8, 1))])
        self.browser.open(self.serve(*cluster.flags, "--interval=1s"))
        self.browser.type("input", "free h")
        self.assertEqual(self.nodes(), ["h2"])
        cluster.answer("nodes", [node("a1", a100=(4, 0)), node("h1", h100=(8, 1)), node("h2", h100=(8, 8))])
        cluster.fail("jobs", "timed out")
        self.renew_until("the change", lambda: self.nodes() == ["h1"] and self.browser.each(".notice"))
        self.browser.press(*"100")
        self.assertEqual((self.browser.each(":focus", "e.value"), self.nodes()), (["free h100"], ["h1"]))

    def test_warning_comes_into_view_by_itself_when_the_exporter_stops_and_goes_when_it_is_back(self):
        cluster = Cluster(self.addCleanup, self.many(100))
        url = self.serve(*cluster.flags)
        self.browser.open(url, PHONE, scheme="dark")
        self.text(card("n0070"))
        before = self.top(card("n0070"))
        self.exporter.kill()
        self.exporter.wait()
        wait_for("the page's own timer", lambda: self.browser.each("#lost"))
        self.browser.settle()
        self.assertTrue(self.is_in_view("#lost"))
        self.assertRegex(self.browser.each("#lost")[0], r"The figures are from .*\d\d:\d\d")
        self.assertAlmostEqual(self.top(card("n0070")), before, delta=2)
        self.assertEqual((set(self.browser.each(".health")), len(self.nodes())), ({"unknown"}, 100))
        self.browser.evaluate("scrollTo(0, 0)")
        self.assert_accessible()
        self.serve(*cluster.flags, address=urllib.parse.urlsplit(url).netloc)
        self.renew_until("the exporter", lambda: set(self.browser.each(".health")) == {"up"})
        self.assertEqual(self.browser.each("#lost"), [])

    def test_accounting_does_not_matter_to_the_reader_but_a_silent_controller_does(self):
        cluster = Cluster(self.addCleanup, self.many(100))
        cluster.fail("runs", "sacct: error: slurmdbd is away")
        self.browser.open(self.serve(*cluster.flags, "--interval=1s"), PHONE)
        self.renew_until("accounting", lambda: self.browser.each(".health") == ["up", "up", "up", "down"])
        self.assertEqual(self.browser.each(".notice, #warnings p"), [])
        self.assertNotIn("slurmdbd", self.browser.each("main")[0])
        self.text(card("n0070"))
        cluster.fail("nodes", "no controller")
        self.renew_until("the warning", lambda: self.is_in_view("#silent"))
        self.assertIn("Slurm does not answer", self.browser.each("#silent")[0])

    def test_page_without_nodes_has_no_figures_until_they_come(self):
        cluster = Cluster(self.addCleanup, ["garbage"])
        self.browser.open(self.serve(*cluster.flags, "--interval=1s") + "#q=n0002")
        self.assertIn("There are no figures now", self.text(".notice"))
        self.assert_accessible()
        cluster.answer("nodes", self.many(5))
        self.renew_until("the nodes", lambda: self.nodes() == ["n0002"])

    def test_five_thousand_nodes_can_all_be_found_but_few_are_laid_out_and_none_is_renewed_in_vain(self):
        cluster = Cluster(self.addCleanup, [node(f"n{number:04}", h100=(8, 3)) for number in range(5000)])
        self.browser.open(self.serve(*cluster.flags))
        laid_out = self.browser.each("#nodes i", "e.checkVisibility({contentVisibilityAuto: true})")
        self.assertEqual((len(laid_out), self.browser.each("#shown")), (8000, ["5000 nodes"]))
        self.assertLess(sum(laid_out), 4000)
        watch = "new MutationObserver((all) => (window.changes = all)).observe(document.getElementById('nodes'), arguments[0])"
        self.browser.evaluate(watch, {"subtree": True, "childList": True, "attributes": True})
        self.browser.evaluate("refresh()")
        self.assertEqual((self.browser.evaluate("window.changes"), self.browser.each("#lost")), (None, []))
        self.browser.type("input", "n499")
        self.assertEqual(self.nodes(), [f"n499{digit}" for digit in range(10)])
        self.browser.call("/back")
        self.browser.click("#more")
        self.assertEqual((len(self.nodes()), self.browser.each(":focus > b, #more")), (5000, ["n1000"]))
