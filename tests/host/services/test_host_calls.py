import os
import re
from pathlib import Path

import anyio
import pytest

from stockade.base.errors import Refused
from stockade.extensions.extension import folder_for
from stockade.features import budget, desktop, file_turns
from stockade_protocol import pb
from support.host import ScriptedAsker, call_tool
from support.obedient import do, obedient, refusal, until

CLEAN_UPS = """
    def fail():
        raise RuntimeError("this one fails")
    for clean_up in (lambda: print("cleaned first"), fail, lambda: print("cleaned last")):
        ext.disposable(lambda: clean_up)
"""


async def test_an_extension_learns_of_its_host_and_keeps_its_own_config_storage_and_log(bench):
    bench.settings("[config.a]\ncolour = 'red'\n[config.b]\nprivate = 1")
    extension = obedient(bench, "a", "tasks", "settings:read:mcp_servers", code=CLEAN_UPS)
    async with bench.host(extension) as host:
        info, loaded = await do(host, "a", "await ctx.host.info()"), host.extensions.named("a")
        assert (info["workspace"], info["runner"]) == (str(bench.workspace), loaded.runner)
        assert "tasks" in info["capabilities"]
        assert not info["project_trusted"]
        assert await do(host, "a", "await ctx.host.open_projects()") == [str(bench.workspace)]
        assert await do(host, "a", "await ctx.host.mcp_servers()") == {}

        assert await do(host, "a", "await ctx.config.get()") == {"colour": "red"}
        change = "[await ctx.config.set('colour', {}), await ctx.config.get('colour')][1]"
        assert await do(host, "a", change.format("'blue'")) == "blue"
        assert await do(host, "a", change.format("None")) == "red"
        await do(host, "a", "[await ctx.storage.set(key, [key]) for key in ('k1', 'k2', 'other')]")
        await do(host, "a", "await ctx.storage.delete('k2')")
        await do(host, "a", "await ctx.log.write('careful', 'warning')")
    log = (folder_for(host.paths, loaded.source.id) / "log.txt").read_text()
    assert "[warning] careful" in log
    assert log.index("cleaned last") < log.index("cleaned first")
    assert "this one fails" in log
    async with bench.host(extension) as host:
        assert await do(host, "a", "[await ctx.storage.keys('k'), await ctx.storage.get('k1')]") == [
            ["k1"],
            ["k1"],
        ]


async def test_truncation_keeps_both_ends_and_cannot_fill_the_disk(bench, monkeypatch):
    monkeypatch.setattr(budget, "_SAVED_BYTES", 150_000)
    cut = "await ctx.host.truncate('\\n'.join(map(str, range(2000))), {})"
    async with bench.host(obedient(bench, "a")) as host:
        assert await do(host, "a", "await ctx.host.truncate('short')") == "short"
        assert await do(host, "a", cut.format("max_lines=5, suffix='[snip]'")) == "0\n1\n[snip]\n1998\n1999"
        assert len(await do(host, "a", cut.format("max_kb=1, save=False"))) <= 1024
        assert len(await do(host, "a", cut.format("max_tokens=100, save=False"))) <= 400
        assert not host.env.overflow.folder.exists()
        saved = re.search(r"read: (\S+)", await do(host, "a", cut.format("")))[1]
        assert (await call_tool(host, "read", path=saved, offset=1001, limit=1)).text.startswith("1000")
        for _ in range(4):
            assert "Cut here" in await do(host, "a", cut.format(""))
        assert len(list(host.env.overflow.folder.iterdir())) == 2


async def test_opening_always_asks_and_hands_the_desktop_only_a_copy_of_a_document(bench, monkeypatch):
    opened = bench.folder / "opened"
    for folder, script in ((bench.folder / "bin", 'echo "$1"'), (bench.workspace / "bin", "echo workspace")):
        folder.mkdir()
        for name in ("xdg-open", "open"):
            (folder / name).write_text(f"#!/bin/sh\n{script} >> {opened}\n")
            (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    (bench.workspace / "report.md").write_text("the report")
    (bench.workspace / ".env").write_text("KEY=decoy")
    (bench.workspace / "link.txt").symlink_to(".env")
    (bench.folder / "outside.txt").write_text("outside")

    def lines():
        return opened.read_text().splitlines() if opened.exists() else []

    asker = ScriptedAsker("no", "yes", "yes", "yes")
    async with bench.host(
        obedient(bench, "a", "open", "workspace:read"), asker=asker, autonomy="autonomous"
    ) as host:
        assert await do(host, "a", "await ctx.host.open_url('https://example.com/no')") is False
        assert await do(host, "a", "await ctx.host.open_url('https://example.com/?a=$(b)&c')") is True
        await until(lines)
        assert lines() == [asker.questions[1].subject] == ["https://example.com/?a=$(b)&c"]
        assert await do(host, "a", "await ctx.host.open_path('report.md')") is True
        await until(lambda: len(lines()) == 2)
        copy = Path(lines()[1])
        assert (copy.name, copy.read_text(), copy.stat().st_mode & 0o777) == (
            "report.md",
            "the report",
            0o400,
        )
        own = "path = os.path.expanduser('~/own.txt')\nopen(path, 'w').close()\n"
        own += "return await ctx.host.open_path(path)"
        assert await do(host, "a", own) is True

        assert "might run it" in await refusal(host, "a", "await ctx.host.open_path('bin/open')")
        assert "protected" in await refusal(host, "a", "await ctx.host.open_path('link.txt')")
        outside = await do(host, "a", "await ctx.host.open_path('../outside.txt')")
        assert outside["lacks"] == f"fs:read:{bench.folder}/outside.txt"
        assert "http or https" in await refusal(host, "a", "await ctx.host.open_url('file:///tmp/a.desktop')")
        assert len(asker.questions) == 4


@pytest.mark.parametrize(
    "url",
    [
        "vscode://x",
        "-h",
        "https://a.example@b.example",
        "https://a.example\\b",
        "https://\u0430.example",
        "http://a/\n",
    ],
)
def test_an_address_that_could_mislead_or_start_a_program_is_refused(url):
    with pytest.raises(Refused):
        desktop.check_url(url)


async def test_an_extension_reloads_the_code_that_it_has_and_ends_the_host(bench):
    code = "@ext.on('resources_discover')\ndef found(event):\n    seen.append(event.reason)"
    extension = obedient(bench, "a", "session:write", code=code)
    async with bench.host(extension) as host:
        Path(extension.source).write_text("raise SystemExit('changed code must not load')")
        assert await do(host, "a", "await ctx.host.reload() or seen") == ["startup"]
        await until(lambda: len(bench.seen(pb.ResourcesDiscoverEvent)) == 2)
        assert await do(host, "a", "seen") == ["reload"]
        assert not host.features.lifetime.shutdown_requested.is_set()
        await do(host, "a", "await ctx.host.shutdown()")
        await host.features.lifetime.shutdown_requested.wait()
        assert "a minute" in await refusal(host, "a", "[await ctx.host.reload() for _ in range(9)]")


async def test_the_bus_reaches_the_granted_subscribers_of_a_channel(bench):
    code = "@ext.on_bus('news')\nasync def news(message):\n    seen.append([message.sender, message.data])"
    async with bench.host(obedient(bench, "a", "bus", code=code), obedient(bench, "deaf", code=code)) as host:
        await do(host, "a", "[await ctx.bus.emit('other', 0), await ctx.bus.emit('news', {'n': 1})]")
        assert await do(host, "a", "seen") == [["a", {"n": 1}]]
        assert await do(host, "deaf", "seen") == []
        assert "at most" in await refusal(host, "a", "await ctx.bus.emit('news', 'x' * 2**21)")


GUARD = """
    @ext.on("tool_call")
    def guard(event):
        seen.append(event.caller)
        if event.input.get("path") == "blocked":
            return Block("not that one")
"""


async def test_an_extensions_tool_call_takes_the_models_way(bench):
    (bench.workspace / "f").write_text("content")
    async with bench.host(obedient(bench, "a", "tools:call", "session:write", code=GUARD)) as host:

        async def call(name, **arguments):
            return await do(host, "a", f"(await ctx.tools.call({name!r}, {arguments})).text")

        assert "content" in await call("read", path="f")
        assert await do(host, "a", "seen") == ["a"]
        assert "not that one" in await call("read", path="blocked")
        assert "--allow write" in await call("write", path="f", content="changed")
        assert "do not fit" in await call("read")

        await do(host, "a", "await ctx.tools.set_active(['ls', 'a_do'])")
        listed = await do(host, "a", "{t.spec.name: [t.extension, t.active] for t in await ctx.tools.list()}")
        assert (listed["a_do"], listed["ls"], listed["read"]) == (["a", True], ["", True], ["", False])
        assert "switched off" in await call("read", path="f")
        assert "Did you mean read?" in await refusal(host, "a", "await ctx.tools.set_active(['raed'])")
        assert (await do(host, "a", "await ctx.tools.lock_file('f')"))["lacks"] == "workspace:write"


async def test_a_locked_file_holds_back_the_built_in_write_until_the_turn_ends(bench, monkeypatch):
    file = bench.workspace / "f"
    extension = obedient(bench, "a", "workspace:write")
    async with bench.host(extension, allow=["write"], accept_unprotected_workspace=True) as host:

        async def write(text):
            assert not (await call_tool(host, "write", path="f", content=text)).is_error

        # With the context of an invocation that has ended, so that no invocation ends the turn.
        await do(host, "a", "seen.append(ctx)")
        turn = await do(host, "a", "await seen[0].tools.lock_file('f')")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(write, "one")
            await until(lambda: host.env.workspace.files.queues[file].statistics().tasks_waiting)
            assert not file.exists()
            await do(host, "a", f"await ctx.tools.unlock_file({turn!r})")
        assert file.read_text() == "one"

        monkeypatch.setattr(file_turns, "_MAX_SECONDS", 3600)
        await do(host, "a", "await ctx.tools.lock_file('f')")
        with anyio.fail_after(120):
            await write("after the invocation")
        assert "protected" in await refusal(host, "a", "await ctx.tools.lock_file('.env')")
        await do(host, "a", "await seen[0].tools.lock_file('held')")

        monkeypatch.setattr(file_turns, "_MAX_SECONDS", 0.05)
        await do(host, "a", "await seen[0].tools.lock_file('f')")
        await write("after the limit")
        assert "lost its turn" in bench.notices

        host.extensions.named("a").disable()
        with anyio.fail_after(120):
            assert not (await call_tool(host, "write", path="held", content="after the process")).is_error
