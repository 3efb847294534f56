"""Open a local page in headless Chromium, with every background connection turned off."""

import os
import shutil
import subprocess
import tempfile

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def _run(page, fragment, *flags):
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []  # Chromium's sandbox refuses to run as root
    url = page.resolve().as_uri() + fragment
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [CHROMIUM, *_FLAGS, *sandbox, f"--user-data-dir={profile}", *flags, url]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def dom(page, fragment=""):
    """The HTML of the page at this path, after its scripts have run."""
    return _run(page, fragment, "--dump-dom")


def screenshot(page, picture, fragment="", size=(1400, 1000)):
    _run(page, fragment, f"--screenshot={picture}", f"--window-size={size[0]},{size[1]}", "--hide-scrollbars")
