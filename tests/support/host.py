"""Runs the real host, in this process or as the installed command."""

import os
import subprocess
import sys
import textwrap
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from stockade.base.content import from_json, text_of, to_json
from stockade.base.events import Notice
from stockade.base.questions import Answer
from stockade.boundary.calls.tool_call import ToolCall
from stockade.host import Options, open_workbench
from stockade_protocol import pb
from stockade_runner.linux.bwrap import BwrapRunner
from support.model_server import ModelServer

STOCKADE = str(Path(sys.executable).with_name("stockade"))
PREAMBLE = """\
import asyncio, dataclasses, json, os, time
from stockade_sdk import *
from stockade_sdk import types
ext = Extension()
"""
# Tests share the machine, so only those about a deadline may depend on one.
PATIENT = "[limits]\nstart_seconds = 120\nhook_seconds = 120\n"


class ScriptedAsker:
    """Answers in turn with a choice's id, an Answer, None, or an async function of the question."""

    interactive = True

    def __init__(self, *answers):
        self.answers, self.questions = list(answers), []

    async def ask(self, question):
        self.questions.append(question)
        assert self.answers, f"an unexpected question: {question}"
        answer = self.answers.pop(0)
        if callable(answer):
            answer = await answer(question)
        return Answer(answer) if isinstance(answer, str) else answer


@dataclass
class Called:
    text: str
    is_error: bool
    refused: bool
    result: pb.ToolResult

    @property
    def json(self):
        assert not self.is_error, self.text
        return from_json(pb.Json(text=self.text))


async def call_tool(host, name, /, **arguments):
    """Takes one call the whole way, as if the model had made it."""
    call = pb.ToolCall(id="call", name=name, arguments=to_json(arguments).text)
    ended = await ToolCall(host.agent, call, host.agent.tools()).run()
    return Called(text_of(ended.result.content), ended.result.is_error, ended.refused, ended.result)


class Bench:
    """A workspace, a home, and a place to write extensions."""

    def __init__(self, folder, home, monkeypatch):
        self.folder, self.home, self._monkeypatch = folder, home, monkeypatch
        self.workspace = folder / "project"
        self.workspace.mkdir()
        self.events = []
        self.settings("")

    def settings(self, text):
        (self.home / "settings.toml").write_text(text if "[limits]" in text else f"{text}\n{PATIENT}")

    def extension(self, name, code, *capabilities, preamble=PREAMBLE):
        """Writes a one-file extension with no manifest. Pass what this returns to `host` or `command`."""
        file = self.folder / f"{name}.py"
        file.write_text(preamble + textwrap.dedent(code))
        return Written(str(file), [f"{name}={capability}" for capability in capabilities])

    def model(self, *steps, **options):
        """Use it in a `with`; the host that is opened next talks to it."""
        server = ModelServer(*steps, **options)
        self._server = server
        return server

    @asynccontextmanager
    async def host(self, *extensions, asker=None, attach=lambda host: None, **options):
        if server := getattr(self, "_server", None):
            server.install(self._monkeypatch)
            options.setdefault("model", server.model)
        written = [each if isinstance(each, Written) else Written(str(each), []) for each in extensions]
        options["extensions"] = [each.source for each in written]
        options["grants"] = [*(flag for each in written for flag in each.grants), *options.get("grants", ())]
        async with open_workbench(
            Options(**{"workspace": self.workspace, **options}),
            asker=asker,
            listener=lambda event, session_id: self.events.append(event),
            preload=False,
            attach=attach,
        ) as host:
            yield host

    def popen(self, *arguments, env=None, **options):
        """Starts the installed command."""
        flags = []
        for argument in arguments:
            if isinstance(argument, Written):
                flags += ["-e", argument.source, *(f"--grant={flag}" for flag in argument.grants)]
            else:
                flags.append(str(argument))
        server = getattr(self, "_server", None)
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        # Under a path with a space it would start through sh, which drops npm's variable for a scope.
        return subprocess.Popen(
            [*[sys.executable] * (" " in STOCKADE), STOCKADE, *flags],
            env=os.environ | (server.env if server else {}) | (env or {}),
            **{**defaults, "cwd": self.workspace, "text": True, **options},
        )

    def command(self, *arguments, input=None, **options):
        """Runs the installed command to its end."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.popen(*arguments, **options) as process:
            out, err = process.communicate(input)
        assert "Traceback" not in str(err).replace("| Traceback", ""), err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def notices(self):
        shown = (each for each in self.seen(Notice) if each.level != "debug")
        return "\n".join(f"{each.extension}: {each.text}" for each in shown)


@dataclass
class Written:
    source: str
    grants: list


_probe, _probed = BwrapRunner._findings, {}


async def _probe_once(runner):
    """The machine is the same for every test, and a thousand trial launches would cost minutes."""
    if not (findings := _probed.get(runner._program)):
        findings = await _probe(runner)
        if all(each.holds for each in findings.values()):
            _probed[runner._program] = findings
    return findings


@pytest.fixture
def bench(tmp_path, home, monkeypatch):
    monkeypatch.setattr(BwrapRunner, "_findings", _probe_once)
    return Bench(tmp_path, home, monkeypatch)
