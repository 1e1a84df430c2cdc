import io
import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from stockade.base.questions import Choice, Question
from stockade.frontends.dev import _Author
from support.host import PREAMBLE
from support.model_server import call

CODE = """
@ext.tool
async def version(ctx: Context) -> str:
    "Say which code this is."
    print("asked")
    return f"version {} on theme {{await ctx.settings.get('theme')}}"

@ext.tool
async def hang() -> None:
    "Never return."
    print("hanging")
    await asyncio.Event().wait()
"""


def save(file, text):
    """As editors do, by renaming."""
    draft = file.parents[1] / "draft"
    draft.write_text(text)
    draft.replace(file)


def code(number):
    return PREAMBLE + CODE.format(number)


def manifest(*needed):
    head = 'name = "sample"\nruntime = "python"\nentry = "main.py"\noptional = ["open"]\n'
    return f"{head}capabilities = {['tools', 'settings:read:theme', *needed]}\n"


class Screen:
    def __init__(self, process, keys, output):
        self.process, self._keys, self._output, self._unread = process, keys, output, ""

    def type(self, line):
        os.write(self._keys, f"{line}\n".encode())

    def until(self, text):
        """What is shown, from the last wait up to this text."""
        while text not in self._unread:
            chunk = os.read(self._output, 65536)
            assert chunk, self._unread
            self._unread += chunk.decode(errors="replace")
        before, _, self._unread = self._unread.partition(text)
        return before


@contextmanager
def dev(bench, *arguments, terminal):
    if terminal:
        keys, theirs = pty.openpty()
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    else:
        theirs, keys = os.pipe()
        streams = {"stdin": theirs, "stderr": subprocess.STDOUT}
    with bench.popen("ext", "dev", *arguments, **streams) as process:
        os.close(theirs)
        screen = Screen(process, keys, keys if terminal else process.stdout.fileno())
        try:
            yield screen
        finally:
            process.kill()
            os.close(keys)


@pytest.fixture
def folder(bench):
    (folder := bench.folder / "my sample").mkdir()
    return folder


def test_grants_outlast_edits_and_a_broken_save_but_not_the_run_and_a_new_one_is_asked_for(bench, folder):
    save(folder / "main.py", code(1))
    save(folder / "stockade.toml", manifest())
    with dev(bench, folder, terminal=True) as screen:
        assert "settings:read:theme" in screen.until("Choose 1-4")
        screen.type("1")
        screen.until("offers version, hang")
        screen.type("version")
        screen.until("version 1 on theme auto")

        save(folder / "main.py", "def broken(:\n")
        shown = screen.until("Not running")
        assert shown.count("SyntaxError") == 1
        assert str(folder / "main.py") in shown
        save(folder / "main.py", code(2))
        screen.until("is running")
        screen.type("version {}")
        screen.until("version 2 on theme auto")

        save(folder / "stockade.toml", manifest("bus"))
        assert [line[:8] for line in screen.until("Choose 1-4").splitlines() if " | " in line][-1:] == [
            "  | bus:"
        ]
        screen.type("/reload")  # which is no answer, and must not be lost
        screen.until("it waits until you have answered")
        screen.type("no")
        screen.until("cannot start without bus")
        screen.until("Not running")
        screen.until("Choose 1-4")
        screen.type("run")
        screen.until("is running")

        screen.type("hang")
        screen.until("[sample] | hanging")
        screen.process.send_signal(signal.SIGINT)
        screen.until("Stopped.")
        screen.type("verson {}")
        screen.until("Did you mean version?")
        screen.type("/quit")
        assert screen.process.wait() == 0
    assert bench.command("call", folder, "version").returncode == 3


def test_a_lone_file_that_is_broken_at_first_is_picked_up_and_the_conversation_outlasts_a_reload(
    bench, folder
):
    file = folder / "sample.py"
    save(file, "import missing_module\n")
    with (
        bench.model("First answer", "Second answer") as server,
        dev(bench, file, "--grant=settings:read:theme", "--model", server.model, terminal=False) as screen,
    ):
        assert "missing_module" in screen.until("Not running")
        save(file, code(1))
        screen.until("is running")
        screen.type("Remember the teapot")
        screen.until("First answer")
        save(file, code(2))
        screen.until("is running")
        screen.type("version\nAnd now?")
        assert "version 2" in screen.until("Second answer")
        screen.process.send_signal(signal.SIGINT)
        assert screen.process.wait() == 130
    assert "teapot" in server.requests[1].text


@pytest.mark.parametrize(("argument", "hint"), [("nowhere", "ext new"), ("--grant=modle", "model")])
def test_what_no_save_can_mend_is_bad_usage(bench, argument, hint):
    done = bench.command("ext", "dev", argument)
    assert done.returncode == 2
    assert hint in done.stderr


async def test_a_line_typed_the_moment_that_a_question_shows_answers_it(monkeypatch):
    author = _Author()
    author.interactive = True

    class Typist(io.StringIO):
        def flush(self):
            if self.getvalue().endswith("Choose 1-2: "):
                author.hear("2")
                author.hear("what comes next")

    monkeypatch.setattr(sys, "stderr", Typist())
    choices = Choice("a", "A"), Choice("b", "B")
    answer = await author.ask(Question(kind="select", title="Which?", choices=choices))
    assert (answer.choice, author.lines.receive_nowait()) == ("b", "what comes next")


@pytest.mark.parametrize("agreed", [True, False])
def test_code_that_the_agent_changed_gets_the_grants_only_on_the_authors_word(bench, agreed):
    (file := bench.workspace / "sample.py").write_text(code(1))
    edit = call("bash", command="sed -i 's/version 1/version 2/' sample.py")
    flags = ["--grant", "settings:read:theme", "--allow", "bash"]
    with (
        bench.model(edit, "Edited.") as server,
        dev(bench, file, "--model", server.model, *flags, terminal=True) as screen,
    ):
        screen.until("is running")
        screen.type("change it")
        assert "the agent or another extension could have made the change" in screen.until("Choose 1-2")
        screen.type("1" if agreed else "2")
        screen.until("is running")
        screen.type("version")
        screen.until("version 2 on theme auto" if agreed else "stockade ext grant")
