"""Works out how to start a local server: its command, variables, programs and working folder."""

import os
import shlex
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from stockade_mcp import late, mirror
from stockade_mcp.peer import Json, RpcError
from stockade_mcp.stdio import Stdio

_ADAPTERS_OWN = ("STOCKADE_", "PYTHONPATH", "GRPC_")
# These describe the extension. A folder that holds nothing else has no files for its command to use.
_DESCRIPTIONS = {"stockade.toml", "stockade.sig"}


class LocalServer:
    """Prepares a server's files once. `connect` may then start it more than once."""

    def __init__(self, config: Json, fill: Callable[[str], str], workspace: Path | None) -> None:
        """`fill` replaces the variables in a text. `workspace` is given if the server may read it."""
        self._home, code = Path.home(), Path.cwd()
        own = self._home / ".stockade-mcp"
        has_files = bool(set(os.listdir(code)) - _DESCRIPTIONS)
        try:
            files = mirror.refresh(code, own / "files", ["."], config["room"]) if has_files else self._home
            self._moved = {
                each["folder"]: str(
                    mirror.refresh(Path(each["folder"]), own / name, each["own"], config["room"])
                )
                for name, each in config["packages"].items()
            }
        except OSError as error:
            raise RpcError(f"Cannot prepare the server's files: {error}. Delete {own}, if you can.") from None

        self.own_folder = files
        self.folder = workspace if workspace and not has_files else files
        if config["cwd"]:
            self.folder = self.own_folder = files / self._path(fill(config["cwd"]))
        self._command = [self._path(fill(word)) for word in config["command"]]
        if has_files and self.folder != files:
            self._command = [str(files / w) if w and os.path.isfile(code / w) else w for w in self._command]

        programs = self._programs(config["programs"])
        self._env = {name: text for name, text in os.environ.items() if not name.startswith(_ADAPTERS_OWN)}
        self._env |= {name: self._in_mirror(text) for name, text in config["runtime"].items()}
        self._env |= {"PATH": f"{programs}:{self._env['PATH']}", "MCP_PROGRAMS": str(programs)}
        self._env |= {name: self._path(fill(text)) for name, text in config["env"].items()}

    def connect(self) -> Stdio:
        return Stdio(self._command, self._env | {"PWD": str(self.folder)}, self.folder)

    def _path(self, text: str) -> str:
        """Expands `~`. The folders above such a path are made, since the real home may have had them."""
        option, equals, value = text.partition("=") if text.startswith("-") else ("", "", text)
        if value == "~" or value.startswith("~/"):
            value = f"{self._home}{value[1:]}"
            try:
                Path(value).parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise RpcError(f"Cannot make the folder for {text}: {error.strerror}.") from None
        return option + equals + value

    def _in_mirror(self, text: str) -> str:
        for original, moved in self._moved.items():
            if text == original or text.startswith(f"{original}/"):
                return moved + text.removeprefix(original)
        return text

    def _programs(self, commands: dict[str, list[str]]) -> Path:
        """Makes the folder that comes first on the server's PATH."""
        folder = Path(tempfile.mkdtemp(prefix="programs-"))
        stand_ins = {name: [sys.executable, "-I", "-S", late.__file__, name] for name in late.LAUNCHERS}
        for name, command in (stand_ins | commands).items():
            line = shlex.join(map(self._in_mirror, command))
            (folder / name).write_text(f'#!/bin/sh\nexec {line} "$@"\n', "utf-8")
            (folder / name).chmod(0o755)
        return folder
