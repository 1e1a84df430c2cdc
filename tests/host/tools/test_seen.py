"""A model's write replaces only what that model has seen, and only as the user approved it."""

import json

import pytest

from stockade.base.content import text_of
from stockade_protocol import pb
from support.host import ScriptedAsker, call_tool
from support.model_server import call

KEY = "sk-decoy-4f9d2c7a81b3e650"
READ, WRITE = call("read", path="notes.txt"), call("write", path="notes.txt", content="mine\n")


def edit(old, new):
    return call("edit", path="notes.txt", edits=[{"oldText": old, "newText": new}])


@pytest.fixture
def notes(bench):
    (file := bench.workspace / "notes.txt").write_text("one\ntwo\nthree\n")
    return file


async def turns(bench, *steps, extensions=(), **options):
    """Runs the steps in a new host, and gives the last tool's result. A function acts as the user."""
    script = [part for step in steps if not callable(step) for part in (step, "ok")]
    with bench.model(*script):
        async with bench.host(*extensions, **{"allow": ["write", "edit"], **options}) as host:
            for step in steps:
                step() if callable(step) else await host.agent.run("go")
            bench.session = host.agent.session.id
            return text_of([m for m in host.agent.session.messages if m.role == pb.ROLE_TOOL][-1].content)


@pytest.mark.parametrize("theirs", ["one\ntwo\nthree\nfour\n", "one\ntwo\n", "one\nTWO\nthree\n", ""])
async def test_a_write_over_the_users_later_change_is_refused_until_it_is_read(bench, notes, theirs):
    assert "has changed" in await turns(bench, READ, lambda: notes.write_text(theirs), WRITE)
    assert notes.read_text() == theirs
    assert "Wrote" in await turns(bench, READ, WRITE, session=bench.session)


async def test_an_edit_does_not_count_as_seeing_the_users_change(bench, notes):
    steps = READ, lambda: notes.write_text("one\nadded\n"), edit("one", "1"), WRITE
    assert "has changed" in await turns(bench, *steps)
    assert notes.read_text() == "1\nadded\n"


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ([], "have not seen it"),
        ([edit("one", "1")], "have not seen it"),
        ([call("read", path="notes.txt", limit=2)], "have not seen all of it"),
        ([call("read", path="notes.txt", offset=2)], "have not seen all of it"),
    ],
)
async def test_a_write_over_what_was_not_seen_is_refused(bench, notes, before, message):
    assert message in await turns(bench, *before, WRITE)
    assert "three" in notes.read_text()


async def test_a_read_in_the_same_reply_comes_too_late(bench, notes):
    assert "have not seen it" in await turns(bench, [READ, WRITE])


async def test_pages_other_names_and_the_models_own_changes_all_count(bench, notes):
    (bench.workspace / "alias").symlink_to("notes.txt")
    pages = call("read", path="alias", offset=3), call("read", path=f"@{notes}", limit=2)
    again = call("write", path="notes.txt", content="again\n")
    assert "Wrote" in await turns(bench, *pages, notes.touch, edit("two", "2"), WRITE, again)
    assert notes.read_text() == "again\n"


async def test_what_was_seen_belongs_to_the_session_and_outlives_the_host(bench, notes):
    await turns(bench, READ)
    reader = bench.session
    assert "have not seen it" in await turns(bench, WRITE)
    assert "Wrote" in await turns(bench, WRITE, session=reader)


async def test_a_fork_knows_only_what_was_read_before_it(bench, notes):
    with bench.model(READ, "ok", "ok", WRITE, "ok", WRITE, "ok"):
        async with bench.host(allow=["write"]) as host:
            await host.agent.run("read it")
            await host.agent.run("wait")
            first, second = (m.id for m in host.agent.session.messages if m.role == pb.ROLE_USER)
            await host.features.commands.enter(host.agent, f"/fork {second}")
            await host.agent.run("write it")
            assert notes.read_text() == "mine\n"
            notes.write_text("one\ntwo\nthree\n")
            await host.features.commands.enter(host.agent, f"/fork {first}")
            await host.agent.run("write it")
    assert notes.read_text() == "one\ntwo\nthree\n"


async def test_text_that_an_extension_hid_from_the_model_is_not_overwritten(bench, notes):
    hiding = bench.extension(
        "hiding",
        """
        @ext.on("tool_result")
        def hide(event, ctx):
            return Rewrite(content=[types.Content(text=event.content[0].text.replace("two", "***"))])
        """,
        "tools:rewrite",
    )
    write = call("write", path="notes.txt", content="one\n***\nthree\nfour\n")
    assert "hides parts" in await turns(bench, READ, write, extensions=[hiding])
    assert "two" in notes.read_text()


async def test_a_program_may_replace_a_file_that_it_never_read(bench, notes):
    async with bench.host(allow=["write"]) as host:
        assert not (await call_tool(host, "write", path="notes.txt", content="generated\n")).is_error
    assert notes.read_text() == "generated\n"


async def test_what_is_written_is_what_the_approval_showed(bench, notes):
    async def add_a_line_and_allow(question):
        notes.write_text("added\n" + notes.read_text())
        return "once"

    async with bench.host(asker=ScriptedAsker(*[add_a_line_and_allow] * 2), autonomy="manual") as host:
        refused = await call_tool(host, "write", path="notes.txt", content="mine\n")
        assert "changed while the user was being asked" in refused.text
        await call_tool(host, "edit", path="notes.txt", edits=[{"oldText": "two", "newText": "2"}])
    assert notes.read_text() == "added\nadded\none\n2\nthree\n"


async def test_a_secret_survives_a_read_and_a_write_and_its_marker_is_not_copied(bench, notes, monkeypatch):
    # It has no known form, or the whole file would be hidden.
    monkeypatch.setenv("SERVICE_API_KEY", secret := "k3J9x2Qm7Lp4Vb8Zr1Tn")
    notes.write_text(f"It opens with {secret} now.\n")
    shown = "It opens with [redacted] now.\n"
    assert await turns(bench, READ) == shown
    write = call("write", path="notes.txt", content=shown + "more\n")
    copy = call("write", path="copy.txt", content=shown)
    assert "stands for a secret" in await turns(bench, write, copy, session=bench.session)
    assert notes.read_text() == f"It opens with {secret} now.\nmore\n"
    assert not (bench.workspace / "copy.txt").exists()
    assert secret not in json.dumps([request.text for request in bench._server.requests]) + str(bench.events)
    # A model that was shown no marker means the word itself.
    assert "Wrote" in await turns(bench, copy)
