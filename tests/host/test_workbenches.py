from contextlib import asynccontextmanager

import anyio
import pytest

from stockade.base.errors import Refused
from stockade.base.questions import Unattended
from stockade.host import Options, open_beside, open_host, open_workbench_on
from stockade.policy.capabilities import Grants
from stockade_protocol import pb
from support.host import ScriptedAsker, call_tool
from support.model_server import Hang
from support.policy import policy  # noqa: F401
from support.puppet import puppets


@asynccontextmanager
async def two(bench, askers=None, **options):
    askers = askers or (Unattended(), Unattended())
    first, second = (Options(workspace=bench.folder / name, **options) for name in ("one", "two"))
    for each in (first, second):
        each.workspace.mkdir()
        (each.workspace / "mine.txt").write_text(f"of {each.workspace.name}")
    async with (
        open_host(first, pytest.fail) as host,
        open_workbench_on(host, first, askers[0], lambda *_: None) as one,
        open_workbench_on(host, second, askers[1], lambda *_: None) as other,
    ):
        yield one, other


async def test_neither_workbench_reads_the_others_files(bench):
    async with two(bench, autonomy="autonomous") as (one, other):
        for own, foreign in ((one, other), (other, one)):
            for workbench, readable in ((own, True), (foreign, False)):
                path = workbench.env.workspace.root / "mine.txt"
                read = await call_tool(own, "read", path=str(path))
                printed = await call_tool(own, "bash", command=f"cat '{path}'")
                assert [path.read_text() in each.text for each in (read, printed)] == [readable] * 2


async def test_each_workbench_has_its_own_process_of_an_extension(bench):
    code = """
        calls = []

        @ext.tool
        def count() -> int:
            "Counts."
            calls.append(1)
            return len(calls)
    """
    counter = bench.extension("counter", code)
    async with two(bench, extensions=[counter.source]) as (one, other):
        assert [(await call_tool(each, "count")).text for each in (one, one, other)] == ["1", "2", "1"]


async def test_an_answer_in_one_workbench_leaves_the_other_asking(bench):
    askers = ScriptedAsker("run"), ScriptedAsker("no")
    async with two(bench, askers) as (one, other):
        calls = [await call_tool(each, "write", path="new", content="x") for each in (one, other, one)]
        assert [each.refused for each in calls] == [False, True, False]
        for workbench, asker in zip((one, other), askers, strict=True):
            assert [each.session_id for each in asker.questions] == [workbench.agent.session.id]


async def test_an_interrupt_in_one_workbench_leaves_the_other_running(bench, monkeypatch):
    hangs = Hang(), Hang("Finished.")
    with bench.model(*hangs).install(monkeypatch) as server:
        async with two(bench, model=server.model) as workbenches:
            prompts = []
            for workbench, hang in zip(workbenches, hangs, strict=True):
                prompts.append(await workbench.enter("go"))
                await anyio.to_thread.run_sync(hang.wait)
            workbenches[0].interrupt()
            assert (await workbenches[0].agent.result_of(prompts[0])).stop_reason == pb.STOP_REASON_ABORTED
            hangs[1].release()
            assert (await workbenches[1].agent.result_of(prompts[1])).text == "Finished."


async def test_no_workbench_is_opened_through_a_link_that_another_could_have_planted(bench):
    (private := bench.folder / "private").mkdir()
    (bench.folder / "users-link").symlink_to(private)
    async with two(bench, autonomy="autonomous") as (one, _):
        await call_tool(one, "bash", command=f"ln -s '{private}' planted")

        def opened(path):
            return open_workbench_on(one.host, Options(workspace=path), Unattended(), lambda *_: None)

        with pytest.raises(Refused, match="is a link in a folder that a sandbox can write"):
            async with opened(one.env.workspace.root / "planted"):
                pass
        async with opened(bench.folder / "users-link") as third:
            assert third.env.workspace.root == private


async def test_a_running_host_keeps_the_policy_that_it_started_with(bench, policy):  # noqa: F811
    policy.machine("deny = ['net:*']")
    async with puppets(bench, a="workspace:read") as (workbench, a):
        policy.machine(f"runners = []\ndeny = ['fs:read:{bench.workspace}']")
        workbench.controls.restart("a")
        await workbench.extensions.named("a").restarted()
        assert await a("1 + 1") == 2
        async with open_workbench_on(
            workbench.host, workbench.options, Unattended(), lambda *_: None
        ) as second:
            assert second.extensions.named("a").running
    with pytest.raises(Refused):
        async with puppets(bench, a="workspace:read"):
            pass


async def test_an_answer_and_an_autonomy_hold_in_their_own_session_alone(bench):
    asker = ScriptedAsker("run", "no", "no")
    async with bench.host(asker=asker) as workbench:

        async def refused(command):
            return (await call_tool(workbench, "bash", command=command)).refused

        first = workbench.agent.session.id
        assert [await refused("touch a"), await refused("touch a")] == [False, False]
        assert "Allow for this session" in [each.label for each in asker.questions[0].choices]
        await workbench.enter("/autonomy autonomous")
        await workbench.enter("/new")
        assert [await refused("touch a"), await refused("touch b")] == [True, True]
        await workbench.enter(f"/resume {first}")
        assert [await refused("touch a"), await refused("touch b")] == [False, False]


@pytest.mark.parametrize(
    "way",
    [
        "ctx.for_session((await ctx.session.new()).session)",
        "ctx.for_session((await ctx.project.create_session()).id)",
    ],
)
async def test_an_extension_cannot_escape_a_lowered_autonomy_through_another_session(bench, way):
    async with puppets(bench, a="tasks session:write tools:call") as (workbench, a):
        write = f"(await {way}.tools.call('write', {{'path': 'new', 'content': 'x'}})).is_error"
        assert await a(write) is False
        (bench.workspace / "new").unlink()
        await workbench.enter("/autonomy manual")
        assert await a(write) is True


async def test_a_workbench_beside_the_project_runs_the_same_code_with_what_it_holds_now(bench):
    code = """
        @ext.tool
        def version() -> str:
            "Tells."
            return "{}"
    """
    extension = bench.extension("kept", code.format("seen"), "workspace:read", "model")
    async with bench.host(extension, asker=ScriptedAsker("run"), allow=["version"]) as project:
        await project.controls.revoke("kept", ["model"])
        bench.extension("kept", code.format("changed unseen"))
        async with open_beside(
            project, None, None, ScriptedAsker(), lambda event, session_id: None
        ) as beside:
            there = beside.extensions.named("kept")
            assert (await call_tool(beside, "version")).text == "seen"
            assert list(map(str, there.grants.sensitive)) == ["workspace:read"]
            await project.controls.ask_grant("kept", Grants(["memory:read"]))
            assert there.allows("memory:read")
            project.controls.disable("kept")
            assert there.state == "disabled"
