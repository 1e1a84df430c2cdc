"""The terminal interface, on the real host, sandbox and model client."""

from stockade.base.errors import Refused
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.frontends.terminal.look import DARK, LIGHT
from stockade_protocol import pb
from support.model_server import KEY, Hang, Reply, Status, call
from support.terminal import terminal


def needy_extension(bench):
    folder = bench.folder / "weather"
    folder.mkdir()
    (folder / "stockade.toml").write_text(
        'name = "weather"\nversion = "1.0.0"\nruntime = "python"\nentry = "main.py"\n'
        'capabilities = ["tools", "ui", "session:read", "net:api.example.com"]\n'
    )
    (folder / "main.py").write_text(
        "from stockade_sdk import Context, Extension\next = Extension()\n@ext.tool\n"
        'async def city(ctx: Context) -> str:\n    """Ask."""\n'
        '    return await ctx.ui.select("Which city?", ["Oslo", "Lima"])\n'
    )
    return folder


async def test_a_whole_run_has_a_grant_an_approval_a_dialog_an_interrupt_and_a_resume(bench):
    file = bench.workspace / "cart.py"
    file.write_text("total = 1\n")
    edit = call("edit", path="cart.py", edits=[{"oldText": "1", "newText": "2"}])
    hang = Hang("Half an **answer**", midway=True)
    with bench.model(Reply("", [edit], reasoning="Edit it."), call("city"), hang, "Carried on.") as server:
        async with terminal(bench, needy_extension(bench), started=False) as t:
            await t.asked("Allow the extension weather")
            assert "net:api.example.com: connect to api.example.com" in t.text
            assert "Warning: all that it reads" in t.text
            await t.press("shift+tab", "enter", "1")
            await t.enter("Fix the total")

            await t.asked("Run edit?")
            assert t.row("+total = 2").startswith("║")
            assert "Asked by model" in t.text
            assert file.read_text() == "total = 1\n"
            await t.press("shift+tab", "down", "enter")
            await t.answer("Run city?", "1")
            await t.until("Which city?")
            assert t.row("extension weather").startswith("╭")
            await t.press("shift+tab", "down", "enter")

            await t.until("Half an answer")
            assert t.style_of("answer").bold
            await t.press("escape")
            await t.until("Interrupted.")
            assert "Thought: Edit it." in t.text
            assert t.style_of("+total = 2").color.name == DARK.success
            assert t.style_of("-total = 1").color.name == DARK.error

            await t.enter("/new")
            await t.gone("Fix the total")
            await t.enter("/resume")
            await t.until("Resume which session?")
            await t.press("enter")
            await t.until("Half an answer")
            await t.enter("Go on")
            await t.until("Carried on.")
            runner = t.desk.workbench.extensions.named("weather").runner
            await t.until(lambda: all(part in t.row(server.model) for part in ("% of ", "$", runner)))
    assert file.read_text() == "total = 2\n"
    assert server.requests[2].result.text == "Lima"
    assert "Fix the total" in server.requests[3].text


async def test_refusing_a_required_grant_ends_with_the_refusal(bench):
    async with terminal(bench, needy_extension(bench), started=False) as t:
        await t.answer("Allow the extension weather", "escape")
        await t.until(lambda: t.app.failure)
    assert isinstance(t.app.failure, Refused)


async def test_enter_steers_tab_follows_up_and_an_interrupt_gives_the_queue_back(bench):
    first, second = Hang(call("ls")), Hang()
    with bench.model(first, "Steered.", "Followed.", second) as server:
        async with terminal(bench) as t:
            await t.enter("Start")
            await t.until(first.reached.is_set)
            await t.press(*"later", "tab")
            await t.enter("now")
            await t.until(lambda: "follow-up: later" in t.text and "steering: now" in t.text)
            first.release()
            await t.until("Followed.")
            await t.idle()

            await t.enter("Again")
            await t.until(second.reached.is_set)
            await t.enter("not lost")
            await t.until("steering: not lost")
            await t.press("escape")
            assert t.desk.editor.text == "not lost"
    assert [request.prompt for request in server.requests] == ["Start", "now", "later", "Again"]


async def test_the_editor_has_lines_paste_history_and_completion(bench):
    (bench.workspace / "src").mkdir()
    (bench.workspace / "src/shopping cart.py").write_text("")
    (bench.workspace / ".env").write_text("A=1")
    with bench.model("Done.") as server:
        async with terminal(bench) as t:
            await t.press(*"ab", "backspace", "c", "ctrl+j", "d", "\\", "enter")
            await t.paste("e\r\nf \x1b[2J ")
            await t.press("@")
            await t.until("shopping cart.py")
            assert ".env" not in t.text
            await t.press(*"shcart")
            await t.until(lambda: t.desk.menu.current)
            await t.press("tab", "enter")
            await t.until("Done.")
            written = 'ac\nd\ne\nf \\x1b[2J @"src/shopping cart.py" '
            assert server.requests[0].messages[0].text.startswith(written.rstrip())

            await t.press("up")
            assert t.desk.editor.text == written
            await t.press("down", *"/sessi")
            await t.until(lambda: t.desk.menu.current and "Show this session's id" in t.text)
            await t.press("enter")
            await t.until("Messages: 3")

            await t.enter("/fork")
            await t.until("Fork before which prompt?")
            await t.press("enter")
            await t.until(lambda: t.desk.editor.text.startswith("ac\nd"))


async def test_a_shell_command_is_labelled_unconfined_and_long_output_is_folded(bench):
    async with terminal(bench, size=(100, 60)) as t:
        await t.press(*"!seq 100 130")
        await t.until("shell · unconfined")
        await t.press("enter")
        await t.idle()
        await t.until(lambda: "11 more lines" in t.text and "● !" in t.text)
        assert t.text.count("● ! seq 100 130  unconfined") == 1
        assert "  105\n" not in t.text
        await t.press("ctrl+o")
        await t.until("  105\n")
        await t.idle()
    async with terminal(bench, continue_last=True, size=(100, 60)) as t:
        await t.until("● ! seq 100 130  unconfined")
        assert "  130\n" in t.text


async def test_errors_are_shown_and_the_interface_goes_on(bench):
    with bench.model(Status(400, "the prompt displeases"), "Fine."):
        async with terminal(bench) as t:
            await t.enter("/modell ")
            await t.until("Did you mean /model?")
            await t.enter("Hello")
            await t.until("the prompt displeases")
            await t.enter("Again")
            await t.until("Fine.")
            await t.idle()
            await t.enter("/copy")
            await t.until(lambda: t.app.clipboard == "Fine.")
            await t.until("clipboard")
            row = t.text.split("\n").index("» Again")
            await t.pilot.mouse_down(offset=(2, row))
            await t.pilot.hover(offset=(20, row))
            await t.pilot.mouse_up(offset=(20, row))
            await t.until(lambda: t.app.clipboard == "Again")


async def test_with_no_model_it_guides_to_one_and_stores_the_key_unseen(bench):
    with bench.model("Hello there.") as server:
        del server.env["OPENAI_API_KEY"]
        async with terminal(bench, model=None, started=False) as t:
            await t.until("Choose a model provider")
            await t.press(*"openai", "enter")
            await t.until("Paste your openai API key")
            await t.paste(f"{KEY}\n")
            await t.until("•••••")
            assert KEY[:8] not in t.text
            await t.press("enter")
            await t.until("The model is now openai/")
            await t.enter("Hi")
            await t.until("Hello there.")
            assert t.desk.hosted.commands.history.recent() == ["Hi"]
    assert Secrets(Paths.locate(), {}).get("OPENAI_API_KEY") == KEY
    assert 'model = "openai/' in (bench.home / "settings.toml").read_text()


async def test_themes_switch_and_are_remembered(bench):
    (bench.home / "themes").mkdir()
    (bench.home / "themes/plum.json").write_text('{"colors": {"accent": "#aa55ff", "muted": 244}}')
    async with terminal(bench) as t:
        await t.enter("/theme plum ")
        await t.until(lambda: t.style_of("stockade").color.name == "#aa55ff")
        await t.enter("/theme light ")
        await t.until(lambda: t.style_of("stockade").bgcolor.name == LIGHT.background)
        await t.idle()
    async with terminal(bench, started=False) as t:
        assert t.desk.look == LIGHT


async def test_a_long_session_draws_only_what_is_in_view_and_scrolls_to_its_start(bench):
    async with bench.host() as host:
        for number in range(1000):
            for role, text in ((pb.ROLE_USER, "Question"), (pb.ROLE_ASSISTANT, "Answer")):
                message = pb.Message(role=role, content=[pb.Content(text=f"{text} {number}.")])
                host.agent.record(pb.Entry(message=message))
    async with terminal(bench, continue_last=True) as t:
        await t.until("Answer 999.")
        assert sum(block._cache is not None for block in t.desk.viewport.blocks) < 30
        await t.press("pageup")
        await t.until(lambda: "Answer 999." not in t.text and "more below" in t.text)
        await t.press("ctrl+home")
        await t.until("Question 0.")
        await t.press("ctrl+end")
        await t.until("Answer 999.")
        await t.pilot.resize_terminal(20, 5)
        await t.until("The window is too")
        await t.pilot.resize_terminal(140, 40)
        await t.until(lambda: "Answer 999." in t.text and "─" * 140 in t.text)
