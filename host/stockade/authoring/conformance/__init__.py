"""`stockade conformance`: one suite for every implementation of the protocol."""

import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import anyio
import tomlkit

from stockade.authoring.conformance.cases import CASES, MESSAGE_MB, Case
from stockade.authoring.conformance.subject import Subject, User
from stockade.base.errors import StockadeError, UsageError, leaves
from stockade.base.settings import RunnerName
from stockade.base.text import did_you_mean, one_line
from stockade.config.load import load_settings
from stockade.config.paths import Paths, private_folder
from stockade.host import Options, open_workbench


async def run(source: str, names: Sequence[str], runner: RunnerName | None, seconds: float) -> int:
    for name in names:
        if name not in CASES:
            raise UsageError(f"There is no case {one_line(name)}.{did_you_mean(name, CASES)}")
    failed = 0
    async with _started(source, runner) as subject:
        for name in names:
            problem = await _problem(CASES[name], subject, seconds)
            print(f"{'FAIL' if problem else 'ok':4} {name}: {CASES[name].__doc__}", flush=True)
            if problem:
                print(f"     {one_line(problem, 600)}{subject.extension.log.tail(5)}", flush=True)
                failed += 1
                # Whatever state that left must not fail the next case.
                subject.extension.restart()
                await subject.extension.restarted()
        print(f"{len(names) - failed} of {len(names)} cases pass on {subject.extension.runner}.")
    return 1 if failed else 0


async def _problem(case: Case, subject: Subject, seconds: float) -> str | None:
    problem: str | None = f"it did not finish within {seconds:g} s"
    try:
        with anyio.move_on_after(seconds):
            await case(subject)
            problem = None
    except* (StockadeError, ValueError, KeyError) as group:
        problem = str(leaves(group)[0])
    return problem


@asynccontextmanager
async def _started(source: str, runner: RunnerName | None) -> AsyncIterator[Subject]:
    """In a scratch home and workspace, with only the user's settings on how to launch."""
    users, user = Paths.locate(), User()
    kept = load_settings(users).model_dump(
        include={"runner", "docker", "kubernetes", "network", "limits"}, exclude_none=True
    )
    kept["limits"]["message_mb"] = MESSAGE_MB
    with tempfile.TemporaryDirectory(prefix="stockade-conformance-") as folder:
        home = private_folder(Path(folder).resolve() / "home")
        paths = replace(users, config=home, state=home)
        paths.settings.write_text(tomlkit.dumps(kept), encoding="utf-8")
        options = Options(
            workspace=private_folder(home.with_name("workspace")),
            extensions=[source],
            grants=["tools:call", "session:write"],
            runner=runner,
            autonomy="autonomous",
            front_end="conformance",
        )
        async with open_workbench(options, asker=user, paths=paths, preload=False) as workbench:
            yield Subject(workbench, user)
