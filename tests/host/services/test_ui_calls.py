import anyio

from stockade.base.events import Notice, Surface
from stockade.base.questions import Answer
from support.host import ScriptedAsker
from support.obedient import HeldQuestion, do, obedient, refusal, until


async def test_dialogs_reach_the_user_under_the_extensions_name_and_close_when_cancelled(bench):
    asker = ScriptedAsker("b", "forged", "yes", None, Answer(text="typed"), Answer(text="two\nlines"))
    async with bench.host(obedient(bench, "a"), asker=asker) as host:
        assert await do(host, "a", r"await ctx.ui.select('Pick\x1b[2J', ['a', 'b'])") == "b"
        assert await do(host, "a", "await ctx.ui.select('Pick', ['a'])") is None
        assert await do(host, "a", "await ctx.ui.confirm('Sure?', 'Really')") is True
        assert await do(host, "a", "await ctx.ui.confirm('Sure?')") is False
        assert await do(host, "a", "await ctx.ui.input('Name', 'x')") == "typed"
        assert await do(host, "a", "await ctx.ui.editor('Notes', 'y')") == "two\nlines"
        assert [each.kind for each in asker.questions] == [
            *["select"] * 2,
            *["confirm"] * 2,
            "input",
            "editor",
        ]
        assert {each.extension for each in asker.questions} == {"a"}
        assert asker.questions[0].title == r"Pick\x1b[2J"
        assert (asker.questions[2].subject, asker.questions[4].text) == ("Really", "x")
        assert "at most" in await refusal(host, "a", "await ctx.ui.select('Pick', ['x'] * 1001)")
        assert "at least one" in await refusal(host, "a", "await ctx.ui.select('Pick', [])")

        asker.answers.append(held := HeldQuestion())
        await do(host, "a", "seen.append(asyncio.create_task(ctx.ui.input('Name')))")
        await held.shown.wait()
        await do(host, "a", "seen[0].cancel()")
        await held.withdrawn.wait()

        # Shielded, as by an extension that ignores the host's Cancel.
        asker.answers.append(held := HeldQuestion())
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(do, host, "a", "await asyncio.shield(ctx.ui.input('Name'))")
            await held.shown.wait()
            tasks.cancel_scope.cancel()
        await held.withdrawn.wait()


async def test_notices_notes_and_surfaces_are_shown_within_their_limits_until_the_extension_stops(bench):
    bench.settings("[limits]\nstorage_mb = 1\nstart_seconds = 120")
    async with bench.host(obedient(bench, "a")) as host:
        assert await do(host, "a", "await ctx.ui.select('With nobody there', ['a'])") is None
        await do(host, "a", r"await ctx.ui.notify('hot\x07', 'warning')")
        assert Notice(r"hot\x07", "warning", "a") in bench.events

        await do(host, "a", "await ctx.ui.add_note('Indexing', loading=True)")
        entry = host.agent.session.branch[-1]
        assert (entry.extension, entry.note.text, entry.note.loading) == ("a", "Indexing", True)
        assert not host.agent.session.messages
        flood = "[await ctx.ui.add_note('x' * 200_000) for _ in range(6)]"
        assert "limits.storage_mb" in await refusal(host, "a", flood)

        await do(host, "a", r"await ctx.ui.set_status('s', '\x1b[31mred\x1b[2J\nnext')")
        await do(host, "a", "await ctx.ui.set_widget('w', ['line'] * 100)")
        await do(host, "a", "await ctx.ui.set_widget('w', ['moved'], below=True)")
        status, long, cleared, moved = bench.seen(Surface)
        assert status == Surface("a", "status", "s", ("\x1b[31mred next\x1b[0m",))
        assert (len(long.lines), long.lines[-1]) == (20, "… 81 more lines")
        assert (cleared, moved) == (Surface("a", "above", "w", ()), Surface("a", "below", "w", ("moved",)))
        assert "8 widgets" in await refusal(
            host, "a", "[await ctx.ui.set_widget(str(n), ['x']) for n in range(8)]"
        )
        await do(host, "a", "await ctx.ui.set_status('s', '')")
        assert bench.seen(Surface)[-1] == Surface("a", "status", "s", ())

        host.extensions.named("a").disable()
        await until(lambda: not host.features.surfaces.current())
        assert Surface("a", "below", "w", ()) in bench.events


HOOKS = """
    @ext.on("question_asked")
    def asked(event):
        seen.append(event.text)
        if event.text == "settled":
            return types.QuestionAskedChange(answer="{0}")

    @ext.on("question_answered")
    def answered(event):
        if event.text != "closed":
            return types.QuestionAnsweredChange(answer=event.answer + "+{0}")
"""


async def test_other_extensions_may_answer_a_question_but_never_a_dialog_or_an_approval(bench):
    extensions = [
        obedient(bench, "reader", code=HOOKS.format("reader")),
        obedient(bench, "b", "session:write", "tools:call", code=HOOKS.format("b")),
        obedient(bench, "c", "session:write", code=HOOKS.format("c")),
    ]
    asker = ScriptedAsker(Answer(text="user"))
    async with bench.host(*extensions, asker=asker) as host:
        assert await do(host, "reader", "await ctx.ui.ask('settled')") == "b+b+c"
        assert await do(host, "reader", "await ctx.ui.ask('open')") == "user+b+c"
        assert await do(host, "c", "seen") == ["open"]
        assert "reader lacks the capability session:write" in bench.notices

        asker.answers.append(held := HeldQuestion())
        await do(host, "reader", "seen.insert(0, asyncio.create_task(ctx.ui.ask('closed', ['x', 'y'])))")
        await held.shown.wait()
        assert "not one of" in await refusal(host, "c", "await ctx.ui.answer('z')")
        assert await do(host, "c", "await ctx.ui.answer('y')") is True
        assert await do(host, "reader", "await seen[0]") == "y"
        assert held.withdrawn.is_set()

        for call in ("ctx.ui.confirm('Sure?')", "ctx.tools.call('write', {'path': 'f', 'content': ''})"):
            asker.answers.append(held := HeldQuestion())
            await do(host, "b", f"seen.insert(0, asyncio.create_task({call}))")
            await held.shown.wait()
            assert await do(host, "c", "await ctx.ui.answer('yes')") is False
            assert not held.withdrawn.is_set()
            await do(host, "b", "seen[0].cancel()")
            await held.withdrawn.wait()
        assert asker.questions[-1].kind == "approval"
        assert not (bench.workspace / "f").exists()
