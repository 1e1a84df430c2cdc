"""What the host tells a keeper. It is sent with `marshal`, since both ends run the same interpreter."""

from __future__ import annotations

PROXY_HOST, PROXY_PORT = "127.0.0.1", 61128
HEADER_BYTES = 8


class LaunchPlan:
    """Everything that a keeper needs to start one launch. The host has already made every decision."""

    def __init__(self) -> None:
        self.argv: list[str] = []
        self.cwd = "/"
        self.env: dict[str, str] = {}
        # This is the temporary folder's path as the launch sees it.
        self.temporary = ""
        self.memory_bytes: int | None = None
        self.processes: int | None = None
        self.limits_reservations = True

        # The first seccomp program makes calls fail, and the second suspends calls for the keeper. `calls`
        # gives the name of each suspended call by its number.
        self.refused = b""
        self.mediated = b""
        self.calls: dict[int, str] = {}
        # This maps each path that the launch may connect to onto the real socket on this machine.
        self.sockets: dict[str, str] = {}
        self.proxy: str | None = None
        self.serves = False

        # These are set only if files are judged by name. `shared` and `rules` are those of the launch's view,
        # the two lists of names are regular expressions, and `fixed` lists the paths that may not be renamed
        # or removed.
        self.shared: dict[str, bool] = {}
        self.rules: dict[str, str] = {}
        self.hidden_names: list[str] = []
        self.frozen_names: list[str] = []
        self.fixed: list[str] = []
        # For a hidden file: the text that is read in its place, or the time of change that unhides it.
        self.stand_ins: dict[str, str] = {}
        self.unhidden: dict[str, int] = {}

        # This is the referee's folder. With it, `rules` holds the access to the shared paths.
        self.referee: str | None = None

        # These are the fields of the launch's `Notes`. `only_watched` holds the numbers of the calls that are
        # suspended for the notes alone.
        self.notes: str | None = None
        self.unnoted_reads: list[str] = []
        self.unnoted_writes: list[str] = []
        self.notes_once = False
        self.only_watched: list[int] = []

        # The bwrap runner sets these. Each mount is (kind, target, source), with parents first, and `pins`
        # lists the paths that may not be renamed or removed.
        self.mounts: list[tuple[str, str, str]] = []
        self.pins: list[str] = []
        # The landlock runner sets these. Each grant is (kind, path), and `abi` is the version of Landlock to
        # use.
        self.grants: list[tuple[str, str]] = []
        self.abi = 0
