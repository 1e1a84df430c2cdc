"""Explains the failures that the sandbox causes, where a program's own message would mislead."""

import re
from collections.abc import Iterator

from stockade.base.text import one_line
from stockade.boundary.files.git import Repository
from stockade.boundary.files.protection import within
from stockade.boundary.launch import Launch

_UNREADABLE_TO_GIT = re.compile(r'^error: open\("(.{1,500})"\): Permission denied$', re.M)
_CONFIG_REFUSED = re.compile(r"could not write config file .{1,500}: Device or resource busy")
_DENIED = re.compile(r"^.*(?:permission denied|EACCES).*$", re.I | re.M)
_FIXED_TEMPORARY = re.compile(r"(?<![\w./-])(?:/var)?/tmp\b(?!/stockade-sandboxes-)")
_SHARED_MEMORY = re.compile(r"/dev/shm|SemLock|shm_open|sem_open")
_TAIL = 20_000


def hints(output: str, launch: Launch, *, shares_machine: bool) -> Iterator[str]:
    """`shares_machine` is for a runner that cannot give a command a /tmp and /dev/shm of its own."""
    output = output[-_TAIL:]
    # Ignore rules keep git off a hidden file only if it is not tracked.
    found = _UNREADABLE_TO_GIT.search(output)
    if found and any(str(path).endswith(f"/{found[1]}") for path in launch.hidden):
        yield (
            f"git tracks {found[1]}, which is hidden as a credential file and so only seems modified. "
            f"Name the paths that you mean, or add: -- ':/' ':/!{found[1]}'"
        )
    if "not a git repository" in output.lower():
        for repository in Repository.around(launch.cwd)[:1]:
            if repository.top and not within(repository.top, (*launch.read, *launch.write)):
                top = one_line(str(repository.top))
                yield (
                    f"The workspace is a sub-folder of the repository {top}, whose other files and history "
                    "are out of reach, so git cannot work here. Do not run git init. The user can start "
                    f"stockade in {top}, or add that folder to the setting sandbox.read (for status, diff "
                    "and log) or sandbox.write (to commit too)."
                )
    if _CONFIG_REFUSED.search(output):
        yield "git's config is read-only here. Use `git -c KEY=VALUE` for one command, or ask the user."
    if shares_machine and (denials := _DENIED.findall(output)):
        own = str(launch.cwd)
        if any(_FIXED_TEMPORARY.search(line.replace(own, "")) for line in denials):
            yield "This sandbox has no /tmp. Use $TMPDIR, or have the user run `stockade doctor` to get one."
        if _SHARED_MEMORY.search(output):
            yield (
                "This sandbox has no /dev/shm, which Python's multiprocessing needs. Use threads or a single "
                "process, or have the user run `stockade doctor` to get one."
            )
