"""Describes tool calls for an editor. Their text is untrusted, and editors draw Markdown."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stockade.base.events import USER_SHELL
from stockade.base.text import inert, one_line
from stockade.frontends import json_shapes as shapes
from stockade.frontends.activity import gist
from stockade.frontends.json_shapes import Record
from stockade_protocol import pb

_KINDS = {
    "read": "read",
    "ls": "read",
    "write": "edit",
    "edit": "edit",
    "grep": "search",
    "find": "search",
    "bash": "execute",
    USER_SHELL: "execute",
    "todo": "think",
}


def title(text: str) -> str:
    """An editor may read a title as Markdown, where an image would carry data out."""
    return re.sub(r"(\](?=\()|<(?=[A-Za-z]))", r"\1 ", text)


def described(name: str, arguments: Any, workspace: Path) -> Record:
    label = "Unconfined, as you:" if name == USER_SHELL else one_line(name, 64)
    fields: Record = {
        "title": title(f"{label} {one_line(gist(arguments), 160)}".strip()),
        "kind": _KINDS.get(name, "other"),
        "rawInput": arguments,
    }
    if name in _KINDS and isinstance(arguments, dict) and (path := _inside(workspace, arguments.get("path"))):
        line = arguments.get("offset")
        fields["locations"] = [{"path": path} | ({"line": line} if type(line) is int and line > 0 else {})]
    return fields


def ended(name: str, blocks: Iterable[pb.Content], details: pb.Json, failed: bool, workspace: Path) -> Record:
    shown: list[Record] = []
    match shapes.value(details.text):
        case {"diff": str(diff)} if _KINDS.get(name) == "edit":
            shown = diffs(diff, workspace)
    shown = shown or [
        verbatim(block["text"]) if block["type"] == "text" else {"type": "content", "content": block}
        for block in shapes.content(blocks)
    ]
    return {"status": "failed" if failed else "completed", "content": shown}


def diffs(unified: str, workspace: Path) -> list[Record]:
    """One for each hunk. None if it is not the diff of a file in the workspace."""
    head = re.match(r"--- (.*)\n\+\+\+ (.*)\n", unified)
    if not head or not (path := _inside(workspace, head[2])):
        return []
    hunks = re.split(r"^@@ .*\n", unified[head.end() :], flags=re.MULTILINE)[1:]
    created = head[1] == "/dev/null"
    return [
        {
            "type": "diff",
            "path": path,
            "oldText": None if created else _side(hunk, "-"),
            "newText": _side(hunk, "+"),
        }
        for hunk in hunks
    ]


def verbatim(text: str, syntax: str = "") -> Record:
    return {"type": "content", "content": {"type": "text", "text": fenced(text, syntax)}}


def fenced(text: str, syntax: str = "") -> str:
    """Markdown that shows the text as it is: nothing in it can close the fence."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{syntax}\n{inert(text).rstrip(chr(10))}\n{fence}"


def _side(hunk: str, sign: str) -> str:
    lines = re.findall(rf"^[ {sign}](.*)\n(\\ No newline)?", hunk, flags=re.MULTILINE)
    return inert("".join(line if last else f"{line}\n" for line, last in lines))


def _inside(workspace: Path, given: object) -> str | None:
    """Editors open the files that they are told of, so they are told of none elsewhere."""
    if not isinstance(given, str) or inert(given) != given:
        return None
    path = Path(os.path.realpath(workspace / given))
    return str(path) if path.is_relative_to(workspace) else None
