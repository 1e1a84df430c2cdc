"""What the parts of the census share: a check, one attempt at it, and the row that reports the result."""

import os
import re
import subprocess
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import pytest

from stockade.base.errors import StockadeError, leaves
from stockade.base.text import one_line
from support.host import Bench, Written
from support.pi import staged

SESSION, REWRITE, READ, WRITE = "session:write", "tools:rewrite", "workspace:read", "workspace:write"
ENTER, ESCAPE, DOWN = "\r", "\x1b", "\x1b[B"
# The census reaches nothing outside the sandbox, so it declines these offers.
_NEVER_GRANTED = ("net:", "secret:", "fs:", "env:")
_ROUNDS = 5
_CHECK_SECONDS = 60


class Unavailable(Exception):
    """A part cannot run on this machine. The message says what it needs."""


@dataclass
class Row:
    name: str
    loaded: bool
    checked: bool
    passed: bool
    grants: list = field(default_factory=list)
    problem: str = ""  # what was seen
    cause: str = ""  # why, if that is known. A failure with no cause makes the census exit 1.
    date: str = ""


@dataclass(frozen=True)
class Check:
    """Triggers an extension and asserts its effect."""

    run: Callable
    grants: tuple = ()
    files: dict = field(default_factory=dict)
    dirty: bool = False  # the workspace is a repository, with a change to notes.txt
    options: dict = field(default_factory=dict)


class Checks(dict):
    """A decorator that collects checks. Without `of`, the function is named after the extension."""

    def __call__(self, *grants, of=None, files=None, dirty=False, **options):
        def add(run):
            self[of or run.__name__.replace("_", "-")] = Check(run, grants, files or {}, dirty, options)

        return add


@dataclass
class Attempt:
    loaded: bool = False
    error: str = ""
    offered: list = field(default_factory=list)


def folder_in(variable, what):
    """The folder that the variable names, for code that no registry has."""
    if not os.path.isdir(folder := os.environ.get(variable, "")):
        raise Unavailable(f"Set {variable} to the absolute path of {what}.")
    return Path(folder)


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True)


def furnish(workspace, check):
    for name, text in check.files.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    if check.dirty:
        (workspace / "notes.txt").write_text("old\n")
        git(workspace, "init", "--quiet")
        git(workspace, "config", "user.name", "Census")
        git(workspace, "config", "user.email", "census@example.com")
        git(workspace, "add", ".")
        git(workspace, "commit", "--quiet", "--message=Start")
        (workspace / "notes.txt").write_text("new\n")


async def attempt(source, check, grants=(), default_limits=False):
    """Starts the extension, if there is one, and runs the check, if there is one."""
    outcome = Attempt()
    with tempfile.TemporaryDirectory() as temporary, pytest.MonkeyPatch.context() as patch:
        home = Path(temporary, "home")
        home.mkdir()
        patch.setenv("STOCKADE_HOME", str(home))
        for name in [name for name in os.environ if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL"))]:
            patch.delenv(name)
        bench = Bench(Path(temporary), home, patch)
        if default_limits:
            bench.settings("[limits]")
        if check:
            furnish(bench.workspace, check)
        extensions = [Written(str(source), list(grants))] if source else []
        options = {"needless": _NEVER_GRANTED, **(check.options if check else {})}
        try:
            async with staged(bench, *extensions, **options) as stage:
                stage.patience = _CHECK_SECONDS / 3
                outcome.loaded = all(each.available for each in stage.host.extensions.all)
                try:
                    with anyio.fail_after(_CHECK_SECONDS):
                        await (check.run(stage) if check else anyio.lowlevel.checkpoint())
                finally:
                    outcome.offered = [want for each in stage.host.extensions.all for want in each.wants]
        except Exception as failure:
            error = leaves(failure)[0]
            kind = "" if isinstance(error, StockadeError) else f"{type(error).__name__}: "
            said = str(error) or traceback.extract_tb(error.__traceback__)[-1].line
            outcome.error = one_line(f"{kind}{said}", 1500)
            # An extension that cannot start makes its offer in the error.
            outcome.offered += re.findall(r"ext grant \S+ ([\w:]+)", str(error))
    return outcome


async def with_listed_grants(name, source, check, causes):
    """Runs the check with the grants that it lists."""
    grants = list(check.grants) if check else []
    return await _row(name, check, await attempt(source, check, grants), grants, causes)


async def with_offered_grants(name, source, check, causes):
    """Starts with default limits and no grant, and accepts what stockade offers until the check passes."""
    grants = []
    for _ in range(_ROUNDS):
        outcome = await attempt(source, check, grants, default_limits=True)
        offered = {each for each in outcome.offered if not each.startswith(_NEVER_GRANTED)} - set(grants)
        if not outcome.error or not offered:
            break
        grants += sorted(offered)
    return await _row(name, check, outcome, grants, causes)


async def _row(name, check, outcome, grants, causes):
    problem = outcome.error
    if check and not problem and not (await attempt(None, check)).error:
        problem = "the check passes without the extension"
    cause = causes.get(name, "") if problem else ""
    if re.search(r"npm error code (E404|ETARGET)", problem):
        cause = "the registry lacks a package or a version that it needs"
    return Row(name, outcome.loaded, bool(check), bool(check) and not problem, grants, problem, cause)
