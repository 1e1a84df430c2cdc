"""Promise 8: the host is killed at random points of a run, 51 times over the three runners."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest

from stockade.boundary.audit.log import verify
from stockade.frontends import json_shapes
from stockade.sessions.database import Database
from stockade.sessions.store import SessionStore
from support import docker, forking_host
from support.forking_host import stalled
from support.model_server import call

KILLS = int(os.environ.get("SOAK_KILLS", 5))
TEXT = "a line\n" * 2000
SPAWNER = """
import subprocess

@ext.tool
def spawn() -> str:
    "Leaves a detached process."
    subprocess.run(["sh", "-c", "setsid sleep 300 >/dev/null 2>&1 &"])
    return "left"

@ext.on("tool_call")
def guard(event, ctx):
    pass
"""
NEXT = {
    "": call("spawn"),
    "spawn": call("write", path="note.txt", content=TEXT),
    "write": call("bash", command="setsid sleep 300 >/dev/null 2>&1 & touch made.txt"),
    "bash": "Done.",
}


def model(request):
    last = request.messages[-1]
    return NEXT[last.tool if last.role == "tool" else ""]


@pytest.fixture(scope="module")
def forker():
    command = [sys.executable, "-P", forking_host.__file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.kill()


def stored(bench):
    with closing(Database(bench.home / "stockade.db")) as database:
        session = SessionStore(database, bench.workspace).latest()
        entries = (entry for entry in session.entries.values() if entry.HasField("message"))
        return [json_shapes.message(entry.message, entry.created) for entry in entries]


def gist(message):
    return message["role"], message["content"]


def containers_gone(pid):
    def any_left():
        owners = (
            each["Labels"].get("stockade.owner", "") for each in docker.containers(os.environ["DOCKER_HOST"])
        )
        return any(owner.endswith(f":{pid}") for owner in owners)

    deadline = time.monotonic() + 60
    while any_left():
        assert time.monotonic() < deadline, "a container was left"
        time.sleep(0.05)
    return time.monotonic(), stalled()


def test_a_killed_host_leaves_nothing_and_loses_nothing(runner, bench, forker):
    if runner == "docker":
        docker.hand_over(bench.workspace)
    extension, errors = bench.extension("spawner", SPAWNER), bench.folder / "errors"
    arguments = ["-c", "-p", "Go", "--mode=json", f"--runner={runner}", "-e", extension.source]
    arguments += ["--autonomy=autonomous", *["--accept-unprotected-workspace"] * (runner == "landlock")]

    def run(kill):
        env = {name: os.environ[name] for name in ("STOCKADE_HOME", "DOCKER_HOST") if name in os.environ}
        order = {"cwd": str(bench.workspace), "env": env | server.env, "errors": str(errors), "kill": kill}
        print(
            json.dumps(order | {"arguments": [*arguments, f"--model={server.model}"]}),
            file=forker.stdin,
            flush=True,
        )
        report = json.loads(forker.stdout.readline())
        gone = json.loads(forker.stdout.readline())
        report["gone"] = containers_gone(report["pid"]) if runner == "docker" else gone
        assert report["status"] in ((0, -signal.SIGKILL) if kill else (0,)), errors.read_text()
        return report

    chance, survivals = random.Random(runner), []
    with bench.model(default=model) as server:
        run(None)  # fills the caches, so that the next one shows how long starting takes
        whole = run(None)
        while len(survivals) < KILLS:
            before, starting = stored(bench), len(survivals) % 4 == 0
            point = (
                (0, chance.uniform(0, whole["start_up"]))
                if starting
                else (chance.randrange(1, len(whole["events"])), chance.uniform(0, 0.03))
            )
            report = run(point)
            if report["status"] == 0:
                continue  # it finished first
            seconds, stall = (
                gone - ended for gone, ended in zip(report["gone"], report["ended"], strict=True)
            )
            survivals.append(seconds)
            # On a busy machine, time spent waiting for a processor is not held against it.
            assert seconds - stall < 2, point
            assert sorted(os.listdir(bench.workspace)) == ["made.txt", "note.txt"], point
            assert (bench.workspace / "note.txt").read_text() == TEXT, point
            now = stored(bench)
            assert now[: len(before)] == before, point
            added = iter(map(gist, now[len(before) :]))
            finished = [
                gist(event["message"]) for event in report["events"] if event["type"] == "message_end"
            ]
            assert all(message in added for message in finished), point
            verify(bench.home / "audit.jsonl")
        before = stored(bench)
        last = run(None)
    assert [each["text"] for each in last["events"] if each["type"] == "result"] == ["Done."]
    assert whole["events"][0]["id"] == last["events"][0]["id"]
    assert sum(turn.role == "tool" for turn in server.requests[-1].messages) >= 3 + sum(
        "tool" in message["role"] for message in before
    )
    print(f"{runner}: {KILLS} kills, worst survival {max(survivals):.2f} s")
