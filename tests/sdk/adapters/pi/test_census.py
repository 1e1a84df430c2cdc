"""The examples in Pi's npm package, on stockade and on Pi itself."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from census.pi_examples import examples
from support.host import Written
from support.model_server import call
from support.pi import installed_pi

ROOT = Path(__file__).parents[4]
# One run with all of them. A line names the example that decides the call's result.
SAME_RUN = {
    "hello": [call("hello", name="Ada")],
    "with-deps": [call("parse_duration", duration="90s"), call("parse_duration", duration="soon")],
    "dynamic-tools": [call("echo_session", message="hi")],
    "tic-tac-toe": [call("tic_tac_toe", action="move_down"), call("tic_tac_toe_see_board")],
    "truncated-tool": [call("rg", pattern="needle", path="a.txt"), call("rg", pattern="x", path="long.txt")],
    "tool-override": [call("read", path="a.txt", offset=2), call("read", path="secrets.json")],
    "bash-spawn-hook": [call("bash", command="echo hook=$PI_SPAWN_HOOK 2>&1")],
    "question": [call("question", question="Which?", options=[{"label": "Tea"}])],
    "questionnaire": [call("questionnaire", questions=[{"id": "a", "prompt": "Which?", "options": []}])],
    "structured-output": [
        [call("structured_output", headline="Fine", summary="", actionItems=[]), call("hello", name="Bo")]
    ],
}
GRANTS = {
    "truncated-tool": ["workspace:read"],
    "tool-override": ["workspace:read", "tools:rewrite"],
    "bash-spawn-hook": ["workspace:read", "tools:rewrite"],
}


@pytest.fixture(autouse=True)
def programs():
    for program in ("git", "rg"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


@pytest.mark.timeout(1200)
def test_the_census_gives_the_counts_in_the_manual(tmp_path):
    command = [sys.executable, "-m", "census", "pi", "--results", tmp_path / "rows"]
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    rows = [json.loads(line) for line in (tmp_path / "rows").read_text().splitlines()]

    assert [(row["name"], row["problem"]) for row in rows if row["problem"]] == []
    assert done.returncode == 0, done.stderr
    loaded, passed = (sum(row[key] for row in rows) for key in ("loaded", "passed"))
    assert (len(rows), loaded, passed >= 62) == (78, 78, True)
    manual = (ROOT / "docs/compatibility.md").read_text()
    assert f"| 78 | {loaded} | {passed} |" in manual


async def test_ten_examples_give_the_model_the_same_results_as_on_pi(bench, tmp_path):
    (bench.workspace / "a.txt").write_text("one\nneedle\nthree\n")
    (bench.workspace / "long.txt").write_text("x\n" * 900)
    sources, steps = await examples(), [step for steps in SAME_RUN.values() for step in steps]
    written = [
        Written(str(sources[name]), [f"{name}={each}" for each in GRANTS.get(name, ())]) for name in SAME_RUN
    ]

    with bench.model(*steps, "Done.") as ours:
        async with bench.host(*written, front_end="print", autonomy="autonomous") as host:
            # Its hook reads this from its home.
            (host.extensions.named("bash-spawn-hook").home / ".profile").touch()
            await host.agent.run("Go")

    home = tmp_path / "pi-home"
    (home / ".pi/agent").mkdir(parents=True)
    (home / ".profile").touch()
    with bench.model(*steps, "Done.") as theirs:
        scripted = {
            "baseUrl": theirs.env["OPENAI_API_BASE"],
            "apiKey": theirs.key,
            "api": "openai-completions",
        }
        providers = {"providers": {"scripted": {**scripted, "models": [{"id": "model"}]}}}
        (home / ".pi/agent/models.json").write_text(json.dumps(providers))
        command = ["node", await installed_pi() / "dist/cli.js", "--offline", "--model", "scripted/model"]
        command += [word for each in written for word in ("-e", each.source)]
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
        done = await anyio.run_process(
            [*command, "-p", "Go"], cwd=bench.workspace, env=env, stdin=subprocess.DEVNULL, check=False
        )
        assert done.returncode == 0, done.stderr

    def results(server):
        return [(turn.tool, turn.text) for turn in server.requests[-1].messages if turn.role == "tool"]

    assert len(results(theirs)) == 15
    # Of the one call that throws, stockade also tells the model that it failed. Pi's chat format does not.
    expected = results(theirs)
    expected[2] = ("parse_duration", f"Error:\n{expected[2][1]}")
    assert results(ours) == expected
