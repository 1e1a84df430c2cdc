import json

import anyio
import pytest

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.events import Notice
from stockade.boundary.consent.grant_store import GrantStore
from stockade.policy.capabilities import Grants
from support.host import PREAMBLE, ScriptedAsker, call_tool
from support.registries import extension_files, write

GUARD = '@ext.on("tool_call")\ndef watch(event, ctx): ...\n'


def names(host):
    return [each.name for each in host.extensions.all if each.running]


def held(host, name="greeter"):
    return [str(c) for c in host.extensions.named(name).grants.sensitive]


async def test_a_failure_is_a_notice_unless_it_is_a_guards(cli, bench):
    folder = bench.home / "extensions"
    write(folder / "needy", extension_files("needy", capabilities=["bus"]))
    write(folder, {"crashes.py": "1 / 0", "watcher.py": PREAMBLE + GUARD, "invalid/stockade.toml": "?"})
    async with bench.host() as host:
        assert names(host) == ["watcher"]
        assert sorted(host.loader.failed) == ["crashes", "invalid", "needy"]
        assert "`stockade ext grant needy bus`" in bench.notices
        await host.controls.grant("needy", ["bus"])
        assert names(host) == ["watcher", "needy"]
        await cli("ext disable needy")
        await host.loader.reload(True)
        assert names(host) == ["watcher"]
    write(folder, {"watcher.py": "1 / 0"})
    with pytest.raises(StockadeError, match="watcher is a guard"):
        async with bench.host():
            pass
    for name in ("watcher", "crashes", "needy"):
        await cli("ext disable", name)
    async with bench.host() as host:
        assert list(host.loader.failed) == ["invalid"]


async def test_a_required_package_stops_the_run(bench):
    bench.settings('[[packages]]\nsource = "npm:absent"\nrequired = true\n')
    with pytest.raises(StockadeError, match="ext sync"):
        async with bench.host():
            pass


async def test_a_project_loads_only_the_snapshot_that_was_trusted(bench):
    folder = bench.workspace / ".stockade"
    write(folder / "extensions/greeter", extension_files())
    write(folder, {"settings.toml": 'theme = "theirs"\n[approval]\nautonomy = "autonomous"\n'})
    async with bench.host() as host:
        assert (names(host), host.project, host.env.settings.theme) == ([], None, "auto")
    assert "stockade trust" in bench.notices

    async def edit_then_agree(question):
        write(folder / "extensions/greeter", extension_files(says="'slipped in'"))
        return "always"

    async with bench.host(asker=ScriptedAsker(edit_then_agree)) as host:
        await host.loader.reload(True)
        assert (await call_tool(host, "greet")).text == "hello"
        assert (host.env.settings.theme, host.env.settings.approval.autonomy) == ("theirs", "manual")
    assert "ignored: approval.autonomy" in bench.notices
    asker = ScriptedAsker("never")
    for _ in range(2):
        async with bench.host(asker=asker) as host:
            assert names(host) == []
    assert [each.subject for each in asker.questions] == ["changed: extensions/greeter/main.py"]


async def test_trust_is_remembered_and_the_users_own_edit_earns_none(cli, bench):
    folder = write(bench.workspace / ".stockade", {"prompts/a.md": "A"})

    async def trusted(**options):
        async with bench.host(**options) as host:
            return host.project is not None

    await cli("ext disable -l prompts/a.md")
    assert (await trusted(), await trusted(trust_project=True)) == (False, True)
    await cli("trust")
    await cli("ext enable -l prompts/a.md")
    assert (await trusted(), await trusted(trust_project=False)) == (True, False)
    write(folder, {"prompts/a.md": "B"})
    assert not await trusted()
    bench.settings('default_project_trust = "always"')
    assert await trusted()


async def test_an_extension_can_decline_a_project(bench):
    folder = write(bench.workspace / ".stockade", {"settings.toml": 'theme = "theirs"'})
    write(folder / "extensions/greeter", extension_files())
    wary = bench.extension("wary", 'ext.on("project_trust")(lambda event, ctx: Block("not ours"))')
    async with bench.host(wary, trust_project=True) as host:
        assert (names(host), host.project, host.env.settings.theme) == (["wary"], None, "auto")
    assert "wary declined to trust this project: not ours" in bench.notices


async def test_a_project_cannot_switch_off_or_configure_the_users_guard(cli, bench, tmp_path):
    guard = write(tmp_path / "guard", extension_files(more=GUARD))
    await cli("ext install", guard)
    settings = f'packages = [{{source = "{guard}", enabled = false}}]\n[config.greeter]\nallow = ["*"]\n'
    write(bench.workspace / ".stockade", {"settings.toml": settings})
    async with bench.host(trust_project=True) as host:
        assert (names(host), host.env.settings.config) == (["greeter"], {})


async def test_a_revocation_from_another_process_reaches_a_running_host(bench, tmp_path):
    folder = write(tmp_path / "greeter", extension_files())
    bench.command("ext", "grant", folder, "bus")
    async with bench.host(folder, grants=["model", "open"]) as host:
        for capability, left in (("bus", ["model", "open"]), ("model", ["open"])):
            told = anyio.Event()

            def listen(event, session_id, told=told):
                if isinstance(event, Notice) and "no longer holds" in event.text:
                    told.set()

            with host.env.events.listening(listen):
                assert bench.command("ext", "revoke", folder, capability).returncode == 0
                await told.wait()
            assert held(host) == left


async def test_live_control_takes_effect_at_once_and_grants_are_stored(bench, tmp_path):
    folder = write(tmp_path / "greeter", extension_files())
    async with bench.host(folder, autonomy="autonomous") as host:
        await host.controls.grant("greeter", ["bus", "open"])
        await host.controls.grant("greeter", ["model"], lasting=False)
        await host.controls.revoke("greeter", ["open"])
        assert held(host) == ["bus", "model"]
        host.controls.disable("greeter")
        assert "greet" not in host.agent.tools()
        host.controls.enable("greeter")
        await host.extensions.named("greeter").restarted()
        assert (await call_tool(host, "greet")).text == "hello"
    async with bench.host(folder) as host:
        assert held(host) == ["bus"]


async def test_a_reload_settles_grants_again_and_a_failure_costs_only_its_extension(bench, tmp_path):
    first = write(tmp_path / "first", extension_files("first"))
    second = write(tmp_path / "second", extension_files("second"))
    async with bench.host(first, second, autonomy="autonomous") as host:
        await host.controls.grant("second", ["bus"])
        write(first, extension_files("first", "'greedy'", capabilities=["tools", "bus"]))
        write(second, extension_files("second", "'new'"))
        await host.loader.reload(False)
        assert (await call_tool(host, "second_greet")).text == "hello"
        await host.loader.reload(True)
        assert [(await call_tool(host, tool)).text for tool in ("greet", "second_greet")] == ["hello", "new"]
        assert held(host, "second") == []
    assert "first keeps its old code. first cannot start without bus" in bench.notices
    with pytest.raises(Refused):
        async with bench.host(first):
            pass


async def test_every_answer_about_a_grant_is_audited_and_none_reaches_code_that_was_not_shown(bench):
    written = bench.extension("late", "")

    async def change_the_code_and_agree(question):
        bench.extension("late", "changed = True")
        await host.loader.reload(fresh_code=True)
        return "always"

    async with bench.host(written, asker=ScriptedAsker("no", change_the_code_and_agree, "run")) as host:
        assert not await host.controls.ask_grant("late", Grants(["bus"]))
        with pytest.raises(UsageError, match="changed while the question was open"):
            await host.controls.ask_grant("late", Grants(["bus"]))
        assert not host.extensions.named("late").allows("bus")
        assert not GrantStore(host.paths).all()
        assert await host.controls.ask_grant("late", Grants(["bus"]))
        assert host.extensions.named("late").allows("bus")
    records = map(json.loads, host.paths.audit.read_text().splitlines())
    answers = [(each["decision"], each["rule"]) for each in records if each.get("subject") == "bus"]
    assert answers == [("deny", "question"), ("deny", "code changed"), ("allow", "question")]
