"""Chromium from PATH, which can reach nothing but loopback."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from support.processes import PATIENCE_SECONDS

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_PATIENCE_MS = PATIENCE_SECONDS * 1000 // 2


@contextmanager
def chromium():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=found, args=_FLAGS, ignore_default_args=["--hide-scrollbars"]
        )
        yield browser
        browser.close()


@contextmanager
def tab(browser, **options):
    """A page on which no script may fail, and nothing may break the content security policy."""
    problems = []
    with browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | options) as context:
        context.set_default_timeout(_PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.stack or error.message))
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
        yield page
    assert not problems, problems
