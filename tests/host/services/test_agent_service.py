from stockade_protocol import pb
from support.model_server import Hang, Status, call
from support.puppet import held, puppets, sent, texts

WRITE = "session:write"


async def test_each_delivery_arrives_at_its_moment_and_the_queue_can_be_changed(bench):
    hang = Hang(call("ls"))
    with bench.model(hang, "one", "two", "three") as server:
        async with puppets(bench, a=WRITE) as (host, a):
            await a.watch("input")
            async with held(host, hang):
                await a("""
                    await ctx.agent.send("/clear")
                    await ctx.agent.send("steer", delivery="steer")
                    await ctx.agent.send("later", delivery="next_turn", custom_type="tip", details={"n": 1})
                    await ctx.agent.send_queued_now(await ctx.agent.send("hurried"))
                    await ctx.agent.remove_queued(dropped := await ctx.agent.send("dropped"))
                """)
                assert "may have been delivered" in await a.error("ctx.agent.remove_queued(dropped)")
                assert await a(
                    "[(each.message.text, each.delivery) for each in await ctx.agent.queued()]"
                ) == [
                    *[
                        ["/clear", "follow_up"],
                        ["steer", "steer"],
                        ["later", "next_turn"],
                        ["hurried", "steer"],
                    ]
                ]
                state = await a("ctx.agent.state()")
                assert (state["idle"], state["queued"]) == (False, 4)
                await a("waiting = asyncio.create_task(ctx.agent.wait_idle())")
                assert not await a("await ctx.agent.state()\nwaiting.done()")
            await a("await waiting")

            assert texts(host.agent)[3:] == ["steer", "hurried", "one", "/clear", "later", "two"]
            assert "hurried" in sent(server.requests[1])[-1]
            later = host.agent.session.messages[-2]
            assert (later.extension, later.custom_type, later.details.text) == ("a", "tip", '{"n": 1}')
            inputs = [(event["text"], event["sender"]) for _, event in await a.seen()]
            assert inputs == [
                ("first", ""),
                *((text, "a") for text in ("/clear", "steer", "hurried", "dropped")),
            ]

            await a("ctx.agent.send('not yet', delivery='next_turn')")
            state = await a("ctx.agent.state()")
            assert (state["idle"], state["context_tokens"], state["usage"]["input_tokens"]) == (
                True,
                120,
                300,
            )
            assert state["context_limit"] > 100_000
            await a("await ctx.agent.send('now')\nctx.agent.wait_idle()")
            assert texts(host.agent)[-3:] == ["now", "not yet", "three"]

            assert "needs text" in await a.error("ctx.agent.send(' ')")
            assert "must be a PNG" in await a.error("ctx.agent.run('x', [types.Image(data=b'x')])")


async def test_an_extension_runs_redoes_and_resumes_and_sees_the_setup(bench):
    (bench.workspace / "AGENTS.md").write_text("house rule")
    (bench.home / "prompts").mkdir()
    (bench.home / "prompts" / "greet.md").write_text("Greet $1")
    (bench.home / "skills" / "tidy").mkdir(parents=True)
    (bench.home / "skills" / "tidy" / "SKILL.md").write_text("---\nname: tidy\ndescription: Tidies\n---\nDo.")
    with bench.model("one", "two", "three", "four", Status(400, "broken"), "five", "six") as server:
        async with puppets(bench, a=WRITE, b=f"{WRITE} model") as (host, a, b):
            assert "no prompt to redo" in await a.error("ctx.agent.redo()")
            assert "nothing to resume" in await a.error("ctx.agent.resume()")
            answer = await a("ctx.agent.run('ask')")
            assert (answer["text"], answer["stop_reason"], answer["usage"]["output_tokens"]) == (
                "one",
                "stop",
                20,
            )
            assert answer["session_id"] == host.agent.session.id
            await a("ctx.agent.redo()")
            assert texts(host.agent) == ["ask", "two"]
            await a("ctx.agent.redo('ask better')")
            assert "no mode named" in await a.error("ctx.agent.redo(mode='missing')")
            assert texts(host.agent) == ["ask better", "three"]
            await a("ctx.agent.resume()")
            assert texts(host.agent)[2:] == ["Carry on.", "four"]
            assert "broken" in await a.error("ctx.agent.run('fails')")
            await a("ctx.agent.resume()")
            assert texts(host.agent)[4:] == ["fails", "five"]

            await a("ctx.agent.run_command('greet', 'Ada')")
            assert server.requests[-1].prompt == "Greet Ada"
            assert "only the user" in await a.error("ctx.agent.run_command('new')")

            system = await a("ctx.agent.system_prompt()")
            assert system["text"] == server.requests[-1].system
            assert (system["skills"], system["rule_files"][0]["text"]) == (["tidy"], "house rule")
            assert set(system["tool_names"]) == set(server.requests[-1].tools)

            await a.watch("model_select", "thinking_level_select", "mode_select")
            await b("ext.profile(types.Profile(name='other', model='openai/gpt-4o'))")
            for change in ("model='openai/gpt-4o'", "model=''", "profile='other'"):
                assert "lacks the capability model" in await a.error(f"ctx.agent.select({change})")
            assert "not of a provider" in await b.error("ctx.agent.select(model='elsewhere/x')")
            assert "Did you mean high?" in await a.error("ctx.agent.select(thinking='hihg')")
            await b("ctx.agent.select(model='openai/gpt-4o', thinking='low', profile='other')")
            assert await a.seen() == [
                ["model_select", {"model": "openai/gpt-4o", "previous": server.model}],
                ["thinking_level_select", {"level": "low", "previous": "default"}],
                ["mode_select", {"mode": "", "profile": "other"}],
            ]


async def test_a_call_that_would_wait_for_its_own_run_is_refused(bench):
    calls = [
        "agent.run('x')",
        "agent.wait_idle()",
        "agent.redo()",
        "agent.resume()",
        "session.new()",
        "session.fork()",
        "session.navigate()",
        "session.handoff()",
    ]
    attempts = f"seen.extend([{', '.join(f'await attempt(ctx.{each})' for each in calls)}])"
    with bench.model(call("wait"), "Done."):
        async with puppets(bench, a=WRITE) as (host, a):
            await a.hook("turn_start", f"{attempts} if event.turn_index == 0 else None")
            await a(f"@ext.tool(description='x')\nasync def wait(ctx: Context): {attempts}")
            assert (await host.agent.run("go")).text == "Done."
            await a.hook("session_before_switch", "seen.append(await attempt(ctx.session.new()))")
            await a("ctx.session.new()")
            errors = await a.seen()
    assert len(errors) == 2 * len(calls) + 1
    assert all("cannot wait for the session" in error for error in errors)


async def test_runaway_recursion_is_stopped_and_blamed_and_the_session_stays_usable(bench):
    bench.settings("[limits]\nextension_prompts = 3\nstart_seconds = 120\nhook_seconds = 120")
    loops = {
        "agent_end": "await ctx.agent.send('again') and None",
        "agent_settled": "await ctx.agent.run('again') and None",
    }
    with bench.model(default="ok") as server:
        async with puppets(bench, a=WRITE) as (host, a):
            for event, loop in loops.items():
                server.requests.clear()
                bench.events.clear()
                await a.hook(event, loop)
                await host.agent.run("go")
                await host.agent.wait_idle(settled=True)
                assert len(server.requests) == 4
                assert "a: its prompt was refused" in bench.notices
                await a.unhook(event)

            await a.hook("input", "await ctx.agent.send('again', delivery='next_turn') and None")
            await host.agent.run("go")
            assert "nest over 8 deep" in bench.notices
            await a.unhook("input")

            assert (await host.agent.run("go")).stop_reason == pb.STOP_REASON_STOP
            for _ in range(3):
                await a("ctx.agent.run('counted')")
            await a("ctx.session.new()")
            assert "limits.extension_prompts" in await a.error("ctx.agent.run('a new session is no help')")


async def test_a_custom_message_may_hold_only_details_but_a_prompt_needs_text(bench):
    with bench.model("Seen.") as server:
        async with puppets(bench, a=WRITE) as (host, a):
            assert "needs text" in await a.error("ctx.agent.send(' ')")
            await a("ctx.agent.send('', custom_type='drawing', details={'n': 1})")
            await host.agent.wait_idle(settled=True)
            assert host.agent.session.messages[0].custom_type == "drawing"
    assert all(turn.text for turn in server.requests[0].messages)
