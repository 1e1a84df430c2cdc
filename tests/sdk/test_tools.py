import asyncio
import json

import pytest

from stockade_protocol import pb
from support.wire_host import text, wire_host

SOURCE = '''
import pydantic

class Point(pydantic.BaseModel):
    x: int = pydantic.Field(ge=0)
    y: int = 0

@ext.tool(sequential=True, prompt_guidelines=["Be brief."])
def repeat(word: str, times: int = 2) -> str:
    """Repeat a word.

    Args:
        word: What to
            repeat.
    """
    return word * times

@ext.tool
async def mirror(point: Point, json: bool = False) -> Point:
    return Point(x=point.x, y=-point.y)

@ext.tool(input_schema={"type": "object"})
async def echo(**arguments):
    return arguments

@ext.tool
def give(what: str):
    picture = Image("image/png", b"PNG")
    return {
        "mixed": ["caption", picture],
        "result": ToolResult("done", details={"n": 1}, terminate=True),
        "surrogate": "caf\\udce9",
        "object": object(),
        "none": None,
    }[what]

@ext.tool
def fail(how: str):
    raise {
        "bug": KeyError("oops"),
        "expected": ToolError("no such thing"),
        "exit": SystemExit(3),
        "stop": StopIteration(),
        "cancel": asyncio.CancelledError(),
    }[how]

released = threading.Event()

@ext.tool
def hold(ctx: Context):
    ctx.progress("holding")
    released.wait()
    return "released"

@ext.tool
def release():
    released.set()

@ext.tool
async def forever(ctx: Context):
    ctx.progress("started")
    try:
        await asyncio.Event().wait()
    finally:
        await ctx.log.write(f"async {ctx.cancelled}")

@ext.tool
def ask(ctx: Context):
    try:
        ctx.wait(ctx.ui.confirm("Sure?"))
    finally:
        asyncio.run(ctx.log.write(f"plain {ctx.cancelled}"))

@ext.tool
async def count(ctx: Context):
    for number in range(5000):
        ctx.progress(f"{number} ")

@ext.tool
def big(size: int):
    return "x" * size
'''


@pytest.fixture(scope="module")
async def host():
    async with wire_host(SOURCE, max_message_bytes=6_000_000) as host:
        yield host


async def test_a_tool_is_described_by_its_signature_docstring_and_options(host):
    spec = host.find("tool", name="repeat").tool
    assert (spec.description, spec.sequential, spec.prompt_guidelines) == (
        "Repeat a word.",
        True,
        ["Be brief."],
    )
    assert json.loads(spec.input_schema.text) == {
        "type": "object",
        "properties": {
            "word": {"type": "string", "description": "What to repeat."},
            "times": {"type": "integer", "default": 2},
        },
        "required": ["word"],
        "additionalProperties": False,
    }


async def test_a_whole_float_arrives_as_an_integer(host):
    assert text(await host.tool("repeat", word="é", times=3.0)) == "ééé"


async def test_models_are_arguments_and_results(host):
    assert json.loads(text(await host.tool("mirror", point={"x": 1, "y": 2}))) == {"x": 1, "y": -2}
    refused = await host.tool("mirror", point={"x": -1})
    assert "point.x: Input should be greater than or equal to 0" in refused.failure.message


async def test_long_integers_and_any_text_pass_unchanged(host):
    arguments = {"n": 2**63 - 1, "s": "日本語 🙂"}
    assert json.loads(text(await host.tool("echo", **arguments))) == arguments


async def test_results_may_hold_images_details_and_terminate(host):
    mixed = (await host.tool("give", what="mixed")).tool
    assert (mixed.content[0].text, mixed.content[1].image.data) == ("caption", b"PNG")
    result = (await host.tool("give", what="result")).tool
    assert (result.content[0].text, result.details.text, result.terminate) == ("done", '{"n": 1}', True)
    assert text(await host.tool("give", what="surrogate")) == "caf\ufffd"
    assert text(await host.tool("give", what="none")) == ""
    assert "object cannot be written as JSON" in (await host.tool("give", what="object")).failure.message


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("bug", "KeyError: 'oops'"),
        ("expected", "no such thing"),
        ("exit", "SystemExit: 3"),
        ("stop", "RuntimeError: the function raised StopIteration"),
        ("cancel", "CancelledError"),
    ],
)
async def test_any_exception_fails_that_call_alone(host, how, message):
    assert (await host.tool("fail", how=how)).failure.message == message
    assert text(await host.tool("repeat", word="a")) == "aa"


async def test_a_blocked_plain_tool_reports_progress_and_holds_up_no_other(host):
    held = host.tool("hold")
    assert await host.progress.get() == pb.Progress(id=host.last_id, text="holding")
    await host.tool("release")
    assert text(await held) == "released"


async def test_a_burst_of_progress_is_one_frame_that_precedes_the_reply(host):
    await host.tool("count")
    assert host.progress.get_nowait().text == "".join(f"{number} " for number in range(5000))


async def test_cancel_reaches_an_async_tool_and_a_plain_one_that_waits(host):
    logged, asked = asyncio.Queue(), asyncio.Event()

    async def write(request, context):
        logged.put_nowait(request.message)
        return pb.Empty()

    async def confirm(request, context):
        asked.set()
        await asyncio.Event().wait()

    host.answers |= {"Log/Write": write, "Ui/Confirm": confirm}
    host.tool("forever")
    await host.progress.get()
    host.send(cancel=pb.Cancel(id=host.last_id))
    assert await logged.get() == "async True"
    host.tool("ask")
    await asked.wait()
    host.send(cancel=pb.Cancel(id=host.last_id))
    assert await logged.get() == "plain True"


async def test_only_the_hosts_limit_bounds_a_message(host):
    assert len(text(await host.tool("repeat", word="x" * 5_000_000, times=1))) == 5_000_000
    assert "limit is 6,000,000" in (await host.tool("big", size=7_000_000)).failure.message
    assert text(await host.tool("big", size=1)) == "x"
