import anyio

from stockade.features.subagents import MAX_DEPTH
from stockade_protocol import pb
from support.model_server import Hang, Reply, Status, call
from support.puppet import held, puppets, say, sent, texts

ALL = "session:write model"
SCOUT = """
    ext.profile(types.Profile(
        name="scout", description="Looks around", system_prompt="You scout.", subagent=True,
        behaviour=types.Behaviour(never=["write"]),
    ))
"""


async def test_the_model_hands_work_to_a_profile_that_offers_itself(bench):
    with bench.model("No help.") as server:
        async with puppets(bench, z="", a=ALL, b=ALL) as (host, z, a, b):
            await host.agent.run("private")
            assert "subagent" not in server.requests[0].tools
            await a(SCOUT)
            for each in (z, a, b):
                await each.hook(
                    "subagent_start", "Rewrite(prompt=event.prompt + NAME, profile={'name': NAME})"
                )
                await each.hook("subagent_end", "Rewrite(text=event.text + NAME)")

            delegate = call("subagent", profile="scout", prompt="look-")
            server.script(delegate, call("write", path="out", content="x"), "found-", "Done.")
            result = await host.agent.run("go")
            _, parent, child, refused, after = server.requests
            assert "scout: Looks around" in parent.tools["subagent"]["description"]
            assert sent(child) == ["look-ab"]
            assert "switched off" in refused.result.text
            assert after.result.text == "found-ab"
            assert result.usage.output_tokens == 4 * 20
            (info,) = (each for each in host.agents.store.all() if each.subagent)
            assert (info.name, info.parent_id) == ("scout", host.agent.session.id)
            assert list(host.agents.open) == [host.agent.session.id]
            assert host.agents.store.latest().id == host.agent.session.id

            await b.hook("subagent_start", "Block('b says no')")
            server.script(delegate, "Alone then.")
            await host.agent.run("go")
            assert "b says no" in server.requests[-1].result.text
            for each in (z, a, b):
                await each.unhook("subagent_start", "subagent_end")

            server.script(delegate, Status(400, "broken"), "It failed.")
            await host.agent.run("go")
            assert server.requests[-2].system.startswith("You scout.")
            assert server.requests[-1].result.is_error
            assert "broken" in server.requests[-1].result.text

            server.requests.clear()
            server.default = lambda asked: (
                delegate if "subagent" in asked.tools and not asked.results else "end"
            )
            await host.agent.run("recurse")
            assert len(server.requests) == 2 * MAX_DEPTH + 1

            hang = Hang()
            server.script(delegate, hang)
            async with held(host, hang):
                host.agent.interrupt()
                assert await anyio.to_thread.run_sync(hang.abandoned.wait, 60)
            assert "interrupted" in texts(host.agent)[-1]


async def test_an_extension_runs_a_sub_agent_under_the_users_approval(bench):
    with bench.model(call("write", path="out", content="x"), "Could not.") as server:
        async with puppets(bench, {"autonomy": "manual"}, a=ALL) as (host, a):
            profile = "types.Profile(name='own', model='openai/gpt-4o')"
            answer = await a(f"ctx.agent.run_subagent('write it', profile={profile})")
            assert (answer["text"], answer["usage"]["output_tokens"]) == ("Could not.", 40)
            assert server.requests[0].body["model"] == "gpt-4o"
            assert "needs approval" in server.requests[1].result.text
            assert host.agents.store.open(answer["session_id"]).messages[0].extension == "a"
            assert texts(host.agent) == []
            assert (await a("ctx.agent.state()"))["usage"]["output_tokens"] == 40

            for arguments, complaint in {
                "'x', profile_name='missing'": "no profile named",
                "' '": "needs a prompt",
                "'x', profile={'model': 'elsewhere/x'}": "not of a provider",
            }.items():
                assert complaint in await a.error(f"ctx.agent.run_subagent({arguments})")

            server.default = "ok"
            await a.hook("agent_start", "await ctx.agent.run_subagent('again') and None")
            assert (await host.agent.run("go")).stop_reason == pb.STOP_REASON_STOP
            assert f"a: its agent_start hook failed: Sub-agents nest {MAX_DEPTH} deep" in bench.notices


async def test_the_model_calls_that_an_extension_causes_come_out_of_its_budget(bench):
    costly = Reply("ok", usage={"input": 1_000_000, "output": 1})
    with bench.model(costly, "The user's own.") as server:
        async with puppets(bench, a=f"{ALL} tools:call") as (host, a):
            await a(SCOUT)
            say(host.agent, "question", "answer")
            await a("ctx.agent.run_subagent('spend it all')")
            for method in (
                "agent.run_subagent('x')",
                "session.compact()",
                "session.handoff()",
                "session.navigate(summarize=True)",
            ):
                assert "model budget of a" in await a.error(f"ctx.{method}"), method
            by_tool = await a("ctx.tools.call('subagent', {'profile': 'scout', 'prompt': 'x'})")
            assert "model budget of a" in str(by_tool)
            assert (len(server.requests), texts(host.agent)) == (1, ["question", "answer"])
            assert (await host.agent.run("go")).text == "The user's own."
