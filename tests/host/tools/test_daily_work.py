"""What the sandbox must not get in the way of, and what it says when it does."""

import socket
from contextlib import chdir

import pytest

from support.runners import LINUX, working
from support.tools import DECOY, git, put, repository, toolbox


@pytest.fixture
async def tracked(root):
    await working("bwrap")
    repository(root)
    put(root, {".env.test": "MODE=test\n", "tests/a b.key": b"\0\xff\n\n", ".env": DECOY})
    git(root, "add", ".env.test", "tests")
    git(root, "commit", "-qm", "fixtures")
    return root


async def test_tracked_credential_files_do_not_break_git_or_the_tests_that_read_them(tracked):
    async with toolbox(tracked, runner="bwrap") as box:
        assert await box.bash("git status --short; git diff; cat .env.test") == "MODE=test\n"
        await box.bash("echo more >> README && git stash -q && git stash pop -q")
        await box.bash("git add -A && git commit -qm more")
        assert not await box.succeeds("cat .env")
    assert git(tracked, "show", "--name-only", "--format=") == "README\n"
    assert git(tracked, "status", "--short") == "?? .env\n"


async def test_a_secret_put_into_a_tracked_file_is_neither_shown_nor_lost(tracked):
    put(tracked, {".env.test": DECOY})
    async with toolbox(tracked, runner="bwrap") as box:
        assert DECOY not in await box("bash", command="cat .env.test; git diff")
        await box("bash", command="git add -A; git stash; git reset --hard; git checkout .")
    assert (tracked / ".env.test").read_text() == DECOY
    assert git(tracked, "status", "--short", ".env.test") == " M .env.test\n"


async def test_forging_the_index_does_not_tell_a_right_guess_from_a_wrong_one(tracked):
    async with toolbox(tracked, runner="bwrap") as box:
        for guess in ("wrong", DECOY):
            blob = f"$(printf {guess} | git hash-object -w --stdin)"
            await box.bash(f"git update-index --add --cacheinfo 100644,{blob},.env")
            seen = await box.bash("stat -c %a .env; git diff --name-only; cat .env 2>/dev/null || echo no")
            assert seen == "0\n.env\nno\n"


@pytest.mark.parametrize("runner", LINUX)
async def test_git_commits_from_a_sub_folder(root, runner):
    await working(runner)
    put(repository(root), {"part/file": "text\n"})
    async with toolbox(root / "part", runner=runner, accept_unprotected_workspace=True) as box:
        output = await box.bash(
            "git status --short && git add -A && git commit -qm part && git log --format=%s"
        )
    assert output.startswith("?? ./\npart\nfirst\n")


@pytest.mark.parametrize("runner", LINUX)
@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("echo x > /tmp/stockade-decoy-$$", "Use $TMPDIR. The bwrap runner has no such limit"),
        ("python3 -c 'import socket; socket.socket(type=socket.SOCK_DGRAM)'", "no UDP"),
    ],
)
async def test_a_command_that_needs_what_landlock_lacks_gets_a_hint(root, runner, command, hint):
    await working(runner)
    async with toolbox(root, runner=runner, accept_unprotected_workspace=True) as box:
        assert (hint in await box("bash", command=command)) == (runner == "landlock")
        assert hint not in await box("bash", command='touch "$PWD/f"; chmod 0 f; cat "$PWD/f"')


async def test_a_command_reaches_its_own_socket_file_and_not_the_users_under_any_name(root):
    await working("bwrap")
    serve = "s = socket.socket(1); s.bind('own'); s.listen()"
    dial = (
        "python3 -c \"import os, socket; {}; socket.socket(1).connect('own')\"; ended=$?; rm own; exit $ended"
    )
    with socket.socket(socket.AF_UNIX) as users, chdir(root):
        users.bind("users")
        users.listen()
        users.setblocking(False)
        async with toolbox(root, runner="bwrap") as box:
            await box.bash(dial.format(serve))
            for swap in ("symlink", "link", "rename"):
                said = await box(
                    "bash", command=dial.format(f"{serve}; os.remove('own'); os.{swap}('users', 'own')")
                )
                assert "PermissionError" in said
        with pytest.raises(BlockingIOError):
            users.accept()
