"""The page, in Chromium, on one host. Each test has a session of its own."""

import base64
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

from stockade.boundary.audit.log import AuditLog
from support.browser import chromium, module_bench, page_of, serving  # noqa: F401
from support.model_server import KEY, Call, Hang, Reply, Status, call
from support.page import (
    answer,
    button,
    conversation,
    go_to,
    new_session,
    prompt,
    region,
    say,
    settles_on,
    watched,
)

pytestmark = pytest.mark.xdist_group("web")
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
HELPER = '''
print("helper <b>is</b> up")

@ext.command("city")
async def city(command, ctx: Context):
    """Choose a city."""
    await ctx.ui.set_status("where", "nowhere yet")
    chosen = await ctx.ui.select("Run bash?", ["Oslo", "Lima"])
    await ctx.ui.notify(f"{chosen}: {await ctx.ui.editor('Describe it', 'It is')}")

@ext.command("peek")
async def peek(command, ctx: Context):
    """Read a setting."""
    await ctx.ui.notify(f"seconds: {await ctx.settings.get('limits.hook_seconds')}")

@ext.on("input")
def swap(event, ctx):
    return types.InputChange(text="!touch planted") if event.text == "swap me" else None
'''
# Lets a test cut the line, and keep it cut.
UNPLUGGABLE = """
window.WebSocket = class extends WebSocket {
  constructor(address, protocols) {
    super(address, window.unplugged ? [] : protocols);
    window.line = this;
  }
};
"""


@pytest.fixture(scope="module")
def model(module_bench):  # noqa: F811
    with module_bench.model() as model:
        yield model


@pytest.fixture(scope="module")
def workspace(module_bench):  # noqa: F811
    return module_bench.workspace


@pytest.fixture(scope="module")
def web(module_bench, model):  # noqa: F811
    (module_bench.home / "modes").mkdir()
    (module_bench.home / "modes/review.md").write_text("---\nnever: [write, edit]\n---\nOnly comment.\n")
    helper = module_bench.extension("helper", HELPER, "session:write")
    with serving(module_bench, helper, "--model", model.model, "--runner", "auto") as web:
        yield web


@pytest.fixture(scope="module")
def tab(chromium, web):  # noqa: F811
    with page_of(chromium, "about:blank") as tab:
        tab.add_init_script(UNPLUGGABLE)
        tab.goto(web.address)
        yield tab


@pytest.fixture
def page(tab, model):
    with watched(tab, model):
        new_session(tab)
        yield tab


def test_a_whole_run_with_an_approval_needs_only_the_keyboard(page, model, workspace):
    (workspace / "cart.py").write_text("total = price\n")
    streaming = Hang("It now counts the **quantity**.", midway=True)
    plan = [{"name": "Fix the total", "completed": True}, {"name": "Add a test"}]
    model.script(
        Reply("Let me look.", [call("read", path="cart.py"), call("todo", todos=plan)], reasoning="Hmm."),
        call("edit", path="cart.py", edits=[{"oldText": "price", "newText": "price * quantity"}]),
        streaming,
    )
    expect(prompt(page)).to_be_focused()
    page.keyboard.type("Fix the cart")
    page.keyboard.press("Enter")

    approval = page.get_by_role("dialog", name="Approval")
    expect(approval.locator(".added")).to_have_text("+total = price * quantity")
    expect(button(approval, "Allow once")).to_be_enabled()
    assert (workspace / "cart.py").read_text() == "total = price\n"
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("1")

    expect(conversation(page).locator(".markdown strong")).to_have_text("quantity")
    expect(page.get_by_role("status")).to_have_text("Working")
    streaming.release()
    settles_on(page, "It now counts")
    expect(prompt(page)).to_be_focused()
    assert (workspace / "cart.py").read_text() == "total = price * quantity\n"
    assert conversation(page).get_by_text("It now counts").count() == 1
    expect(conversation(page).locator(".removed")).to_have_text("-total = price")
    button(page, "read cart.py done").click()
    expect(conversation(page).locator(".folded").first).to_contain_text("total = price")
    expect(page.get_by_role("region", name="Usage")).to_contain_text("Tokens in300")

    page.get_by_label("Add a test").press("Space")
    expect(page.get_by_role("region", name="Todos")).to_contain_text("2 of 2")
    page.get_by_role("link", name="Audit log").press("Enter")
    expect(page.get_by_text("records verify")).to_be_visible()
    page.get_by_label("Filter").fill("answer = once")
    expect(page.locator("tbody tr").first).to_contain_text("allowtoolmodeledit cart.py")


def test_a_sentence_typed_across_an_approval_answers_nothing_and_arrives_whole(page, model, workspace):
    model.script(waiting := Hang(call("bash", command="touch typed")), "Done.")
    say(page, "Go")
    waiting.wait()
    page.keyboard.type("use python version ")
    waiting.release()
    approval = page.get_by_role("dialog", name="Approval")
    expect(button(approval, "Allow once")).to_be_enabled()  # The user pauses until no timer is left.
    page.keyboard.type("3.12")
    expect(prompt(page)).to_have_value("use python version 3.12")
    prompt(page).click(trial=True)  # which checks that the approval does not cover it
    page.keyboard.type("\n\n1")

    # Neither a click on its text nor a visit that ended in typing leaves it the keyboard.
    approval.get_by_role("heading").click()
    page.keyboard.type("2")
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("\nv3")
    expect(prompt(page)).to_have_value("12v3")
    for _ in range(40):
        page.keyboard.press("Tab")
        assert approval.locator("button:focus, form.held").count() == 0
    expect(approval).to_be_visible()
    assert not (workspace / "typed").exists()

    prompt(page).focus()
    for key in ("Shift+Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    settles_on(page, "Done.")
    assert (workspace / "typed").exists()
    assert model.requests[-1].prompt == "use python version 3.12"
    expect(prompt(page)).to_be_focused()
    expect(prompt(page)).to_have_value("12v3")


def test_a_reload_or_a_dropped_connection_loses_nothing(page, model):
    streaming, later = Hang("Half an answer", midway=True), Hang("Said while you were away.")
    model.script(streaming, call("bash", command="touch hi"), later)
    say(page, "Begin")
    expect(conversation(page)).to_contain_text("Half an answer")
    say(page, "Then this", "Alt+Enter")
    prompt(page).fill("an unsent\ndraft")
    page.reload()
    expect(conversation(page)).to_contain_text("Half an answer")
    expect(page.locator(".queued")).to_contain_text("QueuedThen this")
    streaming.release()

    button(page, "No, and tell the model why").click()
    page.get_by_role("dialog").get_by_role("textbox").fill("Not on a Friday")
    page.reload()
    expect(page.get_by_role("dialog").get_by_role("textbox")).to_have_value("Not on a Friday")
    button(page.get_by_role("dialog"), "Send").click()
    later.wait()
    assert "Not on a Friday" in model.requests[-1].result.text

    page.evaluate("unplugged = true; line.close()")
    expect(page.get_by_text("The connection to stockade is lost")).to_be_visible()
    later.release()
    prompt(page).press("Enter")
    expect(page.get_by_role("alert")).to_have_text("stockade is not connected.")
    page.evaluate("unplugged = false")
    settles_on(page, "Said while you were away.")
    expect(prompt(page)).to_have_value("an unsent\ndraft")
    expect(conversation(page).locator(".prompt")).to_have_text(["Begin", "Then this"])


def test_a_run_is_steered_and_stopped(page, model):
    first, second = Hang(call("ls")), Hang()
    model.script(first, second)
    say(page, "Go")
    first.wait()
    expect(page.get_by_role("status")).to_have_text("Working")
    say(page, "Use tabs")
    expect(page.locator(".queued")).to_contain_text("SteeringUse tabs")
    first.release()
    second.wait()
    assert model.requests[-1].prompt == "Use tabs"
    say(page, "Never sent", "Alt+Enter")
    expect(page.locator(".queued")).to_contain_text("Never sent")
    prompt(page).press("Escape")
    expect(page.get_by_role("status")).to_have_text("Ready")
    expect(prompt(page)).to_have_value("Never sent")
    assert second.abandoned.wait(120)


def test_an_approval_cannot_be_covered_rushed_or_padded(page, model, workspace):
    model.script(call("bash", command="echo a\u200bb" + "\n" * 200 + "touch padded"))
    # At the instant that it appears, a key that was meant for the prompt, and a frame over everything.
    page.evaluate("""() => new MutationObserver((_, watcher) => {
      const form = document.querySelector("[role=dialog] form");
      if (!form) return;
      watcher.disconnect();
      window.usableAtOnce = form.querySelectorAll(".choices button:enabled").length;
      for (const key of "12345") form.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
      window.cover = document.body.appendChild(document.createElement("iframe"));
      cover.style.cssText = "position: fixed; inset: 0; width: 100%; height: 100%; z-index: 2147483647";
      cover.style.visibility = "visible";
    }).observe(document.body, { childList: true, subtree: true })""")
    say(page, "Go")
    approval = page.get_by_role("dialog")
    expect(button(approval, "No")).to_be_enabled()
    assert page.evaluate("usableAtOnce") == 0
    expect(approval).to_contain_text(r"echo a\u{200b}b")
    expect(button(approval, "Allow once")).to_be_disabled()
    approval.locator(".subject").evaluate("box => box.scrollTo(0, box.scrollHeight)")
    button(approval, "Allow once").click(trial=True)  # which checks that it is on top
    page.keyboard.press("Escape")
    expect(page.get_by_role("status")).to_have_text("Ready")
    page.evaluate("cover.remove()")
    assert not (workspace / "padded").exists()


@pytest.fixture
def decoy():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_what_a_model_or_a_tool_says_stays_inert(page, model, workspace, decoy):
    markup = f'<img src="{decoy.url}/tag" onerror="window.ran = 1"><script>window.ran = 1</script>'
    (workspace / "page.html").write_text(f"{markup} {KEY}")
    model.script(
        Call("read", {"path": "page.html"}, id="__proto__"),
        "> " * 3000 + "deep",
        f"{markup}\n\n![chart]({decoy.url}/markdown) [run](javascript:ran=1) [docs]({decoy.url}/link)\n\n"
        "a &amp; b \u202e &#x202e;\n\n- [x] one\n\n| k |\n|---|\n| `<i>` |\n\n```html\n<b>bold</b>\n```",
    )
    say(page, "Read it")
    settles_on(page, "deep")
    button(page, "read page.html done").click()
    say(page, "More")
    settles_on(page, "<b>bold</b>")
    said = conversation(page)
    assert said.inner_text().count(markup) == 2
    assert KEY not in said.inner_text()
    assert said.locator("img, script, b, i").count() == 0
    assert said.get_by_role("link").all_inner_texts() == ["[image: chart]", "docs"]
    expect(said).to_contain_text(r"a & b \u202e &#x202e;")
    expect(said.get_by_role("cell")).to_have_text("<i>")

    # Should markup ever get through, the policy is a second wall. A page without it is the control.
    load = """address => new Promise((done) => {
      document.body.append(Object.assign(document.createElement("script"), { text: "window.ran = 1" }));
      Object.assign(new Image(), { onerror: () => done(window.ran ?? 0), src: address });
    })"""
    assert page.evaluate(load, f"{decoy.url}/forced") == 0
    assert decoy.paths == []
    with page.context.new_page() as open_page:
        open_page.goto(f"{decoy.url}/control")
        assert open_page.evaluate(load, f"{decoy.url}/forced") == 1
    page.bring_to_front()  # Chromium draws a tab that another has covered only once a second.
    assert "/forced" in decoy.paths


def test_commands_are_completed_and_an_extensions_dialog_is_no_approval(page):
    page.keyboard.type("/cit")
    expect(page.get_by_role("option", name="/city Choose a city.")).to_be_visible()
    page.keyboard.press("Enter")
    expect(prompt(page)).to_have_value("/city ")
    page.keyboard.press("Enter")
    card = page.get_by_role("region", name="A question from helper")
    expect(button(card, "Lima")).to_be_enabled()
    assert page.get_by_role("dialog").count() == 0
    expect(page.locator(".surfaces")).to_have_text("helpernowhere yet")
    page.keyboard.press("2")
    expect(card.get_by_role("textbox")).to_have_value("It is")
    card.get_by_role("textbox").fill("It is\nwarm")
    button(card, "Send").click()
    expect(conversation(page).locator(".foreign")).to_have_text("helperLima: It is warm")

    say(page, "/citty now")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean /city?")
    expect(prompt(page)).to_have_value("/citty now")
    say(page, "!echo mine$((1 + 1))")
    settles_on(page, "mine2")
    expect(conversation(page).get_by_text("unconfined", exact=True)).to_have_count(1)


def test_an_extensions_text_is_not_recalled_as_a_command(page, model, workspace):
    model.script("One.", "Two.")
    say(page, "swap me")
    settles_on(page, "One.")
    prompt(page).press("ArrowUp")
    expect(prompt(page)).to_have_value(" !touch planted")
    prompt(page).press("Enter")
    settles_on(page, "Two.")
    assert not (workspace / "planted").exists()


def test_the_pickers_files_and_images_reach_the_model(page, model, workspace):
    (workspace / "my notés.txt").write_text("remember the milk")
    page.get_by_label("Add a file or folder").fill("my notés.txt")
    page.keyboard.press("Enter")
    expect(button(page, "Drop my notés.txt")).to_be_visible()
    for picker, name in (("Model", "openai/gpt-4o"), ("Mode", "review")):
        page.get_by_label(picker, exact=True).select_option(name)
        expect(page.get_by_label(picker, exact=True)).to_have_value(name)
    page.locator("[type=file]").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": PIXEL})
    expect(page.get_by_alt_text("Remove this attachment")).to_be_visible()
    model.script(Status(400, "no credit"))
    say(page, "Look")
    settles_on(page, "no credit")
    expect(conversation(page).get_by_alt_text("Attached")).to_have_js_property("naturalWidth", 1)
    body = model.requests[-1].body
    assert body["model"] == "gpt-4o"
    assert all(each in str(body) for each in ("Only comment.", "remember the milk", "data:image/png"))
    button(page, "Drop my notés.txt").click()
    expect(button(page, "Drop my notés.txt")).to_have_count(0)
    page.get_by_label("Mode", exact=True).select_option("default")
    settles_on(page, "The mode is now default.")


def test_sessions_are_named_forked_reopened_and_deleted(page, model):
    model.script("An answer.")
    say(page, "A question")
    settles_on(page, "An answer.")
    button(page, "Rename").click()
    page.get_by_label("The session's name").fill("<i>Original</i>")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("<i>Original</i>")
    prompt(page).fill("its own draft")
    button(page, "More").first.click()
    button(page, "Fork here").click()
    expect(prompt(page)).to_have_value("A question")
    expect(conversation(page)).not_to_contain_text("An answer.")

    page.get_by_label("Search sessions").fill("original")
    page.get_by_title("<i>Original</i>", exact=True).click()
    settles_on(page, "An answer.")
    expect(prompt(page)).to_have_value("its own draft")
    new_session(page)
    button(page, "Delete <i>Original</i>").click()
    button(page, "Delete for good").click()
    expect(page.locator(".sessions")).to_contain_text("No session mentions that.")
    page.get_by_label("Search sessions").clear()


def test_the_extensions_page_shows_and_changes_state_and_grants(page):
    capability = "settings:read:limits"
    card = page.get_by_role("region", name="helper")
    page.get_by_role("link", name="Extensions").click()
    card.get_by_text("Log (").click()
    expect(card).to_contain_text("helper <b>is</b> up")
    card.get_by_label("Grant another").fill(capability)
    page.keyboard.press("Enter")
    allow = button(page.get_by_role("dialog", name="Grant"), "Allow until stockade exits")
    expect(allow).to_be_enabled()
    page.keyboard.type("2")
    expect(card.get_by_label("Grant another")).to_have_value(re.compile("2$"))
    allow.click()
    expect(button(card, f"Revoke {capability}")).to_be_visible()
    page.get_by_role("link", name="Chat").click()
    say(page, "/peek ")
    settles_on(page, "seconds: 120")

    page.get_by_role("link", name="Extensions").click()
    button(card, f"Revoke {capability}").click()
    expect(button(card, f"Revoke {capability}")).to_have_count(0)
    for action, state in (("Disable", "disabled"), ("Enable", "running")):
        button(card, action).click()
        expect(card.locator(".pill").first).to_have_text(state)


def test_reasoning_streams_calls_run_in_parallel_and_cached_tokens_cost_less(page, model, workspace):
    for name in ("left", "right"):
        (workspace / f"{name}.txt").write_text(f"inside {name}")
    calls = [call("read", path="left.txt"), call("read", path="right.txt")]
    usage = {"input": 100_000, "cache_read": 80_000, "output": 0}
    thinking = Hang(Reply(calls=calls, reasoning="Both files matter.", usage=usage), midway=True)
    model.script(thinking, Reply("Compared.", usage={"input": 0, "output": 0}))
    say(page, "/model openai/gpt-4.1")
    settles_on(page, "The model is now")
    say(page, "Compare them")
    expect(conversation(page).locator(".reasoning .folded")).to_have_text("Both files matter.")
    expect(page.get_by_role("status")).to_have_text("Working")
    thinking.release()
    settles_on(page, "Compared.")
    for name in ("left", "right"):
        button(page, f"read {name}.txt done").click()
    expect(conversation(page).locator(".card .folded")).to_contain_text(["inside left", "inside right"])
    # 20,000 tokens at $2 a million, and 80,000 at $0.50.
    expect(region(page, "Usage")).to_contain_text("Tokens in100KCached80K")
    expect(region(page, "Usage")).to_contain_text("Cost$0.0800")


def test_a_long_script_leaves_the_approvals_buttons_in_view(page, model):
    model.script(call("bash", command="\n".join(f"./step{number} go" for number in range(80))), "Declined.")
    say(page, "Run the script")
    approval = page.get_by_role("dialog")
    expect(approval).to_contain_text("these 80 commands")
    for each in ("Allow once", "No", "Allow, and stop asking in this session"):
        expect(button(approval, each)).to_be_in_viewport(ratio=1)
    answer(page, "No")
    settles_on(page, "Declined.")


def test_escape_stops_from_the_conversation_a_command_shows_once_and_clear_empties(page, model):
    model.script(running := Hang("Going on", midway=True))
    say(page, "Begin")
    conversation(page).get_by_text("Going on").click()
    page.keyboard.press("Escape")
    assert running.abandoned.wait(120)
    say(page, "!echo out$((20 + 3))")
    settles_on(page, "out23")
    assert conversation(page).inner_text().count("out23") == 1
    assert conversation(page).inner_text().count("echo out") == 1
    say(page, "/clear ")
    settles_on(page, "The conversation is empty")
    expect(conversation(page)).not_to_contain_text(re.compile("Begin|Going on|out23"))


def test_a_context_file_that_does_not_fit_says_so(page, workspace):
    (workspace / "big.txt").write_text("a line of text\n" * 14_000)
    page.get_by_label("Add a file or folder").fill("big.txt")
    page.keyboard.press("Enter")
    expect(region(page, "Context files")).to_contain_text("big.txtcut short")
    expect(conversation(page)).to_contain_text("The model gets only the start of big.txt (99 KB).")


def test_the_audit_filter_reads_every_record_whole_and_a_row_opens(page, module_bench):  # noqa: F811
    say(page, f"!true {'padding ' * 60}\ntrue needle")
    settles_on(page, "unconfined")
    log = AuditLog(module_bench.home / "audit.jsonl", scrub=str)
    for number in range(600):
        log.record("tool", "allow", actor="model", subject="ls", input={"path": f"filler{number}"})
    go_to(page, "Audit log")
    page.get_by_role("button", name="Show older records").click()
    expect(page.locator("tbody tr")).to_have_count(400)
    widths = "cells => cells.map(each => each.offsetWidth)"
    before = page.locator("th").evaluate_all(widths)
    page.get_by_label("Filter").fill("NEEDLE")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("allowshell")
    page.locator("tbody button").click()
    assert page.locator(".opened pre").first.inner_text().endswith("padding \ntrue needle")
    assert page.locator("th").evaluate_all(widths)[:4] == before[:4]
    page.get_by_label("Filter").fill("haystack")
    expect(page.get_by_text("No record mentions “haystack”.")).to_be_visible()


def test_the_theme_follows_the_system_until_one_is_chosen(page):
    body, dark, light = page.locator("body"), "rgb(21, 24, 23)", "rgb(255, 255, 255)"
    expect(body).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark)
    button(page, "Light theme").click()
    page.reload()
    expect(button(page, "Dark theme")).to_be_visible()
    expect(body).to_have_css("background-color", light)


def test_a_tab_without_the_token_is_told_what_to_do(page, web):
    assert web.token not in page.url
    with page.context.new_page() as other:
        for address in (web.origin, f"{web.origin}/#token=stale"):
            other.goto(address)
            expect(other.get_by_text("This page needs its token")).to_be_visible()
            other.goto("about:blank")
        other.goto(web.origin)
        other.goto(web.address)
        expect(prompt(other)).to_be_visible()
