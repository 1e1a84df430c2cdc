import json
import os
import re
from pathlib import Path

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.content import text_of, to_json
from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.styling import styled
from stockade.base.text import inert
from stockade.features import flags
from stockade.features.commands import ShellResult
from stockade.features.commands.shortcuts import normalised
from stockade_protocol import pb
from support.host import ScriptedAsker
from support.model_server import Hang, call
from support.obedient import do, obedient, until

COMMANDS = """
    @ext.command("greet", arguments=[types.CommandArgument("who", required=True, options=["ann", "bob"])])
    def greet(command):
        seen.append(command.words)

    @ext.command("model", complete=lambda command: [command.arguments + "-done\\x1b[2J"])
    def model(command):
        raise RuntimeError("it broke")

    @ext.shortcut("Alt+Ctrl+P", description="Plan")
    def plan():
        seen.append("pressed")

    @ext.shortcut("ctrl+c")
    def grab():
        seen.append("grabbed")

    @ext.renderer(custom_type="card")
    def card(render):
        return [f"\\x1b[1m{render.width}\\x1b]0;title\\x07 {render.entry.custom.data}"]

    @ext.renderer(tool="a_do")
    def own(render, ctx):
        return [f"{ctx.name} {render.input}"]

    @ext.renderer(tool="read")
    def read(render, ctx):
        return [f"{ctx.name} {render.result.text}"]
"""


async def test_extensions_add_commands_shortcuts_and_renderers_but_take_nothing_from_others(bench):
    header = (
        "# /// script\n# [tool.stockade]\n# name = 'a'\n# capabilities = ['tools', 'commands', 'ui']\n# ///\n"
    )
    a, b = obedient(bench, "a", code=COMMANDS), obedient(bench, "b", code=COMMANDS)
    Path(a.source).write_text(header + Path(a.source).read_text())
    async with bench.host(a, b) as host:
        commands, agent = host.features.commands, host.agent
        owners = {info.spec.name: info.extension for info in commands.list()}
        assert owners.items() >= {"model": "", "a_model": "a", "greet": "a", "b_greet": "b"}.items()
        assert await commands.enter(agent, '/greet "Ann Lee" don\'t') is None
        await commands.run_for("b", agent, "greet", "bob")
        with pytest.raises(UsageError, match="/greet <who>"):
            await commands.enter(agent, "/greet")
        with pytest.raises(UsageError, match="Did you mean /greet"):
            await commands.enter(agent, "/gret x")
        with pytest.raises(StockadeError, match=r"extension a failed.*it broke"):
            await commands.enter(agent, "/a_model")
        for name in ("autonomy", "b_greet"):
            with pytest.raises(Refused, match="only the user"):
                await commands.run_for("a", agent, name, "autonomous")

        async def complete(text):
            return [each.value for each in await commands.complete(agent, text)]

        assert await complete("/gre") == ["/greet", "/b_greet"]
        assert await complete("/greet a") == ["/greet ann"]
        assert await complete("/a_model so") == [r"/a_model so-done\x1b[2J"]
        assert await complete("/thinking hi") == ["/thinking high", "/thinking xhigh"]
        assert await complete("plain") == []

        assert [(each.key, each.extension) for each in commands.shortcuts.list()] == [("ctrl+alt+p", "a")]
        assert "a has that key already" in bench.notices
        assert "reserved" in bench.notices
        assert await commands.shortcuts.invoke(agent, "ctrl+alt+p")
        assert not await commands.shortcuts.invoke(agent, "ctrl+c")
        assert await do(host, "a", "seen") == [["Ann Lee", "don't"], "pressed"]
        assert await do(host, "b", "seen") == [["bob"]]

        draw, card = commands.renderers, pb.CustomEntry(custom_type="card", data=to_json(7))
        assert await draw.entry(agent, pb.Entry(custom=card, extension="b"), width=80) == (
            "\x1b[1m80 7\x1b[0m",
        )
        assert await draw.entry(agent, pb.Entry(custom=card, extension="other"), width=80) is None
        assert await draw.tool(agent, "a_do", to_json(1), width=80) == ("a 1",)
        result = pb.ToolResult(content=[pb.Content(text="private")])
        assert await draw.tool(agent, "read", to_json({}), result, width=80) == ("b private",)
        assert await draw.tool(agent, "read", to_json({}), width=80) is None
        assert "b: its renderer failed" in bench.notices

        await commands.enter(agent, "/help")
        assert "/greet <who>" in bench.notices
        Path(b.source).write_text(Path(b.source).read_text().replace('"greet"', '"wave"'))
        await commands.enter(agent, "/reload")
        assert "wave" in [info.spec.name for info in commands.list()]


HOOKS = """
    @ext.command
    def echo(command):
        seen.append(command.arguments)

    @ext.on("command")
    def command(event):
        if event.arguments in ("stop", "high"):
            return Block("no")
        return types.CommandChange(arguments=event.arguments + "+{0}")

    @ext.on("user_bash")
    def user_bash(event):
        seen.append(event.command)
        if "blocked" in event.command:
            return Block("not here")
        if "remote" in event.command:
            return types.UserBashChange(output="from {0}", exit_status=3)
"""


async def test_hooks_change_commands_in_turn_and_the_first_answers_a_shell_command(bench):
    grants = {"reader": (), "b": ["session:write"], "c": ["session:write"]}
    async with bench.host(
        *(obedient(bench, name, *held, code=HOOKS.format(name)) for name, held in grants.items())
    ) as host:
        commands, agent = host.features.commands, host.agent
        await commands.enter(agent, "/echo x")
        assert await do(host, "reader", "seen") == ["x+b+c"]
        with pytest.raises(Refused, match="b blocked /echo"):
            await commands.enter(agent, "/echo stop")
        for level in ("high", "low"):
            await commands.enter(agent, f"/thinking {level}")
            assert agent.selection.thinking == level

        assert await commands.enter(agent, "!touch remote") == ShellResult("from b", 3, "b")
        assert agent.session.messages[-1].extension == "b"
        with pytest.raises(Refused, match="b blocked the command"):
            await commands.enter(agent, "!touch blocked")
        await commands.enter(agent, "!touch ran")
        assert os.listdir(bench.workspace) == ["ran"]
        assert await do(host, "c", "seen") == ["touch ran"]
        assert "its user_bash hook failed: reader lacks the capability session:write" in bench.notices


async def test_a_shell_command_runs_as_the_user_and_joins_the_conversation_unless_private(bench, monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/sh")
    (bench.folder / "outside").write_text("reachable")
    held = Hang(call("ls"))
    with bench.model(held, "done", "again") as server:
        async with bench.host() as host:
            commands, agent = host.features.commands, host.agent
            result = await commands.enter(agent, "!cat ../outside; echo $OPENAI_API_KEY >&2; exit 2")
            assert (result.output[:9], result.status) == ("reachable", 2)
            assert "unconfined" in bench.notices
            assert server.key not in result.output + str(bench.events)
            assert "Exit status: 2" in text_of(agent.session.messages[0].content)

            prompt = await commands.enter(agent, "/usr/bin is a path")
            await anyio.to_thread.run_sync(held.wait)
            environment = (await commands.enter(agent, "!!env")).output
            assert "SHELL=" in environment
            assert "LITELLM_" not in environment
            assert "GRPC_VERBOSITY" not in environment
            assert "GRPC_ENABLE_FORK_SUPPORT" not in environment
            await commands.enter(agent, "!echo meanwhile")
            held.release()
            await prompt.done.wait()
            await (await commands.enter(agent, "!touch typed-by-extension", literal=True)).done.wait()
            assert "meanwhile" in server.requests[-1].text
            assert "SHELL=" not in server.requests[-1].text
            assert not os.listdir(bench.workspace)

            async with anyio.create_task_group() as tasks:
                tasks.start_soon(commands.enter, agent, "!echo started $$; exec sleep 600")
                await until(
                    lambda: any("started" in each.text for each in bench.seen(pb.ToolExecutionUpdateEvent))
                )
                assert commands.interrupt()
            *_, started, ending = text_of(agent.session.messages[-1].content).splitlines()
            assert ending == "It was interrupted."
            with pytest.raises(ProcessLookupError):
                os.kill(int(started.split()[1]), 0)
            await commands.enter(agent, f"!echo {server.key}")
            await commands.enter(agent, "!!env")
        async with bench.host() as host:
            history = host.features.commands.history.recent()
            assert (len(history), history[-2]) == (5, "/usr/bin is a path")
            assert server.key not in str(history)


async def test_the_hosts_commands_choose_by_name_or_with_a_picker(bench):
    asker = ScriptedAsker("guided", None)
    with bench.model():
        async with bench.host(asker=asker) as host:
            commands, agent = host.features.commands, host.agent
            await commands.enter(agent, "/autonomy")
            await commands.enter(agent, "/model")
            assert (host.agent.autonomy, agent.selection.model) == ("guided", "openai/gpt-4.1")
            assert {(each.kind, each.extension) for each in asker.questions} == {("select", None)}
            assert "openai/gpt-4o" in [choice.id for choice in asker.questions[1].choices]
            await commands.enter(agent, "/model openai/gpt-4o")
            for bad in ("/model nobody/x", "/autonomy wild", "/mode none", "/profile none", "/thinking hard"):
                with pytest.raises(UsageError):
                    await commands.enter(agent, bad)
            assert agent.selection.model == "openai/gpt-4o"


FLAGS = """
    names = [ext.flag("plan"), ext.flag("quiet"), ext.flag("depth", default="1")]
    names.append(ext.flag("model", default="own"))

    @ext.command
    async def show(command, ctx):
        await ctx.ui.notify(json.dumps([await ctx.host.flag(name) for name in names]))
"""


def test_flags_reach_their_extension_and_cannot_shadow_the_hosts(bench):
    extension = bench.extension("a", FLAGS)
    done = bench.command(extension, "--plan", "--depth", "3", "--model", "openai/x", "-p", "/show")
    assert done.returncode == 0
    assert f"[a] {json.dumps([True, False, '3', 'own'])}" in done.stderr
    slip = bench.command("--autonmy", "manual", "-p", "!touch ran")
    assert (slip.returncode, os.listdir(bench.workspace)) == (2, [])
    assert "Did you mean --autonomy?" in slip.stderr


@pytest.mark.parametrize(("prompt", "piped"), [("!touch ran", ""), ("", "!touch ran")])
def test_neither_the_prompt_option_nor_piped_input_runs_a_shell_command(bench, prompt, piped):
    with bench.model("fine") as server:
        assert bench.command("--model", server.model, "-p", prompt, input=piped).stdout == "fine\n"
    assert (server.requests[0].prompt, os.listdir(bench.workspace)) == ("!touch ran", [])


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["--depth"], "needs a value"),
        (["--depth", "--plan"], "needs a value"),
        (["--plan=no"], "takes no value"),
        (["--plan", "fix it"], "after -p"),
        (["--pln"], "Did you mean --plan"),
    ],
)
def test_a_misused_flag_is_a_usage_error(words, problem):
    known = {"--plan": False, "--depth": True}
    assert flags.parse(["--depth=--a=b"], known) == {"--depth": "--a=b"}
    with pytest.raises(UsageError, match=problem):
        flags.parse(words, known)


@pytest.mark.parametrize(
    "key", ["y", "shift+a", "up", "Esc", "Control+C", "alt+enter", "ctrl+m", "hyper+p", "", "ctrl+"]
)
def test_keys_for_typing_and_interrupting_cannot_be_bound(key):
    with pytest.raises(ValueError, match="key"):
        normalised(key)


PIECES = [
    "\x1b",
    "[",
    "]",
    "m",
    "8",
    "38",
    "5",
    "2",
    ";",
    "J",
    "\x07",
    "\x9b",
    "\n",
    "\r",
    "\u202e",
    "a",
    "\x1b[",
    "\x1b[1m",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_only_text_styling_survives_in_a_line(line):
    safe = styled(line)
    rest = re.sub(r"\x1b\[[0-9;]+m", "", safe)
    assert inert(rest) == rest
    assert "\n" not in rest
    assert styled(safe) == safe


def test_colours_are_kept_and_concealing_is_not():
    assert styled("\x1b[38;5;8;8;1mx\x1b[48;2;5;8;0my") == "\x1b[38;5;8;1mx\x1b[48;2;5;8;0my\x1b[0m"


def test_the_prompt_option_runs_no_built_in_command(bench):
    with bench.model() as server:
        refused = bench.command("--model", server.model, "-p", "/commit\nall of it")
    assert (refused.returncode, server.requests) == (2, [])
    assert "does not run built-in commands such as /commit" in refused.stderr
