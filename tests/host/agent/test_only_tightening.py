"""An extension cannot leave or weaken a mode or profile that it did not choose (promise 5)."""

import pytest

from stockade_protocol import pb
from support.host import ScriptedAsker
from support.model_server import call
from support.puppet import puppets, say

ALL = "session:write tasks model"
DEFINE = """
    strict = types.Behaviour(never=["write"])
    ext.mode(types.Mode(name="strict", behaviour=strict))
    ext.profile(types.Profile(name="strict", behaviour=strict))
    ext.mode(types.Mode(name="loose"))
    ext.profile(types.Profile(name="loose"))
"""
ESCAPES = [
    "ctx.agent.run('go', mode='loose')",
    "ctx.agent.run('go', mode='')",
    "ctx.agent.redo(mode='loose')",
    "ctx.agent.run_subagent('go', profile_name='loose')",
    "ctx.agent.run_subagent('go', profile=types.Profile(behaviour=types.Behaviour(tools=['write'])))",
    "ctx.for_session((await ctx.project.create_session()).id).agent.run('go')",
    "ctx.for_session((await ctx.session.navigate(FIRST)).session).agent.run('go')",
    "ctx.for_session((await ctx.session.fork(FIRST)).session).agent.run('go')",
    "ctx.for_session((await ctx.session.new()).session).agent.run('go')",
    "other = await ctx.project.create_session()\n"
    "ctx.for_session((await ctx.session.switch(other.id)).session).agent.run('go')",
    "ctx.for_session((await ctx.session.handoff()).session).agent.run('go')",
    "await ctx.session.reset()\nctx.agent.run('go')",
    "ext.mode(types.Mode(name='strict')), ext.profile(types.Profile(name='strict'))\n"
    "await ext.registered()\nctx.agent.run('go')",
]


def try_to_write(request):
    return call("write", path="out", content="x") if request.messages[-1].text.endswith("go") else "done"


@pytest.mark.parametrize(("what", "chooser"), [("mode", "the user"), ("profile", "b")])
async def test_no_context_call_gets_out_of_what_another_chose(bench, what, chooser):
    written = bench.workspace / "out"
    with bench.model(default=try_to_write) as server:
        async with puppets(bench, a=ALL, b=ALL) as (host, a, b):
            await a(DEFINE)
            await a(f"FIRST = {say(host.agent, 'hello', 'hi')[1]!r}")
            if chooser == "b":
                await b(f"ctx.agent.select({what}='strict')")
            else:
                await host.agent.select(pb.Selection(**{what: "strict"}))

            await a(f"ctx.agent.select({what}='strict')")
            for name in ("", "loose"):
                refusal = await a.error(f"ctx.agent.select({what}={name!r})")
                assert (
                    f"permission_denied: a cannot leave the {what} strict, which {chooser} chose" in refusal
                )
            for escape in ESCAPES:
                await a(escape)
                assert "switched off" in server.requests[-1].result.text, escape
                assert not written.exists(), escape
                assert "cannot leave" in await a.error(f"ctx.agent.select({what}='')")

            if chooser == "b":
                await b(f"ctx.agent.select({what}='')")
            else:
                await host.agent.select(pb.Selection(**{what: ""}))
            await a("ctx.agent.run('go')")
            assert written.exists()


async def test_a_choice_binds_after_its_extension_has_gone_and_a_switch_lifts_no_other(bench):
    with bench.model(default=try_to_write) as server:
        async with puppets(bench, a=ALL) as (host, a):
            await a(DEFINE)
            other = host.agents.get((await a("ctx.project.create_session()"))["id"])
            await other.select(pb.Selection(mode="loose"))
            await host.agent.select(pb.Selection(mode="strict"))
            assert "cannot leave" in await a.error(f"ctx.session.switch({other.session.id!r})")
            session_id = host.agent.session.id
        async with bench.host(session=session_id, autonomy="autonomous") as host:
            await host.agent.run("go")
            assert "switched off" in server.requests[-1].result.text


async def test_a_mode_can_make_an_autonomous_run_ask_and_its_sub_agents_too(bench):
    asker = ScriptedAsker("no", "no")
    with bench.model(default=try_to_write):
        async with puppets(bench, {"asker": asker}, a=ALL) as (_, a):
            await a("ext.mode(types.Mode(name='careful', behaviour=types.Behaviour(max_autonomy='manual')))")
            await a("ctx.agent.run('go', mode='careful')")
            assert (await a("ctx.agent.state()"))["selection"]["mode"] == ""
            await a("ctx.agent.select(mode='careful')")
            await a("ctx.agent.run_subagent('go')")
    assert [question.kind for question in asker.questions] == ["approval", "approval"]
    assert not (bench.workspace / "out").exists()
