import fcntl
import os
import resource
import signal
import subprocess
import sys

import pytest

from stockade.boundary.files import replacing

APPEND = """
import pathlib, sys
from stockade.boundary.files.replacing import update
file = pathlib.Path(sys.argv[1])
print(flush=True), input()
for number in range(25):
    line = f"{sys.argv[2]}-{number}\\n".encode()
    update(file, lambda: (file.read_bytes() if file.exists() else b"") + line, [])
"""


def test_every_change_by_four_processes_lands_and_leaves_no_other_file(root):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [
        subprocess.Popen([sys.executable, "-c", APPEND, root / "log", name], **pipes) for name in "abcd"
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        os.write(writer.stdin.fileno(), b"\n")
    for writer in writers:
        writer.communicate()
        assert writer.returncode == 0
    assert len(set((root / "log").read_text().split())) == 100
    assert os.listdir(root) == ["log"]


@pytest.mark.parametrize("start", ["missing", "plain", "linked"])
def test_an_editors_save_in_the_middle_of_a_change_is_kept(root, start):
    file, saves = root / "file", [b"saved by the editor\n"]
    if start != "missing":
        file.write_text("old\n")
    if start == "linked":
        os.link(file, root / "twin")

    def change():
        before = file.read_bytes() if file.exists() else b""
        if saves:
            file.write_bytes(saves.pop())
        return before + b"mine\n"

    replacing.update(file, change, [])
    assert file.read_text() == "saved by the editor\nmine\n"


def test_a_lock_that_is_never_released_fails_the_write(root, monkeypatch):
    monkeypatch.setattr(replacing, "_LOCK_SECONDS", 0.05)
    with open(root / "file", "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(OSError, match="kept it locked"):
            replacing.update(root / "file", lambda: b"new", [])


def update_linked_file(root, size, prelude="", **options):
    (root / "file").write_text("old")
    os.link(root / "file", root / "twin")
    script = (
        "import pathlib, sys\nfrom stockade.boundary.files import replacing\n"
        f"{prelude}\nreplacing.update(pathlib.Path(sys.argv[1]), lambda: b'n' * {size}, [])"
    )
    return subprocess.run([sys.executable, "-c", script, root / "file"], capture_output=True, **options)


def test_a_hard_link_is_written_whole_though_the_host_is_killed_half_way(root):
    kill_host = "os.killpg(os.getppid(), 9); put(0, min"
    prelude = f"replacing._OVERWRITE = replacing._OVERWRITE.replace('put(0, min', {kill_host!r})"
    assert update_linked_file(root, 9, prelude, start_new_session=True).returncode == -signal.SIGKILL
    with open(root / "twin") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert file.read() == "n" * 9


def test_a_hard_link_keeps_its_old_content_when_the_new_does_not_fit(root):
    done = update_linked_file(
        root, 2 << 20, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    )
    assert b"File too large" in done.stderr
    assert (root / "twin").read_text() == "old"
