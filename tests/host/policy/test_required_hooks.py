"""Every hook of an extension that the team requires fails closed."""

import pytest

from support.host import call_tool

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
