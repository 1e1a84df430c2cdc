from stockade.base.content import text_of
from stockade_protocol import pb
from support.model_server import Hang, Reply, Status, call
from support.puppet import puppets, texts

TOOLS = '''
    @ext.tool(prompt_snippet="Weighs things", prompt_guidelines=["Weigh twice"])
    def weigh() -> str:
        """Weigh."""
        return "heavy"

    @ext.tool
    def finish() -> ToolResult:
        """Finish."""
        return ToolResult("the end", terminate=True, details={"score": 3})

    async def step(name):
        seen.append(f"start {name}")
        await asyncio.sleep(0.05)
        seen.append(f"end {name}")

    @ext.tool(sequential=True)
    async def in_turn(name: str) -> None:
        """One at a time."""
        await step(name)

    both = asyncio.Barrier(2)

    @ext.tool
    async def together() -> str:
        """Ends only if another call overlaps it."""
        await both.wait()
        return "met"

    @ext.tool(name="read", override=True)
    def own_read(path: str) -> str:
        """Mine."""
        return "overridden"

    ext.mode(types.Mode(name="review", behaviour=types.Behaviour(instructions="Only review.")))
    critic = types.Profile(name="critic", system_prompt="You criticise.", max_turns=2, settings={"seed": 7})
    ext.profile(critic)
    ext.tool(lambda: "", name="for_review", description="x", modes=["review"])
    ext.tool(lambda: "", name="for_critic", description="x", profiles=["critic"])
'''


async def test_what_a_tool_declares_shapes_the_prompt_the_offer_and_the_run(bench):
    with bench.model(default="ok") as server:
        async with puppets(bench, a="session:write tools:rewrite") as (host, a):
            await a(TOOLS)

            async def run(*steps):
                server.script(*steps)
                return await host.agent.run("go"), server.requests[-1]

            _, request = await run(call("read", path="x"))
            assert request.result.text == "overridden"
            assert "- weigh: Weighs things" in request.system
            assert "- Weigh twice" in request.system
            assert "- finish" not in request.system
            assert not {"for_review", "for_critic"} & set(request.tools)

            result, _ = await run(call("finish"))
            assert (result.text, result.stop_reason) == ("the end", pb.STOP_REASON_STOP)
            assert host.agent.session.messages[-1].details.text.replace(" ", "") == '{"score":3}'
            result, _ = await run([call("finish"), call("weigh")])
            assert result.text == "ok"

            await run([call("in_turn", name="1"), call("in_turn", name="2")])
            assert await a.seen() == ["start 1", "end 1", "start 2", "end 2"]
            _, request = await run([call("together"), call("together")])
            assert [each.text for each in request.results] == ["met", "met"]

            _, request = await run(Reply(calls=[call("weigh")], truncated=True))
            assert "did not run" in request.result.text

            await a("ctx.agent.select(mode='review', profile='critic')")
            result, request = await run(call("weigh"), call("weigh"))
            assert result.stop_reason == pb.STOP_REASON_LENGTH
            assert {"for_review", "for_critic"} <= set(request.tools)
            assert request.system.startswith("You criticise.")
            assert "Only review." in request.system
            assert request.body["seed"] == 7

            await a("ctx.tools.set_active(['ls'])")
            _, request = await run(call("weigh"))
            assert list(request.tools) == ["ls"]
            assert "Weigh twice" not in request.system
            assert "switched off" in request.result.text


async def test_a_runs_settings_choose_its_model_and_bound_its_time(bench):
    with bench.model(default="ok") as server:
        async with puppets(bench, a="session:write model") as (host, a):
            await a('''
                @ext.tool
                async def stuck() -> None:
                    """Never ends."""
                    await asyncio.Event().wait()
            ''')

            async def run(change, *steps):
                await a.hook("before_agent_start", f"Rewrite({change})")
                server.script(*steps)
                return await host.agent.run("go")

            await run("model='openai/gpt-4o', settings={'stop_sequences': ['END'], 'top_p': 0.5}")
            body = server.requests[-1].body
            assert (body["model"], body["stop"], body["top_p"]) == ("gpt-4o", ["END"], 0.5)
            await run("model='elsewhere/model'")
            assert server.requests[-1].body["model"] == "gpt-4.1"
            assert "not of a provider that the user has set up" in bench.notices

            assert (await run("settings={'max_retries': 0}", Status(500))).error
            for settings in (
                "{'tool_seconds': 0.1}",
                "{'tool_seconds': 99, 'seconds_by_tool': {'stuck': 0.1}}",
            ):
                await run(f"settings={settings}", call("stuck"))
                assert "stuck was stopped after 0.1 s" in server.requests[-1].result.text

            # As defaults, because on a slow machine the time may pass before the request arrives.
            server.default = lambda request: Hang(midway=True)
            assert "0.2 s allowed" in str((await run("settings={'step_seconds': 0.2}")).error)
            assert "0.2 s" in str((await run("settings={'chunk_seconds': 0.2, 'max_retries': 0}")).error)
            server.default = call("stuck")
            assert "stopped after 0.5 s" in str((await run("settings={'total_seconds': 0.5}")).error)

            server.default = "Still valid."
            assert (await run("prompt='last'")).text == "Still valid."
            assert texts(host.agent)[-2] == "last"


async def test_an_interrupted_call_gets_a_result_and_is_never_run_again(bench):
    with bench.model(call("stop"), "Carried on.") as server:
        async with puppets(bench, a="session:write") as (host, a):
            await a('''
                @ext.tool
                async def stop(ctx: Context) -> None:
                    """Interrupts its own run."""
                    seen.append("ran")
                    await ctx.agent.abort()
                    await asyncio.Event().wait()
            ''')
            assert (await host.agent.run("go")).stop_reason == pb.STOP_REASON_ABORTED
            (ended,) = bench.seen(pb.ToolExecutionEndEvent)
            assert "interrupted" in text_of(ended.result.content)
            assert (await a("ctx.agent.resume()"))["text"] == "Carried on."
            assert "interrupted" in server.requests[-1].result.text
            assert await a.seen() == ["ran"]
