import os
import sqlite3
import subprocess
import time
import zlib

import anyio
import pytest

from stockade.base.events import PromptReturned
from stockade.features.undo import snapshot, store
from stockade.features.undo.restore import UndoConflict
from support.model_server import call
from support.trees import tree

KEY = "decoy-for-the-undo-store"


def bash(command):
    return call("bash", command=command)


def prompt(bench, *steps, text="Change it", flags=()):
    with bench.model(*steps, "Done."):
        done = bench.command("--model", bench._server.model, "--autonomy", "autonomous", *flags, "-p", text)
    assert done.returncode == 0, done.stderr


def git(bench, *arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.invalid", *arguments]
    return subprocess.run(command, cwd=bench.workspace, check=True, capture_output=True, text=True).stdout


def stored(bench):
    """Every byte that the store holds, uncompressed."""
    (file,) = bench.home.glob("**/undo/*/store.db")
    database = sqlite3.connect(file)
    contents = [zlib.decompress(data) for (data,) in database.execute("SELECT data FROM contents")]
    database.close()
    return b"\n".join([*contents, *(each.read_bytes() for each in file.parent.iterdir())])


def test_with_no_repository_and_after_a_restart_every_kind_of_change_is_shown_undone_and_redone(bench):
    root = bench.workspace
    for name in (
        "edited.txt",
        "by sed.txt",
        "deleted/deep/untracked.txt",
        "tool.sh",
        "was-a-file",
        "moved/a",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"one\n{name}\n")
    (root / "empty").mkdir(0o750)
    (root / "link").symlink_to("edited.txt")
    (root / os.fsdecode(b"caf\xe9")).write_bytes(b"caf\xe9\r\n")
    before = tree(root)
    prompt(
        bench,
        call("edit", path="edited.txt", edits=[{"oldText": "one", "newText": "two"}]),
        call("write", path="new/folder/made.txt", content="made\n"),
        bash(
            "sed -i s/one/three/ 'by sed.txt'; rm -r deleted empty was-a-file; chmod +x tool.sh;"
            "mv moved away;"
            "ln -sfn tool.sh link; mkdir was-a-file; echo in > was-a-file/x; sed -i s/c/C/ caf*"
        ),
    )
    after = tree(root)
    patch = bench.command("diff", text=False).stdout
    assert b"-one\n+three\n" in patch

    undone = bench.command("undo")
    assert (undone.returncode, tree(root)) == (0, before), undone.stderr
    assert "Not taken back" not in undone.stdout
    assert bench.command("diff").stdout == ""
    assert "nothing to undo" in bench.command("undo").stderr
    assert (bench.command("redo").returncode, tree(root)) == (0, after)

    bench.command("undo")
    subprocess.run(["git", "apply"], input=patch, cwd=root, check=True)
    assert [each for each in after if after[each][1] not in (None, tree(root)[each][1])] == []


def test_the_users_later_lines_stay_and_a_conflict_changes_nothing(bench):
    notes, other = bench.workspace / "notes.txt", bench.workspace / "other.txt"
    notes.write_text("a\nb\n")
    prompt(bench, bash("echo first >> notes.txt"), text="First")
    prompt(bench, bash("echo second >> notes.txt; echo x > other.txt"), text="Second", flags=["-c"])
    assert "+first" not in (last := bench.command("diff", "--prompt", "2").stdout)
    assert "+second" in last

    notes.write_text("a\nb\nfirst\nsecond, reworded\n")
    before = tree(bench.workspace)
    refused = bench.command("undo")
    assert (refused.returncode, tree(bench.workspace)) == (1, before)
    assert "notes.txt" in refused.stderr

    notes.write_text("top\na\nb\nfirst\nsecond\nmine\n")
    assert 'Undid "Second": notes.txt, other.txt.' in bench.command("undo").stdout
    assert (notes.read_text(), other.exists()) == ("top\na\nb\nfirst\nmine\n", False)
    bench.command("undo")
    assert notes.read_text() == "top\na\nb\nmine\n"

    def is_told(request):
        assert 'The user undid your changes for \\"First\\", in: notes.txt' in str(request.body).replace(
            '"', '\\"'
        )
        return call("ls")

    prompt(bench, is_told, text="Third", flags=["-c"])
    bench.command("redo")
    assert notes.read_text() == "top\na\nb\nfirst\nmine\n"


def test_it_leaves_git_alone_and_says_what_it_cannot_take_back(bench):
    root = bench.workspace
    (root / ".gitignore").write_text("build/\nprivate/\n")
    (root / "a.txt").write_text("a\n")
    (root / "private").mkdir()
    (root / "private/only-copy.txt").write_text("precious")
    os.utime(root / "private/only-copy.txt", (1e9, 1e9))
    (root / "private/stays.txt").write_text("ignored")
    git(bench, "init", "-b", "main")
    git(bench, "init", "--bare", "private/remote.git")
    git(bench, "remote", "add", "origin", "private/remote.git")
    git(bench, "add", ".")
    git(bench, "commit", "-m", "Start")
    prompt(
        bench,
        bash(
            "echo b >> a.txt; git -c user.name=A -c user.email=a@b commit -qam 'Add b';"
            "git push -q origin main"
        ),
        bash("mkdir build; echo out > build/out; mv private/only-copy.txt .; echo build/ > .gitignore"),
    )
    state = tree(root / ".git")
    said = bench.command("undo").stdout
    assert (root / "a.txt").read_text() == "a\n"
    assert tree(root / ".git") == state
    for left in ("commit: Add b", "the push to origin/main", "build", "only-copy.txt"):
        assert left in said.partition("Not taken back")[2]
    assert [(root / name).read_text() for name in ("only-copy.txt", "private/stays.txt")] == [
        "precious",
        "ignored",
    ]


def test_no_secret_enters_the_store_and_no_sandbox_reaches_it(bench, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", KEY)
    (bench.workspace / ".env").write_text("DATABASE_PASSWORD=decoy-9f8e7d6c5b4a\n")
    (config := bench.workspace / "config.py").write_text(text := f"SETTINGS = ['{KEY}', 'plain']\n")

    def probe(request):
        (folder,) = bench.home.glob("**/undo/*")
        assert subprocess.run(["touch", folder / "control"]).returncode == 0
        return bash(f"touch '{folder}/planted'; cat '{folder}/store.db'")

    prompt(bench, bash("sed -i s/plain/changed/ config.py"), probe)
    assert b"SQLite" not in str(bench._server.requests[-1].body).encode()
    assert not list(bench.home.glob("**/planted"))
    assert b"'plain'" in stored(bench)
    assert KEY.encode() not in stored(bench)
    assert b"decoy-9f8e7d6c5b4a" not in stored(bench)
    assert (bench.command("undo").returncode, config.read_text()) == (0, text)


async def test_what_the_user_saves_while_a_command_runs_is_not_the_prompts(bench):
    root = bench.workspace
    (root / "mine.txt").write_text("old\n")
    command = "echo theirs > made.txt; until test -e /tmp/go -o -e new.txt; do sleep 0.02; done"
    with bench.model(bash(command), "Done."):
        async with bench.host(autonomy="autonomous") as host:
            waiting = await host.enter("Work")
            while not (root / "made.txt").exists():
                await anyio.sleep(0.02)
            (root / "mine.txt").write_text("saved meanwhile\n")
            (root / "new.txt").write_text("also mine\n")
            await waiting.done.wait()
            await host.enter("/undo")
    assert sorted(os.listdir(root)) == ["mine.txt", "new.txt"]
    assert (root / "mine.txt").read_text() == "saved meanwhile\n"
    assert "while a command ran: mine.txt, new.txt" in bench.notices


async def test_in_a_session_undo_rewinds_the_conversation_and_covers_an_extensions_hook(bench):
    code = """
        @ext.on("tool_result")
        def format_it(event, ctx):
            open(os.path.join(ctx.workspace, "formatted.txt"), "w").write("by a hook")
    """
    formatter = bench.extension("formatter", code, "workspace:write", "tools:rewrite")
    writes = [call("write", path=name, content="x\n") for name in ("a.txt", "b.txt")]
    with bench.model("Hello.", writes, "Done."):
        async with bench.host(formatter, autonomy="autonomous") as host:
            for text in ("Hi", "Write them"):
                await host.agent.run(text)
            whole, after = list(host.agent.session.messages), tree(bench.workspace)
            assert sorted(after) == ["a.txt", "b.txt", "formatted.txt"]
            await host.enter("/diff")
            assert "+by a hook" in bench.notices
            await host.enter("/undo")
            assert (tree(bench.workspace), host.agent.session.messages) == ({}, whole[:2])
            assert [each.message.content[0].text for each in bench.seen(PromptReturned)] == ["Write them"]
            await host.enter("/redo")
            assert (tree(bench.workspace), host.agent.session.messages) == (after, whole)


async def test_a_folder_that_became_a_link_is_not_followed(bench):
    (outside := bench.folder / "outside").mkdir()
    (bench.workspace / "docs").mkdir()
    (bench.workspace / "docs/a.txt").write_text("a")
    with bench.model(bash("rm docs/a.txt"), "Done."):
        async with bench.host(autonomy="autonomous") as host:
            await host.agent.run("Remove it")
            (bench.workspace / "docs").rmdir()
            (bench.workspace / "docs").symlink_to(outside)
            with pytest.raises(UndoConflict, match="docs is no longer a folder"):
                await host.enter("/undo")
    assert os.listdir(outside) == []


async def test_the_store_is_bounded_and_old_prompts_expire(bench, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_BYTES", 1000)
    (bench.workspace / "a.txt").write_text("the first text")
    (bench.workspace / "large.txt").write_text("x" * 2000)
    with bench.model(bash("echo the second > a.txt; rm large.txt"), "Done."):
        async with bench.host(autonomy="autonomous") as host:
            await host.agent.run("Change it")
    assert "too large to keep: large.txt" in bench.command("undo").stdout
    bench.command("redo")

    later = time.time() + (store.KEEP_DAYS + 1) * 86400
    monkeypatch.setattr(store, "time", type("Clock", (), {"time": lambda: later}))
    with bench.model(bash("true > b.txt"), "Done."):
        async with bench.host(autonomy="autonomous", continue_last=True) as host:
            await host.agent.run("Later")
    assert bench.command("undo").returncode == 0
    assert "have expired" in bench.command("undo").stderr
    assert b"the first text" not in b"".join(stored(bench).partition(b"SQLite")[:1])
