"""The folders that every container has."""

from collections.abc import Collection
from pathlib import Path

OURS = Path("/stockade")
TEMP = OURS / "tmp"
RUN = OURS / "run"
ROOTS_HOME = Path("/root")
_IMAGE_FOLDERS = [
    Path(prefix, name) for prefix in ("/", "/usr", "/usr/local") for name in ("bin", "sbin", "lib", "lib64")
] + [Path("/etc/ld.so.conf.d"), Path("/proc"), Path("/sys"), Path("/dev"), OURS]


def covers_image(path: Path) -> bool:
    """Returns whether a mount at this path would replace some of the programs that confine the launch."""
    return any(path.is_relative_to(folder) or folder.is_relative_to(path) for folder in _IMAGE_FOLDERS)


def needs_roots_home(targets: Collection[Path]) -> bool:
    """Returns whether an empty folder must be mounted on /root, for the launch to reach the mounts inside it.

    Images close that folder to every other user, and a host that runs as root keeps its cache there.
    """
    return ROOTS_HOME not in targets and any(ROOTS_HOME in target.parents for target in targets)
