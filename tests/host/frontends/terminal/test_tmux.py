"""The installed command in a real terminal multiplexer."""

import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from stockade_runner.linux.supervisor.kernel import open_process
from support.host import STOCKADE
from support.model_server import Hang, call
from support.terminal import PATIENCE


class Window:
    def __init__(self, folder):
        self._folder, self._server = folder, f"stockade-test-{uuid.uuid4().hex[:8]}"

    def tmux(self, *arguments, env=(), check=True):
        command = ["tmux", "-u", "-f", os.devnull, "-L", self._server, *arguments]
        options = {"cwd": self._folder, "env": os.environ | dict(env), "capture_output": True, "text": True}
        return subprocess.run(command, check=check, **options).stdout

    def start(self, *arguments, env, shell="exec {}"):
        command = shell.format(shlex.join([sys.executable, STOCKADE, *arguments]))
        self.tmux("new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", command, env=env)

    def type(self, text, *keys):
        self.tmux("send-keys", "-l", text)
        self.press(*keys)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def until(self, text):
        deadline = time.monotonic() + PATIENCE
        while text not in (screen := self.tmux("capture-pane", "-p")):
            assert time.monotonic() < deadline, f"{text!r} never came:\n{screen}"
            time.sleep(0.05)
        return screen

    def processes(self):
        """A handle on each process in the window, by pid. One that ends meanwhile may be left out."""
        found, handles = [int(self.tmux("display-message", "-p", "#{pane_pid}"))], {}
        for pid in found:
            with suppress(FileNotFoundError, ProcessLookupError):
                handles[pid] = open_process(pid)
                for thread in os.listdir(f"/proc/{pid}/task"):
                    found += map(int, read_or_nothing(f"/proc/{pid}/task/{thread}/children").split())
        return handles


def read_or_nothing(path):
    """A file under /proc goes when its process or thread does."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(path).read_text()
    return ""


@pytest.fixture
def window(bench):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    window = Window(bench.workspace)
    yield window
    window.tmux("kill-server", check=False)


def test_a_sentence_typed_across_a_trust_question_or_an_approval_answers_neither_and_arrives_whole(
    bench, window
):
    (bench.workspace / ".stockade/prompts").mkdir(parents=True)
    (bench.workspace / ".stockade/prompts/review.md").write_text("Review it.")
    hang = Hang(call("bash", command="touch made"))
    with bench.model(hang, "Done.") as model:
        window.start("--model", model.model, env=model.env)
        window.until("STOCKADE · TRUST")
        window.type("1 file, please")
        assert "STOCKADE · TRUST" in window.until("1 file, please")
        window.press("BTab", "2", "Enter")
        hang.wait()
        window.type("use python version ")
        hang.release()
        window.until("STOCKADE · APPROVAL")
        time.sleep(0.7)  # The user pauses to think.
        window.type("3.12")
        window.until("use python version 3.12")
        window.type("", "Enter", "Enter")
        window.until("1 queued")
        window.type("1 more thing")
        assert "STOCKADE · APPROVAL" in window.until("1 more thing")
        assert not (bench.workspace / "made").exists()
        window.press("BTab", "1")
        assert "1 more thing" in window.until("Done.")
    assert (bench.workspace / "made").exists()
    assert [each.prompt for each in model.requests] == ["1 file, please", "use python version 3.12"]


@pytest.mark.parametrize(
    ("unbuffered", "shell"),
    [("1", "exec {}"), ("", "exec {}"), ("1", "trap '' HUP; {}; true")],
    ids=["unbuffered", "buffered", "under a shell that passes on no signal"],
)
def test_closing_the_window_ends_the_host_and_its_sandboxes(bench, window, unbuffered, shell):
    command = "sleep 600 & until [ $(cat /proc/$!/comm) = sleep ]; do :; done; echo $((6 * 7))nd; wait"
    with bench.model(call("bash", command=command)) as model:
        env = model.env | {"PYTHONUNBUFFERED": unbuffered}
        window.start("--model", model.model, "--allow=bash", env=env, shell=shell)
        window.until("F1 keys")
        window.type("Go", "Enter")
        window.until("42nd")
        processes = window.processes()
        assert any(read_or_nothing(f"/proc/{pid}/comm") == "sleep\n" for pid in processes)
        window.tmux("kill-window")
        deadline = time.monotonic() + 60
        alive = [
            pid
            for pid, handle in processes.items()
            if not select.select([handle], [], [], max(deadline - time.monotonic(), 0))[0]
        ]
    for pid, handle in processes.items():
        if pid in alive:
            os.kill(pid, signal.SIGKILL)
        os.close(handle)
    assert not alive


def test_the_terminal_is_lent_to_the_users_editor_and_to_the_shell_and_taken_back(bench, window):
    editor = bench.folder / "editor"
    editor.write_text(
        '#!/bin/sh\necho "editing $(cat "$1")"; read -r more; printf " %s\\n" "$more" >> "$1"\n'
    )
    editor.chmod(0o755)
    hang = Hang("The late answer")
    with bench.model(hang, "Second answer") as server:
        window.tmux(
            "new-session", "-d", "-x", "100", "-y", "30", "sh", env=server.env | {"VISUAL": str(editor)}
        )
        window.type(shlex.join([sys.executable, STOCKADE, "--model", server.model]), "Enter")
        window.until("F1 keys")
        window.type("First", "Enter")
        hang.wait()
        window.type("A draft", "C-g")
        window.until("editing A draft")
        hang.release()
        window.type("and more", "Enter")
        assert "A draft and more" in window.until("The late answer")

        window.press("C-z")
        window.until("Stopped")
        window.type("fg", "Enter")
        window.until("The late answer")
        window.press("Enter")
        window.until("Second answer")
    assert server.requests[1].prompt == "A draft and more"
