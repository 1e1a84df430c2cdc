"""Each key of a policy, in the installed command."""

import json
import os
import shlex
import shutil
import subprocess

import pytest

from support.host import STOCKADE
from support.model_server import call
from support.policy import Key
from support.registries import extension_files, write

TOUCH = json.dumps({"command": "touch made"})


@pytest.fixture
def greeter(tmp_path):
    write(tmp_path / "greeter", extension_files(capabilities=["tools", "env:COLOUR"]))
    return tmp_path / "greeter"


@pytest.fixture
def under(bench, policy):
    def run(text, *words):
        return bench.command(*words, env={"STOCKADE_POLICY": str(policy.write_extra(text))})

    return run


@pytest.fixture
def touch(under, greeter):
    """One command that every key can refuse."""

    def run(text):
        flags = ("--grant=env:COLOUR", "--runner=landlock", "--accept-unprotected-workspace")
        return under(text.replace("FOLDER", str(greeter)), "call", greeter, "bash", TOUCH, *flags)

    return run


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("deny = ['env:*']", "cannot start without env:COLOUR"),
        ("runners = ['bwrap']", "does not allow the landlock runner"),
        ("sources = ['npm:@acme/*']", "does not allow the source"),
        ("banned = ['FOLDER']", "bans"),
        (f"required = [{{ source = 'FOLDER', hash = 'sha256:{'0' * 64}' }}]", "pins"),
        ("allow_unprotected_workspace = false", "does not accept that"),
        ("approval.tools.bash = 'never'", "does not allow the tool bash"),
        ("approval.tools.bash = 'ask'", "No --allow overrides that"),
        ("approval.bash_deny = ['touch*']", "denies commands that match 'touch*'"),
    ],
)
def test_each_key_refuses_what_the_flags_ask_for(bench, touch, text, said):
    done = touch(text)
    assert (done.returncode, said in done.stderr) == (3, True), done.stderr
    assert not (bench.workspace / "made").exists()


def test_the_same_command_runs_under_the_same_keys_once_it_is_signed_as_documented(
    bench, touch, greeter, tmp_path
):
    key = Key(tmp_path / "key")
    text = f"""
        deny = ['net:*']
        runners = ['landlock']
        sources = ['FOLDER']
        banned = ['npm:*']
        required = ['FOLDER']
        signers = ['{key.public}']
        approval = {{ tools = {{ write = 'never' }}, bash_deny = ['rm*'] }}
    """
    done = touch(text)
    assert (done.returncode, "it is not signed" in done.stderr) == (3, True), done.stderr
    sign = f"{shlex.quote(STOCKADE)} policy hash . | ssh-keygen -Y sign -n stockade -f ../key > stockade.sig"
    subprocess.run(sign, shell=True, cwd=greeter, check=True)
    done = touch(text)
    assert done.returncode == 0, done.stderr
    assert (bench.workspace / "made").exists()


def test_models_endpoints_autonomy_and_limits_hold_in_a_run(bench, under):
    def refused(request):
        assert "needs approval" in request.result.text
        return call("bash", command="sleep 60")

    def stopped(request):
        assert "0.2 s" in request.result.text
        return "Done."

    with bench.model(call("write", path="made", content=""), refused, stopped) as server:
        flags = ("--autonomy=autonomous", "--allow=bash", "--accept-unprotected-workspace")
        words = ("--model", server.model, *flags, "-p", "Go")
        for text in ("models = ['anthropic/*']", f"endpoints = ['{server.url}/team']"):
            done = under(text, *words)
            assert (done.returncode, "team's policy" in done.stderr, server.requests) == (3, True, [])
        text = f"models = ['openai/*']\nendpoints = ['{server.url}']\nmax_autonomy = 'manual'\n"
        done = under(text + "limits.tool_seconds = 0.2", *words)
        assert done.stdout == "Done.\n", done.stderr
    assert not (bench.workspace / "made").exists()


@pytest.mark.parametrize("words", ["-p hello", "call . ls", "ext install .", "doctor", "demo"])
def test_an_unknown_key_stops_every_command_that_starts_anything(under, words):
    done = under("denny = []", *words.split())
    assert (done.returncode, "unknown key denny" in done.stderr) == (2, True), done.stderr


def test_doctor_shows_the_runners_that_are_forbidden(under):
    shown = json.loads(under("runners = ['landlock']", "doctor", "--json").stdout)
    assert (shown["chosen"], shown["forbidden"]) == ("landlock", ["bwrap", "docker", "kubernetes"])


def test_the_machines_file_is_read_from_etc_whatever_the_variables_say(bench, policy, greeter):
    if not shutil.which("bwrap"):
        pytest.skip("bwrap is not installed")
    policy.machine("sources = []")
    etc = ["--tmpfs", "/etc", "--ro-bind", policy.folder, "/etc/stockade"]
    done = subprocess.run(
        ["bwrap", "--dev-bind", "/", "/", *etc, STOCKADE, "call", greeter, "greet"],
        env=os.environ | {"STOCKADE_POLICY": str(policy.write_extra("sources = ['*']"))},
        cwd=bench.workspace,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3, done.stderr
    assert "(/etc/stockade/policy.toml) does not allow the source" in done.stderr
