"""The command as a shell meets it."""

import importlib.util
import os
import subprocess
from pathlib import Path

import pytest

from stockade.boundary.audit.log import AuditLog
from stockade.config.paths import Paths
from support.host import STOCKADE
from support.model_server import call


def bash(script, **options):
    path = f"{Path(STOCKADE).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True, **options
    )


def test_bash_completes_sub_commands_and_choices():
    done = bash("""
        eval "$(stockade completion bash)"
        try() {
            COMP_WORDS=(stockade "$@") COMP_CWORD=$# COMPREPLY=()
            _stockade_completion stockade
            echo "${COMPREPLY[*]}"
        }
        try comp; try --mode r; try mcp --runner b
    """)
    assert done.stdout.splitlines() == ["completion", "rpc", "bwrap"], done.stderr


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_get_scripts_that_ask_for_their_own_format(bench, shell):
    assert f"_STOCKADE_COMPLETE={shell}_complete" in bench.command("completion", shell).stdout


def test_a_closed_pipe_ends_with_one_line(bench):
    AuditLog(Paths.locate().audit, lambda text: text).record("tool", "allow", actor="model", subject="read")
    reading, writing = os.pipe()
    os.close(reading)
    done = bench.command("audit", stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, "stockade: The reader closed the output before the end.\n")


def test_a_full_disk_ends_with_one_line():
    done = bash("stockade completion fish > /dev/full")
    assert done.returncode == 1
    assert done.stderr == "stockade: No space left on device. Free some space, and try again.\n"


def test_a_deleted_working_folder_ends_with_one_line(tmp_path):
    done = bash("mkdir gone; cd gone; rmdir ../gone; stockade -p hello < /dev/null", cwd=tmp_path)
    assert done.returncode == 1
    # Installed under a path with a space, the command starts through sh, which has a complaint of its own.
    ours = [line for line in done.stderr.splitlines() if not line.startswith("sh: ")]
    assert ours == ["stockade: The current folder no longer exists. Change to one that does."]


def test_help_loads_none_of_the_host(bench):
    imported = bench.command("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "stockade.frontends.cli" in imported
    assert not {"pydantic", "anyio", "stockade_runner"} & set(imported.split())


def test_checking_a_tools_arguments_does_not_load_the_slow_grammar_of_addresses(bench):
    assert importlib.util.find_spec("rfc3987_syntax"), "the control: it is there to be loaded"
    with bench.model(call("ls"), "Done.") as model:
        done = bench.command("-p", "Go", "--model", model.model, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "jsonschema" in done.stderr.split()
    assert "lark" not in done.stderr.split()
