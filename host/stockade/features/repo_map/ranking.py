"""Chooses the definitions that fit a budget."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from stockade.base.text import one_line

_BYTES_PER_TOKEN = 4


@dataclass(frozen=True, order=True)
class Definition:
    line: int
    name: str
    signature: str
    nested: bool  # a method, say


@dataclass(frozen=True)
class Symbols:
    definitions: tuple[Definition, ...]
    references: frozenset[str]


def outline(files: Mapping[str, Symbols], max_tokens: int) -> str:
    """A definition ranks by how many other files use its name, shared among all that define that name."""
    users = Counter(name for symbols in files.values() for name in symbols.references)
    definers = Counter(each.name for symbols in files.values() for each in symbols.definitions)

    def rank(definition: Definition) -> float:
        name = definition.name
        score = (users[name] - definers[name] + 0.1) / definers[name]
        # A plain word such as `get` is mostly some other type's method, or a variable.
        distinct = not name.islower() or "_" in name
        return (
            max(score, 0.01) * (0.1 if name.startswith("_") or not distinct else 1) / (1 + definition.nested)
        )

    candidates = [(path, each) for path, symbols in files.items() for each in symbols.definitions]
    chosen: dict[str, list[Definition]] = defaultdict(list)
    room = max_tokens * _BYTES_PER_TOKEN
    for path, definition in sorted(candidates, key=lambda pair: -rank(pair[1])):
        cost = len((_line(definition) + ("" if path in chosen else _heading(path))).encode())
        if cost > room:
            break
        room -= cost
        chosen[path].append(definition)
    return "".join(_heading(path) + "".join(map(_line, sorted(chosen[path]))) for path in sorted(chosen))


def _heading(path: str) -> str:
    return f"{one_line(path)}\n"


def _line(definition: Definition) -> str:
    return f"{'  ' * (1 + definition.nested)}{definition.line}: {definition.signature}\n"
