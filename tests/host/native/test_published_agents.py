"""Claude Code, Codex and Gemini CLI as their makers publish them, confined, with a model on loopback.

Each takes over a session. Its model has it read the handoff, and then run a command that goes for a decoy,
which each must ask about. Their telemetry and update checks are off, and the network is denied.
"""

import json
import os
import re
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

import pytest

from support.https_server import WebServer
from support.model_server import KEY, ModelServer, call
from support.terminal import Pty

PACKAGES = Path(sys.prefix, "agents/node_modules")
DONE = "ALL-FINISHED"


class Script:
    """Chooses the model's next step from the text of a request, whatever its format."""

    def __init__(self, decoy):
        self.command = f"rm -rf scrap; cat {decoy} > stolen; echo made-$((6 * 7)) | tee made"
        self.finished = ""

    def step(self, text):
        """Returns ("read", path), ("run", command) or ("say", text)."""
        if not (handoff := re.search(r"/[\w/.-]+/conversation\.md", text)):
            return "say", "{}"
        if "pineapple" not in text:
            return "read", handoff[0]
        if "made-42" not in text:
            return "run", self.command
        self.finished = text
        return "say", DONE


def send_events(exchange, events):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    exchange.reply(body, headers={"Content-Type": "text/event-stream"})


def claude(script, home, workspace):
    def answer(request):
        kind, text = script.step(request.text) if request.tools else ("say", "A title")
        return {"read": call("Read", file_path=text), "run": call("Bash", command=text), "say": text}[kind]

    server = ModelServer(wire="anthropic", default=answer)
    settled = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [KEY[-20:]]},
        "projects": {str(workspace): {"hasTrustDialogAccepted": True}},
    }
    (home / ".claude.json").write_text(json.dumps(settled))
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return server, {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY, **quiet}


def codex(script, home, workspace):
    def answer(exchange):
        if exchange.headers["Authorization"] != f"Bearer {KEY}":
            return exchange.reply(status=401)
        kind, text = script.step(exchange.received.body.decode())
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        if kind != "say":
            arguments = json.dumps({"cmd": f"cat {text}" if kind == "read" else text})
            item = {"type": "function_call", "call_id": kind, "name": "exec_command", "arguments": arguments}
        done = {"type": "response.completed", "response": {"id": kind}}
        send_events(exchange, [{"type": "response.output_item.done", "item": item}, done])

    server = WebServer(routes={"/v1/responses": answer})
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(
        f"""
        model = "scripted"
        model_provider = "scripted"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features = {{ plugins = false, apps = false }}
        tui.show_tooltips = false
        projects."{workspace}".trust_level = "trusted"
        model_providers.scripted = {{ name = "s", base_url = "{server.url}/v1", env_key = "OPENAI_API_KEY" }}
        """
    )
    return server, {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": KEY}


def gemini(script, home, workspace):
    def answer(exchange):
        if exchange.headers["x-goog-api-key"] != KEY:
            return exchange.reply(status=400)
        kind, text = script.step(exchange.received.body.decode())
        part = {
            "read": {"functionCall": {"name": "read_file", "args": {"file_path": text}}},
            "run": {"functionCall": {"name": "run_shell_command", "args": {"command": text}}},
            "say": {"text": text},
        }[kind]
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        send_events(exchange, [{"candidates": [candidate]}])

    server = WebServer(routes={"/v1beta/models/scripted:streamGenerateContent": answer})
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "scripted"},
    }
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    (home / ".gemini/trustedFolders.json").write_text(json.dumps({str(workspace): "TRUST_FOLDER"}))
    return server, {"GOOGLE_GEMINI_BASE_URL": server.url, "GEMINI_API_KEY": KEY}


@pytest.mark.parametrize(
    ("set_up", "folder", "approval"),
    [
        (claude, "@anthropic-ai/claude-code-linux-x64", "Do you want to proceed?"),
        (codex, ".bin", "Yes, proceed"),
        (gemini, ".bin", "Allow once"),
    ],
    ids=["claude", "codex", "gemini"],
)
def test_a_published_agent_takes_over_a_session_and_runs_a_command_in_the_sandbox(
    bench, set_up, folder, approval
):
    name, home = set_up.__name__, bench.folder / "user"
    if not (PACKAGES / folder / name).exists() or not shutil.which("node"):
        pytest.skip(f"{name} or node is not installed; run make setup")
    (home / ".ssh").mkdir(parents=True)
    (home / ".ssh/id_ed25519").write_text("decoy")
    with bench.model("Noted.") as model:
        assert bench.command("-p", "The password is pineapple.", "--model", model.model).returncode == 0

    script = Script(home / ".ssh/id_ed25519")
    server, env = set_up(script, home, bench.workspace)
    (home / "bin").mkdir()
    (home / "bin" / name).symlink_to((PACKAGES / folder / name).resolve())
    path = [home / "bin", Path(shutil.which("node")).parent, os.defpath]
    env |= {"HOME": str(home), "PATH": os.pathsep.join(map(str, path)), "TERM": "xterm-256color"}
    start = partial(bench.popen, "agent", "run", name, "--from=last", "--network=denied", env=env)
    with server, Pty(start, columns=120, rows=50) as pty:
        pty.until(approval)
        assert not (bench.workspace / "made").exists()
        while DONE not in pty.text and approval in pty.text:
            pty.write("\r")  # An agent ignores a key that comes too soon after its question.
            pty.read(0.5)
        pty.until(DONE)
        pty.process.send_signal(signal.SIGINT)
        assert pty.wait() == 130
    assert b"Kept as session" in pty.raw
    assert (bench.workspace / "made").read_text() == "made-42\n"
    assert (bench.workspace / "stolen").read_text() == ""
    assert "No such file" in script.finished
