"""Runs each of Pi's examples on a host of its own. scripts/pi_census.py is its command line."""

import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from stockade.base.errors import StockadeError, leaves
from stockade.base.text import one_line
from support.host import Bench, Written
from support.pi import installed_pi, staged
from support.pi_checks import CHECKS, git


@dataclass
class Outcome:
    loaded: bool = False
    error: str = ""
    refused: list = field(default_factory=list)
    notices: str = ""


async def examples():
    folder = await installed_pi() / "examples/extensions"
    return {each.stem: each for each in sorted(folder.iterdir()) if each.suffix == ".ts" or each.is_dir()}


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


async def attempt(source, check, grants=()):
    """Starts the example, if there is one, and runs the check, if there is one. No example gets a network."""
    outcome = Outcome()
    with tempfile.TemporaryDirectory() as temporary, pytest.MonkeyPatch.context() as patch:
        home = Path(temporary, "home")
        home.mkdir()
        patch.setenv("STOCKADE_HOME", str(home))
        for name in [name for name in os.environ if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL"))]:
            patch.delenv(name)
        bench = Bench(Path(temporary), home, patch)
        if check:
            furnish(bench.workspace, check)
        extensions = [Written(str(source), list(grants))] if source else []
        try:
            async with staged(bench, *extensions, **(check.options if check else {})) as stage:
                outcome.loaded = all(each.running for each in stage.host.extensions.all)
                try:
                    if check:
                        await check.run(stage)
                finally:
                    outcome.refused, outcome.notices = sorted(stage.refused), stage.notices
        except Exception as failure:
            error = leaves(failure)[0]
            kind = "" if isinstance(error, StockadeError) else f"{type(error).__name__}: "
            outcome.error = one_line(f"{kind}{error}", 1500)
    return outcome


async def survey(name, source, fewest):
    """A check passes only if it also fails without the example and, with `fewest`, without each grant."""
    check = CHECKS.get(name)
    grants = check.grants if check else ()
    outcome = await attempt(source, check, grants)
    problem = outcome.error
    if check and not problem:
        if not (await attempt(None, check)).error:
            problem = "the check passes without the extension"
        for grant in grants if fewest else ():
            if not (await attempt(source, check, [each for each in grants if each != grant])).error:
                problem = f"the check passes without {grant}"
    return {
        "name": name,
        "loaded": outcome.loaded,
        "checked": bool(check),
        "passed": bool(check) and not problem,
        "grants": list(grants),
        "refused": outcome.refused,
        "problem": problem,
        "notices": outcome.notices,
    }
