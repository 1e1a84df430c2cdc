"""Works out from a conversation what the model believes a file to hold.

Nothing is stored for this, so it follows the conversation wherever that goes: after a restart, in a fork,
on another branch, after compaction, and when an extension has changed a result.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from stockade.base.content import parse_json, text_of, tool_calls
from stockade.base.tool import ToolError
from stockade.boundary.secrets import REDACTED, Scrubber
from stockade.tools.alignment import split_lines
from stockade.tools.edits import apply_edits, plain
from stockade.tools.read import page_of
from stockade_protocol import pb


class _Picture:
    """The lines of one file that the model was shown or wrote itself, by their index."""

    def __init__(self, text: str | None = None) -> None:
        self.lines = dict(enumerate(split_lines(text or "")))
        self.length = None if text is None else len(self.lines)

    @property
    def whole(self) -> str | None:
        if self.length is None or any(at not in self.lines for at in range(self.length)):
            return None
        return "".join(self.lines[at] for at in range(self.length))

    def add_page(self, offset: int, result: str) -> None:
        text, is_last = page_of(result)
        lines, first = split_lines(plain(text)), max(offset, 1) - 1
        self.lines.update(enumerate(lines, first))
        if is_last:
            self.length = first + len(lines)
        elif self.length is not None and self.length <= first + len(lines):
            self.length = None


def require_seen(
    path: str,
    text: str,
    history: Sequence[pb.Message],
    is_this_file: Callable[[str], bool],
    scrubber: Scrubber,
) -> None:
    """Raises ToolError unless the model knows all of `text`, which is what the file holds now."""
    shown, picture = scrubber.text(plain(text)), _Picture()
    for message, arguments in _with_arguments(history):
        said = text_of(message.content[:1])
        if isinstance(named := arguments.get("path"), str) and is_this_file(named):
            picture = _after_call(picture, message.tool_name, arguments, said, scrubber)
        elif _shows_whole(message, plain(said), shown):
            picture = _Picture(shown)
    if (known := picture.whole) is not None:
        if scrubber.text(known) != shown:
            raise ToolError(
                f"{path} has changed since you saw it, and writing it would lose that change. Read it "
                "again. If an extension hides parts of it from you, use edit. Nothing was changed."
            )
    elif shown:
        raise ToolError(
            f"{path} already exists, and you have not seen {'all of ' * bool(picture.lines)}it. "
            "Read it to its end before you replace it, or use edit. Nothing was changed."
        )


def saw_marker(history: Sequence[pb.Message]) -> bool:
    """Whether a file or a tool showed the model a marker, which it may then copy in place of a secret."""
    return any(
        REDACTED in text_of(message.content)
        for message in history
        if message.role == pb.ROLE_TOOL or message.custom_type
    )


def _with_arguments(history: Sequence[pb.Message]) -> Iterator[tuple[pb.Message, dict[str, Any]]]:
    """What the model was told, with the arguments of the call if it is the result of a file tool."""
    calls: dict[str, pb.ToolCall] = {}
    for message in history:
        calls.update((call.id, call) for call in tool_calls(message))
        if message.role != pb.ROLE_ASSISTANT and not message.is_error:
            arguments = None
            if message.tool_name in ("read", "write", "edit") and message.tool_call_id in calls:
                with suppress(ValueError):
                    arguments = parse_json(calls[message.tool_call_id].arguments)
            yield message, arguments if isinstance(arguments, dict) else {}


def _shows_whole(message: pb.Message, said: str, shown: str) -> bool:
    """Whether it is the file kept in the context, or the output of something like `cat`."""
    if message.role == pb.ROLE_TOOL:
        return said in (shown, shown.removesuffix("\n")) and bool(said)
    return said.endswith(f"<file>\n{shown}\n</file>")


def _after_call(
    picture: _Picture, tool: str, arguments: dict[str, Any], result: str, scrubber: Scrubber
) -> _Picture:
    # The arguments are as the model wrote them, and may have been valid only after a hook rewrote them.
    with suppress(ToolError, KeyError, TypeError, ValueError, AttributeError):
        if tool == "read":
            picture.add_page(int(arguments.get("offset", 1)), result)
            return picture
        if tool == "write":
            return _Picture(plain(arguments["content"]))
        if (whole := picture.whole) is not None:
            edits = [(scrubber.text(edit["oldText"]), edit["newText"]) for edit in arguments["edits"]]
            return _Picture(apply_edits(scrubber.text(whole), edits))
    return _Picture()
