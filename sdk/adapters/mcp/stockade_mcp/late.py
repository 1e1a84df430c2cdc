"""Stands in for npx, uvx and their kin, which a server may run long after it was installed.

A package that is among the extension's locked dependencies runs from there. For any other, this fails at
once and leaves a note, from which the adapter tells the user how to add it.

It runs as a script, so it imports nothing of the adapter's.
"""

import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

# For each launcher: its registry, and the words after its name that make it fetch and run a package.
LAUNCHERS: dict[str, tuple[str, list[str]]] = {
    "npx": ("npm", []),
    "bunx": ("npm", []),
    "pnpx": ("npm", []),
    "uvx": ("pypi", []),
    "pipx": ("pypi", ["run"]),
}
_NAMES_THE_PACKAGE = {"npm": ("-p", "--package"), "pypi": ("--from", "--spec")}
_TAKES_A_VALUE = ("-p", "--python", "--with", "-w", "--registry", "--cache", "--index-url", "--index")


def wanted(extension: str) -> str:
    """What to tell the user of the packages that were wanted since the last time. Empty if none was."""
    try:
        packages = sorted(set(_notes().read_text().split()))
        _notes().unlink()
    except (OSError, ValueError):
        return ""
    command = shlex.join(["stockade", "ext", "add", extension, *packages[:10]])
    return (
        f"{extension} tried to download and run {', '.join(packages[:10])}, which is not among its locked "
        f"dependencies. To add that, run `{command}`."
    )


def parse(registry: str, words: list[str]) -> tuple[str, str, list[str]] | None:
    """The dependency, the program and its arguments. None if the words name no package."""
    package, words = "", list(words)
    while words and words[0].startswith("-") and (word := words.pop(0)) != "--":
        option, equals, value = word.partition("=")
        if not equals and words and option in (*_NAMES_THE_PACKAGE[registry], *_TAKES_A_VALUE):
            value = words.pop(0)
        if option in _NAMES_THE_PACKAGE[registry]:
            package = package or value
    if not words:
        return None
    first, package = words[0], (package or words[0]).removesuffix("@latest")
    program = re.split(r"[\[@=<>~!]", first.rpartition("/")[2])[0]
    return f"{registry}:{package.replace('@', '==') if registry == 'pypi' else package}", program, words[1:]


def _notes() -> Path:
    return Path(tempfile.gettempdir(), "stockade-wanted-packages")


def _main(launcher: str, *words: str) -> None:
    registry, verb = LAUNCHERS[launcher]
    if not (parsed := parse(registry, list(words[len(verb) :]))):
        # Servers ask for the version to see whether the launcher is there.
        return print(f"{launcher} of stockade, which runs only locked packages")
    dependency, program, arguments = parsed
    # The stand-in for this launcher lies beside the programs of the dependencies.
    if (file := Path(os.environ["MCP_PROGRAMS"], program)).is_file() and program not in LAUNCHERS:
        os.execv(file, [program, *arguments])
    with _notes().open("a") as notes:
        print(dependency, file=notes)
    sys.exit(f"{launcher}: {dependency} is not among this server's locked dependencies, so it cannot run.")


if __name__ == "__main__":
    _main(*sys.argv[1:])
