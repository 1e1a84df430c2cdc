"""The SDK's errors, and how an extension's own are reported."""

import difflib
import os
import sys
import traceback
from collections.abc import Iterable

_SDK = os.path.dirname(__file__) + os.sep


class HostError(Exception):
    """A context call or a registration failed."""

    def __init__(self, message: str, code: str = "unknown") -> None:
        super().__init__(message)
        self.code = code
        """The gRPC status in lower case, such as not_found or invalid_argument."""


class CapabilityDenied(HostError):
    """The host refused. The message says how the user can grant it."""

    def __init__(self, message: str, capability: str = "") -> None:
        super().__init__(message, "permission_denied")
        self.capability = capability
        """What was missing. Empty if no grant would allow it."""


class ToolError(Exception):
    """Raise this for a failure that you expect: the message goes out as it is, and nothing is logged."""


class ProviderError(Exception):
    """Raise this from a provider to say why its reply failed, and whether trying again may help."""

    def __init__(
        self,
        message: str,
        *,
        retryable: bool = False,
        retry_after_seconds: float | None = None,
        context_overflow: bool = False,
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after_seconds = retry_after_seconds
        self.context_overflow = context_overflow
        """The conversation is too long. The host compacts it and tries once more."""


def describe(error: BaseException) -> str:
    if isinstance(error, HostError | ToolError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def log_traceback(error: BaseException) -> None:
    """Shows the extension's own frames, and those of its libraries."""
    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    while pending:
        part = pending.pop()
        part.stack[:] = [
            frame for frame in part.stack if not frame.filename.startswith((_SDK, "<frozen importlib"))
        ]
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    log("".join(report.format()).rstrip())


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that helps with a misspelt name."""
    names = sorted(known)
    close = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."
