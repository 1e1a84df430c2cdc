import pytest

from support.bundled import EXTENSIONS, load
from support.host import ScriptedAsker
from support.model_server import call

PLAN = "I looked at:\n1. the code\n\n## Plan\n1. Write a.txt\n   1. a detail\n2) Check it\n"


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        (PLAN, ["Write a.txt", "Check it"]),
        ("**Plan:**\r\n1. Same\r\n2. Same\r\n## Risks\r\n1. None", ["Same"]),
        ("Which do you want?\n1. This\n2. That", []),
    ],
)
def test_steps_are_the_numbered_lines_under_the_heading(text, steps):
    assert load("plan", "main").steps_in(text) == steps


async def test_plan_mode_only_reads_until_the_user_says_go(bench):
    bench.settings('[config.plan]\ntools = ["todo"]')
    write = call("write", path="a.txt", content="a")
    with bench.model(write, PLAN, write, "done") as server:
        async with bench.host(
            EXTENSIONS / "plan", grants=["session:write"], autonomy="autonomous", flags=["--plan"]
        ) as host:
            await host.agent.run("make a file")
            await host.agent.wait_idle(settled=True)
            assert not (bench.workspace / "a.txt").exists()
            todos = host.features.todos.of(host.agent.session.id)
            assert [todo.name for todo in todos] == ["Write a.txt", "Check it"]
            await host.features.commands.enter(host.agent, "/plan go")
            await host.agent.wait_idle(settled=True)
    assert set(server.requests[0].tools) == {"read", "grep", "find", "ls", "memory_search", "todo"}
    assert "- Check it" in server.requests[2].prompt
    assert (bench.workspace / "a.txt").exists()


async def test_the_command_plans_a_task_and_offers_to_carry_it_out(bench):
    with bench.model(PLAN, "done") as server:
        async with bench.host(
            EXTENSIONS / "plan", grants=["session:write"], asker=ScriptedAsker("yes")
        ) as host:
            for mode in ("plan", ""):
                await host.features.commands.enter(host.agent, "/plan")
                assert host.agent.selection.mode == mode
            await host.features.commands.enter(host.agent, "/plan make a file")
            await host.agent.wait_idle(settled=True)
    assert ["write" in request.tools for request in server.requests] == [False, True]
