"""What the work of the current task is being done for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    # The extensions whose context calls led here, outermost first. None of them may approve this
    # work, and a long chain is runaway recursion.
    extensions: tuple[str, ...] = ()
    # The sessions whose runs wait for this work, which therefore must not wait for them.
    runs: frozenset[str] = frozenset()
    # The tool call that is running, and its session. Audit records of what the call does name them.
    session: str = ""
    call: str = ""


_current = ContextVar("cause", default=Cause())  # noqa: B039 (it is frozen)


def current_cause() -> Cause:
    return _current.get()


@contextmanager
def caused_by(cause: Cause) -> Iterator[None]:
    token = _current.set(cause)
    try:
        yield
    finally:
        _current.reset(token)
