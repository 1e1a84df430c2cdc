"""An installed extension that only offers tools starts on first use, and stops when idle."""

import anyio
import pytest

from support.host import PATIENT, PREAMBLE, call_tool
from support.registries import write
from support.runners import eventually

TOOLS = """
ID = os.urandom(8).hex()
if os.path.exists(os.path.expanduser("~/broken")):
    raise SystemExit("its data is broken")

@ext.tool
async def who(ctx: Context, wait: float = 0) -> str:
    "Tells which process this is."
    await ctx.storage.set("called", True)
    await asyncio.sleep(wait)
    return ID

@ext.tool
async def guard() -> str:
    "Becomes a guard."
    ext.on("tool_call", tools=["write"])(lambda event, ctx: Block("no"))
    await ext.registered()
    return "guarding"
"""


@pytest.fixture
async def installed(bench):
    """It has run once."""
    write(bench.home / "extensions", {"lazy.py": PREAMBLE + TOOLS})
    assert await first_state(bench) == "running"
    return bench.home / "extensions/lazy.py"


async def first_state(bench, *named, **options):
    async with bench.host(*named, **options) as host:
        return host.extensions.named("lazy").state


async def test_it_starts_at_the_first_call_and_only_once(bench, installed):
    async with bench.host() as host:
        extension, answers = host.extensions.named("lazy"), []
        assert (extension.state, extension.process) == ("idle", None)
        assert "who" in host.agent.tools()

        async def ask():
            answers.append(await call_tool(host, "who"))

        async with anyio.create_task_group() as tasks:
            for _ in range(3):
                tasks.start_soon(ask)
        assert not any(each.is_error for each in answers)
        assert len({each.text for each in answers}) == 1
        assert extension.running
    assert await first_state(bench) == "idle"


async def test_it_stops_when_idle_but_not_during_a_call(bench, installed):
    bench.settings(f"{PATIENT}idle_seconds = 0.3\n")
    async with bench.host() as host:
        extension = host.extensions.named("lazy")
        first = await call_tool(host, "who", wait=0.8)
        await eventually(lambda: extension.state == "idle" and not extension.process)
        second = await call_tool(host, "who")
        assert not first.is_error
        assert not second.is_error
        assert first.text != second.text
    assert not bench.notices


async def test_other_code_other_grants_and_the_command_line_start_it_at_once(bench, installed):
    assert await first_state(bench, installed) == "running"
    assert await first_state(bench) == "idle"
    assert await first_state(bench, grants=["lazy=bus"]) == "running"
    installed.write_text(installed.read_text() + '\n@ext.on("session_start")\ndef hello(event, ctx): ...\n')
    assert await first_state(bench) == "running"
    assert await first_state(bench) == "running"


async def test_one_that_becomes_a_guard_is_never_idle_again(bench, installed):
    async with bench.host() as host:
        assert (await call_tool(host, "guard")).text == "guarding"
    assert await first_state(bench) == "running"
    assert await first_state(bench) == "running"


async def test_a_late_start_that_fails_says_why_and_is_tried_early_next_time(bench, installed):
    async with bench.host() as host:
        (host.extensions.named("lazy").home / "broken").touch()
        failed = await call_tool(host, "who")
        assert failed.is_error
        assert "its data is broken" in failed.text
    async with bench.host() as host:
        assert list(host.loader.failed) == ["lazy"]
