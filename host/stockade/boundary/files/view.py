"""The one list of what the built-in tools can reach. The file tools and bash's launch both derive from it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from stockade.boundary.files.protection import within
from stockade.boundary.files.toolchains import Toolchains

# Where a command finds its temporary folder. The second is where a container has it too.
_TEMPORARY_NAMES = (Path("/tmp"), Path("/stockade/tmp"))
# The libraries and headers that every sandbox is shown. It sees the system's programs too.
_SYSTEM = tuple(
    Path(top, name) for top in ("/usr", "/usr/local") for name in ("include", "lib", "share", "go")
)


@dataclass(frozen=True, kw_only=True)
class FileView:
    """Each root that a sandbox has, with its access and where it is stored. All paths are real."""

    # Shared with the user, and so subject to protection: the workspace and what settings add.
    read: tuple[Path, ...]
    write: tuple[Path, ...]
    # The working tree that the workspace is a subfolder of. It is in `read`, but git may change it.
    repository: Path | None = None
    toolchains: Toolchains = field(default_factory=lambda: Toolchains((), (), {}))
    # The sandbox's own folders, which hold nothing of the user's. Module caches are in `home`.
    home: Path | None = None
    temporary: Path | None = None
    # Long output that was cut short in a tool's result. It is read-only.
    saved: Path | None = None

    @property
    def changeable(self) -> tuple[Path, ...]:
        """The shared folders that a command can change, by itself or through git."""
        return (*self.write, self.repository) if self.write and self.repository else self.write

    @property
    def own(self) -> tuple[Path, ...]:
        return tuple(filter(None, (self.home, self.temporary)))

    @property
    def installed(self) -> tuple[Path, ...]:
        return (*self.toolchains.runtime, *_SYSTEM)

    def stored(self, path: Path) -> Path:
        """Where this machine keeps what a command would find at an absolute path."""
        roots = (*self.read, *self.write, *self.own, *self.installed, *filter(None, [self.saved]))
        if within(path, roots):
            return path
        # The file tools expand ~ to the user's home folder, where bash expands it to the sandbox's.
        if self.home and Path.home() in path.parents:
            inside = self.home / path.relative_to(Path.home())
            return inside if os.path.lexists(inside) else path
        for name in _TEMPORARY_NAMES:
            if self.temporary and path.is_relative_to(name):
                # A folder in /tmp that leads to another root is not a part of the temporary folder.
                first = Path(*path.parts[: len(name.parts) + 1])
                if first == name or not any(root.is_relative_to(first) for root in roots):
                    return self.temporary / path.relative_to(name)
        return path
