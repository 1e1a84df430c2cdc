"""What a process may reach. Anything that a launch does not name is out of its sight."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Limits:
    """Ceilings on a whole process tree. None means no ceiling."""

    memory_bytes: int | None = None
    processes: int | None = None
    # Whether to also cap the writable memory that a process reserves and may never use. That stops a runaway
    # sooner, but programs built with a sanitiser cannot start under it.
    reservations: bool = True


@dataclass(frozen=True)
class Image:
    """The root filesystem, for runners that do not use this machine's."""

    name: str
    dockerfile: str | None = None  # builds the image when the engine lacks it; without one it is pulled
    trusted: bool = True  # False if an extension chose it, so that its programs cannot help to confine it
    default: bool = False  # True if nobody chose it, so that a runner may use another with the same programs


@dataclass(frozen=True)
class Platform:
    """What an image runs, so that packages can be chosen for it."""

    machine: str  # as `uname -m` prints it
    glibc: str | None  # such as "2.36"; None for musl
    python: str  # such as "3.12"


@dataclass(frozen=True, kw_only=True)
class Notes:
    """Asks for a note of each path that a launch reaches for. See linux/supervisor/witness.py.

    Reading the system's files, the runtime or the code is not noted.
    """

    file: Path  # It must exist.
    # Further paths at or below which reading, or writing, is not noted.
    unnoted_reads: tuple[Path, ...] = ()
    unnoted_writes: tuple[Path, ...] = ()
    # Without this, only writes are sure to be noted. A program makes thousands of other calls on paths as it
    # starts, and watching them costs about 30 microseconds each.
    reads: bool = False
    # Note each attempt only the first time, and every program that is run.
    once: bool = False


@dataclass(frozen=True, kw_only=True)
class Launch:
    """One confined process tree. Paths are absolute, and the same inside the sandbox as outside.

    Every launch also gets the system's programs and libraries, read-only, and a private temporary
    folder, named by TMPDIR.
    """

    argv: tuple[str, ...]
    cwd: Path
    # The whole environment; nothing is inherited. The runner adds PATH, TMPDIR and those named below.
    env: Mapping[str, str] = field(default_factory=dict)

    # This machine's interpreters and toolchains, read-only, and the folders to search for programs
    # before the system's. A runner that uses `image` ignores both.
    runtime: tuple[Path, ...] = ()
    search: tuple[Path, ...] = ()
    image: Image | None = None

    # Read-only, and unchanging while it runs, so a runner may copy them in.
    code: tuple[Path, ...] = ()
    # Writable and lasting, and only this program's, so a runner may keep them elsewhere.
    private: tuple[Path, ...] = ()
    # Shared live with this machine.
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    # Exceptions inside any of the above. The deepest rule wins, and none of these can be removed or
    # renamed, nor can a folder above it. One that does not exist is skipped, and never created.
    # They hold for the files that are there at the start, and for later ones after `Process.protect`.
    hidden: tuple[Path, ...] = ()
    frozen: tuple[Path, ...] = ()
    # Regular expressions that hide or freeze in `read` and `write` for as long as the launch runs. Each is
    # searched for in a real path, in any letter case, with a slash after a folder's. With any of these,
    # `hidden` and `frozen` last too, every open costs more, and a shared folder is moved only by copying.
    # `read` and `write` must then be real paths, so that a link swapped in cannot move them.
    hidden_names: tuple[str, ...] = ()
    frozen_names: tuple[str, ...] = ()
    # A file that matches `hidden_names` and can still be read, for as long as it has this time of change.
    unhidden: Mapping[Path, int] = field(default_factory=dict)
    # The real path of a hidden file -> a file to show in its place, read-only, on a runner that can.
    stand_ins: Mapping[Path, Path] = field(default_factory=dict)
    # A folder through which the host learns what the launch writes in `write`, and may make the changes to
    # read-only files that git asks for. See supervisor/referrals.py. Not for a launch with names, as above.
    referee: Path | None = None
    # Ignored by a runner that keeps no notes, and for a launch that has a referee or serves.
    notes: Notes | None = None
    # A folder of this machine to use as the temporary folder, in place of the sandbox's own.
    temporary: Path | None = None
    # Go ahead on a runner that cannot enforce `hidden` and `frozen` inside `write`.
    accept_unprotected: bool = False

    # Variable name -> a Unix socket on this machine. The variable holds a path that reaches it.
    sockets: Mapping[str, Path] = field(default_factory=dict)
    # A Unix socket that speaks HTTP proxy. HTTP_PROXY and its kin hold a loopback address that reaches it.
    # The runner makes CONNECT requests of its own there, and names their purpose in `Stockade-Runner`:
    #   dial    The launch connects by TCP to something that the sandbox does not serve.
    #   listen  The launch listens on this port, until the runner hangs up. The host sends one byte for each
    #           client that it has for that server.
    #   accept  The runner fetches one such client.
    proxy: Path | None = None
    # The launch may run servers, and `proxy` hears of them. A runner that shares this machine's network and
    # /dev gives a loopback, shared memory, pseudo-terminals and file watches only to such a launch.
    serves: bool = False

    # Standard input carries what `Process.send` is given, on a runner that can. Otherwise it is empty.
    takes_input: bool = False

    limits: Limits = Limits()
