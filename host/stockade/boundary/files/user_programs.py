"""Where the host finds the programs that it runs, and the environment of those that the user starts."""

import os
from contextlib import suppress
from pathlib import Path

from stockade.base.errors import Refused
from stockade.boundary.files.exposure import Exposure
from stockade.config.paths import Paths

# stockade sets these for its own libraries. Keys and addresses under the same prefixes are the user's.
_OURS = ("LITELLM_", "GRPC_ENABLE_FORK_SUPPORT", "GRPC_VERBOSITY", "TIKTOKEN_CACHE_DIR", "PYDANTIC_DISABLE")
_THEIRS = ("_KEY", "_API_BASE", "_URL")
_users_path: dict[str, str] = {}  # what `narrow_path` made of it -> the user's own


def search_path(workspace: Path | None = None) -> str:
    """PATH, less the folders that a sandbox could fill or point elsewhere."""
    workspace, exposure = workspace or Path.cwd(), Exposure.of(Paths.locate())
    # The home folder holds the user's own programs too.
    home = Path.home().resolve()
    # From a subfolder, a sandbox's git can change the whole repository.
    tops = [folder for folder in (workspace, *workspace.parents) if os.path.lexists(folder / ".git")][:1]
    exposure = exposure.including(each for each in (workspace, *tops) if not home.is_relative_to(each))
    kept = []
    for entry in map(Path, os.get_exec_path()):
        if entry.is_absolute() and "node_modules" not in entry.parts:
            with suppress(Refused):
                kept += [] if exposure.covers(folder := exposure.resolve(entry)) else [str(folder)]
    return os.pathsep.join(dict.fromkeys(kept))


def narrow_path() -> None:
    """For the whole process, since libraries run programs by name too: Docker's credential helpers, say."""
    whole, narrow = user_environment().get("PATH", os.defpath), search_path() or os.devnull
    os.environ["PATH"], _users_path[narrow] = narrow, whole


def user_environment() -> dict[str, str]:
    return {
        name: _users_path.get(value, value) if name == "PATH" else value
        for name, value in os.environ.items()
        if not name.startswith(_OURS) or name.endswith(_THEIRS)
    }
