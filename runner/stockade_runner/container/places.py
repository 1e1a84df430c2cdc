"""The folders that every container has."""

from pathlib import Path

OURS = Path("/stockade")
TEMP = OURS / "tmp"
RUN = OURS / "run"
_IMAGE_FOLDERS = [
    Path(prefix, name) for prefix in ("/", "/usr", "/usr/local") for name in ("bin", "sbin", "lib", "lib64")
] + [Path("/etc/ld.so.conf.d"), Path("/proc"), Path("/sys"), Path("/dev"), OURS]


def covers_image(path: Path) -> bool:
    """Returns whether a mount at this path would replace some of the programs that confine the launch."""
    return any(path.is_relative_to(folder) or folder.is_relative_to(path) for folder in _IMAGE_FOLDERS)
