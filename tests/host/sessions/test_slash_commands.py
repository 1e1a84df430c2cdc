import pytest

from stockade.base.content import text_of
from stockade.base.errors import UsageError
from stockade.base.events import PromptReturned
from stockade.base.questions import Answer
from support.host import ScriptedAsker
from support.model_server import Hang
from support.puppet import held, say, texts


def picking(words):
    async def pick(question):
        assert question.kind == "select"
        (choice,) = (each for each in question.choices if words in each.label)
        return Answer(choice.id)

    return pick


async def enter(host, text):
    await host.features.commands.enter(host.agent, text)


async def test_the_user_names_leaves_resumes_and_forks_sessions(bench):
    asker = ScriptedAsker(None, picking("Café work"), picking("q2"))
    async with bench.host(asker=asker) as host:
        first = host.agent.session.id
        say(host.agent, "q1", "a1", "q2", "a2")
        await enter(host, "/name Café work")
        await enter(host, "/new")
        await enter(host, "/resume")
        assert texts(host.agent) == []
        await enter(host, "/resume")
        assert host.agent.session.id == first

        await enter(host, "/fork")
        handed = [text_of(each.message.content) for each in bench.seen(PromptReturned)]
        assert (texts(host.agent), handed) == (["q1", "a1"], ["q2"])
        await enter(host, "/session")
        assert f"Comes from: {first}" in bench.notices
        assert "Messages: 2" in bench.notices
        with pytest.raises(UsageError, match="no session 'missing'"):
            await enter(host, "/resume missing")
    async with bench.host(continue_last=True) as host:
        assert texts(host.agent) == ["q1", "a1"]
        assert len(host.agents.store.all()) == 2
        with pytest.raises(UsageError, match=f"{first}  .*Café work"):
            await enter(host, "/resume")


async def test_the_user_moves_about_the_tree_clears_and_hands_off(bench):
    asker = ScriptedAsker(picking("q2"), picking("Yes"), picking("a2"), picking("No"))
    hang = Hang()
    with bench.model("tried q2", hang, "the handoff"):
        async with bench.host(asker=asker) as host:
            ids = say(host.agent, "q1", "a1", "q2", "a2")
            await enter(host, "/tree")
            assert texts(host.agent)[:2] == ["q1", "a1"]
            assert "tried q2" in texts(host.agent)[2]
            await enter(host, "/tree")
            assert [choice.label for choice in asker.questions[2].choices] == [
                *["• you: q1", "• agent: a1", "◦ │ you: q2", "◦ │ agent: a2", "• │ summary: tried q2"]
            ]
            assert texts(host.agent) == ["q1", "a1", "q2", "a2"]

            async with held(host, hang):
                await enter(host, "/clear")
            assert texts(host.agent) == []
            await enter(host, f"/tree {ids[1]}")
            await enter(host, "/handoff the tests")
            assert texts(host.agent) == ["the handoff"]


async def test_export_writes_a_new_file_with_no_key_in_it(bench):
    with bench.model() as server:
        async with bench.host() as host:
            say(host.agent, f"my key is {server.key}", "é")
            await enter(host, '/export "my notes.md"')
            await enter(host, "/export")
            for name in ("my notes.md", "missing/notes.md"):
                with pytest.raises(UsageError, match="Name another file"):
                    await enter(host, f"/export {name}")
            assert (bench.workspace / f"session-{host.agent.session.id}.md").exists()
    saved = (bench.workspace / "my notes.md").read_text(encoding="utf-8")
    assert saved.endswith("## Assistant\n\né\n")
    assert server.key not in saved
