"""The fixtures of the test kit. Every pytest run in this environment imports this, so the host loads late."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

    from stockade.authoring.harness import Harness
    from stockade.authoring.kit import AsyncRunningExtension, RunningExtension

_Source = str | PathLike[str] | None
_Open = Callable[..., tuple["BlockingPortal", "Harness"]]


@pytest.fixture
def start_extension(_stockade_open: _Open) -> Callable[..., "RunningExtension"]:
    """Starts an extension in stockade's sandbox: by default, the one whose folder holds the test."""
    from stockade.authoring.kit import RunningExtension

    return lambda source=None, **options: RunningExtension(*_stockade_open(source, **options))


@pytest.fixture
def start_extension_async(_stockade_open: _Open) -> Callable[..., Awaitable["AsyncRunningExtension"]]:
    """As start_extension, for an async test: await it, and its call, prompt and log."""
    import anyio

    from stockade.authoring.kit import AsyncRunningExtension

    async def start(source: _Source = None, **options: Any) -> AsyncRunningExtension:
        opened = await anyio.to_thread.run_sync(partial(_stockade_open, source, **options))
        return AsyncRunningExtension(*opened)

    return start


@pytest.fixture
def _stockade_open(request: pytest.FixtureRequest) -> Iterator[_Open]:
    from anyio.from_thread import start_blocking_portal

    from stockade.authoring.harness import HarnessSetup, open_harness

    def open_one(source: _Source, **options: Any) -> tuple["BlockingPortal", "Harness"]:
        setup = HarnessSetup.read({**options, "source": _located(source, request.path.parent)})
        harness = stack.enter_context(portal.wrap_async_context_manager(open_harness(setup)))
        return portal, harness

    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())
        # A call that the test gave up on must not keep it from ending.
        stack.callback(portal.call, portal.stop, True)
        yield open_one


def _located(source: _Source, tests: Path) -> str:
    """A relative path starts at the test's folder, wherever pytest was run."""
    from stockade.base.errors import UsageError
    from stockade.packages.manifest import FILE_NAME
    from stockade.policy.spec import Spec

    if source is not None:
        return str(tests / source) if Spec.parse(fspath(source)).kind == "path" else fspath(source)
    for folder in (tests, *tests.parents):
        if (folder / FILE_NAME).is_file():
            return str(folder)
    raise UsageError(f'No {FILE_NAME} is in or above {tests}. Name the extension: start_extension("x.py").')
