"""Sessions side by side, their list, their changes, and tasks, on one host in a git repository."""

import re
import socket

import httpx
import pytest
from playwright.sync_api import expect

from support.browser import chromium, module_bench, page_of, serving  # noqa: F401
from support.model_server import Hang, call
from support.page import (
    answer,
    button,
    conversation,
    go_to,
    new_session,
    prompt,
    region,
    row,
    say,
    settles_on,
    toast,
    watched,
)
from support.repository import commit, git, make_repository

pytestmark = pytest.mark.xdist_group("web")


@pytest.fixture(scope="module")
def model(module_bench):  # noqa: F811
    with module_bench.model() as model:
        yield model


@pytest.fixture(scope="module")
def workspace(module_bench):  # noqa: F811
    return make_repository(module_bench.workspace)


@pytest.fixture(scope="module")
def web(module_bench, model, workspace):  # noqa: F811
    """The tests leave a task and a second workbench open, and Ctrl-C must still end the server."""
    with serving(module_bench, "--model", model.model, "--allow=write", "--allow=edit") as web:
        yield web
    assert web.process.returncode == 130


@pytest.fixture(scope="module")
def tab(chromium, web):  # noqa: F811
    with page_of(chromium, web.address) as tab:
        yield tab


@pytest.fixture
def page(tab, model):
    with watched(tab, model):
        tab.get_by_label("Search sessions").clear()
        new_session(tab)
        yield tab


@pytest.fixture
def other(page, web):
    """A second tab."""
    with page.context.new_page() as other:
        other.goto(web.address)
        yield other
    page.bring_to_front()  # Chromium draws a tab that another has covered only once a second.


def converse(page, model, text, *steps):
    model.script(*steps, said := f"Answered {len(model.requests)}.")
    say(page, text)
    settles_on(page, said)


def new_task(page, name):
    button(page, "New task in a worktree").click()
    page.get_by_label("The task's name").fill(name)
    page.keyboard.press("Enter")
    expect(page.get_by_text("has a worktree of its own")).to_contain_text(name.replace(" ", "-"))


def test_sessions_run_side_by_side_and_the_list_marks_them(page, model, workspace):
    model.script(first := Hang(call("bash", command="touch from-first")), second := Hang("Second done."))
    say(page, "First job")
    first.wait()
    new_session(page)
    expect(row(page, "First job")).to_contain_text("working")
    say(page, "Second job")
    second.wait()
    first.release()
    expect(row(page, "First job")).to_contain_text("needs an answer")
    expect(page).to_have_title(re.compile("^●"))
    expect(page.get_by_role("dialog")).to_have_count(0)

    prompt(page).press("Escape")
    expect(page.get_by_role("status")).to_have_text("Ready")
    assert second.abandoned.wait(120)
    model.script("First done.")
    row(page, "First job").locator(".session").click()
    answer(page, "Allow once")
    settles_on(page, "First done.")
    expect(conversation(page)).not_to_contain_text("Second job")
    assert (workspace / "from-first").exists()
    (workspace / "from-first").unlink()


def test_each_tab_shows_its_own_session_also_after_a_reload(page, other, model):
    converse(page, model, "Left tab")
    new_session(other)
    converse(other, model, "Right tab")
    for tab, own in ((page, "Left tab"), (other, "Right tab")):
        tab.reload()
        expect(conversation(tab).locator(".prompt")).to_have_text([own])

    row(other, "Left tab").locator(".session").click()
    expect(conversation(other).locator(".prompt")).to_have_text(["Left tab"])
    say(other, "/new ")
    expect(other.get_by_text("What shall we work on?")).to_be_visible()
    converse(page, model, "Still here")
    expect(conversation(page).locator(".prompt")).to_have_text(["Left tab", "Still here"])


def test_stopped_text_returns_to_the_tab_that_it_was_typed_in(page, other, model):
    model.script(running := Hang())
    say(page, "Shared run")
    running.wait()
    row(other, "Shared run").locator(".session").click()
    expect(conversation(other)).to_contain_text("Shared run")
    for tab, text in ((page, "typed on the left"), (other, "typed on the right")):
        say(tab, text, "Alt+Enter")
        expect(page.locator(".queued").last).to_contain_text(text)
    button(other, "Stop").click()
    expect(prompt(page)).to_have_value("typed on the left")
    expect(prompt(other)).to_have_value("typed on the right")


def test_a_draft_in_a_new_session_outlasts_a_visit_to_another(page, model):
    converse(page, model, "An earlier one")
    new_session(page)
    prompt(page).fill("half a thought")
    row(page, "An earlier one").locator(".session").click()
    expect(conversation(page)).to_contain_text("An earlier one")
    page.reload()
    row(page, "half a thought").locator(".session").click()
    expect(prompt(page)).to_have_value("half a thought")
    prompt(page).clear()


def test_the_list_searches_what_was_said_and_tells_forks_apart(page, model):
    converse(page, model, "Plan the trip")
    model.script("Take the night FERRY to Åland.")
    say(page, "And then?")
    settles_on(page, "night FERRY")
    for number in (1, 2):
        say(page, "/clone ")
        expect(page.get_by_role("heading", level=1)).to_have_text(f"Fork {number}: Plan the trip")
    page.get_by_label("Search sessions").fill("ferry to åland")
    expect(page.locator(".sessions .match")).to_have_text(["Take the night FERRY to Åland."] * 3)
    page.get_by_label("Search sessions").fill("zeppelin")
    expect(page.locator(".sessions")).to_contain_text("No session mentions that.")


def test_a_rename_is_kept_on_a_click_away_and_the_open_session_can_be_deleted(page, model):
    converse(page, model, "Short-lived")
    for name, leave in (("Mistake", lambda: page.keyboard.press("Escape")), ("Doomed", prompt(page).click)):
        button(page, "Rename").click()
        expect(page.get_by_label("The session's name")).to_have_value("Short-lived")
        page.get_by_label("The session's name").fill(name)
        leave()
    expect(page.get_by_role("heading", level=1)).to_have_text("Doomed")
    button(page, "Delete Doomed").dblclick()
    button(page, "Delete for good").dblclick()
    expect(row(page, "Doomed")).to_have_count(0)
    expect(toast(page)).to_have_count(0)


def test_on_a_phone_the_drawer_closes_once_a_session_is_chosen(chromium, web):  # noqa: F811
    with page_of(chromium, web.address, viewport={"width": 390, "height": 800}) as phone:
        button(phone, "Sessions").click()
        button(phone, "New session").click()
        expect(phone.get_by_role("complementary", name="Sessions")).to_have_count(0)
        prompt(phone).click()
        assert phone.evaluate("document.documentElement.scrollWidth") == 390


def test_changes_are_shown_file_by_file_and_can_be_undone(page, model, workspace):
    edit = call("edit", path="notes.txt", edits=[{"oldText": "notes", "newText": "more notes"}])
    converse(
        page, model, "Add it", [call("write", path="add.py", content='def add():\n    return "é"\n')], edit
    )
    say(page, "/diff ")
    expect(conversation(page).locator(".card > .diff .removed")).to_have_text("-notes")
    go_to(page, "Changes")
    expect(region(page, "add.py").locator(".added .hljs-keyword")).to_have_text(["def", "return"])
    expect(region(page, "notes.txt")).to_contain_text("+1 −1")  # noqa: RUF001

    button(page, "Undo the last prompt").click()
    expect(page.get_by_text("No file has been changed")).to_be_visible()
    assert git(workspace, "status", "--short") == ""
    button(page, "Redo").click()
    expect(region(page, "add.py")).to_be_visible()
    assert (workspace / "notes.txt").read_text() == "more notes\n"
    commit(workspace, {"add.py": "", "notes.txt": "notes\n"})


def test_a_task_is_merged_exactly_as_it_was_reviewed(page, model, workspace):
    new_task(page, "add greeting")
    converse(page, model, "Greet", call("write", path="a b.txt", content="hello\n"))
    assert not (workspace / "a b.txt").exists()
    expect(row(page, "Greet")).to_contain_text("add-greeting")
    go_to(page, "Changes")
    expect(region(page, "a b.txt").locator(".added")).to_have_text("+hello")

    (folder,) = workspace.parent.parent.glob("*-tasks/*/add-greeting")
    (folder / "unseen.txt").write_text("late\n")
    button(page, "Merge into main").click()
    expect(toast(page)).to_contain_text("has changed since you reviewed it")
    expect(region(page, "unseen.txt")).to_be_visible()
    button(page, "Merge into main").click()
    expect(toast(page)).to_contain_text("Merged the task add-greeting into main.")
    assert (workspace / "a b.txt").read_text() == "hello\n"
    expect(row(page, "Greet")).not_to_contain_text("add-greeting")


def test_a_task_is_kept_opened_again_and_discarded(page, model, workspace):
    new_task(page, "maybe")
    converse(page, model, "Try something", call("write", path="tried.txt", content="tried\n"))
    go_to(page, "Changes")
    button(page, "Keep for later").click()
    expect(toast(page)).to_contain_text("Its work is on the branch stockade/maybe.")
    row(page, "Try something").locator(".session").click()
    page.get_by_role("link", name="maybe").click()
    expect(region(page, "tried.txt")).to_be_visible()
    button(page, "Discard").dblclick()
    button(page, "Discard the task").click()
    expect(toast(page)).to_contain_text("Discarded the task maybe.")
    assert not (workspace / "tried.txt").exists()

    button(page, "New task in a worktree").click()
    page.get_by_label("The task's name").fill("a/b")
    page.keyboard.press("Enter")
    expect(toast(page)).to_contain_text("cannot name a task")
    new_task(page, "left-open")


def test_a_background_job_and_its_port_are_listed_and_the_port_is_a_link(page, model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = f"python3 -u -m http.server {port} --bind 127.0.0.1 &"
    model.script(call("bash", command=command), "Serving.")
    say(page, "Serve it")
    answer(page, "Allow once")
    answer(page, "Open for this session")
    settles_on(page, "Serving.")
    jobs = region(page, "Background jobs")
    address = jobs.get_by_role("link").get_attribute("href")
    assert httpx.get(f"{address}/poem.txt", trust_env=False).text.startswith("line 0")
    button(jobs, command).click()
    expect(jobs).to_contain_text("GET /poem.txt")

    # The job belongs to its session's workbench, which another session must therefore not take over.
    new_session(page)
    expect(jobs).to_have_count(0)
    row(page, "Serve it").locator(".session").click()
    jobs.get_by_role("button", name="Stop job").click()
    expect(jobs).to_contain_text("ended")
    expect(jobs.get_by_role("link")).to_have_count(0)
