#!/usr/bin/env python3
"""Draws the demo's status page for the README. Run `cargo build` first."""

import contextlib

from browser import Browser, start_exporter
from support import ROOT, apt_install

apt_install("fonts-inter")
with contextlib.ExitStack() as stack:
    browser = Browser(stack.callback)
    browser.open(start_exporter(stack.callback, "--demo")[1], height=1360)
    # A server's own system font is not what users have.
    browser.evaluate(
        "document.querySelectorAll('body, body *').forEach((e) => (e.style.fontFamily = 'Inter'))"
    )
    browser.settle()
    (ROOT / "docs/images/status-page.png").write_bytes(browser.screenshot())
