"""One extension under test, on the real host and sandbox. Each language's test kit is a face of this."""

import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
import tomlkit
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from stockade.authoring.script import MODEL, Asked, Reply, ScriptedModel, ScriptedUser, SentRequest
from stockade.base.content import from_json, text_of, to_json
from stockade.base.errors import StockadeError, UsageError
from stockade.base.events import Event, Notice, RunResult, Surface
from stockade.base.settings import RunnerName, Settings
from stockade.boundary.calls.tool_call import ToolCall
from stockade.boundary.secrets import Secrets
from stockade.config import toml_file
from stockade.config.paths import Paths, private_folder
from stockade.host import Options, Workbench, open_workbench
from stockade_protocol import pb

_LOG_SECONDS = 30
# Of the tester's environment, only the way to the network: no test gets a real key by accident.
_PASSED = re.compile(r"(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE", re.IGNORECASE)
_SETTINGS: dict[str, Any] = {
    "model": MODEL,
    # A scratch workspace has nothing to protect, and a test should pass on every runner.
    "accept_unprotected_workspace": True,
    "approval": {"autonomy": "autonomous"},
    "limits": {"start_seconds": 60},
}


class HarnessSetup(BaseModel):
    model_config = ConfigDict(extra="forbid")

    source: str
    grants: list[str] = []
    model: list[Reply] = []
    answers: list[str | None] | None = None
    files: dict[str, str] = {}
    settings: dict[str, Any] = {}
    env: dict[str, str] = {}
    flags: list[str] = []
    runner: RunnerName | None = None

    @field_validator("model", mode="wrap")
    @classmethod
    def _one_problem(cls, replies: object, validate: Callable[[object], list[Reply]]) -> list[Reply]:
        """pydantic would list a problem for each form of reply."""
        try:
            return validate(replies)
        except ValidationError:
            raise ValueError(
                'give a list of replies, each a text, {"tool": NAME, "input": {…}} or a list of those.'
            ) from None

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> "HarnessSetup":
        return toml_file.validate(given, cls, "the test's options")


@dataclass(frozen=True)
class Result:
    text: str
    details: Any
    is_error: bool
    refused: bool  # by a guard, a rule, the user or a missing grant


@dataclass(frozen=True)
class Seen:
    workspace: str
    tools: list[str]
    requests: list[SentRequest]
    questions: list[Asked]
    notices: list[str]
    widgets: dict[str, list[str]]


class Harness:
    """Made by `open_harness`."""

    workbench: Workbench

    def __init__(self, setup: HarnessSetup) -> None:
        self._complaints: list[str] = []
        self.model = ScriptedModel(setup.model, self._complaints.append)
        self.user = ScriptedUser(setup.answers, self._complaints.append)
        self._logged: list[str] = []
        self._notices: list[str] = []
        self._widgets: dict[str, list[str]] = {}
        self._runs: list[tuple[str, RunResult]] = []
        self._more_logged = anyio.Event()
        self._calls = 0

    async def call(self, tool: str, input: Mapping[str, Any]) -> Result:
        """Takes a call the whole way, hooks included, as if the model had made it."""
        self._calls += 1
        agent = self.workbench.agent
        call = pb.ToolCall(id=f"test-{self._calls}", name=tool, arguments=to_json(input).text)
        ended = await ToolCall(agent, call, agent.reachable_tools()).run()
        self.check_script()
        result = ended.result
        return Result(text_of(result.content), from_json(result.details), result.is_error, ended.refused)

    async def prompt(self, text: str) -> str:
        """Enters a prompt or a /command. Gives the last answer that it led to, if any."""
        workbench, before = self.workbench, len(self._runs)
        try:
            await workbench.enter(text)
            await workbench.agent.wait_idle(settled=True)
        finally:
            self.check_script()
        runs = [run for session_id, run in self._runs[before:] if session_id == workbench.agent.session.id]
        if runs and runs[-1].error:
            raise runs[-1].error
        return runs[-1].text if runs else ""

    async def log(self, until: str = "") -> str:
        """Output crosses apart from results, so a test names the text that it waits for."""
        with anyio.move_on_after(_LOG_SECONDS):
            while until not in self._log():
                await self._more_logged.wait()
            return self._log()
        raise StockadeError(f"{until!r} was not logged within {_LOG_SECONDS} s. Logged:\n{self._log()}")

    def _log(self) -> str:
        return "".join(f"{line}\n" for line in self._logged)

    async def seen(self) -> Seen:
        return Seen(
            workspace=str(self.workbench.env.workspace.root),
            tools=list(self.workbench.agent.tools()),
            requests=list(self.model.requests),
            questions=list(self.user.questions),
            notices=list(self._notices),
            widgets=dict(self._widgets),
        )

    def check_script(self) -> None:
        """An extension may swallow the failure, and its test must fail all the same."""
        if complaints := "\n".join(self._complaints):
            self._complaints.clear()
            raise StockadeError(complaints)

    def listen(self, event: Event, session_id: str) -> None:
        match event:
            case Notice(level="debug"):
                # Each test runner shows this beside a failure.
                print(f"[{event.extension}] {event.text}", file=sys.stderr, flush=True)
                self._logged.append(event.text)
                self._more_logged.set()
                self._more_logged = anyio.Event()
            case Notice() if event.extension or event.level != "info":
                self._notices.append(event.text)
            case Surface(lines=()):
                self._widgets.pop(event.key, None)
            case Surface():
                self._widgets[event.key] = list(event.lines)
            case RunResult():
                self._runs.append((session_id, event))


@asynccontextmanager
async def open_harness(setup: HarnessSetup) -> AsyncIterator[Harness]:
    """The home and the workspace are scratch. The cache is the user's, so that builds are kept."""
    settings = _settings(setup.settings)
    with tempfile.TemporaryDirectory(prefix="stockade-test-", ignore_cleanup_errors=True) as scratch:
        home, workspace = (private_folder(Path(scratch).resolve() / name) for name in ("home", "workspace"))
        paths = Paths(home, home, Paths.locate().cache)
        paths.settings.write_text(settings, "utf-8")
        _fill(workspace, setup.files)
        environ = {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
        options = Options(
            workspace=workspace,
            extensions=[setup.source],
            grants=setup.grants,
            flags=setup.flags,
            runner=setup.runner,
            trust_project=False,
            front_end="test",
        )
        harness = Harness(setup)
        async with open_workbench(
            options,
            asker=harness.user,
            listener=harness.listen,
            paths=paths,
            secrets=Secrets(paths, environ | setup.env),
            model=harness.model,
        ) as harness.workbench:
            harness.check_script()
            yield harness


def _settings(given: Mapping[str, Any]) -> str:
    merged = _SETTINGS | {
        key: _SETTINGS[key] | value if key in ("approval", "limits") and isinstance(value, dict) else value
        for key, value in given.items()
    }
    toml_file.validate(merged, Settings, "the test's settings")
    try:
        return tomlkit.dumps(merged)
    except ValueError as error:
        raise UsageError(f"The test's settings must be what TOML can hold: {error}.") from None


def _fill(workspace: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        file = Path(os.path.normpath(workspace / name))
        if workspace not in file.parents:
            raise UsageError(f"The test's file {name!r} is outside the workspace. Give a relative path.")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())
        except OSError as error:
            raise UsageError(f"Cannot write the test's file {name!r}: {error.strerror}.") from None
