"""The precedence of require_streaming and disable_streaming."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.models.streaming import Flags, streams
from stockade_protocol import pb
from support.host import call_tool
from support.providers import provider, value

SILENT, REQUIRE, DISABLE = Flags(), Flags(require=True), Flags(disable=True)
flag = st.sampled_from([None, False, True])
levels = st.lists(st.builds(Flags, flag, flag), max_size=3)

ONE_SHOT = """
    @ext.tool
    async def one_shot(ctx: Context, from_context: bool = False):
        ask = ctx.models.generate_from_context if from_context else ctx.models.generate
        return (await ask(prompt="yield json.dumps(request.stream)")).text
"""


@pytest.mark.parametrize(
    ("given_levels", "main", "one_shot"),
    [
        ([], True, False),
        ([REQUIRE], True, True),
        ([DISABLE], False, False),
        ([REQUIRE, DISABLE], False, False),
        ([REQUIRE, DISABLE, REQUIRE], True, True),
        ([DISABLE, SILENT, SILENT], False, False),
        ([Flags(True, True)], True, True),
        ([REQUIRE, Flags(require=False)], True, False),
        ([DISABLE, Flags(disable=False)], True, False),
        ([REQUIRE, Flags(disable=False)], True, True),
        ([DISABLE, Flags(require=False)], False, False),
        ([DISABLE, REQUIRE, Flags(require=False)], True, False),
        ([Flags(True, True), Flags(require=False)], True, False),
    ],
)
def test_each_level_overrides_those_before_it(given_levels, main, one_shot):
    assert (streams(given_levels, True), streams(given_levels, False)) == (main, one_shot)


@given(levels, flag, st.booleans())
def test_a_flag_enabled_last_decides_and_silence_changes_nothing(earlier, other, usually):
    assert streams([*earlier, Flags(True, other)], usually)
    assert not streams([*earlier, Flags(other and None, True)], usually)
    assert streams([*earlier, SILENT], usually) == streams(earlier, usually)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", {"one": [True, False], "streamer": [True, True], "batch": [False, False]}),
        (
            "[providers.acme]\ndisable_streaming = true\n"
            "models = {batch.require_streaming = true, one.disable_streaming = false}",
            {"one": [True, False], "streamer": [False, False], "batch": [True, True]},
        ),
    ],
)
async def test_a_provider_is_told_whether_to_stream(bench, settings, expected):
    bench.settings(f"{settings}\n[limits]\nstart_seconds = 120\nextension_model_dollars = 1e6")
    async with bench.host(provider(bench, "model", more=ONE_SHOT), autonomy="autonomous") as host:
        for model, (main, one_shot) in expected.items():
            await host.agent.select(pb.Selection(model=f"acme/{model}"))
            assert await value(host.agent, "request.stream") == main
            bench.events.clear()
            assert (await call_tool(host, "one_shot")).json == one_shot
            assert (await call_tool(host, "one_shot", from_context=True)).json == one_shot
            assert not bench.seen(pb.MessageUpdateEvent)


async def test_built_in_providers_follow_the_same_settings(bench):
    bench.settings("[providers.openai]\ndisable_streaming = true\nmodels.b.require_streaming = true")
    asker = bench.extension("asker", ONE_SHOT, "model")
    with bench.model(default="Fine.") as server:
        async with bench.host(asker, autonomy="autonomous") as host:
            for model in ("openai/a", "openai/b"):
                await host.agent.select(pb.Selection(model=model))
                assert (await host.agent.run("Hi")).text == "Fine."
                assert (await call_tool(host, "one_shot")).text == "Fine."
    assert [bool(each.body.get("stream")) for each in server.requests] == [False, False, True, True]
