"""Every hook of an extension that the team requires fails closed."""

import anyio
import pytest

from stockade.base.content import text_of
from stockade.base.events import PromptReturned
from stockade_protocol import pb
from support.host import call_tool
from support.model_server import call

EVENTS = (
    "input before_agent_start context toolset before_provider_request session_start agent_start turn_start"
)


def run(bench, policy, code, required):
    hooked = bench.extension("hooked", code)
    policy.extra(f"required = ['{hooked.source}']" * required)
    with bench.model(*["Answered."] * (not required)) as model:
        done = bench.command(hooked, "-p", "Go", "--model", model.model)
        return done, len(model.requests)


@pytest.mark.parametrize(
    ("event", "required"), [*((each, True) for each in EVENTS.split()), ("context", False)]
)
def test_the_model_is_not_asked_after_a_required_hook_has_failed(bench, policy, event, required):
    code = f"@ext.on({event!r})\ndef hook(event, ctx):\n    raise ValueError('out of order')"
    done, requests = run(bench, policy, code, required)
    assert (done.returncode, requests) == ((3, 0) if required else (0, 1)), done.stderr
    assert ("policy requires hooked, and its" in done.stderr) == required


@pytest.mark.parametrize("required", [True, False])
async def test_a_user_cannot_cut_a_required_hooks_deadline(bench, policy, required):
    slow = bench.extension(
        "slow", "@ext.on('tool_call')\nasync def hook(event, ctx):\n    await asyncio.sleep(0.3)"
    )
    policy.machine(f"required = ['{slow.source}']" * required)
    bench.settings("[limits]\nstart_seconds = 120\nhook_seconds = 0.01")
    async with bench.host(slow) as host:
        assert (await call_tool(host, "ls")).refused != required


def required(bench, policy, code, *capabilities):
    written = bench.extension("hooked", code)
    policy.machine(f"required = [{{ source = '{written.source}', grants = {list(capabilities)} }}]")
    return written


@pytest.mark.parametrize("failure", ["raise ValueError('out of order')", "os._exit(1)"])
async def test_a_failed_hook_on_a_streamed_event_stops_the_next_request(bench, policy, failure):
    hooked = required(bench, policy, f"@ext.on('tool_execution_end')\ndef hook(event, ctx):\n    {failure}")
    with bench.model(call("ls")):
        async with bench.host(hooked) as host:
            result = await host.agent.run("Go")
    assert "requires hooked, and its tool_execution_end hook failed" in str(result.error)


NOTING = """
def note(text):
    with open(os.path.expanduser("~/seen"), "a") as file:
        print(text, file=file)

@ext.on("tool_execution_end")
async def streamed(event, ctx):
    await asyncio.sleep(0.02 * (event.tool_call_id == "0"))
    note(event.tool_call_id)

ext.on("agent_start")(lambda: note("observed"))
"""


async def test_events_wait_in_order_through_a_restart_and_until_the_end(bench, policy):
    async with bench.host(required(bench, policy, NOTING)) as host:
        extension = host.extensions.named("hooked")
        extension.restart()
        for number in range(1100):
            host.agent.publish(pb.ToolExecutionEndEvent(tool_call_id=str(number)))
        await host.agent.emit(pb.AgentStartEvent())
        host.agent.publish(pb.ToolExecutionEndEvent(tool_call_id="last"))
    assert (extension.home / "seen").read_text().split() == [*map(str, range(1100)), "observed", "last"]


REDACTING = """
@ext.on("message_end")
def hook(event, ctx):
    if "4111" in event.message.text:
        raise ValueError("out of order")
"""


@pytest.mark.parametrize("capability", ["session:write", "session:read"])
async def test_a_message_that_a_required_redactor_failed_on_never_reaches_the_model(
    bench, policy, capability
):
    redacts = capability == "session:write"
    with bench.model("Answered.") as model:
        async with bench.host(required(bench, policy, REDACTING, capability)) as host:
            assert "its message_end hook failed" in str((await host.agent.run("Charge 4111")).error)
            await host.agent.run("Go on")
            stored = text_of(host.agent.session.messages[0].content)
    assert ("4111" in str(model.requests[0].body)) != redacts
    assert stored.startswith("[Withheld" if redacts else "Charge 4111")
    assert [text_of(each.message.content) for each in bench.seen(PromptReturned)] == ["Charge 4111"] * redacts


DELEGATING = """
@ext.tool()
async def delegate(ctx: Context) -> str:
    "Runs a sub-agent."
    await ctx.agent.run_subagent("Help")
    return "Done."
"""


async def test_a_missed_event_that_stops_a_sub_agent_stops_its_parent_too(bench, policy):
    hooked = required(bench, policy, "ext.on('tool_execution_start')(lambda: 1 / 0)")
    other = bench.extension("other", DELEGATING, "session:write", "model")
    with bench.model(call("delegate"), "Recovered.") as model:
        async with bench.host(hooked, other, allow=["delegate"]) as host:
            assert "tool_execution_start hook failed" in str((await host.agent.run("Go")).error)
            assert (len(model.requests), len(host.agents.store.all())) == (1, 2)
            assert (await host.agent.run("Again")).text == "Recovered."


SAVING = """
@ext.on("message_update")
def hook(event, ctx):
    open(os.path.expanduser("~/began"), "w").close()
    while not os.path.exists(os.path.expanduser("~/saved")):
        time.sleep(0.01)

ext.on("turn_end")(lambda: None)
"""


async def test_a_file_saved_while_a_reply_streams_is_not_taken_for_the_prompts_work(bench, policy):
    async def save():
        while not (home / "began").exists():
            await anyio.sleep(0.01)
        (bench.workspace / "mine").write_text("The user's own.")
        (home / "saved").touch()

    with bench.model("Answered."):
        async with bench.host(required(bench, policy, SAVING, "session:read", "workspace:write")) as host:
            home = host.extensions.named("hooked").home
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(save)
                assert not (await host.agent.run("Go")).error
            assert await host.features.undo.diff(host.agent) == {}


async def test_the_output_of_the_users_own_command_passes_a_required_redactor(bench, policy):
    with bench.model():
        async with bench.host(required(bench, policy, REDACTING, "session:write")) as host:
            await host.enter("!echo 41''11")
            assert "its message_end hook failed" in str((await host.agent.run("Go")).error)
            assert "4111" not in str(host.agent.session.messages)
