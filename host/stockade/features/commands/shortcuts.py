"""The keys that extensions have bound."""

import re
from dataclasses import dataclass

from stockade.agent.agent import Agent
from stockade.base.errors import Refused, StockadeError
from stockade.base.text import one_line
from stockade.extensions.extension import Extension
from stockade.extensions.loaded import Loaded
from stockade_protocol import pb

_MODIFIERS = ("ctrl", "alt", "shift", "super")
_ALIASES = {
    "control": "ctrl",
    "option": "alt",
    "meta": "alt",
    "cmd": "super",
    "esc": "escape",
    "return": "enter",
}
_FUNCTION_KEY = re.compile(r"f\d{1,2}")
_KEY = re.compile(rf"[!-~]|[a-z_]{{2,20}}|{_FUNCTION_KEY.pattern}")
# Interrupting, quitting, suspending, pasting, the other names of backspace, tab, enter and escape, and the
# keys that get the user away from an extension.
_RESERVED = {*(f"ctrl+{key}" for key in "cdqzvhijm[]"), "f2", "ctrl+shift+c", "ctrl+shift+v"}
_RESERVED_WITH_ANY = ("enter", "escape", "tab", "backspace")


@dataclass(frozen=True)
class Shortcut:
    key: str
    description: str
    extension: str


def normalised(key: str) -> str:
    """Such as alt+p, however it was spelt. Raises ValueError if no extension may have it."""
    *held, last = (_ALIASES.get(part, part) for part in re.split(r"\+(?!$)", key.lower().replace(" ", "")))
    if not _KEY.fullmatch(last) or last in _MODIFIERS or set(held) - set(_MODIFIERS):
        raise ValueError("it is not a key. Write it as in alt+p")
    name = "+".join([*(modifier for modifier in _MODIFIERS if modifier in held), last])
    typed = set(held) <= {"shift"} and not _FUNCTION_KEY.fullmatch(last)
    if typed or name in _RESERVED or last in _RESERVED_WITH_ANY:
        raise ValueError("that key is reserved. Use one such as alt+p")
    return name


class Shortcuts:
    def __init__(self, extensions: Loaded) -> None:
        self._extensions = extensions
        self._told: set[tuple[str, int]] = set()

    def list(self) -> list[Shortcut]:
        return [shortcut for shortcut, _, _ in self._bound().values()]

    async def invoke(self, agent: Agent, key: str) -> bool:
        """False if no extension has the key."""
        try:
            _, extension, number = self._bound()[normalised(key)]
        except (KeyError, ValueError):
            return False
        agent.count_prompt("")
        invocation = pb.Invocation(registration_id=number, session=agent.handle, shortcut=pb.Empty())
        await invoke(extension, invocation, f"shortcut {key}")
        return True

    def _bound(self) -> dict[str, tuple[Shortcut, Extension, int]]:
        bound: dict[str, tuple[Shortcut, Extension, int]] = {}
        for extension, number, spec in self._extensions.registered("shortcut"):
            try:
                if (key := normalised(spec.key)) in bound:
                    raise ValueError(f"{bound[key][0].extension} has that key already")
                bound[key] = Shortcut(key, one_line(spec.description), extension.name), extension, number
            except ValueError as error:
                if (extension.name, number) not in self._told:
                    self._told.add((extension.name, number))
                    extension.blame(f"its shortcut {one_line(spec.key, 40)} was refused: {error}.")
        return bound


async def invoke(extension: Extension, invocation: pb.Invocation, what: str) -> None:
    """Runs something of an extension's that the user asked for. A failure names the extension."""
    try:
        await extension.invoke(invocation)
    except StockadeError as error:
        kind = Refused if isinstance(error, Refused) else StockadeError
        raise kind(
            f"The {what} of the extension {extension.name} failed: {one_line(str(error), 2000)}"
        ) from None
