"""A module's tests share one host and one tab. Each starts in an empty session, with nothing drawn."""

from contextlib import ExitStack, suppress

import pytest
from playwright.sync_api import expect

from support.browser import chromium, module_bench, page_of, serving  # noqa: F401
from support.components import draw, drawer
from support.page import new_session
from support.registries import served_registry


class Site(ExitStack):
    """The model, the host and the tab."""

    def __init__(self, browser, bench):
        super().__init__()
        self._browser, self._bench, self._failures = browser, bench, None
        self._extensions = drawer(bench, "probe", "session:read", "tasks"), drawer(bench, "blind")

    def ready(self, failures):
        """Starts afresh after a failed test, which can leave a dialog, a question or a script behind."""
        if failures != self._failures:
            # What they report on closing belongs to the test that has already failed.
            with suppress(AssertionError):
                self.close()
            self.model = self.enter_context(self._bench.model())
            self.web = self.enter_context(
                serving(self._bench, *self._extensions, "--model", self.model.model)
            )
            self.tab = self.enter_context(page_of(self._browser, self.web.address))
            self._failures = failures
        return self


@pytest.fixture(scope="module")
def registry(module_bench):  # noqa: F811
    with served_registry() as served:
        yield served


@pytest.fixture(scope="module")
def module_site(chromium, module_bench, registry):  # noqa: F811
    with Site(chromium, module_bench) as site:
        yield site


@pytest.fixture
def site(module_site, module_bench, monkeypatch, request):  # noqa: F811
    # Each test is given a home of its own, but the host is the module's.
    monkeypatch.setenv("STOCKADE_HOME", str(module_bench.home))
    return module_site.ready(request.session.testsfailed)


@pytest.fixture
def model(site):
    return site.model


@pytest.fixture
def web(site):
    return site.web


@pytest.fixture
def page(site):
    tab = site.tab
    tab.get_by_role("link", name="Chat").click()
    draw(tab, "probe")
    draw(tab, "blind")
    expect(tab.locator(".component")).to_have_count(0)
    if tab.locator(".message").count():
        new_session(tab)
    expect(tab.get_by_text("What shall we work on?")).to_be_visible()
    yield tab
    site.model.check()
