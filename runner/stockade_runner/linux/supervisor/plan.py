"""What the host tells a keeper. Both ends are the same code on the same interpreter."""

PROXY_HOST, PROXY_PORT = "127.0.0.1", 61128
HEADER_BYTES = 8


class Plan:
    """One launch, with every decision made."""

    def __init__(self) -> None:
        self.argv: list[str] = []
        self.cwd = "/"
        self.env: dict[str, str] = {}
        self.temporary = ""  # as the launch sees it
        self.memory_bytes: int | None = None
        self.processes: int | None = None

        # Seccomp programs: the calls that fail, and those that wait for the keeper, named by number.
        self.refused = b""
        self.mediated = b""
        self.calls: dict[int, str] = {}
        # The path that the launch dials -> the socket on this machine.
        self.sockets: dict[str, str] = {}
        self.proxy: str | None = None

        # If files are judged by name: the shared folders, with False for the parts of them that are the
        # launch's own; what each path allows; the patterns; and what must stay where it is.
        self.shared: dict[str, bool] = {}
        self.rules: dict[str, str] = {}
        self.hidden_names: list[str] = []
        self.frozen_names: list[str] = []
        self.fixed: list[str] = []

        # bwrap: (kind, target, source), parents first; and what must not be renamed or removed.
        self.mounts: list[tuple[str, str, str]] = []
        self.pins: list[str] = []
        # landlock: (kind, path), and the ABI to use.
        self.grants: list[tuple[str, str]] = []
        self.abi = 0
