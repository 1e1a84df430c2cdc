"""Furnishes the home folder that a confined agent gets in place of the user's.

An agent's configuration can name hooks and servers to run. If a confined agent could write the user's own,
it could leave code there that runs unconfined later. So it works on copies, and shares only its login and
sessions with the user.

The agent can plant symlinks in this folder, so the host never touches it. This file runs as a script inside
the sandbox, before and after the agent, and uses only the standard library.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path


def link(source: Path, place: Path) -> None:
    if place.is_symlink():
        place.unlink()
    elif place.is_dir():
        place.rename(tempfile.mkdtemp(prefix=f"{place.name}.", dir=place.parent))
    elif place.exists():
        # The agent saved a refreshed login by replacing the link. The user's older one may no longer work.
        if source.is_file() and place.stat().st_mtime >= source.stat().st_mtime:
            source.write_bytes(place.read_bytes())
        place.unlink()
    place.symlink_to(source)


def copy(source: Path, place: Path) -> None:
    """Copies a file again only when the user has changed it, so that the agent's own changes last."""
    stamp, version = place.with_name(f"{place.name}.copied"), str(source.stat().st_mtime_ns)
    if not (place.exists() and stamp.exists() and stamp.read_text() == version):
        place.unlink(missing_ok=True)
        shutil.copyfile(source, place)
        stamp.write_text(version)


def main(users_home: str, linked: list[str], copied: list[str]) -> None:
    os.umask(0o077)
    for name in (*linked, *copied):
        for folder in reversed(Path(name).parents):
            if (parent := Path.home() / folder).is_symlink() and not parent.exists():
                parent.unlink()
            parent.mkdir(exist_ok=True)
        (link if name in linked else copy)(Path(users_home, name), Path.home() / name)


if __name__ == "__main__":
    try:
        main(*json.loads(sys.argv[1]))
    except OSError as error:
        sys.exit(str(error))
