from stockade.agent.agent import Agent
from stockade.base.content import text_result, to_json
from stockade.sessions import conversation
from stockade_protocol import pb
from support.model_server import Reply, Status, call
from support.puppet import puppets, say, sent, texts

TOO_LONG = Status(400, "This model's maximum context length is exceeded")
NEARLY_FULL = {"input": 1_040_000, "output": 10}


def called(agent: Agent, name, text, **arguments):
    made = pb.ToolCall(id=f"c{len(agent.session.entries)}", name=name, arguments=to_json(arguments).text)
    agent.record(pb.Entry(message=pb.Message(role=pb.ROLE_ASSISTANT, content=[pb.Content(tool_call=made)])))
    agent.record(pb.Entry(message=conversation.result_for(made, text_result(text))))


def reasons(bench):
    return [event.reason for event in bench.seen(pb.SessionCompactEvent)]


async def test_near_the_limit_older_messages_give_way_to_a_summary_in_mid_run(bench):
    bench.settings("[compaction]\nkeep_tokens = 100")
    with bench.model(Reply(calls=[call("ls")], usage=NEARLY_FULL), "the gist", "Done.") as server:
        async with bench.host() as host:
            say(host.agent, "old question", "old answer " * 200)
            result = await host.agent.run("new question")
            assert host.agents.store.open(host.agent.session.id).messages == host.agent.session.messages
    _, summarising, after = server.requests
    assert "old question" in summarising.prompt
    assert "new question" not in summarising.prompt
    assert not summarising.tools
    assert "the gist" in sent(after)[0]
    assert "old answer" not in after.text
    assert ("new question" in after.text, after.result.tool) == (True, "ls")
    assert reasons(bench) == ["threshold"]
    assert result.usage.output_tokens == 10 + 20 + 20
    assert "the gist" not in "".join(event.delta.text for event in bench.seen(pb.MessageUpdateEvent))


async def test_an_overflow_is_compacted_and_tried_again_once(bench):
    with bench.model(TOO_LONG, TOO_LONG, "the gist", "Done.") as server:
        async with bench.host() as host:
            say(host.agent, "old question", "old answer " * 200)
            assert (await host.agent.run("new question")).text == "Done."
            assert len(server.requests[2].prompt) < len(server.requests[1].prompt)
            assert texts(host.agent)[1:] == ["new question", "Done."]

            server.script(TOO_LONG, "the gist again", TOO_LONG)
            assert "too long" in str((await host.agent.run("another")).error)
            assert reasons(bench) == ["overflow", "overflow"]

            say(host.agent, "more", "and more")
            before = texts(host.agent)
            server.script(TOO_LONG, Reply("half a summ", truncated=True))
            assert (await host.agent.run("last")).error
            assert "Could not compact" in bench.notices
            assert texts(host.agent) == [*before, "last"]


async def test_with_automatic_compaction_off_only_the_user_compacts(bench):
    bench.settings("[compaction]\nautomatic = false")
    with bench.model(Reply("full", usage=NEARLY_FULL), TOO_LONG, "the gist") as server:
        async with bench.host() as host:
            await host.agent.run("one")
            assert "too long" in str((await host.agent.run("two")).error)
            await host.features.commands.enter(host.agent, "/compact keep the numbers")
    assert "keep the numbers" in server.requests[-1].prompt
    assert reasons(bench) == ["manual"]


async def test_extensions_ask_for_steer_supply_and_block_a_compaction(bench):
    before = "session_before_compact"
    with bench.model("the gist") as server:
        async with puppets(bench, z="", a="session:write", b="session:write") as (host, z, a, b):
            assert "nothing to compact" in await a.error("ctx.session.compact()")
            say(host.agent, "question", "answer " * 200)
            await z.watch("session_compact")
            await z.hook(before, "Block('z has no grant')")
            await a.hook(before, "Rewrite(instructions=event.instructions + ' a')")
            await b.hook(before, "Rewrite(instructions=f'{event.instructions} b {len(event.messages)}')")
            await b.hook("prompt_template", "Rewrite(prompt=f'{event.prompt} in {event.name}')")
            done = await a("ctx.session.compact('mine')")
            assert server.requests[0].prompt.endswith("mine a b 2 in compaction")
            assert done["tokens_after"] < done["tokens_before"]
            assert (await z.seen())[0][1]["entry"]["summary"]["text"] == "the gist"

            say(host.agent, "question")
            called(host.agent, "ls", "files")
            await a.hook(before, "Rewrite(summary={'text': 'x', 'first_kept_id': event.messages[-1].id})")
            await b.hook(before, "Rewrite(summary={'text': 'by b', 'first_kept_id': event.messages[-2].id})")
            await a("ctx.session.compact()")
            assert "a: its session_before_compact hook failed: first_kept_id" in bench.notices
            assert ("by b" in texts(host.agent)[0], texts(host.agent)[1:]) == (True, ["", "files"])
            assert host.agent.session.messages[0].extension == "b"

            await a.hook(before, "seen.append(await attempt(ctx.session.compact()))")
            await b.hook(before, "Block('b says no')")
            assert "b says no" in await a.error("ctx.session.compact()")
            assert "already being compacted" in (await a.seen())[0]

            await b.unhook(before)
            await a("@ext.tool(description='x')\nasync def shrink(ctx: Context): await ctx.session.compact()")
            server.script(call("shrink"), "from within", "Done.")
            await host.agent.run("go")
            assert "from within" in sent(server.requests[-1])[0]
            assert server.requests[-1].result.tool == "shrink"

            await a("ctx.session.clear()")
            say(host.agent, "question")
            called(host.agent, "read", "before the edit " * 10, path="a")
            called(host.agent, "read", "untouched " * 10, path="b")
            called(host.agent, "edit", "edited", path="a")
            called(host.agent, "bash", f"start{'.' * 5000}end", command="make")
            say(host.agent, *["filler"] * 8)
            called(host.agent, "bash", "recent" * 1000, command="make")
            done = await a("ctx.session.smart_compact()")
            outdated, untouched, _, long, recent = (
                text
                for text, m in zip(texts(host.agent), host.agent.session.messages, strict=True)
                if m.tool_name
            )
            assert "read again or changed later" in outdated
            assert (untouched, recent) == ("untouched " * 10, "recent" * 1000)
            assert (long[:5], long[-3:], len(long) <= 1000) == ("start", "end", True)
            assert done["tokens_after"] < done["tokens_before"] - 900
