import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade_protocol import pb
from stockade_sdk import Block, Rewrite, types
from stockade_sdk._hooks import Mirror, write_result
from support.wire_host import as_json, text, wire_host

SOURCE = """
@ext.on("tool_call", tools=["bash"])
def guard(event, ctx):
    match event.input["command"]:
        case "rm":
            return Block("no")
        case "ls":
            return Rewrite(input={**event.input, "command": "ls -a"})
        case "stand in":
            return types.ToolCallChange(result=ToolResult("cached"))
        case "wrong":
            return {"block": True}

@ext.on("context")
async def context(event):
    if event.messages[-1].text == "drop the second":
        del event.messages[1]
    return Rewrite(messages=event.messages)

seen, gate = [], asyncio.Event()

@ext.on("message_update")
async def update(event):
    await gate.wait()
    await asyncio.sleep(0)
    seen.append(event.delta.text)
    if event.delta.text == "1":
        raise ValueError("one bad update")

@ext.tool
async def open_gate():
    gate.set()

@ext.tool
async def updates(count: int):
    while len(seen) < count:
        await asyncio.sleep(0)
    return seen
"""


@pytest.fixture(scope="module")
async def host():
    async with wire_host(SOURCE) as host:
        yield host


def said(*texts):
    return [pb.Message(role=pb.ROLE_USER, content=[pb.Content(text=each)]) for each in texts]


async def test_a_hook_passes_blocks_rewrites_or_gives_a_typed_change(host):
    def call(command):
        return host.event("tool_call", tool_name="bash", input=as_json({"command": command}))

    assert host.find("hook", event="tool_call").hook.tool_names == ["bash"]
    assert (await call("true")).WhichOneof("kind") is None
    assert (await call("rm")).event.tool_call == pb.ToolCallChange(block="no")
    assert (await call("ls")).event.tool_call == pb.ToolCallChange(input=as_json({"command": "ls -a"}))
    assert (await call("stand in")).event.tool_call.result.content[0].text == "cached"
    assert (
        "returned dict; expected None, Block(reason), Rewrite(input=" in (await call("wrong")).failure.message
    )


async def test_history_arrives_as_changes_and_goes_back_as_the_shortest_one(host):
    unchanged = await host.event("context", messages=pb.History(append=said("a", "b", "stale")))
    assert unchanged.WhichOneof("kind") is None
    # An event for a hook that is gone still moves the mirror.
    gone = pb.Event(context={"messages": pb.History(keep=2, append=said("c"))})
    assert (await host.invoke(pb.Registration(id=999), event=gone)).WhichOneof("kind") is None
    for _ in range(2):
        reply = await host.event("context", messages=pb.History(keep=3, append=said("drop the second")))
        assert reply.event.context.messages == pb.History(keep=1, append=said("c", "drop the second"))


async def test_streamed_events_are_handled_in_order_from_a_bounded_queue(host):
    for number in range(4200):
        host.notify("message_update", delta=pb.Delta(text=str(number)))
    await host.tool("open_gate")
    seen = json.loads(text(await host.tool("updates", count=4096)))
    assert seen == [str(number) for number in range(len(seen))]
    log = await asyncio.to_thread(host.log.read_text)
    assert log.count("new ones are dropped") == 1
    assert "ValueError: one bad update" in log


def test_the_mirror_reuses_what_it_keeps():
    mirror = Mirror()
    first = mirror.update(pb.Event(context={"messages": pb.History(append=said("a", "b"))}))
    second = mirror.update(
        pb.Event(session_before_compact={"messages": pb.History(keep=1, append=said("c"))})
    )
    assert second[0] is first[0]
    assert [[message.text for message in each] for each in (first, second)] == [["a", "b"], ["a", "c"]]


@given(st.text("ab", max_size=5), st.text("ab", max_size=5))
def test_a_changed_history_rebuilds_the_list_and_sends_nothing_that_could_be_kept(before, after):
    event = pb.Event(context={"messages": pb.History(append=said(*before))})
    wanted = [types.Message(role="user", content=letter) for letter in after]
    result = write_result("context", event, Mirror().update(event), Rewrite(messages=wanted)).context
    assert result.HasField("messages") == (before != after)
    if before != after:
        keep, append = result.messages.keep, list(result.messages.append)
        assert said(*before[:keep]) + append == said(*after)
        assert not append or append[:1] != said(*before[keep : keep + 1])


def result_of(name, result, **fields):
    return getattr(write_result(name, pb.Event(**{name: fields}), [], result), name)


def test_emptying_a_list_or_a_value_is_never_lost():
    assert result_of("tool_result", Rewrite(content=[]), content=[{"text": "a"}]).content == [
        pb.Content(text="")
    ]
    assert result_of("tool_result", Rewrite(details=None)).details.text == "null"
    assert result_of("rule_files", types.RuleFilesChange(files=[]), files=[{"path": "a"}]).remove == ["a"]
    assert not result_of("rule_files", types.RuleFilesChange(), files=[{"path": "a"}]).remove
    assert result_of("files_add", Rewrite(files=[]), files=[{"path": "a"}]).block
    with pytest.raises(TypeError, match="cannot empty `images`"):
        result_of("input", Rewrite(images=[]), images=[{"data": b"x"}])


@pytest.mark.parametrize("reason", ["", None])
def test_a_block_with_no_reason_still_blocks(reason):
    assert result_of("tool_call", Block(reason)).block


@pytest.mark.parametrize(
    ("name", "result", "message"),
    [
        ("agent_start", Block("no"), "can only be observed"),
        ("context", Block("no"), r"expected None, Rewrite\(messages=…, system_prompt=…\) or ContextChange"),
        ("context", Rewrite(messages=["hello"]), "expected Message, not str"),
        ("tool_call", Rewrite(inptu={}), "Did you mean 'input'"),
        ("tool_call", types.InputChange(), "returned InputChange"),
        ("tool_call", False, "returned bool"),
        ("input", Rewrite(text=3), "InputChange.text: expected str, not int"),
        ("toolset", Rewrite(remove="bash"), "expected a list, not str"),
        ("message_end", Rewrite(message=types.Message(role="usr")), "Did you mean 'user'"),
    ],
)
def test_a_result_of_the_wrong_shape_says_what_was_expected(name, result, message):
    with pytest.raises(TypeError, match=message):
        result_of(name, result)
