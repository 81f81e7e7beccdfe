"""A real browser for the tests of pages."""

import shutil
from contextlib import contextmanager

import pytest

PHONE, DESKTOP = {"width": 340, "height": 640}, {"width": 1280, "height": 800}


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-quic"])
