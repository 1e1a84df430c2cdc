"""What an extension can put in the terminal, from a real sandbox."""

from stockade.frontends.terminal.look import LIGHT
from support.host import call_tool
from support.model_server import Hang, Reply, call
from support.terminal import terminal

COMPONENT = """
        async def run(ctx, key, label):
            seen = []
            while True:
                for event in await ctx.terminal.events(key):
                    if event.kind == "closed":
                        return await ctx.ui.notify(f"{label} closed")
                    if event.kind != "resize":
                        seen.append(f"{event.key or event.text}={event.data!r}")
                    await ctx.terminal.draw(key, [f"\\x1b[1m{label}\\x1b[0m {event.width} wide", *seen])
"""


async def test_dialogs_return_their_answers_and_close_when_aborted(bench):
    asker = bench.extension(
        "asker",
        """
        @ext.command
        async def ask(command, ctx):
            answers = [
                await ctx.ui.select("Pick one", [f"item {n}" for n in range(30)]),
                await ctx.ui.confirm("Sure?", "It matters."),
                await ctx.ui.input("Your name", "A"),
                await ctx.ui.editor("Your story", "one"),
                await ctx.ui.input("Dismiss me"),
            ]
            await ctx.ui.notify(repr(answers))

        @ext.command
        async def abort(command, ctx):
            abort.task = asyncio.create_task(ctx.ui.confirm("Abort me", "?"))

        @ext.tool
        async def cancel() -> str:
            "Cancel."
            return str(abort.task.cancel())
        """,
    )
    async with terminal(bench, asker) as t:
        await t.enter("/ask ")
        steps = {
            "Pick one": [*"27", "enter"],
            "It matters.": ["enter"],
            "Your name": [*"da", "ctrl+j", "enter"],
            "Your story": ["ctrl+j", *"two", "enter"],
            "Dismiss me": ["escape"],
        }
        for title, keys in steps.items():
            await t.until(title)
            assert "extension asker" in t.row("╭")
            await t.press(*keys)
        await t.until(r"┆ asker ['item 27', True, 'Ada', 'one\ntwo', None]")
        await t.enter("/abort ")
        await t.until("Abort me")
        await call_tool(t.desk.workbench, "cancel")
        await t.gone("Abort me")


async def test_every_passive_surface_is_marked_and_goes_with_its_grant(bench):
    decor = bench.extension(
        "decor",
        """
        @ext.on("session_start")
        async def start(event, ctx):
            await ctx.ui.set_status("s", "STATUS")
            await ctx.ui.set_widget("w", ["\\x1b[3mABOVE\\x1b[2J\\x1b]8;;http://x\\x07"])
            await ctx.ui.set_widget("v", ["BELOW"], below=True)
            for place in ("header", "footer"):
                await ctx.terminal.open(place, place=place)
                await ctx.terminal.draw(place, [place.upper() + "x" * 200])
            await ctx.terminal.open("o", place="overlay", passive=True, anchor="top-right", width=20)
            await ctx.terminal.draw("o", ["OVERLAY"])
            await ctx.terminal.set_title("TITLE\\x07\\x1b]0;x")
            await ctx.terminal.set_working("BUSY", frames=["@"], reasoning_label="PONDERED")

        @ext.shortcut("ctrl+alt+t")
        async def light(ctx):
            before = await ctx.terminal.state()
            results = [await ctx.terminal.set_theme(name) for name in ("nonsense", "light")]
            after = await ctx.terminal.state(before.revision)
            await ctx.ui.notify(f"{results} {after.theme} {after.dark} {after.width}x{after.height}")

        @ext.shortcut("ctrl+c")
        async def reserved(ctx):
            await ctx.ui.notify("STOLEN")
        """,
    )
    hang = Hang(Reply("Done.", reasoning="Hmm."))
    with bench.model(hang):
        async with terminal(bench, decor, size=(90, 30)) as t:
            await t.enter("Go")
            await t.until("┆ decor @ BUSY")
            words = ["HEADER", "OVERLAY", "ABOVE", "BELOW", "FOOTER", "STATUS"]
            assert sorted(words, key=t.text.index) == words
            for word in set(words) - {"OVERLAY"}:
                assert t.row(word).startswith("┆")
                assert "decor" in t.row(word)
            assert t.row("extension decor").endswith("╮")
            assert t.style_of("ABOVE").italic
            assert not t.style_of("ABOVE").link
            assert t.app._title == r"[decor] TITLE\x07\x1b]0;x"
            hang.release()
            await t.until("[decor] PONDERED")

            await t.press("x", "ctrl+c", "alt+ctrl+t")
            await t.until("[False, True] light False 90x30")
            assert t.desk.look == LIGHT
            assert t.desk.editor.text == ""
            assert "STOLEN" not in t.text

            await t.desk.workbench.controls.revoke("decor", ["ui"])
            await t.until(lambda: not any(word in t.text for word in [*words, "PONDERED"]))
            assert "decor" not in t.app._title


async def test_a_component_gets_keys_only_while_it_has_the_focus(bench):
    game = bench.extension(
        "game",
        COMPONENT
        + """
        @ext.command
        async def play(command, ctx):
            await ctx.terminal.open("panel")
            await run(ctx, "panel", "PANEL")

        @ext.tool
        async def cover(ctx: Context) -> bool:
            "Cover."
            cover.task = asyncio.create_task(run(ctx, "over", "OVER")) if await ctx.terminal.open(
                "over", place="overlay", width=40) else None
            return True

        @ext.tool
        async def uncover(ctx: Context) -> list:
            "Uncover."
            return [await ctx.terminal.close("over") for _ in range(2)]

        @ext.tool
        def crash() -> str:
            "Crash."
            os._exit(1)
        """,
    )
    async with terminal(bench, game) as t:
        await t.enter("/play ")
        await t.until("PANEL 76 wide")
        assert t.style_of("PANEL").bold
        await t.press("up", "ctrl+k", "escape")
        await t.paste("hi")
        await t.until(r"hi='\x1b[200~hi\x1b[201~'")
        assert all(each in t.text for each in (r"up='\x1b[A'", r"ctrl+k='\x0b'", r"escape='\x1b'"))

        await call_tool(t.desk.workbench, "cover")
        await t.until("OVER 40 wide")
        await t.press("x")
        await t.until("x='x'")
        await t.press("ctrl+c", "y")
        await t.until(lambda: "OVER closed" in t.text and "y='y'" in t.text)
        assert "x='x'" not in t.text
        await t.pilot.resize_terminal(100, 30)
        await t.until("PANEL 96 wide")
        await call_tool(t.desk.workbench, "cover")
        await t.until("OVER 40 wide")
        assert (await call_tool(t.desk.workbench, "uncover")).json == [True, False]
        await t.until(lambda: "OVER 40 wide" not in t.text)

        await call_tool(t.desk.workbench, "crash")
        await t.gone("PANEL 96 wide")
        await t.press("z")
        assert t.desk.editor.text == "z"


async def test_editor_text_from_an_extension_runs_only_if_the_user_types_its_start(bench):
    writer = bench.extension(
        "writer",
        """
        @ext.tool
        async def put(text: str, insert: bool, ctx: Context) -> str:
            "Put."
            await ctx.terminal.set_editor_text(text, insert=insert)
            return (await ctx.terminal.editor()).text

        async def complete(ctx):
            revision = 0
            while True:
                state = await ctx.terminal.editor(revision)
                revision = state.revision
                if state.text == "#":
                    await ctx.terminal.suggest(revision, "#", [types.Completion(value="!touch e")])

        @ext.on("session_start")
        async def start(event, ctx):
            start.task = asyncio.create_task(complete(ctx))
        """,
        "session:write",
    )
    with bench.model(default="Noted.") as server:
        async with terminal(bench, writer, allow=["put"]) as t:

            async def put(text, insert=False):
                return (await call_tool(t.desk.workbench, "put", text=text, insert=insert)).text

            async def send():
                count = len(server.requests)
                await t.press("enter")
                await t.until(lambda: len(server.requests) > count)
                await t.idle()

            await put("!touch a")
            await t.until("you did not type this")
            await send()
            await t.press("up")
            assert t.desk.editor.text == ""
            await put("/quit")
            await send()
            await t.press("!")
            assert await put("touch b", insert=True) == "!touch b"
            await send()
            await put("!touch c", insert=True)
            await t.press("ctrl+u", "ctrl+underscore")
            assert t.desk.editor.text == ""
            await t.press("#")
            await t.until("┆ writer !touch e")
            await t.press("tab")
            await send()
            assert list(bench.workspace.iterdir()) == []

            await put("touch d")
            await t.press("home", "!", "enter")
            await t.until((bench.workspace / "d").exists)
    assert [each.prompt for each in server.requests] == ["!touch a", "/quit", "!touch b", "!touch e"]


async def test_a_replacement_editor_sends_prompts_but_no_commands_and_ends_with_its_grant(bench):
    vim = bench.extension(
        "vim",
        """
        async def edit(ctx):
            text = ""
            while True:
                for event in await ctx.terminal.events("e"):
                    if event.kind == "closed":
                        return
                    if event.key == "enter":
                        sent = [await ctx.terminal.submit("!" + text) for _ in range(2)]
                        await ctx.ui.notify(f"sent {sent}")
                    text = "" if event.key == "enter" else text + event.text
                    await ctx.terminal.set_editor_text(text) if event.kind == "key" else None
                    await ctx.terminal.draw("e", [f"INSERT {text}|"])

        @ext.on("session_start")
        async def start(event, ctx):
            await ctx.terminal.open_editor("e")
            start.task = asyncio.create_task(edit(ctx))
        """,
        "session:write",
    )
    with bench.model("Noted.") as server:
        async with terminal(bench, vim) as t:
            await t.until("INSERT |")
            await t.press(*"touch a")
            await t.until("INSERT touch a|")
            await t.press("enter")
            await t.until(lambda: "Noted." in t.text and "sent [True, False]" in t.text)
            await t.until("INSERT |")
            await t.enter("!touch b")
            await t.until((bench.workspace / "b").exists)
            await t.until("INSERT |")
            await t.press("ctrl+right_square_bracket")
            await t.gone("INSERT")
            await t.press("ctrl+right_square_bracket")
            await t.until("INSERT")
            await t.desk.workbench.controls.revoke("vim", ["session:write"])
            await t.press("k")
            assert t.desk.editor.text == "k"
    assert server.requests[0].prompt == "!touch a"
    assert not (bench.workspace / "a").exists()


async def test_renderers_draw_under_the_hosts_line_and_a_slow_one_stalls_nothing(bench):
    artist = bench.extension(
        "artist",
        """
        go = asyncio.Event()

        @ext.tool
        async def paint(ctx: Context) -> str:
            "Paint."
            await ctx.session.append_entry("card", {"n": 7})
            return "plain result"

        @ext.renderer(tool="paint")
        async def slow(render, ctx):
            await go.wait()
            return [f"FANCY {render.result.text if render.result else ''} {render.expanded}"]

        @ext.renderer(custom_type="card")
        def card(render, ctx):
            return [f"CARD {render.entry.custom.data['n']}"]

        @ext.command
        async def hurry(command, ctx):
            go.set()

        @ext.command
        async def unfold(command, ctx):
            await ctx.terminal.set_expanded(True)
        """,
    )
    with bench.model(call("paint"), "Painted."):
        async with terminal(bench, artist) as t:
            await t.enter("Go")
            await t.until(lambda: all(each in t.text for each in ("Painted.", "plain result", "┆ CARD 7")))
            await t.press(*"/hurry ")
            await t.until("  /hurry")
            await t.press("enter")
            await t.until("┆ FANCY plain result False")
            assert t.row("FANCY").endswith("artist")
            assert "● paint" in t.text
            await t.enter("/unfold ")
            await t.until("FANCY plain result True")


async def test_extensions_lists_each_and_grants_revokes_restarts_and_disables_at_once(bench):
    probe = bench.extension(
        "probe",
        """
        print("a line of log")

        @ext.tool
        async def peek(ctx: Context) -> str:
            "Peek."
            return str(await ctx.settings.get("theme"))
        """,
    )
    async with terminal(bench, probe, allow=["peek"], size=(100, 30)) as t:
        host, extension = t.desk.workbench, t.desk.workbench.extensions.named("probe")
        assert (await call_tool(host, "peek")).is_error
        await t.answer("was just refused this", "escape")
        await t.gone("was just refused this")
        await t.enter("/extensions")
        await t.until(" MB ")
        assert t.row("▶ probe").split()[3:5] == ["running", extension.runner]
        assert "settings:read:theme" in t.row("Refused")
        await t.until("a line of log")

        await t.press("g")
        await t.until("Give what to probe?")
        await t.press("enter")
        await t.answer("Allow the extension probe", "1")
        await t.until("Granted settings:read:theme")
        assert (await call_tool(host, "peek")).text == "auto"

        await t.press("r")
        await t.until("Take what from probe?")
        await t.press(*"settings:", "enter")
        await t.until("Revoked settings:read:theme")
        assert "lacks the capability settings:read:theme" in (await call_tool(host, "peek")).text

        process = extension.process
        await t.press("s")
        await t.until(
            lambda: "Restarted" in t.text and extension.running and extension.process is not process
        )
        await t.press("d")
        await t.until("Disabled probe")
        assert "peek" not in host.agent.tools()
        await t.press("escape")
        await t.gone("EXTENSIONS")


LIMITS = """
        @ext.tool
        async def attempt(ctx: Context) -> list:
            "Try."
            t, results = ctx.terminal, []
            calls = [t.set_title("x"), t.set_editor_text("x"), t.open_editor("x"), t.submit("x"),
                     t.open("x", anchor="centre"), t.draw("x", ["x"] * 501), t.open("x"), t.set_theme("dark")]
            for call in calls:
                try:
                    results.append(await call)
                except HostError as error:
                    results.append(getattr(error, "capability", "") or str(error))
            return [*results, (await t.state(0)).available, (await t.events("none"))[0].kind]
"""


async def test_editor_calls_need_their_grant_and_bad_requests_say_why(bench):
    async with terminal(bench, bench.extension("limits", LIMITS)) as t:
        results = (await call_tool(t.desk.workbench, "attempt")).json
    assert results[:4] == [True, *["session:write"] * 3]
    assert "Did you mean center?" in results[4]
    assert "500 at most" in results[5]
    assert results[6:] == [True, True, True, "closed"]


async def test_other_front_ends_answer_that_there_is_no_terminal(bench):
    async with bench.host(bench.extension("limits", LIMITS, "session:write"), allow=["attempt"]) as host:
        results = (await call_tool(host, "attempt")).json
    assert results[:4] + results[6:] == [*[False] * 7, "closed"]
