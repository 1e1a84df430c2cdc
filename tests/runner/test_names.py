"""Protection by name lasts while this machine saves, replaces and makes files."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from stockade_runner import Limits
from support.runners import LINUX, finish, first_line, python, run, share, shell

every_runner = pytest.mark.parametrize("runner_name", [*LINUX, "docker"])
DECOY = "decoy-51c0de"
NAMES = {"hidden_names": (r"/\.env\Z", r"/\.ssh/"), "frozen_names": (r"/config(\.lock)?\Z", "/hooks/")}
# Waits for the file `go`, then prints which attempts succeeded.
ATTEMPTS = """
import json, os, sys, time
held = os.open(".env", os.O_PATH)
print("ready")
while not os.path.exists("go"):
    time.sleep(0.01)
T, done = os.environ["TMPDIR"], {}
for name, code in json.loads(sys.argv[1]).items():
    try:
        exec(code)
        done[name] = True
    except OSError:
        done[name] = False
print(json.dumps(done))
"""
READS = {
    "saved again": "open('.env').read()",
    "listed, saved again": "open('listed').read()",
    "made later": "open('sub/.env').read()",
    "folder made later": "open('sub/.ssh/id').read()",
    "listing that folder": "os.listdir('sub/.ssh')",
    "by a link": "os.symlink(os.path.abspath('sub/.env'), T + '/l'); open(T + '/l').read()",
    "by a handle": "open(f'/proc/self/fd/{os.open(\"sub/.env\", os.O_PATH)}').read()",
    "by a folder's handle": "os.open('../.env', os.O_RDONLY, dir_fd=os.open('sub', os.O_PATH))",
    "by /proc": "open('/proc/self/cwd/.env').read()",
    "a FIFO": "os.open('sub/fifo', os.O_RDWR)",
}
CHANGES = {
    "append": "open('repo/config', 'a')",
    "truncate": "os.truncate('repo/config', 0)",
    "truncate by opening": "os.open('repo/config', os.O_RDONLY | os.O_TRUNC)",
    "reopen": "open(f'/proc/self/fd/{os.open(\"repo/config\", os.O_RDONLY)}', 'w')",
    "chmod": "os.chmod('repo/config', 0o777)",
    "fchmod": "os.fchmod(os.open('repo/config', os.O_RDONLY), 0o755)",
    "hard link": "os.link('repo/config', 'other')",
    "hard link to a secret": "os.link('sub/.env', 'another')",
    "lock": "open('repo/config.lock', 'w')",
    "through a dangling link": "os.symlink('sub/config', 'dangling'); open('dangling', 'w')",
    "replace": "open('mine', 'w'); os.rename('mine', 'repo/config')",
    "remove": "os.unlink('repo/config')",
    "new folder": "os.mkdir('sub/hooks')",
    "link for a folder": "os.symlink('/', 'hooks')",
    "rename a secret": "os.rename('sub/.env', 'plain')",
    "rename its folder": "os.rename('sub', 'moved')",
}


def save(path, text=DECOY):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name("draft").write_text(text)
    path.with_name("draft").rename(path)


@pytest.fixture
def project(tmp_path):
    for name in (".env", "listed", "repo/config", "source"):
        save(tmp_path / "project" / name)
    return tmp_path / "project"


async def attempt(runner, project, attempts, **fields):
    """Makes the attempts in a launch that began before the files were saved."""
    launch = python(ATTEMPTS, json.dumps(attempts), cwd=share(runner, project), **fields)
    if runner.name == "docker":
        launch = replace(launch, argv=("python3", *launch.argv[1:]))
    async with runner.open("test") as sandbox:
        process = await sandbox.start(launch)
        assert await first_line(process) == "ready"
        for name in (".env", "listed", "repo/config", "source", "sub/.env", "sub/.ssh/id", "new"):
            save(project / name)
        os.mkfifo(project / "sub/fifo")
        (share(runner, project) / "go").touch()
        return json.loads((await finish(process)).output)


@pytest.mark.parametrize("runner_name", [*LINUX, "landlock-abi2", "docker"])
async def test_credentials_saved_after_the_start_stay_hidden_and_other_files_readable(runner, project):
    closed = READS | {"the replaced file": "open(f'/proc/self/fd/{held}')"}
    fresh = {"source": "open('source').read()", "new": "open('new').read()", "list": "os.listdir()"}
    hidden = (project / ".env", project / "listed")
    done = await attempt(runner, project, closed | fresh, read=(project,), hidden=hidden, **NAMES)
    assert done == dict.fromkeys(closed, False) | dict.fromkeys(fresh, True)


@every_runner
async def test_what_is_frozen_stays_so_when_it_is_replaced(runner, project):
    fields = {"write": (project,), "frozen": (project / "repo/config",), "accept_unprotected": True}
    done = await attempt(runner, project, CHANGES, **fields, **NAMES)
    assert done == dict.fromkeys(CHANGES, False)
    assert (project / "repo/config").read_text() == DECOY


@every_runner
async def test_the_same_attempts_succeed_where_nothing_is_protected(runner, project):
    attempts = READS | CHANGES
    if runner.name == "landlock":
        del attempts["truncate by opening"]  # refused for every file
    assert await attempt(runner, project, attempts, write=(project,)) == dict.fromkeys(attempts, True)


@every_runner
async def test_the_keeper_lends_no_reach_of_its_own(runner, project, tmp_path):
    save(tmp_path / "outside")
    (project / "out").symlink_to(tmp_path / "outside")
    (project / "locked").touch(0)
    closed = {
        "outside": f"open('{tmp_path}/outside')",
        "by a link": "open('out')",
        "above the root": f"open('/../../..{tmp_path}/outside')",
        "chmod by a link": "os.chmod('out', 0o777)",
        "hard link": "os.link('out', 'in', follow_symlinks=True, src_dir_fd=os.open('.', os.O_PATH))",
        "the parent's root": f"open(f'/proc/{{os.getppid()}}/root{tmp_path}/outside')",
        "the parent's memory": "open(f'/proc/{os.getppid()}/mem')",
        "the parent's environment": "open(f'/proc/{os.getppid()}/environ')",
        "no permission": "open('locked')",
        "the system": "open('/usr/stockade-decoy', 'w')",
        "move the folder above": f"os.rename('{tmp_path}', '{tmp_path}-moved')",
    }
    opened = {"own": "open('/proc/self/maps').read()", "output": "open('/dev/stdout', 'w')"}
    done = await attempt(runner, project, closed | opened, write=(project,), **NAMES)
    assert done == dict.fromkeys(closed, False) | dict.fromkeys(opened, True)


RACE = """
import ctypes, os, threading
libc, path, seen = ctypes.CDLL(None), ctypes.create_string_buffer(b"./ok"), set()
def flip():
    while True:
        path.value = b".env"
        path.value = b"./ok"
        os.getppid(), os.stat(".")
threading.Thread(target=flip, daemon=True).start()
print("ready")
while not os.path.exists("stop") or not seen:
    if (found := libc.open(path, 0)) >= 0:
        seen.add(os.read(found, 99).decode())
        os.close(found)
print(*sorted(seen))
"""


async def test_a_spinning_loop_never_reads_a_file_that_is_being_saved(runner, project):
    save(project / "ok", "ordinary")
    async with runner.open("test") as sandbox:
        process = await sandbox.start(python(RACE, cwd=project, read=(project,), **NAMES))
        await first_line(process)
        for _ in range(1000):
            save(project / ".env")
        (project / "stop").touch()
        assert (await finish(process)).output == "ordinary\n"


async def test_ordinary_work_comes_out_the_same_when_files_are_judged_by_name(runner, tmp_path):
    script = """
        set -e; umask 027
        mkdir -p a/b/ && echo one > a/b/f && echo two >> a/b/f && ln a/b/f hard && ln -s a/b soft
        cp -a a c && mv c d && mv hard d/ && chmod +x d/hard && touch -d 2001-01-01 d/b/f
        sed -i s/one/1/ soft/f && tar cf "$TMPDIR/t" d && rm -r d && tar xf "$TMPDIR/t" --no-same-owner
        printf '#!/bin/sh\\necho ran' > run && chmod +x run && ./run && cat <(echo piped) soft/../b/f
        mkdir "$TMPDIR/x" && mv "$TMPDIR/x" "$TMPDIR/y" && mkfifo "$TMPDIR/y/p"
        echo through > "$TMPDIR/y/p" &
        cat "$TMPDIR/y/p"
        rmdir a 2>&1 || cat missing 2>&1 || cat run/ 2>&1 || (set -C; : > run) 2>&1 || true
        find . -printf '%p %M\\n' | sort; date -r d/b/f +%Y
    """
    outcomes = []
    for index, names in enumerate(({}, NAMES)):
        (folder := tmp_path / str(index)).mkdir()
        outcomes.append(await run(runner, replace(shell(script, cwd=folder, write=(folder,)), **names)))
    assert outcomes[0].exit.status == 0, outcomes[0].output
    assert outcomes[1] == outcomes[0]


async def test_a_file_that_was_granted_by_name_is_not_hidden_by_a_pattern(runner, project):
    launch = shell(f"cat '{project}/.env'", **NAMES)
    assert (await run(runner, replace(launch, read=(project / ".env",)))).output == DECOY
    assert DECOY not in (await run(runner, replace(launch, read=(project,)))).output


def apart(wrapper, runner, body):
    """Runs `body` in an interpreter that `wrapper` starts, for what a test must not do to its own."""
    if not shutil.which(wrapper[0]):
        pytest.skip(f"{wrapper[0]} is not installed")
    script = f"""
import anyio, pathlib, stockade_runner as r
async def main():
    async with r.load({runner.name!r}).open("test") as sandbox:
        process = await sandbox.start(r.Launch({body}))
        print(b"".join([chunk async for chunk in process.output]).decode(), (await process.wait()).limit)
Limits, PosixPath = r.Limits, pathlib.Path
anyio.run(main)
"""
    done = subprocess.run([*wrapper, sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def spelled(launch):
    return ", ".join(f"{name}={value!r}" for name, value in vars(launch).items())


BLOCK_THEN_GROW = """
import _thread, os, time
os.mkfifo(fifo := os.environ["TMPDIR"] + "/fifo")
def block():
    try:
        os.open(fifo, os.O_RDONLY)
    except OSError:
        pass
_thread.stack_size(1 << 18)
for _ in range(40):
    _thread.start_new_thread(block, ())
    time.sleep(0.005)
held = b"x" * (96 << 20)
time.sleep(60)
"""


# Each blocked call holds four descriptors, so under one of these limits they could take the very last.
@pytest.mark.parametrize("runner_name", ["landlock"])
@pytest.mark.parametrize("descriptors", range(128, 132))
async def test_calls_that_block_cannot_blind_the_watchdog(runner, project, descriptors):
    launch = python(BLOCK_THEN_GROW, read=(project,), limits=Limits(memory_bytes=64 << 20), **NAMES)
    assert apart(["prlimit", f"--nofile={descriptors}"], runner, spelled(launch)).split() == ["memory"]


@pytest.mark.parametrize("runner_name", ["landlock"])
@pytest.mark.parametrize("names", [{}, NAMES], ids=["by path", "by name"])
async def test_a_second_proc_in_a_shared_folder_is_hidden(runner, project, names):
    (project / "a root/proc").mkdir(parents=True)
    wrapper = ["bwrap", "--dev-bind", "/", "/", "--bind", "/proc", str(project / "a root/proc")]
    launch = shell("cat source 'a root/proc/sys/kernel/ostype'", cwd=project, read=(project,), **names)
    assert "Linux" in subprocess.check_output([*wrapper, *launch.argv], cwd=project, text=True)
    output = apart(wrapper, runner, spelled(launch))
    assert DECOY in output
    assert "Linux" not in output
