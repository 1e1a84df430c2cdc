"""`stockade web` as the installed command, and Chromium to look at it.

    from support.browser import chromium, module_bench, page_of, serving  # noqa: F401

    with serving(module_bench, extension) as web, page_of(chromium, web.address) as page: ...

Playwright's synchronous interface keeps an event loop running, so the browser lasts for one module.
"""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from support.host import Bench

PATIENCE_MS = 90_000
# So that the browser contacts nothing of its own accord.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--disable-gpu",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture(scope="module")
def chromium():
    for program in ("chromium", "node", "npm"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def module_bench(tmp_path_factory):
    """A bench for a server that a module's tests share. The page's libraries are installed once a run."""
    base = tmp_path_factory.getbasetemp()
    run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    home = tmp_path_factory.mktemp("stockade-home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOCKADE_HOME", str(home))
        patch.setenv("XDG_CACHE_HOME", os.environ.get("WEB_TEST_CACHE") or str(run / "node-cache"))
        patch.setenv("npm_config_prefer_offline", "true")
        yield Bench(tmp_path_factory.mktemp("web"), home, patch)


@dataclass
class Web:
    process: subprocess.Popen
    address: str
    stderr: Path

    @property
    def origin(self):
        return f"http://{urlsplit(self.address).netloc}"

    @property
    def token(self):
        return self.address.partition("#token=")[2]


@contextmanager
def serving(bench, *arguments, **options):
    log = bench.folder / "web.log"
    with log.open("w") as stderr, bench.popen("web", *arguments, stderr=stderr, **options) as process:
        try:
            address = process.stdout.readline().strip()
            assert address, log.read_text()
            yield Web(process, address, log)
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(60)
            finally:
                process.kill()
    assert "Traceback" not in log.read_text(), log.read_text()


@contextmanager
def page_of(browser, address, **options):
    """A tab in a fresh profile."""
    with browser.new_context(**{"viewport": {"width": 1360, "height": 860}, **options}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.goto(address)
        yield page
