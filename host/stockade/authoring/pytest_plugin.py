"""The fixtures of the test kit. Every pytest run in this environment imports this, so the host loads late."""

import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from stockade.base.lazy import lazy_module

if TYPE_CHECKING:
    from anyio import from_thread, to_thread

    from stockade.authoring import harness, kit
    from stockade.base import errors
    from stockade.packages import manifest
    from stockade.policy import spec
else:
    from_thread, to_thread = map(lazy_module, ("anyio.from_thread", "anyio.to_thread"))
    harness, kit, errors, manifest, spec = (
        lazy_module(f"stockade.{name}")
        for name in ("authoring.harness", "authoring.kit", "base.errors", "packages.manifest", "policy.spec")
    )

_Source = str | PathLike[str] | None
_Open = Callable[..., tuple["from_thread.BlockingPortal", "harness.Harness"]]


class _PlainImports:
    """Keeps pytest from rewriting the host's modules, as it does all those of a package that has a plugin.

    The host imports in several threads at once, and on Python 3.11.7 two parsers at once can fail.
    """

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        ours = name.startswith(("stockade.", "stockade_runner.", "stockade_protocol."))
        return PathFinder.find_spec(name, path) if ours else None


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    sys.meta_path.insert(0, _PlainImports)
    early_config.add_cleanup(lambda: sys.meta_path.remove(_PlainImports))


@pytest.fixture
def start_extension(_stockade_open: _Open) -> Callable[..., "kit.RunningExtension"]:
    """Starts an extension in stockade's sandbox: by default, the one whose folder holds the test."""
    return lambda source=None, **options: kit.RunningExtension(*_stockade_open(source, **options))


@pytest.fixture
def start_extension_async(_stockade_open: _Open) -> Callable[..., Awaitable["kit.AsyncRunningExtension"]]:
    """As start_extension, for an async test: await it, and its call, prompt and log."""

    async def start(source: _Source = None, **options: Any) -> "kit.AsyncRunningExtension":
        opened = await to_thread.run_sync(partial(_stockade_open, source, **options))
        return kit.AsyncRunningExtension(*opened)

    return start


@pytest.fixture
def _stockade_open(request: pytest.FixtureRequest) -> Iterator[_Open]:
    def open_one(source: _Source, **options: Any) -> tuple["from_thread.BlockingPortal", "harness.Harness"]:
        setup = harness.HarnessSetup.read({**options, "source": _located(source, request.path.parent)})
        opened = stack.enter_context(portal.wrap_async_context_manager(harness.open_harness(setup)))
        return portal, opened

    with ExitStack() as stack:
        portal = stack.enter_context(from_thread.start_blocking_portal())
        # A call that the test gave up on must not keep it from ending.
        stack.callback(portal.call, portal.stop, True)
        yield open_one


def _located(source: _Source, tests: Path) -> str:
    """A relative path starts at the test's folder, wherever pytest was run."""
    if source is not None:
        return str(tests / source) if spec.Spec.parse(fspath(source)).kind == "path" else fspath(source)
    for folder in (tests, *tests.parents):
        if (folder / manifest.FILE_NAME).is_file():
            return str(folder)
    raise errors.UsageError(
        f'No {manifest.FILE_NAME} is in or above {tests}. Name the extension: start_extension("x.py").'
    )
