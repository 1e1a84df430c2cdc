"""Writes recorded changes as a unified diff that `git apply` takes."""

import os
import stat
from collections.abc import Iterator, Sequence

from stockade.features.undo.merge import NOTHING, Content, carry_over
from stockade.features.undo.restore import by_path, load
from stockade.features.undo.store import ContentUnavailable, FileChange, UndoStore
from stockade.tools.edits import diff

_ESCAPES = {ord('"'): '\\"', ord("\\"): "\\\\"}


def patches(store: UndoStore, changes: Sequence[FileChange]) -> dict[str, str]:
    """The diff of each file. Bytes that are not UTF-8 are kept as surrogates."""
    found = {}
    for path, own in by_path(changes).items():
        try:
            pairs = [(_as_file(load(store, old)), _as_file(load(store, new))) for _, old, new in own]
            found[path] = "".join(text for pair in _joined(pairs) for text in _patch(path, *pair))
        except ContentUnavailable as error:
            found[path] = f"{_quoted(path)} {error}.\n"
    return {path: text for path, text in found.items() if text}


def _as_file(content: Content) -> Content:
    return NOTHING if stat.S_ISDIR(content.mode) else content


def _joined(pairs: list[tuple[Content, Content]]) -> list[tuple[Content, Content]]:
    """One diff for a file where that is possible. What others changed in between is on both sides of it."""
    before: Content | None = pairs[-1][0]
    for old, new in reversed(pairs[:-1]):
        before = before and carry_over(new, old, before)
    return [(before, pairs[-1][1])] if before else pairs


def _patch(path: str, old: Content, new: Content) -> Iterator[str]:
    if old == new:
        return
    if old.mode and new.mode and stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
        yield from (*_patch(path, old, NOTHING), *_patch(path, NOTHING, new))
        return
    left, right = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    yield f"diff --git {left} {right}\n"
    if not old.mode:
        yield f"new file mode {_mode(new)}\n"
    elif not new.mode:
        yield f"deleted file mode {_mode(old)}\n"
    elif old.mode != new.mode:
        yield f"old mode {_mode(old)}\nnew mode {_mode(new)}\n"
    left, right = left if old.mode else "/dev/null", right if new.mode else "/dev/null"
    if old.data != new.data:
        if b"\0" in old.data or b"\0" in new.data:
            yield f"Binary files {left} and {right} differ\n"
        else:
            # A tab ends a name that holds a space.
            yield "".join(
                f"{sign} {name}{chr(9) * (' ' in name)}\n" for sign, name in (("---", left), ("+++", right))
            )
            yield diff("", *(each.data.decode(errors="surrogateescape") for each in (old, new))).split(
                "\n", 2
            )[2]


def _mode(content: Content) -> str:
    return "120000" if stat.S_ISLNK(content.mode) else f"{content.mode:o}"


def _quoted(name: str) -> str:
    """Quotes a name as git does, so that no character in it can pass for a line of the diff."""
    if name.isprintable() and not {'"', "\\"} & set(name):
        return name
    escaped = (
        _ESCAPES.get(code) or (chr(code) if 32 <= code < 127 else f"\\{code:03o}")
        for code in os.fsencode(name)
    )
    return f'"{"".join(escaped)}"'
