import pytest

from stockade.boundary.consent.grant_store import GrantStore
from stockade.config.paths import Paths
from support.host import PREAMBLE, ScriptedAsker, call_tool
from support.https_server import WebServer
from support.obedient import HeldQuestion, do, obedient, until
from support.policy import policy  # noqa: F401

SETTING = "await ctx.settings.get({!r})"


async def refused(host, key):
    answer = await do(host, "a", SETTING.format(key))
    return isinstance(answer, dict) and answer["lacks"] == f"settings:read:{key}"


def stored(host):
    return GrantStore(Paths.locate()).get(host.extensions.named("a").source.id)


async def test_a_terminal_offers_what_was_refused_and_only_the_users_word_grants_it(bench):
    asker = ScriptedAsker("run", "always", held := HeldQuestion())
    with WebServer() as web:
        fetch = f"""
            import urllib.request
            try:
                return urllib.request.urlopen({web.url!r}).status
            except OSError as error:
                return error.code
        """
        async with bench.host(obedient(bench, "a"), asker=asker, front_end="tui") as host:
            extension = host.extensions.named("a")
            assert await refused(host, "theme")
            await until(lambda: extension.allows("settings:read:theme"))
            assert not await refused(host, "theme")
            assert not stored(host).allow

            assert await do(host, "a", fetch) == 403
            await until(lambda: extension.allows(f"net:{web.authority}"))
            assert await do(host, "a", fetch) == 200
            assert list(map(str, stored(host).allow)) == [f"net:{web.authority}"]

            await host.controls.revoke("a", ["settings:read:theme"])
            assert await refused(host, "theme")
            assert await refused(host, "model")
            await held.shown.wait()
            assert await refused(host, "model")
    assert [each.subject.partition(": ")[0] for each in asker.questions] == [
        "settings:read:theme",
        f"net:{web.authority}",
        "settings:read:model",
    ]
    assert all(each.kind == "grant" and each.extension is None for each in asker.questions)
    assert "can leave by net:" in asker.questions[1].notes[-1]


@pytest.mark.parametrize("answers", [["no"], [None], ["run"] * 5])
async def test_an_extension_cannot_nag(bench, answers):
    asker = ScriptedAsker(*answers)
    async with bench.host(obedient(bench, "a"), asker=asker, front_end="tui") as host:
        extension = host.extensions.named("a")
        for count, answer in enumerate(answers, 1):
            await refused(host, key := f"config.k{count}")
            await until(
                lambda n=count, a=answer, k=key: (
                    len(asker.questions) == n and (a != "run" or extension.allows(f"settings:read:{k}"))
                )
            )
        for count in range(40):
            assert await refused(host, f"config.more{count // 2}x")
            assert await refused(host, f"config.other{count}")
        await until(lambda: "a was refused settings:read:config.more0x. To grant that, run" in bench.notices)
    assert len(asker.questions) == len(answers)
    assert bench.notices.count("was refused") <= 20
    assert bench.notices.count("refused settings:read:config.more0x") == 1


async def test_never_lasts_and_nothing_above_the_teams_ceiling_is_offered(bench, policy):  # noqa: F811
    policy.machine('deny = ["settings:read:model"]')
    asker, extension = ScriptedAsker("never"), obedient(bench, "a")
    async with bench.host(extension, asker=asker, front_end="tui") as host:
        await do(host, "a", SETTING.format("model"))
        await until(lambda: "a was refused settings:read:model" in bench.notices)
        assert "policy" in bench.notices
        assert not asker.questions
        assert await refused(host, "theme")
        await until(lambda: stored(host).deny)
    asker = ScriptedAsker("no")
    async with bench.host(extension, asker=asker, front_end="tui") as host:
        assert await refused(host, "theme")
        assert await refused(host, "thinking")
        await until(lambda: asker.questions)
    assert [each.subject.partition(": ")[0] for each in asker.questions] == ["settings:read:thinking"]


async def test_other_modes_print_the_command_once_and_a_manifest_gets_no_offer(bench):
    code = """
    @ext.tool(name=f"{__name__}_loud")
    async def loud(ctx: Context) -> None:
        "Fails."
        await ctx.settings.get("theme")

    @ext.tool(name=f"{__name__}_quiet")
    async def quiet(ctx: Context) -> None:
        "Swallows its refusal."
        try:
            await ctx.settings.get("model")
        except CapabilityDenied:
            pass
    """
    manifest = f'# /// script\n# [tool.stockade]\n# capabilities = ["tools"]\n# ///\n{PREAMBLE}'
    both = bench.extension("bare", code), bench.extension("declared", code, preamble=manifest)
    async with bench.host(*both, asker=ScriptedAsker(), front_end="rpc") as host:
        await call_tool(host, "declared_quiet")
        assert "stockade ext grant" in (await call_tool(host, "bare_loud")).text
        await call_tool(host, "bare_quiet")
        await until(lambda: bench.notices)
    (notice,) = bench.notices.splitlines()
    assert (
        f"bare was refused settings:read:model. To grant that, run `stockade ext grant {both[0].source}"
        in notice
    )
