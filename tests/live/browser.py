"""Debian's Chromium, driven through WebDriver. It is installed if it is missing."""

import base64
import json
import os
import pathlib
import re
import shutil
import subprocess
import tempfile
import urllib.request

from support import apt_install, wait_for

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def install():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        apt_install("chromium", "chromium-driver", "fonts-dejavu-core")


def start_logged(cleanup, command, pattern):
    """Starts a program, and returns it with the first group of `pattern` once its output has that."""
    log = pathlib.Path(tempfile.mkdtemp()) / "log"
    cleanup(shutil.rmtree, log.parent)
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    cleanup(process.wait)
    cleanup(process.kill)
    return process, wait_for(pattern, lambda: re.search(pattern, log.read_text()))[1]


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

    def open(self, url, width=1400, height=900, scheme="light"):
        self.emulate(
            "setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False
        )
        self.emulate("setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("/url", url="about:blank")
        self.call("/url", url=url)

    def emulate(self, command, **params):
        self.call("/goog/cdp/execute", cmd=f"Emulation.{command}", params=params)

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

    def complaints(self):
        """What the console has logged since the last call."""
        return [entry["message"] for entry in self.call("/se/log", type="browser")]

    def screenshot(self):
        return base64.b64decode(self.call("/screenshot", "GET"))
