"""Each module has one host and one tab. Each test starts in an empty session, with nothing drawn."""

import pytest
from playwright.sync_api import expect

from support.browser import chromium, module_bench, page_of, serving  # noqa: F401
from support.components import draw, drawer
from support.page import new_session
from support.registries import served_registry


@pytest.fixture(scope="module")
def model(module_bench):  # noqa: F811
    with module_bench.model() as model:
        yield model


@pytest.fixture(scope="module")
def registry(module_bench):  # noqa: F811
    with served_registry() as served:
        yield served


@pytest.fixture(scope="module")
def web(module_bench, model, registry):  # noqa: F811
    extensions = drawer(module_bench, "probe", "session:read", "tasks"), drawer(module_bench, "blind")
    with serving(module_bench, *extensions, "--model", model.model) as web:
        yield web


@pytest.fixture(scope="module")
def tab(chromium, web):  # noqa: F811
    with page_of(chromium, web.address) as tab:
        yield tab


@pytest.fixture
def page(tab, model):
    tab.get_by_role("link", name="Chat").click()
    draw(tab, "probe")
    draw(tab, "blind")
    expect(tab.locator(".component")).to_have_count(0)
    if tab.locator(".message").count():
        new_session(tab)
    expect(tab.get_by_text("What shall we work on?")).to_be_visible()
    yield tab
    model.check()
