"""A session's requests only grow, so that the prompt cache and Claude's earlier thinking stay valid."""

import datetime
from itertools import pairwise
from types import SimpleNamespace

from stockade.agent import system_prompt
from support.model_server import Reply
from support.model_wires.anthropic import BINDING_MODEL


def claude(bench, *thoughts):
    steps = [Reply("Done.", reasoning=thought) for thought in thoughts]
    return bench.model(*steps, wire="anthropic", name=BINDING_MODEL)


def thoughts_in(request):
    return [turn.reasoning for turn in request.messages if turn.reasoning]


def set_date(monkeypatch, day):
    today = SimpleNamespace(today=lambda: datetime.date(2030, 1, day))
    monkeypatch.setattr(system_prompt, "datetime", SimpleNamespace(date=today))


async def test_a_new_day_an_edit_of_agents_md_and_a_restart_only_add_to_the_request(bench, monkeypatch):
    rules = bench.workspace / "AGENTS.md"
    rules.write_text("Use tabs.")
    (bench.workspace / "notes.txt").write_text("Some notes.")
    set_date(monkeypatch, 1)
    with claude(bench, "a", "b", "c", "d") as server:
        async with bench.host() as host:
            await host.enter("/add notes.txt")
            await host.agent.run("One")
            rules.write_text("Use spaces.")
            await host.agent.run("Two")
        set_date(monkeypatch, 2)
        async with bench.host(continue_last=True) as host:
            await host.agent.run("Three")
            await host.agent.run("Four")
    for earlier, later in pairwise(server.requests):
        assert (later.system, later.messages[: len(earlier.messages)]) == (earlier.system, earlier.messages)
    first, second, third, fourth = server.requests
    assert "Use tabs." in first.system
    assert "Some notes." in first.prompt
    assert second.prompt.endswith("in place of any earlier ones:\n\nUse spaces.\nTwo")
    assert (third.prompt, fourth.prompt) == ("The date is now 2030-01-02.\nThree", "Four")
    assert thoughts_in(fourth) == ["a", "b", "c"]


async def test_instructions_that_are_deleted_leave_the_request(bench):
    rules = bench.workspace / "AGENTS.md"
    rules.write_text("Use tabs.")
    with claude(bench, "a", "b", "c") as server:
        async with bench.host() as host:
            await host.agent.run("One")
            rules.write_text("Use spaces.")
            await host.agent.run("Two")
            rules.unlink()
            await host.agent.run("Three")
    assert "Use tabs." not in server.requests[2].text
    assert "Use spaces." not in server.requests[2].text


async def test_claude_carries_on_after_compaction_with_the_present_instructions(bench):
    rules = bench.workspace / "AGENTS.md"
    rules.write_text("Use tabs.")
    bench.settings("[compaction]\nkeep_tokens = 200")
    with claude(bench, "a", "b", "c", "summary", "d", "e") as server:
        async with bench.host() as host:
            await host.agent.run("One")
            rules.write_text("Use spaces.")
            await host.agent.run("Two " * 500)
            await host.agent.run("Three")
            await host.enter("/compact")
            await host.agent.run("Four")
            await host.agent.run("Five")
    last = server.requests[-1]
    assert "Three" in last.text
    assert last.text.count("Use spaces.") == 1
    assert thoughts_in(last) == ["d"]
