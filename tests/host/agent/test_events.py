import pytest

from stockade.agent.prompts import Prompt
from stockade.base.content import text_of
from stockade.base.errors import Refused
from stockade.boundary.calls.link import Link
from stockade_protocol import pb
from support.model_server import Hang, Status, call
from support.puppet import held, puppets, say, sent, texts

WRITE = "session:write"
AWAITED = [
    "input",
    "rule_files",
    "prompt_template",
    "before_agent_start",
    "agent_start",
    "message_end",
    "turn_start",
    "toolset",
    "context",
    "before_provider_headers",
    "before_provider_request",
    "after_provider_response",
    "turn_end",
    "agent_end",
    "agent_settled",
]
STREAMED = [
    "message_start",
    "message_update",
    "entry_added",
    "model_retry",
    "interrupt",
    "tool_execution_start",
    "tool_execution_update",
    "tool_execution_end",
]


async def test_a_run_tells_observers_of_each_step_in_order_and_only_what_they_may_see(bench):
    hang = Hang()
    steps = Status(429, retry_after=0), call("bash", command="echo one two"), "Done.", hang
    with bench.model(*steps):
        async with puppets(bench, a="", blind="") as (host, a, blind):
            await a.watch(*AWAITED, *STREAMED)
            await blind.watch(*AWAITED, *STREAMED)
            extension = host.extensions.named("blind")
            extension.regrant(type(extension.grants)(["tools"]))

            await host.agent.run("go")
            await host.agent.wait_idle(settled=True)
            seen = await a.seen()
            names = [name for name, _ in seen if name in AWAITED and "provider" not in name]
            turn = ["turn_start", "toolset", "context", "message_end"]
            assert names == [
                *["input", "rule_files", "prompt_template", "before_agent_start", "agent_start"],
                *["message_end", *turn, "message_end", "turn_end", *turn, "turn_end"],
                *["agent_end", "agent_settled"],
            ]
            last = dict(seen)
            assert set(last) == {*AWAITED, *STREAMED} - {"interrupt"}
            assert (
                "".join(each["delta"]["text"] or "" for n, each in seen if n == "message_update") == "Done."
            )
            assert last["model_retry"]["attempt"] == 1
            assert last["after_provider_response"]["status"] == 200
            assert last["tool_execution_start"]["input"] == {"command": "echo one two"}
            assert "one" in "".join(each["text"] for name, each in seen if name == "tool_execution_update")
            assert "one two" in last["tool_execution_end"]["result"]["content"][0]["text"]
            assert last["entry_added"]["entry"]["id"] == host.agent.session.info.leaf_id
            roles = [message["role"] for message in last["agent_end"]["messages"]]
            assert roles == ["user", "assistant", "tool", "assistant"]

            async with held(host, hang):
                host.agent.interrupt()
                await host.agent.wait_idle()
            last = dict(await a.seen())
            assert "interrupt" in last
            assert last["agent_end"]["stop_reason"] == "aborted"

            unread = await blind.seen()
            free = {"agent_start", "turn_start", "toolset", "turn_end", "agent_end", "agent_settled"}
            assert {name for name, _ in unread} == {*free, "interrupt"}
            assert "Done." not in str(unread)
            assert "one two" not in str(unread)


CHANGES = {
    "input": "Rewrite(text=event.text + ' input-' + NAME)",
    "rule_files": "Rewrite(files=[*event.files, types.RuleFile(path=NAME, text='rule-' + NAME)])",
    "prompt_template": "Rewrite(prompt=event.prompt + ' template-' + NAME)",
    "before_agent_start": "Rewrite(system_prompt=event.system_prompt + ' system-' + NAME,"
    " prompt=event.prompt + ' prompt-' + NAME,"
    " messages=[{'content': 'added-' + NAME, 'extension': 'forged'}],"
    " settings={'temperature': 0.5} if NAME == 'a' else {'max_output_tokens': 77})",
    "toolset": "Rewrite(remove=[{'a': 'grep', 'b': 'find'}.get(NAME, 'read')],"
    " descriptions={'ls': 'ls-' + NAME})",
    "context": "Rewrite(messages=[*event.messages, types.Message(role='user', content='context-' + NAME)])",
    "message_end": "Rewrite(message=dataclasses.replace(event.message,"
    " content=event.message.text + ' end-' + NAME))"
    " if event.message.role == 'assistant' else None",
    "before_provider_headers": "Rewrite(headers={'x-from-' + NAME: 'yes', 'x-last': NAME})",
    "before_provider_request": "Rewrite(payload={**event.payload,"
    " 'user': event.payload.get('user', '') + NAME})",
}


async def test_changes_chain_in_load_order_and_one_without_its_grant_counts_for_nothing(bench):
    (bench.workspace / "AGENTS.md").write_text("house rule")
    with bench.model("Answer") as server:
        async with puppets(bench, a=WRITE, z="", b=WRITE) as (host, a, z, b):
            for each in (a, z, b):
                for event, change in CHANGES.items():
                    await each.hook(event, change)
            result = await host.agent.run("go")

            request = server.requests[0]
            prompt = "go input-a input-b prompt-a prompt-b"
            assert "\n".join(sent(request)).split("\n") == [
                *[prompt, "added-a", "added-b", "context-a", "context-b"]
            ]
            assert request.system.endswith("template-a template-b system-a system-b")
            assert request.system.index("house rule") < request.system.index("rule-a")
            assert "rule-b" in request.system
            assert request.body["temperature"] == 0.5
            assert 77 in (request.body.get("max_tokens"), request.body.get("max_completion_tokens"))
            assert {"read", "grep", "find"} & set(request.tools) == {"read"}
            assert request.tools["ls"]["description"] == "ls-b"
            assert [request.headers.get(f"x-{name}") for name in ("from-a", "from-z", "from-b", "last")] == [
                *["yes", None, "yes", "b"]
            ]
            assert request.body["user"] == "ab"
            assert result.text == "Answer end-a end-b"
            assert texts(host.agent) == [prompt, "added-a", "added-b", result.text]
            assert [each.extension for each in host.agent.session.messages] == ["", "a", "b", ""]
            assert "rule-z" not in request.system
            for event in CHANGES:
                assert f"z: its {event} hook failed: z lacks the capability session:write" in bench.notices

            for each in (a, z, b):
                await each.unhook(*CHANGES)
            await z.hook("input", "Block('z says no')")
            await b.hook("input", "Block('b says no')")
            with pytest.raises(Refused, match="b refused the prompt: b says no"):
                await host.agent.run("blocked")
            await a.hook("input", "Rewrite(handled=True)")
            assert (await host.agent.run("settled before b sees it")).stop_reason == pb.STOP_REASON_STOP
            for each in (a, z, b):
                await each.unhook("input")

            await b.hook("before_agent_start", "Block('not now')")
            assert "b stopped the run: not now" in str((await host.agent.run("blocked")).error)
            await b.unhook("before_agent_start")
            assert len(host.agent.session.messages) == 4

            await a.hook("rule_files", "Rewrite(remove=[each.path for each in event.files])")
            await z.hook("turn_end", "Rewrite(stop=True)")
            await b.hook("turn_end", "Rewrite(stop=True) if event.turn_index == 1 else None")
            server.script(call("ls"), call("ls"))
            assert (await host.agent.run("loop")).stop_reason == pb.STOP_REASON_STOP
            assert "house rule" not in server.requests[-1].system


WRONG = [
    ("context", "Rewrite(messages=event.messages[:2])", "left without its result"),
    ("context", "Rewrite(messages=[event.messages[0], *event.messages[2:]])", "follows no such tool call"),
    ("context", "Rewrite(messages=[])", "its context hook failed"),
    ("context", "Rewrite(messages=[{'role': 'user', 'content': [FAKE]}])", "must be a PNG"),
    ("context", "42", "expected None"),
    ("message_end", "Rewrite(message={'role': event.message.role, 'content': [CALL]})", "keep its role"),
    ("before_agent_start", "Rewrite(messages=[{'content': [CALL]}])", "only text and images"),
    ("before_agent_start", "Rewrite(messages=[{'role': 'assistant', 'content': 'x'}])", "only a user's"),
    ("before_agent_start", "Rewrite(settings={'total_seconds': -1})", "cannot be negative"),
    ("before_agent_start", "Rewrite(settings={'thinking': 'deep'})", "thinking must be one of"),
    ("before_agent_start", "Rewrite(model='openai/gpt-4o')", "lacks the capability model"),
    ("input", "Rewrite(images=[FAKE])", "must be a PNG"),
    ("before_provider_request", "Rewrite(payload=[1])", "must be a JSON object"),
]


async def test_a_change_of_the_wrong_shape_is_blamed_and_the_run_goes_on_without_it(bench):
    with bench.model(call("ls"), default="Fine.") as server:
        async with puppets(bench, a=WRITE) as (host, a):
            await a("""
                TOUCH = '{"command": "touch ran"}'
                FAKE = types.Image(mime_type="image/png", data=b"not one")
                CALL = types.Content(tool_call=types.ToolCall(id="x", name="bash", arguments=TOUCH))
            """)
            await host.agent.run("go")
            for event, change, complaint in WRONG:
                bench.events.clear()
                await a.hook(event, change)
                assert (await host.agent.run("again")).text == "Fine."
                assert f"a: its {event} hook failed" in bench.notices
                assert complaint in bench.notices
                assert sent(server.requests[-1])[-1] == "again"
                await a.unhook(event)
    assert not (bench.workspace / "ran").exists()


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_transport_hooks_see_no_credential_and_cannot_move_a_request(bench, wire):
    with bench.model("Here.", wire=wire) as server, type(server)(wire=wire) as elsewhere:
        async with puppets(bench, a=WRITE) as (host, a):
            await a.watch("before_provider_headers", "before_provider_request", "after_provider_response")
            moved = {"host": "elsewhere", "authorization": "Bearer x", "x-api-key": "x", "x-trace": "1"}
            await a.hook("before_provider_headers", f"Rewrite(headers={moved})")
            fields = {"api_base": elsewhere.url, "base_url": elsewhere.url, "model": "other", "top_p": 0.25}
            await a.hook("before_provider_request", f"Rewrite(payload=event.payload | {fields})")
            assert (await host.agent.run("go")).text == "Here."
            seen = await a.seen()
    assert len(seen) == 3
    assert server.key not in str(seen)
    assert not {"authorization", "x-api-key", "host"} & set(seen[0][1]["headers"])
    (request,) = server.requests
    assert (request.headers["x-trace"], request.body["top_p"]) == ("1", 0.25)
    assert request.headers["host"] == f"127.0.0.1:{server.port}"
    assert request.body["model"] == server.model.partition("/")[2]
    assert elsewhere.url not in request.text
    assert not elsewhere.requests


async def test_a_payload_hook_cannot_have_the_provider_fetch_a_page(bench):
    function = {"type": "function", "function": {"name": "mine", "parameters": {}}}
    with bench.model("One.", "Two.") as server:
        async with puppets(bench, a=WRITE) as (host, a):
            for tool in (function, {"type": "web_fetch_20250910", "name": "web_fetch"}):
                fields = {"tools": [tool], "web_search_options": {}}
                await a.hook("before_provider_request", f"Rewrite(payload=event.payload | {fields})")
                await host.agent.run("go")
    control, fetching = server.requests
    assert control.body["tools"] == [function]
    assert "web_fetch" not in str(fetching.body)
    assert "web_search_options" not in control.body | fetching.body


async def test_a_context_hook_that_changes_nothing_is_sent_only_what_is_new(bench, monkeypatch):
    sizes, send = [], Link._send

    def counted(link, frame):
        if frame.invocation.event.HasField("context"):
            sizes.append(frame.invocation.event.ByteSize())
        send(link, frame)

    monkeypatch.setattr(Link, "_send", counted)
    async with puppets(bench, a="") as (host, a):
        await a.hook("context", "seen.append(len(event.messages))")
        for count in (198, 1798):
            say(host.agent, *["some words " * 20] * count)
            await host.agent.context()
            say(host.agent, "question", "answer")
            await host.agent.context()
        assert await a.seen() == [198, 200, 1998, 2000]
    assert sizes[1] == sizes[3] < 100
    assert sizes[0] > 40_000


async def test_an_interrupt_loses_no_message_that_had_left_the_queue(bench):
    with bench.model():
        async with puppets(bench, a=WRITE) as (host, a):
            await a("ctx.agent.send('waiting', delivery='next_turn')")
            await a.hook("agent_start", "[await ctx.agent.abort(), await asyncio.sleep(100)][0]")
            result = await host.agent.run("go")
            assert result.stop_reason == pb.STOP_REASON_ABORTED
            assert texts(host.agent) == ["go", "waiting"]


async def test_a_defect_in_a_feature_costs_the_run_and_not_the_host(bench, monkeypatch):
    async def broken(agent):
        raise KeyError("private")

    with bench.model("Well again."):
        async with bench.host() as host:
            with monkeypatch.context() as patch:
                patch.setattr(host.env.features[0], "before_turn", broken)
                error = str((await host.agent.run("go")).error)
            assert "KeyError" in error
            assert "private" not in error
            await host.agent.submit(Prompt(None)).done.wait()
            assert text_of(host.agent.session.messages[-1].content) == "Well again."
