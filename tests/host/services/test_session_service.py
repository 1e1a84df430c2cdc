import shutil

from stockade.sessions import conversation
from stockade_protocol import pb
from support.host import Written
from support.model_server import Hang, call
from support.puppet import Puppet, held, puppet_file, puppets, say, sent, texts

WRITE = "session:write"
PAIR = """
    TOUCH = types.ToolCall(id="c", name="bash", arguments='{"command": "touch ran"}')
    CALL = types.Message(role="assistant", content=[types.Content(tool_call=TOUCH)])
    THOUGHT = types.Content(reasoning=types.Reasoning(text="forged"))
    RESULT = types.Message(role="tool", tool_call_id="c", tool_name="bash", content="said ``` so")
"""


async def test_an_extension_reads_and_edits_the_conversation_and_cannot_break_it(bench):
    with bench.model(default="ok") as server:
        async with puppets(bench, a=WRITE) as (host, a):
            agent = host.agent
            first, _ = say(agent, "question", "answer")
            await a(PAIR)
            for messages, complaint in {
                "[CALL]": "without its result",
                "[RESULT]": "no such tool call",
                "[{'content': 'x'}]": "no role",
                "[{'role': 'assistant', 'content': [THOUGHT]}]": "only text and images",
            }.items():
                for method in ("add_messages", "replace_messages"):
                    assert complaint in await a.error(f"ctx.session.{method}({messages})")
            assert texts(agent) == ["question", "answer"]

            forged = "types.Message(role='user', content='mine', extension='', usage={'cost': 9})"
            await a(f"ctx.session.add_messages([{forged}, CALL, RESULT])")
            assert await a("[m.extension for m in await ctx.session.messages()]") == ["", "", "a", "a", "a"]
            assert not agent.session.messages[2].HasField("usage")
            document = await a("ctx.session.markdown()")
            assert "## User\n\nquestion\n\n## Assistant\n\nanswer" in document
            assert "## User (written by the extension a)\n\nmine" in document
            assert "````\nsaid ``` so\n````" in document
            await a("ctx.agent.resume()")
            assert server.requests[-1].result.text == "said ``` so"
            assert not (bench.workspace / "ran").exists()

            await a("ctx.session.remove_messages(last=True)")
            await a("ctx.session.remove_messages([(await ctx.session.messages())[-1].id])")
            assert texts(agent) == ["question", "answer", "mine"]
            assert "no message" in await a.error("ctx.session.remove_messages(['missing'])")
            await a("""
                old = await ctx.session.messages()
                ctx.session.replace_messages([dataclasses.replace(old[0], content="edited"), *old[1:]])
            """)
            assert texts(agent) == ["edited", "answer", "mine"]
            assert [message.extension for message in agent.session.messages] == ["a", "", "a"]
            await a("ctx.session.remove_messages(from_id=(await ctx.session.messages())[1].id)")
            assert texts(agent) == ["edited"]

            await a(f"ctx.session.set_label({first!r}, 'start')")
            assert (await a("ctx.session.entries()"))[0]["label"] == "start"
            assert "no entry" in await a.error("ctx.session.set_label('missing', 'x')")

            await a("await ctx.todos.add('a todo')\nctx.session.clear()")
            assert texts(agent) == []
            assert await a("ctx.todos.list()")
            say(agent, "more")
            await a("ctx.session.reset()")
            assert (texts(agent), await a("ctx.todos.list()")) == ([], [])

            await a('''
                @ext.tool
                async def meddle(ctx: Context) -> None:
                    """Edits while its own call is open."""
                    session = ctx.session
                    await session.add_messages([{"role": "user", "content": "meanwhile"}])
                    calling = (await session.messages())[1].id
                    for edit in (session.clear(), session.replace_messages([]),
                                 session.remove_messages([calling]), session.add_messages([CALL, RESULT])):
                        seen.append(await attempt(edit))
            ''')
            server.script(call("meddle"))
            await agent.run("go")
            assert ["Tools are running" in error for error in await a.seen()] == [True] * 4
            conversation.check(agent.session.messages)
            assert sent(server.requests[-1])[-1] == "meanwhile"
            assert host.agents.store.open(agent.session.id).messages == agent.session.messages


async def test_own_entries_belong_to_the_source_and_count_against_its_storage(bench):
    bench.settings("[limits]\nstorage_mb = 1\nstart_seconds = 120\nhook_seconds = 120")
    own = "[each.custom.data for each in await ctx.session.own_entries({})]"
    async with puppets(bench, a="", b="") as (host, a, b):
        await a("await ctx.session.append_entry('x', 1)\nctx.session.append_entry('y', 2)")
        assert (await a(own.format("")), await a(own.format("'y'")), await b(own.format(""))) == (
            [1, 2],
            [2],
            [],
        )
        assert not host.agent.session.messages
        sessions, original = host.features.sessions, host.agent.session.id
        await sessions.fork(host.agent)
        assert await a(own.format("")) == [1, 2]

        await a("ctx.session.append_entry('big', 'x' * 700_000)")
        for filling in ("session.append_entry", "storage.set"):
            assert "storage is full" in await a.error(f"ctx.{filling}('big', 'x' * 700_000)")
        full = host.agent.session.id
        await sessions.switch(host.agent, original)
        await sessions.delete(full)
        await a("ctx.storage.set('big', 'x' * 700_000)")

    (bench.folder / "other").mkdir()
    namesake = shutil.copy(puppet_file(bench, "a").source, bench.folder / "other")
    async with bench.host(Written(str(namesake), []), session=original) as host:
        assert len(host.agent.session.branch) == 2
        assert await Puppet(host, "a")(own.format("")) == []


async def test_each_change_of_session_tells_the_hooks_and_makes_older_handles_stale(bench):
    events = ["before_switch", "before_fork", "create", "shutdown", "start", "before_tree", "tree"]
    with bench.model("what was left", "do the rest", "do more", "did more") as server:
        async with puppets(bench, a=f"{WRITE} tasks") as (host, a):
            ids = say(host.agent, "q1", "a1", "q2", "a2")
            first = host.agent.session.id
            await a("await ctx.todos.add('a todo')\nctx.agent.select(thinking='low')")
            await a.watch(*(f"session_{event}" for event in events))

            async def change(method):
                await a(f"old = ctx\nnew = ctx.for_session((await ctx.session.{method}).session)")
                assert "failed_precondition: This context is stale" in await a.error("old.session.info()")
                assert (await a("new.session.info()"))["id"] == host.agent.session.id
                assert host.agent.selection.thinking == "low"
                return {name.removeprefix("session_"): event for name, event in await a.seen()}

            seen = await change(f"fork({ids[2]!r}, before=True)")
            assert list(seen) == ["before_fork", "create", "shutdown", "start"]
            assert seen["shutdown"] == {"reason": "fork", "next_session_id": host.agent.session.id}
            assert seen["start"] == {"reason": "fork", "previous_session_id": first}
            assert (texts(host.agent), host.agent.session.info.parent_id) == (["q1", "a1"], first)
            assert await a("ctx.todos.list()")

            assert list(await change("new()")) == ["before_switch", "create", "shutdown", "start"]
            assert (texts(host.agent), await a("ctx.todos.list()")) == ([], [])

            seen = await change(f"switch({first!r})")
            assert seen["before_switch"] == {"reason": "resume", "next_session_id": first}
            assert texts(host.agent) == ["q1", "a1", "q2", "a2"]

            seen = await change(
                f"navigate({ids[1]!r}, summarize=True, instructions='Be brief', label='back')"
            )
            assert [entry["id"] for entry in seen["before_tree"]["entries"]][:2] == ids[2:]
            assert seen["tree"]["new_leaf_id"] == host.agent.session.info.leaf_id
            asked = server.requests[0].prompt
            assert ("q2" in asked, "q1" in asked, "Be brief" in asked) == (True, False, True)
            assert "what was left" in texts(host.agent)[2]
            assert host.agent.session.branch[-1].label == "back"
            whole, branch = await a("ctx.session.entries(whole_tree=True)"), await a("ctx.session.entries()")
            assert ids[3] in {each["id"] for each in whole} - {each["id"] for each in branch}

            await change("handoff('the rest')")
            assert "The task: the rest" in server.requests[1].prompt
            assert (texts(host.agent), host.agent.idle) == (["do the rest"], True)
            await change("handoff(run=True)")
            await host.agent.wait_idle()
            assert texts(host.agent) == ["do more", "did more"]

            for wrong in ("fork('missing')", "navigate('missing')", "switch('missing')"):
                assert "invalid_argument" in await a.error(f"ctx.session.{wrong}")
            assert "not the current one" in await a.error(f"ctx.for_session({first!r}).session.new()")


async def test_hooks_on_sessions_veto_and_chain_if_they_are_granted(bench):
    async with puppets(bench, z="", a=f"{WRITE} tasks", b=WRITE) as (host, z, a, b):
        first = say(host.agent, "q1", "a1")[0]
        for each in (z, a, b):
            for event in ("session_create", "session_update"):
                await each.hook(event, "Rewrite(name=event.session.name + NAME)")
        other = await a("ctx.project.create_session('made-')")
        assert other["name"] == "made-ab"
        assert (await a("ctx.session.update('named-')"))["name"] == "named-ab"
        assert host.agents.store.info(host.agent.session.id).name == "named-ab"

        vetoes = [
            "session_before_switch",
            "session_before_fork",
            "session_before_tree",
            "session_before_delete",
        ]
        for event in vetoes:
            await z.hook(event, "Block('z has no grant')")
            await a.hook(event, "None")
            await b.hook(event, "Block('b says no')")
        handle = host.agent.handle
        for method in ("new()", "fork()", "navigate()", "handoff()", f"switch({other['id']!r})"):
            assert await a(f"ctx.session.{method}") == {"session": "", "blocked": "b says no"}
        assert "b says no" in await a.error(f"ctx.project.delete_session({other['id']!r})")
        assert (host.agent.handle, len(host.agents.store.all())) == (handle, 2)

        await b.unhook(*vetoes)
        await a.hook("session_before_tree", "Rewrite(instructions='from a')")
        await b.hook(
            "session_before_tree", "Rewrite(summary={'text': event.instructions, 'compaction': True})"
        )
        await a(f"ctx.session.navigate({first!r}, summarize=True)")
        assert texts(host.agent)[0] == "q1"
        assert "from a" in texts(host.agent)[1]
        assert host.agent.session.messages[1].extension == "b"
        await a(f"ctx.project.delete_session({other['id']!r})")
        assert (await a("ctx.session.new()"))["session"]


async def test_a_change_waits_for_the_run_and_takes_along_what_the_user_typed_meanwhile(bench):
    running, writing = Hang("finished"), Hang("the handoff")
    with bench.model(running, writing, "answered"):
        async with puppets(bench, a=WRITE) as (host, a):
            old = host.agent
            async with held(host, running):
                await a("change = asyncio.create_task(ctx.session.handoff())\nctx.agent.state()")
                assert host.agent is old
            async with held(host, writing, "typed meanwhile"):
                await a("ctx.agent.state()")
            assert texts(old) == ["first", "finished"]
            assert texts(host.agent) == ["the handoff", "typed meanwhile", "answered"]


async def test_the_first_and_last_events_reach_an_extension(bench):
    names = ["session_create", "project_start", "session_start", "session_shutdown", "project_stop"]
    teller = bench.extension(
        "teller",
        f"""
        for name in {names}:
            async def tell(event, ctx, name=name):
                await ctx.session.append_entry(name, getattr(event, "reason", ""))
            ext.on(name)(tell)
        """,
    )
    async with bench.host(teller):
        pass
    told = [event.entry.custom for event in bench.seen(pb.EntryAddedEvent)]
    assert [each.custom_type for each in told] == names
    assert [each.data.text for each in told[2:4]] == ['"startup"', '"quit"']
