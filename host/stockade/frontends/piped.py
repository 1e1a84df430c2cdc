"""Reads what was piped to the command."""

import select
import sys

from stockade.base.content import image_type
from stockade.base.errors import UsageError
from stockade_protocol import pb

_MAX_MB = 10
_PATIENCE_SECONDS = 3


def read_piped() -> tuple[str, list[pb.Image]]:
    """Text, or one image."""
    if sys.stdin is None or sys.stdin.isatty():
        return "", []
    if sys.platform != "win32" and not select.select([sys.stdin], [], [], _PATIENCE_SECONDS)[0]:
        print("stockade: waiting for piped input. If there is none, add </dev/null.", file=sys.stderr)
    data = sys.stdin.buffer.read((_MAX_MB << 20) + 1)
    if len(data) > _MAX_MB << 20:
        raise UsageError(f"The piped input is over {_MAX_MB} MB. Save it in the workspace and name the file.")
    if mime_type := image_type(data):
        return "", [pb.Image(mime_type=mime_type, data=data)]
    if b"\0" in data:
        raise UsageError(
            "The piped input is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image. Convert it."
        )
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n"), []
