"""The installed command, through each client, in a real repository."""

import json
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from stockade.config.paths import bundled
from support.model_server import Cut, Hang, Reply, Status, call

README = Path(__file__).parents[2] / "README.md"
EXTENSION = '''\
from stockade_sdk import Block, Extension

ext = Extension()

@ext.tool
def word_count(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())

@ext.on("tool_call")
async def no_force_push(event, ctx):
    if event.tool_name == "bash" and "push --force" in event.input["command"]:
        return Block("no force pushes")
'''


@pytest.fixture
def repository(bench):
    root = bench.workspace
    (root / "ext").mkdir()
    (root / "ext/stockade.toml").write_text('name = "words"\nruntime = "python"\nentry = "main.py"\n')
    (root / "ext/main.py").write_text(EXTENSION)
    (root / "sums.py").write_text("def add(a, b):\n    return a - b\n")
    (root / "test_sums.py").write_text("from sums import add\n\ndef test_add():\n    assert add(2, 3) == 5\n")
    # The project borrows this environment's pytest, and a sandbox cannot see the checkout behind our plugin.
    (root / "pytest.ini").write_text("[pytest]\naddopts = -p no:stockade\n")
    (root / "AGENTS.md").write_text("Prefer small changes.\n")
    (root / ".env").write_text("PASSWORD=decoy-in-the-workspace\n")
    subprocess.run(["git", "init", "-q", root], check=True)
    return root


def passes(repository):
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--import-mode=prepend"]
    return subprocess.run(command, cwd=repository, capture_output=True).returncode == 0


def fixing_steps():
    def look(request):
        assert "Prefer small changes." in request.system
        return Reply(
            "Looking.", [call("bash", command="pytest -q"), call("read", path="@sums.py")], "Where is it?"
        )

    def probe(request):
        test, source = request.results
        assert test.is_error
        assert "1 failed" in test.text
        assert "return a - b" in source.text
        return [
            call("word_count", text="one two three"),
            call("bash", command="git push --force"),
            call("bash", command="touch made"),
            call("read", path=".env"),
        ]

    def fix(request):
        count, push, touch, secret = request.results
        assert count.text == "3"
        assert "no force pushes" in push.text
        assert "--allow" in touch.text
        assert "PASSWORD=stockade-placeholder" in secret.text
        assert "decoy-in-the-workspace" not in request.text
        return call("edit", path="sums.py", edits=[{"oldText": "a - b", "newText": "b + a + 0"}])

    def test_again(request):
        assert not request.result.is_error
        return call("bash", command="pytest -q")

    def answer(request):
        assert "1 passed" in request.result.text
        return "Fixed add."

    return look, probe, fix, test_again, answer


@pytest.mark.parametrize(
    ("wire", "extra"),
    [
        *((wire, []) for wire in ("openai", "responses", "anthropic", "gemini")),
        ("openai", ["--runner=landlock", "--accept-unprotected-workspace"]),
    ],
)
def test_the_readme_command_fixes_a_failing_test(bench, repository, monkeypatch, wire, extra):
    [line] = re.findall(r'^stockade -e \./ext .*"fix the failing test"$', README.read_text(), re.MULTILINE)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=":")
    assert not passes(repository)
    with bench.model(*fixing_steps(), wire=wire) as server:
        bench.settings(f'model = "{server.model}"')
        done = bench.command(*shlex.split(line)[1:], *extra)
    assert (done.returncode, done.stdout) == (0, "Fixed add.\n"), done.stderr
    assert "tokens in" in done.stderr
    assert passes(repository)
    assert not (repository / "made").exists()

    records = [json.loads(line) for line in (bench.home / "audit.jsonl").read_text().splitlines()]
    decisions = [
        (each["subject"], each["decision"], each["rule"]) for each in records if each["action"] == "tool"
    ]
    assert ("bash", "deny", "extension words") in decisions
    assert ("edit", "allow", "--allow edit") in decisions
    assert bench.command("audit", "verify").returncode == 0


def test_json_mode_takes_piped_input_and_prints_only_events(bench):
    def answer(request):
        assert request.prompt == "Sum up\n\nnaïve\nlog\n"
        return call("ls")

    with bench.model(Status(429, retry_after=0), answer, "\x1b[2Jdone") as server:
        done = bench.command(
            "--model", server.model, "-p", "Sum up", "--mode", "json", input="\ufeffnaïve\r\nlog\r\n"
        )
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert {"agent_start", "tool_execution_end", "message_update", "agent_end"} <= {
        each["type"] for each in events
    }
    [result] = [each for each in events if each["type"] == "result"]
    assert result["text"] == "\x1b[2Jdone"
    assert result["usage"]["cost"]["total"] > 0
    assert events[0]["type"] == "session"
    assert [each["success"] for each in events if each["type"] == "auto_retry_end"] == [True]
    assert "\x1b" not in done.stdout


def test_ctrl_c_in_a_tool_or_a_reply_leaves_a_session_to_continue(bench):
    hang = Hang("Half an answer", midway=True)

    def after_the_tool(request):
        assert any("interrupted" in turn.text for turn in request.messages)
        return hang

    def after_the_reply(request):
        assert all(prompt in request.text for prompt in ("first", "second", "third"))
        return "\x1b[31mBack."

    with bench.model(call("bash", command="sleep 200"), after_the_tool, after_the_reply) as server:
        model = ("--model", server.model, "--allow", "bash", "--accept-unprotected-workspace")
        with bench.popen(*model, "-p", "first") as process:
            assert "sleep 200" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            session = re.search(r"--session (\w+)", process.stderr.read())[1]
        assert process.returncode == 130
        with bench.popen(*model, "-c", "-p", "second") as process:
            hang.wait()
            process.send_signal(signal.SIGINT)
            process.communicate()
        assert process.returncode == 130
        done = bench.command(*model, "--session", session, "-p", "third")
    assert (done.returncode, done.stdout) == (0, "\\x1b[31mBack.\n")


async def test_a_stream_cut_short_fails_the_run_and_the_session_loses_nothing(bench):
    bench.settings("[limits]\nmodel_retries = 0")
    with bench.model(Cut("The answer is"), "Whole.") as server:
        async with bench.host() as host:
            assert (await host.agent.run("the question")).error
        async with bench.host(continue_last=True) as host:
            assert (await host.agent.run("again")).text == "Whole."
    assert "the question" in server.requests[-1].text


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["-p", "hi"], 2, "No model is set"),
        (["-p", "hi", "--model", "anthropic/claude-sonnet-4-5"], 2, "ANTHROPIC_API_KEY"),
        (["-p", " "], 2, "The prompt is empty"),
        (["-p", "hi", "--session", "nope"], 2, "no session 'nope'"),
        (["-p", "hi", "--allow", "edti"], 2, "Did you mean edit?"),
        (["-p", "hi", "-e", "nowhere"], 2, "no extension at"),
        (["-p", "hi", "-e", str(bundled("extensions") / "outline")], 3, "stockade ext grant"),
        ([], 2, "-p"),
    ],
)
def test_bad_input_names_the_cause_and_the_fix(bench, arguments, status, said):
    done = bench.command(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert said in done.stderr


def test_a_broken_settings_file_or_manifest_is_named_with_its_line_or_key(bench, repository):
    (repository / "ext/stockade.toml").write_text('name = "words"\nruntime = "python"\nentyr = "main.py"\n')
    manifest = bench.command("-e", "ext", "-p", "hi")
    assert manifest.returncode == 2
    assert re.search(r"stockade\.toml.*entyr.*entry", manifest.stderr)
    bench.settings('thinking = "low"\nmodel = openai\n')
    settings = bench.command("-p", "hi")
    assert settings.returncode == 2
    assert re.search(r"settings\.toml.*line 2", settings.stderr)


def test_an_extension_that_fails_to_import_shows_its_own_traceback(bench):
    done = bench.command(bench.extension("broken", "print('\\x1b[2J')\nimport no_such_module"), "-p", "hi")
    assert done.returncode == 1
    assert "broken could not start" in done.stderr
    assert "| ModuleNotFoundError: No module named 'no_such_module'" in done.stderr
    assert "\x1b" not in done.stderr


def test_call_runs_one_tool_and_its_status_says_how_that_went(bench):
    code = '''
        @ext.tool
        async def read(key: str, ctx: Context) -> str:
            """Show a setting."""
            if key == "fail":
                raise RuntimeError("as asked")
            return await ctx.settings.get(key)
    '''
    source = bench.extension("own", code).source

    def outcome(*arguments):
        done = bench.command("call", source, *arguments)
        return done.returncode, done.stdout + done.stderr

    assert outcome("read", '{"key": "thinking"}', "--grant", "settings:read:thinking") == (0, "default\n")
    for arguments, status, said in [
        (("read", '{"key": "thinking"}'), 3, "own lacks the capability settings:read:thinking"),
        (("read", '{"key": "fail"}'), 1, "as asked"),
        (("read", '{"key": 1}'), 2, "key: 1 is not of type 'string'"),
        (("read", "{key"), 2, "not JSON"),
        (("own_raed",), 2, "Did you mean own_read?"),
    ]:
        got, text = outcome(*arguments)
        assert (got, said in text) == (status, True), text
