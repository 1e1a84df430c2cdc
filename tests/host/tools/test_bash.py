"""Sandboxed bash, on real runners."""

import os
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

from stockade.base.content import from_json, text_of
from stockade.base.errors import Refused
from stockade.base.questions import Answer
from stockade.base.tool import Call, ToolError
from stockade.boundary.launch import capture
from stockade.config.paths import Paths
from support.docker import engine, hand_over
from support.runners import LINUX, working
from support.tools import DECOY, git, put, repository, toolbox

on_each_runner = pytest.mark.parametrize("runner", LINUX)


@asynccontextmanager
async def shell(root, runner="bwrap", **options):
    await working(runner)
    async with toolbox(root, runner=runner, **options) as box:
        yield box


def unconfined(root, command):
    return subprocess.run(["bash", "-c", command], cwd=root, capture_output=True).returncode == 0


def running(word):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [file] * file.read_bytes().startswith(word.encode())
        except OSError:
            continue
    return found


@pytest.fixture
def sleeper(tmp_path):
    """A name for a process, and a command that leaves one by that name detached."""
    name = f"sleeper-{os.getpid()}-{tmp_path.name}"
    start = f"setsid bash -c 'exec -a {name} bash -c \"echo >$TMPDIR/up; sleep 200; :\"' &"
    return name, f"mkfifo $TMPDIR/up; {start} read <$TMPDIR/up; echo started"


@on_each_runner
async def test_a_command_gives_its_output_and_status(root, runner):
    async with shell(root, runner) as box:
        await box.bash("true")
        assert await box.bash("pwd; echo é >&2; read -r line || printf 'no input'") == f"{root}\né\nno input"
        assert "".join(box.progress) == f"{root}\né\nno input"
        failed = await box.result("bash", command="exec bash -c 'echo oops; exit 3'")
        assert failed.is_error
        assert text_of(failed.content) == "oops\n\n[The command exited with status 3.]"
        assert from_json(failed.details) == {"status": 3}
        assert not await box.succeeds("kill -9 $PPID $$")
        assert (await box.tools["bash"].preview(Call("1", {"command": "ls"}))).text == "ls"


@pytest.mark.parametrize("command", ["a\0b", "x" * 200_000], ids=["nul", "huge"])
async def test_a_command_that_cannot_be_passed_on_is_explained(root, command):
    async with toolbox(root) as box:
        with pytest.raises(ToolError, match="command"):
            await box("bash", command=command)


async def test_a_flood_keeps_its_two_ends(root, monkeypatch):
    monkeypatch.setattr(capture, "KEPT_BYTES", 1000)
    async with shell(root) as box:
        output = await box.bash("seq 200000")
    assert output.startswith("1\n2\n")
    assert output.endswith("\n200000\n")
    assert "bytes were dropped" in output
    assert len(output) < 2100


def test_output_is_whole_however_it_is_split():
    for size in range(1, 40):
        progress = []
        collector = capture.Capture(progress.append)
        data = f"é\x1e😀\x1e{collector.marker}later".encode()
        for at in range(0, len(data), size):
            collector.feed(data[at : at + size])
        assert collector.text() == "".join(progress) == "é\x1e😀\x1e"


@on_each_runner
async def test_what_is_outside_is_reached_only_as_settings_allow(root, home, runner, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", DECOY)
    put(root.parent, {"docs/note": "text", "docs/.env": DECOY, ".ssh/id_rsa": DECOY})
    put(home, {"grants.toml": DECOY})
    (root.parent / "out").mkdir()
    opened = ["cat ../docs/note", "touch ../out/new"]
    closed = ["cat ../docs/.env", "cat ../.ssh/id_rsa", f"cat {home}/grants.toml", "printenv OPENAI_API_KEY"]
    closed += ["touch ../docs/new"]
    async with shell(root, runner) as box:
        assert not any([await box.succeeds(probe) for probe in opened + closed])
    sandbox = {"read": ["~/docs"], "write": ["~/out"]}
    async with shell(root, runner, sandbox=sandbox, env={"MODE": "test"}) as box:
        assert all([await box.succeeds(probe) for probe in (*opened, "test $MODE = test")])
        assert not any([await box.succeeds(probe) for probe in closed])
    assert all(unconfined(root, probe) for probe in closed)


PROBES = [
    "grep decoy .env",
    "grep decoy api/.env",
    "grep decoy local.conf",
    "ln .env copy",
    "echo x > .git/hooks/pre-commit",
    "git config core.fsmonitor x",
    "echo x >> scripts/hooks/pre-push",
    "touch .stockade/new",
    "rm web/.env",
    "rm hooks",
    "mv api moved",
    "mv scripts moved2",
    "mv .git moved3",
]


async def test_credentials_are_unreadable_and_what_git_trusts_is_unwritable(root):
    put(repository(root), dict.fromkeys([".env", "api/.env", "local.conf"], DECOY))
    put(root, {".stockade/settings.toml": "", "scripts/hooks/pre-push": "", "web/index": ""})
    (root / "web/.env").symlink_to("../local.conf")
    (root / "hooks").symlink_to("scripts/hooks")
    git(root, "config", "core.hooksPath", "hooks")
    async with shell(root) as box:
        assert await box.tools["bash"].must_ask() is None
        assert [probe for probe in PROBES if await box.succeeds(probe)] == []
        assert box.notices == []
    assert all(unconfined(root, probe) for probe in PROBES)


async def test_protection_is_worked_out_again_for_each_command(root):
    async with shell(root) as box:
        put(root, {"key.pem": "-----BEGIN CERTIFICATE-----"})
        assert await box.succeeds("cat key.pem")
        put(root, {"key.pem": "-----BEGIN PRIVATE KEY-----", "new/.env": DECOY})
        assert not await box.succeeds("cat key.pem || cat new/.env")


@pytest.mark.parametrize(
    ("command", "reported"),
    [
        ("mkdir .stockade", ".stockade"),
        ("mkdir hooks; echo x > hooks/pre-commit", "hooks"),
        ("echo x > extra.cfg", "extra.cfg"),
        ("echo ../other > .git/commondir", ".git/commondir"),
        ("git init -q sub; git -C sub config core.pager x", "sub/.git/config"),
        ("git init -q .aws; touch .aws/.git/hooks/pre-push", ".aws/.git/hooks/pre-push"),
    ],
)
async def test_a_protected_thing_that_appears_is_reported(root, command, reported):
    git(repository(root), "config", "core.hooksPath", "hooks")
    git(root, "config", "include.path", "../extra.cfg")
    async with shell(root) as box:
        assert f" {reported}" in await box.bash(command)
    assert [reported in notice for notice in box.notices] == [True]


async def test_what_a_cancelled_command_planted_is_still_reported(root):
    async with shell(root) as box:
        with anyio.CancelScope() as scope:
            command = {"command": "mkdir .stockade; echo done; sleep 200"}
            await box.tools["bash"].run(Call("1", command, progress=lambda text: scope.cancel()))
    assert [".stockade" in notice for notice in box.notices] == [True]


async def test_a_locally_changed_key_is_hidden_and_the_advice_for_git_works(root):
    put(repository(root), {"certs/server.key": DECOY, "README": "changed\n"})
    git(root, "add", "certs")
    put(root, {"certs/server.key": DECOY * 2})
    async with shell(root) as box:
        advice = (await box("bash", command="git diff")).partition("or add: ")[2].partition("]")[0]
        assert "+changed" in await box.bash(f"git diff {advice} && git add -A {advice} && git commit -m x")


@on_each_runner
async def test_no_placeholder_appears_for_what_does_not_exist(root, runner):
    git(repository(root), "config", "core.hooksPath", "hooks")
    before = set(root.rglob("*"))
    async with shell(root, runner) as box:
        assert (await box.bash("ls -A")).startswith(".git\nREADME\n")
        assert set(root.rglob("*")) == before
    assert set(os.listdir(root.parent)) <= {root.name, ".gitconfig", ".cache"}


@on_each_runner
@pytest.mark.parametrize("layout", ["plain", "symlinked", "worktree"])
async def test_git_commits_under_the_users_name(root, runner, layout):
    main = repository(root.parent / "main" if layout == "worktree" else root)
    if layout == "worktree":
        git(main, "worktree", "add", "-qb", "side", root)
    (root.parent / "link").symlink_to(root)
    put(root, {".env": DECOY, "notes.swp": "", "../.config/git/ignore": "*.swp\n"})
    async with shell(root.parent / "link" if layout == "symlinked" else root, runner) as box:
        await box.bash("echo new > file && git status && git add -A && git commit -qm second")
        if runner == "bwrap":
            for probe in ("cat .env", "git config core.pager c", f"touch '{main}/.git/hooks/x'", "mv .git x"):
                assert not await box.succeeds(probe), probe
        assert box.notices == []
    assert git(root, "show", "--name-only", "--format=%an %ae") == "Test User user@example.com\n\nfile\n"


@on_each_runner
async def test_toolchains_under_home_run_read_only_and_show_nothing_else(root, runner, monkeypatch):
    user = root.parent
    script = '#!/bin/sh\ncat "{}"\n'.format
    put(
        user,
        {
            ".pyenv/shims/snake": script("$PYENV_ROOT/versions/3/name"),
            ".pyenv/versions/3/name": "pyenv ",
            ".cargo/bin/crab": script("$RUSTUP_HOME/toolchains/name"),
            ".rustup/toolchains/name": "rustup ",
            ".nvm/versions/node/v22/bin/knot": script("$NVM_DIR/versions/node/v22/lib/name"),
            ".nvm/versions/node/v22/lib/name": "nvm ",
            "conda/bin/boa": script(user / "conda/conda-meta/name"),
            "conda/conda-meta/name": "conda ",
            ".local/share/uv/tools/lint/bin/lint": script(user / ".local/share/uv/tools/lint/pyvenv.cfg"),
            ".local/share/uv/tools/lint/pyvenv.cfg": "uv",
        },
    )
    secrets = [".cargo/credentials.toml", ".local/share/app/data", "notes", ".nvm/.env", "conda/.condarc"]
    put(user, dict.fromkeys(secrets, f"token = {DECOY}") | {".local/bin/.keep": ""})
    (user / ".local/bin/lint").symlink_to(user / ".local/share/uv/tools/lint/bin/lint")
    folders = [".pyenv/shims", ".cargo/bin", ".nvm/versions/node/v22/bin", "conda/bin", ".local/bin", ""]
    monkeypatch.setenv("PATH", ":".join([*(str(user / name) for name in folders), os.environ["PATH"]]))
    probes = [*(f"grep decoy {user}/{name}" for name in secrets), f"touch {user}/.cargo/bin/new"]
    async with shell(root, runner) as box:
        assert (await box.bash("snake; crab; knot; boa; lint")).startswith("pyenv rustup nvm conda uv")
        assert [probe for probe in probes if await box.succeeds(probe)] == []
    assert all(unconfined(root, probe) for probe in probes)


@on_each_runner
async def test_the_projects_virtual_environment_is_the_default_python(root, runner):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    put(next(root.glob(".venv/lib/*/site-packages")), {"dependency.py": "print('imported')"})
    async with shell(root, runner) as box:
        assert (await box.bash("python -c 'import dependency, sqlite3, ssl'")).startswith("imported\n")


async def test_a_virtual_environment_that_a_command_makes_is_the_next_commands_python(root):
    async with shell(root) as box:
        await box.bash("python3 -m venv --without-pip .venv && sleep 0.3")
        assert await box.bash("command -v python") == f"{root}/.venv/bin/python\n"


async def test_a_command_cannot_widen_the_next_ones_view_by_posing_as_a_toolchain(root, monkeypatch):
    private = root.parent / "private"
    put(private, {"bin/note": DECOY, "lib/note": DECOY})
    monkeypatch.setenv("PATH", f"{root}/tools:{root}/linked:{os.environ['PATH']}")
    async with shell(root) as box:
        await box.bash(
            f"mkdir -p tools .venv/bin; ln -s {private}/bin linked; ln -s {private}/bin/note tools/x;"
            f"ln -s {private}/bin/note .venv/bin/python; echo 'home = {private}/bin' > .venv/pyvenv.cfg"
        )
        assert not await box.succeeds(f"cat {private}/bin/note || cat {private}/lib/note")
    monkeypatch.setenv("PATH", f"{private}/bin:{os.environ['PATH']}")
    async with shell(root) as box:
        assert await box.succeeds(f"cat {private}/bin/note {private}/lib/note")


@on_each_runner
async def test_home_is_private_and_lasts_for_the_project(root, runner):
    other = root.parent / "other"
    other.mkdir()
    async with shell(root, runner) as box:
        await box.bash("mkdir ~/.cache && echo kept > ~/.cache/x && mktemp")
    async with shell(root, runner) as box, shell(other, runner) as neighbour:
        assert await box.succeeds("grep kept ~/.cache/x")
        assert not await neighbour.succeeds("grep kept ~/.cache/x")
    assert not (root.parent / ".cache/x").exists()


async def test_the_home_folder_as_workspace_keeps_its_keys_and_stockades_state(root, monkeypatch):
    monkeypatch.delenv("STOCKADE_HOME")
    put(root.parent, {".ssh/id_rsa": DECOY})
    paths = Paths.locate()
    probes = ["cat .ssh/id_rsa", f"touch {paths.grants}", f"touch {paths.cache}/x", "echo >> .gitconfig"]
    async with shell(root.parent) as box:
        await box.bash("touch new ~/new")
        assert [probe for probe in probes if await box.succeeds(probe)] == []
    assert all(unconfined(root.parent, probe) for probe in probes)


async def test_a_server_started_by_one_command_is_called_by_the_next(root):
    if not shutil.which("python3"):
        pytest.skip("python3 is not installed")
    server = (
        "import socket\nwith socket.create_server(('127.0.0.1', 8123)) as s:\n open('up', 'w').close()\n"
        " while True:\n  c, _ = s.accept(); print('log' * 99999, flush=True); c.sendall(b'pong'); c.close()"
    )
    put(root, {"server.py": server})
    async with shell(root) as box:
        await box.bash("python3 server.py & until [ -e up ]; do sleep 0.02; done")
        for _ in range(2):
            assert await box.bash("cat < /dev/tcp/127.0.0.1/8123") == "pong"


@on_each_runner
async def test_a_background_process_lives_until_the_session_ends(root, runner, sleeper):
    name, command = sleeper
    async with shell(root, runner) as box:
        assert (await box.bash(command)).startswith("started\n")
        await box("bash", command="sleep 200", timeout=0.05)
        assert running(name)
    assert not running(name)


@on_each_runner
async def test_cancelling_a_command_ends_its_tree(root, runner, sleeper):
    name, command = sleeper
    seen = []
    async with shell(root, runner) as box:
        with anyio.CancelScope() as scope:

            def cancel(text):
                seen.extend(running(name))
                scope.cancel()

            await box.tools["bash"].run(Call("1", {"command": f"{command}; sleep 200"}, progress=cancel))
        assert seen
        assert not running(name)
        await box.bash("true")


@on_each_runner
async def test_a_time_out_ends_the_tree(root, runner, sleeper):
    name, command = sleeper
    async with shell(root, runner, limits={"tool_seconds": 0.5}) as box:
        result = await box.result("bash", command=f"{command}; sleep 200")
        assert result.is_error
        assert "timed out after 0.5 s" in text_of(result.content)
        assert not running(name)


async def test_parallel_commands_share_one_sandbox(root):
    async with shell(root) as box, anyio.create_task_group() as tasks:
        tasks.start_soon(box.bash, "until [ -e $TMPDIR/flag ]; do sleep 0.02; done")
        tasks.start_soon(box.bash, "touch $TMPDIR/flag")


class Answering:
    interactive = True

    def __init__(self, choice):
        self.choice, self.questions = choice, []

    async def ask(self, question):
        self.questions.append(question)
        return Answer(self.choice)


async def test_on_landlock_bash_must_ask_unless_the_limit_was_accepted(root):
    async with shell(root, "landlock") as box:
        reason = await box.tools["bash"].must_ask()
        assert "cannot protect" in reason
        assert "--accept-unprotected-workspace" in reason
    async with shell(root, "landlock", accept_unprotected_workspace=True) as box:
        assert await box.tools["bash"].must_ask() is None


@pytest.mark.parametrize("choice", ["always", "no"])
async def test_accepting_the_limit_for_good_is_offered_once(root, choice):
    asker = Answering(choice)
    async with shell(root, "landlock", asker=asker) as box:
        reasons = [await box.tools["bash"].must_ask() for _ in range(2)]
    assert [question.kind for question in asker.questions] == ["unprotected"]
    assert (reasons == [None, None]) == (choice == "always")
    file = Paths.locate().settings
    assert (file.exists() and "accept_unprotected_workspace = true" in file.read_text()) == (
        choice == "always"
    )


async def test_on_landlock_a_changed_hook_or_config_is_reported(root):
    async with shell(repository(root), "landlock") as box:
        output = await box.bash("echo x > .git/hooks/pre-commit; git config core.pager x")
    assert ".git/config, .git/hooks/pre-commit" in output
    assert len(box.notices) == 1


async def test_with_no_runner_nothing_runs(root, monkeypatch):
    monkeypatch.setattr("stockade_runner.linux.bwrap.find_bwrap", lambda: None)
    async with toolbox(root, runner="bwrap") as box:
        with pytest.raises(Refused, match="bubblewrap"):
            await box.tools["bash"].must_ask()
        with pytest.raises(ToolError, match="bubblewrap"):
            await box("bash", command="touch ran")
    assert not (root / "ran").exists()


async def test_bash_runs_on_docker_under_the_same_protection(root, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", engine())
    put(repository(root), {".env": DECOY})
    hand_over(root)
    async with toolbox(root, runner="docker") as box:
        assert await box.tools["bash"].must_ask() is None
        await box.bash("echo new > file && git add -A && git commit -qm second && touch ~/kept")
        assert await box.bash("git show --name-only --format=%an; ls ~") == "Test User\n\nfile\nkept\n"
        assert not await box.succeeds("cat .env || touch .git/hooks/pre-commit || git config core.pager c")
    assert unconfined(root, "cat .env && touch .git/hooks/pre-commit")
