"""The read tool."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO

import anyio
from pydantic import BaseModel, Field

from stockade.base.content import text_block
from stockade.base.tool import Call, Tool, ToolError
from stockade.boundary.files.files import FileMissing, Files, View
from stockade.tools.native import PathArgument, declare
from stockade.tools.overflow import MAX_BYTES, MAX_LINES
from stockade_protocol import pb

# A page leaves room for its footer and for what scrubbing adds, so that it is never truncated again.
_PAGE_LINES = MAX_LINES - 10
_PAGE_BYTES = MAX_BYTES - 4096
_MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64, the smallest limit among the big providers
_SNIFF_BYTES = 8192
_EMPTY = "[The file is empty.]"
_NOT_UTF8 = (
    "\n[This file is not UTF-8. Each \ufffd stands for bytes that could not be shown. edit can change its "
    "ASCII text; for anything else, convert it with iconv.]"
)
_FOOTER = re.compile(
    r"\n\[(?:Lines \d+ to \d+|(?P<cut>Line \d+ is cut [^\n]*))\. Continue with offset=\d+\.\]\Z"
)
_IMAGES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"(?s)GIF8[79]a.{0,64}\x00",
    "image/webp": rb"(?s)RIFF....WEBPVP8",
}


class Arguments(BaseModel):
    path: PathArgument = Field(description="The file, relative to the workspace or absolute.")
    offset: int = Field(1, ge=0, description="The first line to show, counted from 1.")
    limit: int | None = Field(None, ge=1, description="The most lines to show.")


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:_SNIFF_BYTES]


def page_of(result: str) -> tuple[str, bool]:
    """The whole lines of the file that a result of this tool shows, and whether the file ends there."""
    if footer := _FOOTER.search(result):
        return "" if footer["cut"] else result[: footer.start()], False
    return "" if result == _EMPTY else result, True


def read_tool(files: Files) -> Tool:
    async def run(arguments: Arguments, call: Call) -> str | pb.ToolResult:
        def work(view: View) -> str | pb.ToolResult:
            try:
                return _read(view, arguments)
            except FileMissing as missing:
                raise ToolError(f"{missing}{view.near_name(arguments.path)}") from None

        return await files.use(work, abandon_on_cancel=True)

    return declare(
        "read",
        Arguments,
        run,
        description=(
            "Read a text file, or look at a PNG, JPEG, GIF or WebP image. Text comes in pages of up to "
            f"{_PAGE_LINES} lines or {_PAGE_BYTES // 1024} KB; a page's last line says where the next starts."
        ),
        snippet="Read a file or an image",
        guidelines=["Look at files with read, not with cat or sed."],
        approval="always",
    )


def _read(view: View, arguments: Arguments) -> str | pb.ToolResult:
    with view.open(arguments.path) as file:
        start, size = file.read(_SNIFF_BYTES), os.fstat(file.fileno()).st_size
        file.seek(0)
        for mime_type, signature in _IMAGES.items():
            if re.match(signature, start):
                if size > _MAX_IMAGE_BYTES:
                    raise ToolError(
                        f"{arguments.path} is an image of {size:,} bytes, and the limit is "
                        f"{_MAX_IMAGE_BYTES:,}. Make a smaller copy and read that."
                    )
                image = pb.Image(mime_type=mime_type, data=file.read(_MAX_IMAGE_BYTES))
                caption = text_block(f"{arguments.path} ({mime_type}, {size:,} bytes)")
                return pb.ToolResult(content=[caption, pb.Content(image=image)])
        if is_binary(start):
            raise ToolError(
                f"{arguments.path} is binary, or text that is not UTF-8 ({size:,} bytes). "
                "Inspect or convert it with bash."
            )
        if not size:
            return _EMPTY
        return _page(file, max(arguments.offset, 1), min(arguments.limit or _PAGE_LINES, _PAGE_LINES))


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """Each line, cut to just over a page."""
    while line := file.readline(_PAGE_BYTES + 1):
        yield line
        while line and not line.endswith(b"\n"):
            line = file.readline(1 << 20)
            anyio.from_thread.check_cancelled()


def _page(file: BinaryIO, first: int, limit: int) -> str:
    page: list[str] = []
    room, number, note = _PAGE_BYTES, 0, ""
    for number, raw in enumerate(_lines(file), 1):
        if number < first:
            if number % 100_000 == 0:
                anyio.from_thread.check_cancelled()
            continue
        line = raw.decode("utf-8-sig" if number == 1 else "utf-8", "replace")
        room -= len(line.encode())
        if page and (room < 0 or len(page) == limit):
            return "".join(page) + f"{note}\n[Lines {first} to {number - 1}. Continue with offset={number}.]"
        if room < 0:
            return line.encode()[:_PAGE_BYTES].decode(errors="ignore") + (
                f"\n\n[Line {number} is cut at {_PAGE_BYTES // 1024} KB; bash can show the rest of it. "
                f"Continue with offset={number + 1}.]"
            )
        page.append(line)
        if line.count("\ufffd") > raw.count("\ufffd".encode()):
            note = _NOT_UTF8
    if not page:
        raise ToolError(f"Offset {first} is past the end: the file has {number:,} lines.")
    return "".join(page) + note
