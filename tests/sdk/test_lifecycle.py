import asyncio
import os
import subprocess
import sys

import pytest

from stockade_protocol import pb
from stockade_sdk import Extension
from support.wire_host import PRELUDE, as_json, text, wire_host


def start(entry):
    command = [sys.executable, "-m", "stockade_sdk", entry]
    env = {**os.environ, "STOCKADE_SOCKET": str(entry.parent / "absent")}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_a_failed_import_shows_the_extensions_own_frames_alone(tmp_path):
    (tmp_path / "main.py").write_text("import hooks\n")
    (tmp_path / "hooks.py").write_text(PRELUDE + "ext.on('tool_cal')\n")
    done = start(tmp_path / "main.py")
    frames = [line.split('"')[1] for line in done.stderr.splitlines() if line.startswith("  File")]
    assert (done.returncode, frames) == (1, [str(tmp_path / "main.py"), str(tmp_path / "hooks.py")])
    assert done.stderr.endswith("There is no event 'tool_cal'. Did you mean 'tool_call'?\n")


@pytest.mark.parametrize(
    ("source", "message"),
    [("", "must have one `ext = Extension()`"), (PRELUDE, "connection to the host ended")],
)
def test_no_extension_or_no_host_is_one_clear_line(tmp_path, source, message):
    (tmp_path / "main.py").write_text(source)
    done = start(tmp_path / "main.py")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda ext: ext.on(print), "Name the event"),
        (lambda ext: ext.on("turn_end", tools=["bash"]), "names no tool"),
        (lambda ext: ext.on("tool_call", tools="bash"), "expected a list"),
        (lambda ext: ext.on("tool_call")(lambda a, b, c: None), r"must take \(event, ctx\)"),
        (lambda ext: ext.tool("name"), "by keyword"),
        (lambda ext: ext.tool(lambda *words: None), r"\*words has no name"),
        (lambda ext: ext.tool(lambda: (yield)), "not yield"),
        (lambda ext: ext.tool(lambda: None, sequental=True), "Did you mean 'sequential'"),
        (lambda ext: [ext.flag("a"), ext.flag("a")], "registered twice"),
        (lambda ext: ext.mode("plan"), "expected Mode"),
        (lambda ext: ext.disposable(asyncio.sleep), "cannot be async"),
    ],
)
def test_a_mistake_fails_where_it_is_made(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(Extension())


async def test_an_entry_may_have_a_bom_crlf_an_odd_path_and_a_standard_modules_name(tmp_path):
    entry = tmp_path / "mes données" / "secrets.py"
    entry.parent.mkdir()
    source = f"{PRELUDE}import secrets\next.tool(lambda: secrets.token_hex(0) + 'é', name='t')\n"
    entry.write_text(source, encoding="utf-8-sig", newline="\r\n")
    async with wire_host(entry) as host:
        assert text(await host.tool("t")) == "é"


async def test_plain_signatures_do_not_import_pydantic():
    source = """
        @ext.tool
        def loaded(words: list[str], limit: int | None = None):
            return [name for name in sys.modules if name.startswith("pydantic")]
    """
    async with wire_host(source) as host:
        assert text(await host.tool("loaded", words=[])) == "[]"


@pytest.mark.parametrize("end", [lambda host: host.send(shutdown=pb.Empty()), lambda host: host.hang_up()])
async def test_clean_ups_run_last_first_past_errors_and_a_stuck_thread(end):
    source = """
        async def last():
            print("async clean-up")

        ext.disposable(lambda: last)
        ext.disposable(lambda: lambda: 1 / 0)
        ext.disposable(lambda: print("set-up") or (lambda: print("plain clean-up")))

        @ext.tool
        def stuck(ctx):
            ctx.progress("stuck")
            threading.Event().wait()
    """
    async with wire_host(source) as host:
        host.tool("stuck")
        await host.progress.get()
        end(host)
        assert await host.process.wait() == 0
        assert [
            line for line in host.log.read_text().splitlines() if not line.startswith((" ", "Trace"))
        ] == [
            "set-up",
            "plain clean-up",
            "ZeroDivisionError: division by zero",
            "async clean-up",
        ]


async def test_each_kind_of_contribution_is_registered_and_answers():
    source = '''
        @ext.command(complete=lambda command: [command.arguments + "ing", types.Completion("prod")])
        async def deploy_to(command, ctx):
            """Deploy."""
            await ctx.log.write(command.words[0])

        @ext.shortcut("ctrl+d")
        async def pressed(ctx):
            await ctx.log.write("pressed")

        @ext.on_bus("builds")
        async def built(message, ctx):
            await ctx.log.write(message.data["status"])

        @ext.renderer(tool="bash")
        def draw(render):
            return f"$ {render.input['command']}\\n{render.result}"

        ext.flag("target", default="staging")
        ext.mode(types.Mode("plan", behaviour=types.Behaviour(never=["write"])))
        ext.profile(types.Profile("reviewer", subagent=True))
    '''
    async with wire_host(source) as host:
        command = host.find("command", name="deploy-to", description="Deploy.", completes=True)
        completed = await host.invoke(command, completion={"arguments": "stag"})
        assert [item.value for item in completed.completion.items] == ["staging", "prod"]
        await host.invoke(command, command={"words": ["prod"]})
        await host.invoke(host.find("shortcut", key="ctrl+d"), shortcut={})
        await host.invoke(host.find("bus", channel="builds"), bus={"data": as_json({"status": "green"})})
        assert [request.message for _, request, _ in host.calls] == ["prod", "pressed", "green"]
        drawn = await host.invoke(
            host.find("renderer", tool_name="bash"), render={"input": as_json({"command": "ls"})}
        )
        assert drawn.render.lines == ["$ ls", "None"]
        assert host.find("flag", name="target", takes_value=True).flag.default_value.text == '"staging"'
        assert host.find("mode", name="plan").mode.behaviour.never == ["write"]
        assert host.find("profile", name="reviewer").profile.subagent
