"""Debian's Chromium, driven through WebDriver. It is installed if it is missing."""

import base64
import functools
import json
import os
import pathlib
import re
import shutil
import subprocess
import tempfile
import urllib.error
import urllib.request

from support import EXPORTER, apt_install, wait_for

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
AXE_VERSION = "4.14.1"
TAB, ENTER = "\ue004", "\ue007"
PHONE = 390


def install():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        apt_install("chromium", "chromium-driver", "fonts-dejavu-core")


@functools.cache
def axe_source():
    with tempfile.TemporaryDirectory() as folder:
        npm = ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run([*npm, f"--prefix={folder}", f"axe-core@{AXE_VERSION}"], check=True)
        return (pathlib.Path(folder) / "node_modules/axe-core/axe.min.js").read_text()


def start_logged(cleanup, command, pattern):
    """Starts a program, and returns it with the first group of `pattern` once its output has that."""
    log = pathlib.Path(tempfile.mkdtemp()) / "log"
    cleanup(shutil.rmtree, log.parent)
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    cleanup(process.wait)
    cleanup(process.kill)
    return process, wait_for(pattern, lambda: re.search(pattern, log.read_text()))[1]


def start_exporter(cleanup, *flags, address="127.0.0.1:0"):
    """Returns the process and its page's URL, once the first poll is over."""
    command = [EXPORTER, f"--web.listen-address={address}", "--log.format=json", *flags]
    process, address = start_logged(cleanup, command, r'"address":"([^"]+)"')

    def has_polled():
        try:
            with DIRECT.open(f"http://{address}/api/v1/gpus") as reply:
                return b"has not answered yet" not in reply.read()
        except urllib.error.HTTPError:
            return False

    wait_for("the first poll", has_polled)
    return process, f"http://{address}/"


class Browser:
    def __init__(self, cleanup):
        install()
        _, port = start_logged(cleanup, ["chromedriver", "--port=0"], r"successfully on port (\d+)")
        self.url = f"http://127.0.0.1:{port}/session"
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--hide-scrollbars", *QUIET]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        options = {"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}}
        self.url += "/" + self.call("", capabilities={"alwaysMatch": options})["sessionId"]
        cleanup(self.call, "", "DELETE")

    def call(self, path, method="POST", **body):
        data = json.dumps(body).encode() if method == "POST" else None
        request = urllib.request.Request(self.url + path, data, method=method)
        with DIRECT.open(request, timeout=120) as reply:
            return json.load(reply)["value"]

    def open(self, url, width=1440, height=900, scheme="light"):
        is_phone = width <= PHONE
        self.emulate(
            "setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=is_phone
        )
        self.emulate("setTouchEmulationEnabled", enabled=is_phone)
        self.emulate("setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("/url", url="about:blank")
        self.call("/url", url=url)

    def devtools(self, command, **params):
        return self.call("/goog/cdp/execute", cmd=command, params=params)

    def emulate(self, command, **params):
        self.devtools(f"Emulation.{command}", **params)

    def evaluate(self, expression, *args):
        return self.call("/execute/sync", script=f"return {expression}", args=args)

    def each(self, selector, expression="e.textContent"):
        """Of the elements that are not hidden."""
        shown = "[...document.querySelectorAll(arguments[0])].filter((e) => !e.closest('[hidden]'))"
        return self.evaluate(f"{shown}.map((e) => {expression})", selector)

    def element(self, selector):
        (reference,) = self.call("/element", using="css selector", value=selector).values()
        return f"/element/{reference}"

    def type(self, selector, text):
        self.call(self.element(selector) + "/value", text=text)

    def click(self, selector):
        self.call(self.element(selector) + "/click")

    def tap(self, selector):
        """With a finger."""
        self.evaluate("document.querySelector(arguments[0]).scrollIntoView({block: 'center'})", selector)
        self.settle()
        box = self.evaluate("document.querySelector(arguments[0]).getBoundingClientRect()", selector)
        point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self.devtools("Input.dispatchTouchEvent", type="touchStart", touchPoints=[point])
        self.devtools("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def press(self, *keys):
        strokes = [{"type": stroke, "value": key} for key in keys for stroke in ("keyDown", "keyUp")]
        self.call("/actions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])

    def settle(self):
        """Waits until what has come into view is laid out."""
        for _ in range(3):
            self.evaluate("new Promise(requestAnimationFrame)")

    def accessibility_findings(self):
        """What axe-core objects to, with its experimental and best-practice rules."""
        self.call("/execute/sync", script=axe_source(), args=[])
        options = {
            "runOnly": [
                "wcag2a",
                "wcag2aa",
                "wcag21a",
                "wcag21aa",
                "wcag22aa",
                "best-practice",
                "experimental",
            ]
        }
        violations = self.evaluate("axe.run(arguments[0]).then((result) => result.violations)", options)
        return [
            (rule["id"], node["html"], node["failureSummary"])
            for rule in violations
            for node in rule["nodes"]
        ]

    def complaints(self):
        """What the console has logged since the last call."""
        return [entry["message"] for entry in self.call("/se/log", type="browser")]

    def screenshot(self):
        return base64.b64decode(self.call("/screenshot", "GET"))
