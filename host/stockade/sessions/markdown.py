"""A conversation as a document."""

import re
from collections.abc import Iterable, Iterator

from stockade.base.text import one_line
from stockade_protocol import pb


def markdown(title: str, messages: Iterable[pb.Message]) -> str:
    parts = [f"# {one_line(title)}", *(part for message in messages for part in _parts(message))]
    return "\n\n".join(parts) + "\n"


def _parts(message: pb.Message) -> Iterator[str]:
    author = f" (written by the extension {message.extension})" if message.extension else ""
    if message.role == pb.ROLE_TOOL:
        yield f"### {'Error from' if message.is_error else 'Result of'} {one_line(message.tool_name)}{author}"
    else:
        yield f"## {'User' if message.role == pb.ROLE_USER else 'Assistant'}{author}"
    for block in message.content:
        if block.text:
            yield _fenced(block.text) if message.role == pb.ROLE_TOOL else block.text
        elif block.HasField("image"):
            yield f"*(an image, {block.image.mime_type})*"
        elif block.HasField("tool_call"):
            yield f"### Call of {one_line(block.tool_call.name)}"
            yield _fenced(block.tool_call.arguments, "json")


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
