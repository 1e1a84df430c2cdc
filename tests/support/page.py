"""Ways to find and use the parts of the web page."""

from contextlib import contextmanager

from playwright.sync_api import expect


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def prompt(page):
    return page.get_by_label("Prompt", exact=True)


def conversation(page):
    return page.get_by_role("region", name="Conversation")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def toast(page):
    return page.locator(".toast")


def row(page, text):
    """A row in the list of sessions."""
    return page.locator(".sessions li").filter(has_text=text)


def go_to(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()


def say(page, text, key="Enter"):
    prompt(page).fill(text)
    prompt(page).press(key)


def settles_on(page, text):
    expect(conversation(page)).to_contain_text(text)
    expect(page.get_by_role("status")).to_have_text("Ready")


def answer(page, choice):
    """Reads the host's question to its end, and answers it."""
    chosen = button(page.get_by_role("dialog"), choice)
    chosen.wait_for()
    page.locator(".question .subject").evaluate_all("all => all.forEach(box => box.scrollTo(0, 1e6))")
    chosen.click()


def new_session(page):
    shown = "sessionStorage.getItem('session')"
    expect(button(page, "New session")).to_be_visible()
    before = page.evaluate(shown)
    button(page, "New session").click()
    page.wait_for_function(f"before => {shown} !== before", arg=before)
    expect(page.get_by_text("What shall we work on?")).to_be_visible()


@contextmanager
def watched(page, model):
    """Fails the test if the page threw an error, or the model was sent a bad request."""
    crashes = []
    page.on("pageerror", record := lambda error: crashes.append(error))
    yield page
    page.remove_listener("pageerror", record)
    model.check()
    assert not crashes
