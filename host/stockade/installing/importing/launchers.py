"""Turns a command that downloads a package each time it runs into dependencies and a program."""

import re
from pathlib import PureWindowsPath

from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.policy.spec import Spec

_NPX = (["npx"], ["bunx"], ["pnpx"], ["npm", "exec"], ["pnpm", "dlx"], ["yarn", "dlx"], ["bun", "x"])
_UVX = (["uvx"], ["uv", "tool", "run"], ["pipx", "run"])
# These say how to download, which the lock file now settles.
_IGNORED = {
    *("-y", "--yes", "-q", "--quiet", "--silent", "--prefer-offline", "--prefer-online", "--no-install"),
    *("--refresh", "--no-cache", "--isolated", "--offline", "--native-tls", "--no-progress"),
}


def locked(command: list[str]) -> tuple[list[str], list[str]]:
    """The dependencies, and the command that is left. Raises UsageError."""
    words = plain(command)
    if words[0] == "stockade":
        raise UsageError("It runs stockade itself.")
    for starts, convert in ((_NPX, _npx), (_UVX, _uvx)):
        for start in starts:
            if words[: len(start)] == start:
                return convert(words[len(start) :])
    return [], _without_shell(command)


def plain(command: list[str]) -> list[str]:
    """The command with its program as a bare name."""
    program, *words = _without_shell(command)
    return [_program(program), *words]


def _without_shell(command: list[str]) -> list[str]:
    return (
        command[2:] if _program(command[0]) == "cmd" and command[1:2] == ["/c"] and command[2:] else command
    )


def _npx(words: list[str]) -> tuple[list[str], list[str]]:
    options, (first, *rest) = _options(words, "npx", {"-p", "--package"})
    rest = rest[rest[:1] == ["--"] :]
    specs = [_npm(text) for _, text in options] or [_npm(first)]
    return list(map(str, specs)), [first if options else specs[0].name.rpartition("/")[2], *rest]


def _uvx(words: list[str]) -> tuple[list[str], list[str]]:
    options, (first, *rest) = _options(words, "uvx", {"--from", "--spec", "--with", "-w", "--python", "-p"})
    main = next((text for name, text in options if name in ("--from", "--spec")), first)
    more = [text for name, text in options if name in ("--with", "-w")]
    program = re.split(r"[\[@=<>~!]", first)[0]
    return [f"pypi:{_requirement(each)}" for each in (main, *more)], [program, *rest]


def _options(words: list[str], launcher: str, valued: set[str]) -> tuple[list[tuple[str, str]], list[str]]:
    options, words = [], list(words)
    while words and words[0].startswith("-") and (word := words.pop(0)) != "--":
        name, equals, value = word.partition("=")
        if name in valued:
            options.append((name, value if equals or not words else words.pop(0)))
        elif name not in _IGNORED:
            raise UsageError(
                f"The option {one_line(name, 40)} of {launcher} cannot be carried over. "
                "Copy the server to another file without it, and import that."
            )
    if not words:
        raise UsageError(f"Its {launcher} command names no package. Correct its args.")
    return options, words


def _npm(text: str) -> Spec:
    try:
        return Spec.parse(f"npm:{text}")
    except UsageError:
        raise _not_of("npm's registry") from None


def _requirement(text: str) -> str:
    if re.search(r"[/:]", text) or text.startswith("."):
        raise _not_of("a Python index")
    return text.removesuffix("@latest").replace("@", "==")


def _not_of(registry: str) -> UsageError:
    """The source is not repeated, since an address may hold a token."""
    return UsageError(
        f"Its package does not come from {registry}, so it cannot be locked. "
        'Put a stockade.toml with runtime = "mcp" beside its code, and install that.'
    )


def _program(path: str) -> str:
    return re.sub(r"\.(exe|cmd)$", "", PureWindowsPath(path).name.lower())
