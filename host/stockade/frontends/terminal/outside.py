"""What the terminal interface gets from other programs: the user's editor, the shell and the clipboard."""

import io
import os
import shlex
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

import anyio

from stockade.base.content import image_type
from stockade.base.errors import Refused, UsageError
from stockade.base.lazy import lazy_module
from stockade.base.text import one_line
from stockade.boundary.files.descriptors import open_regular
from stockade.boundary.files.exposure import Exposure
from stockade.config.paths import Paths, private_folder
from stockade_protocol import pb

_clipboard = lazy_module("PIL.ImageGrab")
_IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_MAX_IMAGE_MB = 20


async def edit_file(file: Path) -> None:
    """Runs the user's editor on the file. The caller must have given up the terminal."""
    command = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not (command := command or next(filter(shutil.which, ("nano", "vi")), None)):
        raise UsageError("There is no editor to open. Set VISUAL or EDITOR.")
    # The editor starts outside the workspace, because some editors run the settings of their first folder.
    argv = ["/bin/sh", "-c", f'exec {command} "$1"', "editor", str(file)]
    async with await anyio.open_process(
        argv, stdin=None, stdout=None, stderr=None, cwd=file.parent
    ) as editor:
        # Emacs turns its own cancel key into SIGINT, which the terminal sends to stockade as well.
        with _handling(signal.SIGINT, signal.SIG_IGN), _handling(signal.SIGQUIT, signal.SIG_IGN):
            status = await editor.wait()
    if status:
        raise UsageError(f"The editor ({one_line(command)}) ended with status {status}. Check VISUAL.")


async def edit_text(text: str, paths: Paths) -> str:
    """Gives the text as the user's editor saved it. The draft lies where no sandbox can read or change it."""
    with tempfile.TemporaryDirectory(dir=private_folder(paths.state), prefix="draft-") as folder:
        (file := Path(folder, "prompt.md")).write_text(text, "utf-8")
        await edit_file(file)
        return file.read_text("utf-8-sig", "replace").removesuffix("\n")


def stop_until_resumed() -> None:
    """Stops this job as Ctrl+Z would. Where no shell could resume it, the kernel ignores the signal."""
    with _handling(signal.SIGTSTP, signal.SIG_DFL):
        os.killpg(0, signal.SIGTSTP)


def clipboard_image() -> pb.Image:
    """Blocks. Raises UsageError if the clipboard holds no image."""
    try:
        picture = _clipboard.grabclipboard()
    except (NotImplementedError, OSError):
        raise UsageError(
            "The clipboard cannot be read here: that needs a desktop with wl-paste or xclip. "
            "Paste the path of the image, or write @PATH."
        ) from None
    if not hasattr(picture, "save"):
        raise UsageError("The clipboard holds no image. To paste text, use the terminal's own key.")
    picture.save(data := io.BytesIO(), "PNG")
    return pb.Image(mime_type="image/png", data=data.getvalue())


def dropped_image(pasted: str, exposure: Exposure) -> pb.Image | None:
    """The image whose whole path was pasted, which is what a terminal does with a file dropped on it."""
    text = pasted.strip()
    if "\n" in text or not text.rstrip("'\"").lower().endswith(_IMAGE_ENDINGS):
        return None
    names = [unquote(text.removeprefix("file://")) if text.startswith("file://") else text]
    with suppress(ValueError):
        names += words if len(words := shlex.split(text)) == 1 else []
    for name in filter(os.path.isabs, map(os.path.expanduser, names)):
        with suppress(OSError, ValueError, Refused), open_regular(exposure.resolve(Path(name))) as file:
            data = file.read((_MAX_IMAGE_MB << 20) + 1)
            if len(data) <= _MAX_IMAGE_MB << 20 and (kind := image_type(data)):
                return pb.Image(mime_type=kind, data=data)
    return None


@contextmanager
def _handling(number: signal.Signals, handler: signal.Handlers) -> Iterator[None]:
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)
