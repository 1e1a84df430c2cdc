"""Every failure that is explained to the user. A message names the cause and the fix."""

import errno


class StockadeError(Exception):
    """The run or the called tool failed."""

    exit_status = 1


class UsageError(StockadeError):
    """Bad usage, settings or manifest."""

    exit_status = 2


class NewerFormat(UsageError):
    """A later release wrote this file, and this one would misread or spoil it."""

    def __init__(self, where: object) -> None:
        super().__init__(f"{where} was written by a newer stockade. Upgrade stockade.")


class Refused(StockadeError):
    """Policy forbids it, or no runner can keep the promises."""

    exit_status = 3


class CapabilityDenied(Refused):
    """An extension asked for something that it was not granted."""

    def __init__(self, extension: str, capability: str, remedy: str) -> None:
        super().__init__(f"{extension} lacks the capability {capability}. {remedy}")
        self.extension, self.capability = extension, capability


def write_remedy(error: OSError) -> str:
    """What to do about a failed write to one of stockade's own files."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "Free some space, and try again."
    return "Make it and its folder writable, or set STOCKADE_HOME to a folder that is."


def leaves(error: BaseException) -> list[BaseException]:
    """The errors themselves, out of the groups that task groups wrap them in."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in leaves(inner)]
    return [error]
