import os
import signal
import subprocess
import sys

import anyio
import pytest

from stockade.base.errors import Refused
from stockade.boundary.files import FileError, descriptors, replacing
from support.tools import DECOY, open_workspace, put, repository


@pytest.fixture
def outside(root):
    put(root.parent, {"outside/note": DECOY})
    return root.parent / "outside"


async def test_links_and_dots_lead_out_only_where_settings_allow(root, outside):
    (root / "folder").symlink_to(outside)
    (root / "file").symlink_to(outside / "note")
    closed = open_workspace(root).files
    readable = open_workspace(root, sandbox={"read": ["~/outside"]}).files
    writable = open_workspace(root, sandbox={"write": ["../outside"]}).files
    for path in ("../outside/note", "folder/note", "file", outside / "note", "missing/../../outside/note"):
        with pytest.raises(Refused, match="outside the workspace"):
            await closed.read(path)
        for files in (closed, readable):
            with pytest.raises(Refused, match="outside the workspace"):
                await files.write(path, b"changed")
        assert await readable.read(path) == DECOY.encode()
        await writable.write(path, DECOY.encode())


@pytest.mark.parametrize("swapped", ["sub", "sub/note"])
@pytest.mark.parametrize("action", ["read", "write"])
async def test_a_link_swapped_in_after_the_check_does_not_lead_out(
    root, outside, monkeypatch, swapped, action
):
    put(root, {"sub/note": "inside"})
    walk = descriptors.open_folder

    def swap_then_walk(path, **options):
        if path == root / "sub" and not (root / swapped).is_symlink():
            (root / swapped).rename(root / "moved")
            (root / swapped).symlink_to(outside if swapped == "sub" else outside / "note")
        return walk(path, **options)

    monkeypatch.setattr(descriptors, "open_folder", swap_then_walk)
    monkeypatch.setattr(replacing, "open_folder", swap_then_walk)
    files = open_workspace(root).files
    with pytest.raises(FileError):
        await (files.read("sub/note") if action == "read" else files.write("sub/note", b"changed"))
    assert (root / "sub/note").read_text() == DECOY


async def test_a_fifo_never_blocks(root):
    os.mkfifo(root / "pipe")
    with pytest.raises(Refused, match="not a regular file"):
        await open_workspace(root).files.read("pipe")
    with pytest.raises(OSError, match="not a regular file"):
        descriptors.open_regular(root / "pipe")


async def test_proc_stays_closed_even_when_settings_open_it(root):
    with pytest.raises(Refused, match="protected"):
        await open_workspace(root, sandbox={"read": ["/proc"]}).files.read("/proc/self/environ")


@pytest.mark.parametrize("unnamed_files", [True, False])
async def test_a_write_keeps_the_mode_and_the_link_and_leaves_nothing_else(root, monkeypatch, unnamed_files):
    if not unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE")
    put(root, {"run.sh": "old"})
    (root / "run.sh").chmod(0o750)
    (root / "link").symlink_to("run.sh")
    with (root / "run.sh").open() as reader:
        await open_workspace(root).files.write("link", b"new")
        assert reader.read() == "old"
    assert (root / "run.sh").read_text() == "new"
    assert (root / "run.sh").stat().st_mode & 0o777 == 0o750
    assert (root / "link").is_symlink()
    assert sorted(os.listdir(root)) == ["link", "run.sh"]


def test_a_write_works_when_no_staging_folder_does(root):
    replacing.update(root / "a/b", lambda: b"new", [root / "missing"])
    assert [path.read_text() for path in (root / "a").iterdir()] == ["new"]


async def test_a_read_only_file_is_not_replaced(root):
    put(root, {"locked": "old"})
    (root / "locked").chmod(0o444)
    with pytest.raises(FileError, match="read-only"):
        await open_workspace(root).files.write("locked", b"new")


@pytest.mark.parametrize("step", ["fsync", "rename"])
def test_a_write_killed_part_way_leaves_the_old_file_and_no_other(root, home, step):
    put(root, {"file": "old"})
    script = (
        "import os, pathlib, runpy, sys\n"
        "update = runpy.run_path(sys.argv[1])['update']\n"
        f"os.{step} = lambda *a, **k: os.kill(os.getpid(), 9)\n"
        "update(pathlib.Path(sys.argv[2]), lambda: b'new', [pathlib.Path(sys.argv[3])])"
    )
    done = subprocess.run([sys.executable, "-c", script, replacing.__file__, root / "file", home])
    assert done.returncode == -signal.SIGKILL
    assert {path.name: path.read_text() for path in root.iterdir()} == {"file": "old"}


async def test_changes_to_one_file_take_turns_under_any_name_and_any_grant(root):
    put(root, {"log": ""})
    (root / "alias").symlink_to("log")
    files = open_workspace(root).files

    async def append(files, name, digit):
        async with files.mutation(name):
            await files.write(name, await files.read(name) + str(digit).encode())

    async with anyio.create_task_group() as tasks:
        for digit in range(8):
            caller = files.limited_to([], [root]) if digit % 3 else files
            tasks.start_soon(append, caller, "alias" if digit % 2 else "log", digit)
    assert (root / "log").read_text() == "01234567"


@pytest.mark.parametrize("path", ["a\0b", "\ud800", "x" * 300, "y/" * 3000, "loop", "."])
async def test_an_impossible_path_is_explained(root, path):
    (root / "loop").symlink_to("loop")
    with pytest.raises(FileError):
        await open_workspace(root).files.read(path)


def test_instructions_come_from_the_user_then_from_the_top_down(root, home):
    put(repository(root), {"AGENTS.md": "\ufefftop\r\n", "CLAUDE.md": "unused", "a/b/CLAUDE.md": "café"})
    put(root, {"../AGENTS.md": "above the repository", "a/b/c/AGENTS.md": "below the workspace"})
    put(home, {"AGENTS.md": "mine"})
    assert open_workspace(root / "a/b").instructions(pytest.fail) == [
        (home / "AGENTS.md", "mine"),
        (root / "AGENTS.md", "top\n"),
        (root / "a/b/CLAUDE.md", "café"),
    ]


@pytest.mark.parametrize(
    ("target", "read"),
    [("docs.md", True), (".env", False), ("../private.yml", False), ("../../outside/x.md", False)],
)
def test_linked_instructions_obey_the_same_protection(root, target, read):
    put(repository(root), {"app/docs.md": "text", "app/.env": DECOY, "private.yml": DECOY})
    put(root.parent, {"outside/x.md": DECOY})
    (root / "app/AGENTS.md").symlink_to(target)
    assert [text for _, text in open_workspace(root / "app").instructions(pytest.fail)] == ["text"] * read
