"""The bwrap and landlock runners at daily work. tests/confinement attacks them."""

import gc
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import anyio
import pytest

from stockade_runner import Exit, Limits, RunnerError, scratch_folder
from support.runners import (
    LINUX,
    PYTHON,
    PYTHON_RUNTIME,
    eventually,
    finish,
    first_line,
    python,
    run,
    shell,
)

old_and_new = pytest.mark.parametrize("runner_name", [*LINUX, "landlock-abi4"])
bwrap_only = pytest.mark.parametrize("runner_name", ["bwrap"])


async def test_no_capability_is_kept_and_only_harmless_system_files_are_shown(runner):
    script = """
import os, sys
print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith(("CapEff", "CapPrm"))))
for path in sys.argv[1:]:
    try:
        os.close(os.open(path, os.O_RDONLY))
        print(path)
    except OSError:
        pass
"""
    closed = [
        "/etc/shadow",
        "/etc/ssh",
        "/etc/ssl/private",
        "/etc/pip.conf",
        "/etc/gitconfig",
        "/var",
        "/proc/keys",
    ]
    outcome = await run(runner, python(script, "/etc/passwd", *closed))
    assert outcome.output.split() == ["0" * 16, "0" * 16, "/etc/passwd"]


@bwrap_only
async def test_the_kernels_settings_and_devices_are_mounted_read_only(runner):
    script = "import os, sys; print([bool(os.statvfs(p).f_flag & os.ST_RDONLY) for p in sys.argv[1:]])"
    outcome = await run(runner, python(script, "/proc/sys", "/dev/null", "/dev", "/usr", "/", "/tmp"))
    assert outcome.output == "[True, True, True, True, True, False]\n"


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the call is written for x86-64")
async def test_a_call_of_another_architecture_is_fatal(runner):
    script = r"""
import ctypes, mmap
code = mmap.mmap(-1, 4096, prot=7)
code.write(b"\xb8\x14\0\0\0\xcd\x80\xc3")  # getpid, by the 32-bit gate
ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(code)))()
"""
    control = subprocess.run([PYTHON, "-c", script]).returncode
    assert (await run(runner, python(script))).exit.status == (128 - control if control else 128 + 31)


@old_and_new
async def test_daily_work_succeeds_in_a_writable_folder(runner, tmp_path):
    workspace = tmp_path / "é space"
    workspace.mkdir()
    script = f"""
set -e
git init -q; echo 'echo ran' > run; chmod +x run; ./run; touch -d 2001-02-03 run
ln -s run link; touch -h link
mkdir -p a/b; cp -p run a/b; cp -a a c; mv c/b/run moved; tar cf all.tar a link; tar xf all.tar -C c
date -r c/a/b/run +%F; truncate -s 1 moved; sed -i s/e/f/ moved; cat <(cat moved) > /dev/stdout; echo
git add -A; git -c user.name=n -c user.email=e@example.com commit -qm done; git log --format=%s
sleep 300 & kill $!; wait $! || echo killed; timeout 0.01 sleep 300 || echo timed out; nice true
echo 'def test_it(tmp_path): (tmp_path / "f").touch()' > test_it.py
'{sys.executable}' -m pytest -q --basetemp=$TMPDIR/t > log || cat log
"""
    env = {
        "HOME": str(workspace),
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    runtime = (*PYTHON_RUNTIME, Path(pytest.__file__).parents[1])
    outcome = await run(runner, shell(script, workspace, write=(workspace,), runtime=runtime, env=env))
    assert outcome.output.splitlines() == ["ran", "2001-02-03", "f", "done", "killed", "timed out"]


@old_and_new
async def test_a_program_can_serve_its_own_unix_socket(runner):
    script = """
import os, socket
path = os.environ["TMPDIR"] + "/own"
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind(path)
server.listen()
client.connect(server.getsockname())
client.send(b"mine")
print(server.accept()[0].recv(4))
"""
    assert (await run(runner, python(script))).output == "b'mine'\n"


@old_and_new
@pytest.mark.parametrize(
    ("program", "arguments", "start"),
    [("node", ("-p", "process.memoryUsage().rss > 0"), "true"), ("go", ("version",), "go version")],
)
async def test_the_memory_limit_suits_runtimes_that_reserve_huge_ranges(runner, program, arguments, start):
    path = Path(shutil.which(program) or pytest.skip(f"{program} is not installed")).resolve()
    launch = shell("", runtime=(path.parents[1],), limits=Limits(memory_bytes=128 << 20, processes=4))
    outcome = await run(runner, replace(launch, argv=(str(path), *arguments)))
    assert (outcome.output[: len(start)], outcome.exit) == (start, Exit(0))


async def test_a_symlinked_folder_works_and_a_links_target_is_what_is_hidden(runner, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    (tmp_path / "outside").write_text("<outside>")
    (tmp_path / "real/target").write_text("<secret>")
    (tmp_path / "real/plain").write_text("<plain>")
    (tmp_path / "real/.env").symlink_to("target")
    (tmp_path / "real/out").symlink_to("../outside")
    (tmp_path / "real/alias").hardlink_to(tmp_path / "real/target")
    folder = tmp_path / "link"
    launch = shell(f"cat {folder}/plain .env target alias out 2>/dev/null", folder, read=(folder,))
    assert (await run(runner, launch)).output == "<plain>" + "<secret>" * 3
    protected = replace(launch, hidden=(folder / ".env",), frozen=(folder / "out",))
    assert (await run(runner, protected)).output == "<plain>"


async def test_a_grant_inside_a_hidden_folder_opens_only_itself(runner, tmp_path):
    (tmp_path / "state/mine").mkdir(parents=True)
    (tmp_path / "state/other").write_text("<other>")
    script = "echo -n '<mine>' > state/mine/f; cat state/mine/f state/other 2>/dev/null; ls state 2>/dev/null"
    launch = shell(script, tmp_path, read=(tmp_path,), private=(tmp_path / "state/mine",))
    assert (await run(runner, launch)).output == "<mine><other>mine\nother\n"
    assert (await run(runner, replace(launch, hidden=(tmp_path / "state",)))).output == "<mine>"


async def test_a_grant_of_the_temporary_folders_parent_does_not_show_a_neighbours(runner):
    async with runner.open("neighbour") as neighbour:
        await finish(await neighbour.start(shell("echo '<theirs>' > $TMPDIR/file")))
        script = f"cat {neighbour.folder}/tmp/file"
        assert subprocess.check_output(["bash", "-c", script]) == b"<theirs>\n"
        for folder in (Path(scratch_folder()).parent, Path("/")):
            output = (await run(runner, shell(f"echo ran; {script}", read=(folder,)))).output
            assert output.startswith("ran\n")
            assert "<theirs>" not in output


@bwrap_only
async def test_a_frozen_symlink_cannot_be_replaced_and_files_still_move_past_it(runner, tmp_path):
    (tmp_path / "git").mkdir()
    (tmp_path / "scripts").mkdir()
    (tmp_path / "git/file").touch()
    (tmp_path / "git/hooks").symlink_to("../scripts")
    script = """
import os
for line in ("mkdir git/hooks/x", "unlink git/hooks", "rename git/file file", "rename git old"):
    action, *paths = line.split()
    try:
        getattr(os, action)(*paths)
        print(paths[0])
    except OSError:
        pass
"""
    launch = python(script, cwd=tmp_path, write=(tmp_path,))
    assert (await run(runner, replace(launch, frozen=(tmp_path / "git/hooks",)))).output == "git/file\n"
    assert (await run(runner, launch)).output == "git/hooks/x\ngit/hooks\ngit\n"


@bwrap_only
async def test_a_later_launch_calls_and_kills_a_server_but_cannot_borrow_its_mounts(runner, tmp_path):
    server = """
import os, socket
server = socket.create_server(("127.0.0.1", 8000))
print(os.getpid())
while True:
    server.accept()[0].sendall(b"served\\n")
"""
    (tmp_path / "file").touch()
    async with runner.open("test") as sandbox:
        process = await sandbox.start(python(server, write=(tmp_path,)))
        pid = await first_line(process)
        call = "head -1 < /dev/tcp/127.0.0.1/8000"
        assert "served" not in (await run(runner, shell(call))).output
        script = f"{call}; rm /proc/{pid}/root{tmp_path}/file 2>/dev/null; kill {pid}"
        later = shell(script, write=(tmp_path,), frozen=(tmp_path / "file",))
        assert (await finish(await sandbox.start(later))).output == "served\n"
        assert await process.wait() == Exit(143)
    assert (tmp_path / "file").exists()


async def test_the_temporary_folder_is_removed_whatever_was_left_in_it(runner):
    async with runner.open("test") as sandbox:
        script = "cd $TMPDIR; mkdir -p a/b/c; touch a/b/c/f; chmod 0 a/b/c a/b a ."
        assert (await finish(await sandbox.start(shell(script)))).exit == Exit(0)
        assert os.path.exists(sandbox.folder)
    assert not os.path.exists(sandbox.folder)


async def test_the_temporary_folder_is_removed_when_the_owner_is_killed(runner, tmp_path):
    long = tmp_path / ("long" * 30)
    long.mkdir()
    script = f"""
import anyio, os, pathlib, stockade_runner as r
async def main():
    async with r.load({runner.name!r}).open("test") as sandbox:
        await (await sandbox.start(r.Launch(argv=("mktemp",), cwd=pathlib.Path("/")))).wait()
        print(sandbox.folder, flush=True)
        os.kill(os.getpid(), 9)
anyio.run(main)
"""
    env = os.environ | {"TMPDIR": str(long), "HOME": str(long)}
    folder = subprocess.run([sys.executable, "-c", script], env=env, stdout=subprocess.PIPE, text=True).stdout
    assert 0 < len(folder) < 80
    await eventually(lambda: not os.path.exists(folder.strip()))


async def test_finished_and_cancelled_launches_leave_no_descriptor(runner):
    def descriptors():
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    async with runner.open("test") as sandbox:
        before = descriptors()
        for step in range(10):
            await (await sandbox.start(shell("true"))).wait()
            with anyio.move_on_after(step * 0.002):
                await (await sandbox.start(shell("true"))).wait()
        await eventually(lambda: descriptors() <= before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cwd": Path("/no/such/folder")}, "no folder /no/such/folder"),
        ({"env": {"A": "b\0--bind"}}, "NUL"),
        ({"read": (Path("relative"),)}, "not an absolute path"),
    ],
)
async def test_a_bad_launch_is_explained_and_the_sandbox_lives_on(runner, change, message):
    async with runner.open("test") as sandbox:
        with pytest.raises(RunnerError, match=message):
            await sandbox.start(replace(shell("true"), **change))
        assert await (await sandbox.start(shell("true"))).wait() == Exit(0)
