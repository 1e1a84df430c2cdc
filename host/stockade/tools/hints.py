"""Explains the failures that the sandbox causes, where a program's own message would mislead."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from stockade.base.text import one_line
from stockade.boundary.files.protection import within
from stockade.boundary.files.tampering import listed
from stockade.boundary.launch import Launch

_UNSTORABLE = re.compile(
    r'^(?:error: open\("(.{1,500})"\): Permission denied$|(.{1,500}) holds secrets of the user, so git)', re.M
)
_REFUSED = re.compile(
    r"^.*(?:permission denied|read-only file|resource busy|EACCES|EROFS|EBUSY).*$", re.I | re.M
)
_READ_ONLY = re.compile(r"read-only file system", re.I)
_DENIED = re.compile(r"^.*(?:permission denied|EACCES).*$", re.I | re.M)
_FIXED_TEMPORARY = re.compile(r"(?<![\w./-])(?:/var)?/tmp\b(?!/stockade-sandboxes-)")
_FAILED = re.compile(r"permission denied|not permitted|EACCES|EPERM|error 13|out of pty", re.I)
_MISSING = {
    r"/dev/shm|shmget|semget": "This sandbox has no System V memory, and cannot list /dev/shm.",
    r"/dev/pts|/dev/tty|openpty|out of pty": "This sandbox cannot open a terminal by its name in /dev.",
    r"SOCK_DGRAM|DatagramSocket|_socket\.socket\.__init__|\budp[46]?\b": "This sandbox has no UDP.",
    r"uv_interface_addresses|getifaddrs|netlink": "This sandbox cannot list network interfaces.",
}
_TAIL = 20_000


def hints(output: str, launch: Launch, *, shares_machine: bool) -> Iterator[str]:
    """`shares_machine` is for a runner that cannot give a command a /tmp and /dev/shm of its own."""
    output = output[-_TAIL:]
    if found := _UNSTORABLE.search(output):
        name = one_line(found[1] or found[2])
        if any(str(path).endswith(f"/{name}") for path in launch.hidden):
            yield (
                f"{name} holds the user's secrets, so git can neither read nor store it. "
                f"Name the paths that you mean, or add: -- ':/' ':/!{name}'"
            )
            return
    if not shares_machine and (refused := _REFUSED.findall(output)):
        yield from _protected_paths(refused, launch)


def shared_machine_cause(output: str, launch: Launch) -> str | None:
    """Says what a command seems to have missed on a runner with no /tmp, /dev or network of its own."""
    output = output[-_TAIL:]
    own = re.compile("|".join(re.escape(str(path)) for path in (launch.cwd, launch.temporary) if path))
    denials = [own.sub("", line) for line in _DENIED.findall(output)]
    if any(map(_FIXED_TEMPORARY.search, denials)):
        return "This sandbox has no /tmp. Use $TMPDIR."
    if _FAILED.search(output):
        return next((cause for sign, cause in _MISSING.items() if re.search(sign, output)), None)
    return None


def _protected_paths(lines: list[str], launch: Launch) -> Iterator[str]:
    """Names the protected paths that these error messages seem to be about."""
    words = {Path(word) for line in lines[:50] for word in re.findall(r"[^\s'\"`\u2018\u2019:,()]+", line)}

    def named(paths: Iterable[Path]) -> list[Path]:
        inside = [path for path in paths if within(path, launch.write)]
        folders = {launch.cwd / word for word in words if word.parts} - {launch.cwd, *launch.cwd.parents}
        names = {part for word in words for part in word.parts}
        return [path for path in inside if path.name in names or not folders.isdisjoint(path.parents)]

    if hidden := named(launch.hidden):
        yield (
            f"The sandbox protects {listed(hidden, launch.cwd)} as the user's secrets. No command can read, "
            "change or remove one, or move a folder that holds one. The user can open it with /secrets."
        )
    if frozen := named(launch.frozen):
        yield (
            f"The sandbox keeps {listed(frozen, launch.cwd)} read-only and in place, because git, an editor "
            "or an agent runs it by itself. Use the edit tool, which asks the user, or `git config` for "
            "git's config."
        )
    if not hidden and not frozen and any(_READ_ONLY.search(line) for line in lines):
        yield (
            "Only the workspace, $HOME and /tmp are writable. The user can add a folder to the setting "
            "sandbox.write, or start stockade higher up."
        )
