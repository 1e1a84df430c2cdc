"""What is particular to containers. The contract that all runners share is tested beside this."""

import hashlib
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import replace
from pathlib import Path

import anyio
import docker
import pytest

from stockade_runner import Image, Launch, LaunchRefused, Limits, RunnerError
from stockade_runner.docker import DockerRunner, layout
from stockade_runner.docker.engine import OWNER, SANDBOX, owner
from support.docker import IMAGE, USER, engine, hand_over


@pytest.fixture(scope="module")
def runners():
    return {True: DockerRunner(), False: DockerRunner()}


@pytest.fixture
def runner(runners, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", engine())
    return runners[True]


@pytest.fixture
def remote(runners, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", engine(shared=False))
    return runners[False]


@pytest.fixture
def api(runner):
    with closing(docker.from_env().api) as api:
        yield api


def shell(script, **fields):
    return Launch(**{"argv": ("sh", "-c", script), "cwd": Path("/"), **fields})


def python(script, **fields):
    return Launch(**{"argv": ("python3", "-uc", script), "cwd": Path("/"), **fields})


async def text(process):
    return b"".join([data async for data in process.output]).decode()


async def run(runner, launch):
    async with runner.open("test") as sandbox:
        return await text(await sandbox.start(launch))


def named(api, name):
    return api.containers(all=True, filters={"label": f"stockade.name={name}"})


@asynccontextmanager
async def digest_server(path):
    """Echoes what it is sent and, once the client has no more to say, adds its hash."""

    async def serve(stream):
        async with stream:
            digest = hashlib.sha256()
            async for data in stream:
                digest.update(data)
                await stream.send(data)
            await stream.send(digest.digest())

    async with await anyio.create_unix_listener(path) as listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, serve)
        yield
        tasks.cancel_scope.cancel()


async def test_a_local_engine_has_every_ability(runner):
    report = await runner.probe()
    assert {name: finding.reason for name, finding in report.findings.items() if not finding.holds} == {}


async def test_a_launch_is_one_locked_down_container_that_ends_with_its_sandbox(runner, api, tmp_path):
    launch = shell(
        "id -u; grep -E 'CapBnd|NoNewPrivs' /proc/self/status; ls /sys/class/net; touch /x; sleep 99"
    )
    async with runner.open(tmp_path.name) as sandbox:
        process = await sandbox.start(replace(launch, limits=Limits(1 << 28, 32)))
        seen = ""
        while "Read-only file system" not in seen:
            seen += (await process.output.receive()).decode()
        (container,) = named(api, tmp_path.name)
        assert await process.memory() > 0
    assert seen.split()[:6] == [str(USER), "CapBnd:", "0" * 16, "NoNewPrivs:", "1", "lo"]
    assert named(api, tmp_path.name) == []
    left = {volume["Name"] for volume in api.volumes()["Volumes"] or ()}
    assert left.isdisjoint(mount["Name"] for mount in container["Mounts"])


async def test_dangerous_system_calls_are_denied(runner, api):
    script = """
import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
print(libc.ptrace(0, 0, 0, 0), libc.syscall(425, 1, bytes(120)) >= 0, libc.unshare(0x10000000))
"""
    assert (await run(runner, python(script))).split() == ["-1", "False", "-1"]
    control = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert control.stdout.split() == ["0", "True", "0"]


async def test_an_engine_that_shares_no_files_runs_code_and_relays_sockets(remote, tmp_path):
    (code := tmp_path / "cöde dir").mkdir(mode=0o700)
    (code / "main.py").write_text("""
import hashlib, os, socket, threading
def talk(stream):
    sent = os.urandom(6 << 20)
    def send():
        stream.sendall(sent)
        stream.shutdown(socket.SHUT_WR)
    threading.Thread(target=send).start()
    print(stream.makefile("rb").read() == sent + hashlib.sha256(sent).digest(), end="")
direct = socket.socket(socket.AF_UNIX)
direct.connect(os.environ["LINK"])
proxied = socket.create_connection(("127.0.0.1", int(os.environ["HTTP_PROXY"].split(":")[2])))
threading.Thread(target=talk, args=[direct]).start()
talk(proxied)
""")
    (single := tmp_path / "apart").mkdir()
    (single / "given").write_text("given ")
    (single / "neighbour").write_text("decoy")
    path = tmp_path / "s"
    script = f"cat {single}/*; touch main.py new 2>/dev/null || python3 main.py"
    launch = shell(script, cwd=code, code=(code, single / "given"), sockets={"LINK": path}, proxy=path)
    async with digest_server(path):
        assert await run(remote, launch) == "given TrueTrue"


async def test_an_engine_that_shares_no_files_refuses_shared_folders(remote, tmp_path):
    findings = (await remote.probe()).findings
    assert (findings["confinement"].holds, findings["shared_folders"].holds) == (True, False)
    with pytest.raises(LaunchRefused, match="cannot mount a folder of this machine"):
        await remote.check(shell("true", read=(hand_over(tmp_path),)))


async def test_a_private_folder_lasts_until_it_is_removed_here(remote, tmp_path):
    (data := tmp_path / "data").mkdir()
    launch = shell("echo x >> count; cat count", cwd=data, private=(data,))
    assert [await run(remote, launch) for _ in range(2)] == ["x\n", "x\nx\n"]
    subprocess.run(["rm", "-r", data], check=True)
    data.mkdir()
    assert await run(remote, launch) == "x\n"


async def test_protected_paths_hold_and_leave_no_placeholder(runner, tmp_path):
    work = tmp_path / "real"
    for name in ("a/.git/hooks/pre", "a/.git/index", "a/.env", "keys/id", "keys/open/note"):
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text("decoy")
    (link := tmp_path / "link").symlink_to(hand_over(work))
    before = set(work.rglob("*"))
    attempts = ["cat a/.env", "cat keys/id", "touch keys/new", "touch a/.git/hooks/new", "ln a/.env copy"]
    attempts += ["rm a/.env", "move a/.git/hooks h", "move a/.git g", "move a b"]
    script = "move() { python3 -c 'import os, sys; os.rename(*sys.argv[1:])' $@; };"  # mv would copy
    script += "".join(f"({attempt}) >/dev/null 2>&1 && echo {attempt};" for attempt in attempts)
    launch = shell(
        f"{script} cat keys/open/note; touch made a/.git/index",
        cwd=link,
        write=(link, link / "keys/open"),
        hidden=(link / "a/.env", work / "keys", work / "absent"),
        frozen=(link / "a/.git/hooks", work / ".stockade"),
    )
    assert await run(runner, launch) == "decoy"
    assert set(work.rglob("*")) - before == {work / "made"}
    assert (work / "made").stat().st_uid == USER
    control = await run(runner, replace(launch, write=(link,), hidden=(), frozen=()))
    assert control.splitlines()[:-1] == attempts


def test_an_ordinary_user_runs_containers_as_themselves(runner):
    script = """
import anyio, pathlib
from stockade_runner import Launch, load
async def main():
    here = pathlib.Path.cwd()
    for name in ("secret", "code"):
        (here / name).write_text(name)
    command = ("sh", "-c", "id -u; touch made; echo x >code; cat secret code")
    launch = Launch(argv=command, cwd=here, write=(here,), hidden=(here / "secret",), code=(here / "code",))
    async with load("docker").open("test") as sandbox:
        async for data in (await sandbox.start(launch)).output:
            print(data.decode(), end="")
anyio.run(main)
"""
    program = "/usr/bin/python{}.{}".format(*sys.version_info)  # root's own may be closed to others
    if not os.path.exists(program):
        pytest.skip(f"{program} is not installed")
    search = [path for path in sys.path if path and not path.startswith(sys.base_prefix + "/lib/")]
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, 54321, USER)
        env = {"HOME": home, "DOCKER_HOST": os.environ["DOCKER_HOST"], "PYTHONPATH": ":".join(search)}
        user = {"user": 54321, "group": USER, "extra_groups": []}
        lines = subprocess.check_output(
            [program, "-c", script], cwd=home, env=env, text=True, **user
        ).splitlines()
        assert (lines[0], *lines[2:]) == ("54321", "cat: secret: Permission denied", "code")
        assert Path(home, "made").stat().st_uid == 54321


async def test_a_symlink_swapped_in_before_the_mount_stops_the_launch(runner, tmp_path, monkeypatch):
    work, outside = tmp_path / "work", tmp_path / "outside"
    for folder in (work / "hooks", outside):
        folder.mkdir(parents=True)
    launch = shell("touch ran", cwd=work, write=(hand_over(work),), frozen=(work / "hooks",))
    await runner.check(launch)
    planned = layout.plan(launch)
    (work / "hooks").rmdir()
    (work / "hooks").symlink_to(outside)
    monkeypatch.setattr(layout, "plan", lambda _: planned)
    with pytest.raises(LaunchRefused, match="hooks"):
        await run(runner, launch)
    assert not (work / "ran").exists()


async def test_a_socket_in_a_shared_folder_is_out_of_reach(runner, tmp_path):
    script = """
import os, socket
own = socket.create_server(os.environ["TMPDIR"] + "/own", family=socket.AF_UNIX)
os.symlink(os.path.abspath("decoy"), os.environ["TMPDIR"] + "/link")
for path in ("decoy", os.environ["TMPDIR"] + "/link", own.getsockname(), os.environ["GIVEN"]):
    print(socket.socket(socket.AF_UNIX).connect_ex(path))
try:
    socket.socketpair(type=socket.SOCK_DGRAM)
except PermissionError:
    print("no datagrams")
"""
    with socket.create_server(str(tmp_path / "decoy"), family=socket.AF_UNIX):
        launch = python(
            script, cwd=tmp_path, read=(hand_over(tmp_path),), sockets={"GIVEN": tmp_path / "decoy"}
        )
        assert (await run(runner, launch)).splitlines() == ["13", "13", "0", "0", "no datagrams"]


async def test_launches_share_loopback_and_temp_and_finished_ones_are_removed(runner, api, tmp_path):
    serve = "import socket; s = socket.create_server(('127.0.0.1', 8000)); print(); s.accept()[0].send(b'hi')"
    call = (
        "import socket; print(socket.create_connection(('127.0.0.1', 8000)).recv(2), open('/tmp/a').read())"
    )
    async with runner.open(tmp_path.name) as sandbox:
        first = await sandbox.start(shell("printf kept > $TMPDIR/a"))
        await first.wait()
        await first.stop()
        await (await sandbox.start(python(serve))).output.receive()
        assert await text(await sandbox.start(python(call))) == "b'hi' kept\n"
        while len(named(api, tmp_path.name)) > 1:
            await anyio.sleep(0.05)


@pytest.mark.parametrize(
    ("script", "limit"),
    [
        ("b'x' * (256 << 20)", "memory"),
        ("import subprocess; [subprocess.Popen(['sleep', '99']) for _ in range(40)]", "processes"),
    ],
)
async def test_an_exit_names_the_ceiling_that_was_hit(runner, script, limit):
    async with runner.open("test") as sandbox:
        assert (
            await (await sandbox.start(python(script, limits=Limits(64 << 20, 16)))).wait()
        ).limit == limit
        assert (await (await sandbox.start(python(script))).wait()).status == 0


async def test_a_launch_cannot_tamper_with_the_process_that_ends_it(runner):
    script = """
import os, resource, subprocess
sibling = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
for pid in (1, sibling.pid):
    for path in ("fd/1", "mem", "environ"):
        print(os.access(f"/proc/{pid}/{path}", os.R_OK))
try:
    resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))
except PermissionError:
    print("denied")
"""
    assert (await run(runner, python(script))).split() == [*["False"] * 3, *["True"] * 3, "denied"]


async def test_a_sandbox_opened_in_one_task_serves_and_closes_in_another(runner):
    async with AsyncExitStack() as stack:
        opened = []

        async def open_it():
            opened.append(await stack.enter_async_context(runner.open("test")))

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(open_it)
        process = await opened[0].start(Launch(argv=("absent",), cwd=Path("/")))
        assert await text(process) == "absent: No such file or directory\n"
        assert (await process.wait()).status == 127


async def test_output_that_nobody_reads_neither_piles_up_nor_prevents_a_stop(runner):
    async with runner.open("test") as sandbox:
        process = await sandbox.start(shell("yes & head -c 99999999 /dev/zero; kill 1; kill -9 1"))
        await process.output.receive()
        await process.stop()
        assert (await process.wait()).status == 137
        assert len(await text(process)) <= 3 << 20


@pytest.mark.parametrize("moment", ["running", "created"])
async def test_no_container_outlives_a_killed_owner(runner, api, tmp_path, moment):
    script = f"""
import anyio, docker, os, pathlib
from stockade_runner import Launch
from stockade_runner.docker import DockerRunner
def die(*_):
    os.kill(os.getpid(), 9)
async def main():
    async with DockerRunner().open({tmp_path.name!r}) as sandbox:
        if {moment == "created"}:
            docker.APIClient.start = die
        await sandbox.start(Launch(argv=("sleep", "999"), cwd=pathlib.Path("/")))
        die()
anyio.run(main)
"""
    assert (await anyio.run_process([sys.executable, "-c", script], check=False)).returncode == -9
    with anyio.fail_after(60):
        while named(api, tmp_path.name):
            await anyio.sleep(0.05)


async def test_only_the_containers_of_dead_owners_are_reaped(api):
    dead = subprocess.Popen(["true"])
    dead.wait()
    owners = [owner().replace(f":{os.getpid()}", f":{dead.pid}"), owner(), f"elsewhere:{dead.pid}"]
    made = [api.create_container(IMAGE, "true", labels={SANDBOX: "x", OWNER: each})["Id"] for each in owners]
    await DockerRunner().check(shell("true"))
    left = {container["Id"] for container in api.containers(all=True)}
    assert [identity in left for identity in made] == [False, True, True]
    for identity in made[1:]:
        api.remove_container(identity)


async def test_an_image_is_built_once_with_progress_and_must_have_python(runner):
    lines = []
    image = Image("stockade-test:bare", f"FROM {IMAGE}\nRUN rm /usr/local/bin/python3\n")
    for _ in range(2):
        with pytest.raises(RunnerError, match=r"has no python3.*Python 3\.9"):
            await DockerRunner().prepare(image, lines.append)
    assert lines.count("Building the image stockade-test:bare") == 1
    assert any("RUN rm" in line for line in lines)


async def test_an_image_that_cannot_be_pulled_is_named(runner):
    with pytest.raises(RunnerError, match=r"Cannot pull the image 127\.0\.0\.1:1/absent"):
        await runner.prepare(Image("127.0.0.1:1/absent"), lambda _: None)  # the engine's own empty network


async def test_launches_that_would_need_a_weaker_container_are_refused(runner, tmp_path):
    with pytest.raises(LaunchRefused, match="never runs as root"):
        await runner.check(shell("true", write=(tmp_path,)))
    await runner.check(shell("true", write=(hand_over(tmp_path),)))
    with pytest.raises(LaunchRefused, match="chosen by an extension"):
        await runner.check(shell("true", read=(tmp_path,), image=Image(IMAGE, trusted=False)))
    with pytest.raises(LaunchRefused, match="cover a part of the image"):
        await runner.check(shell("true", read=(Path("/usr"),)))
    with pytest.raises(LaunchRefused, match="no OCI runtime absent"):
        await DockerRunner("absent").check(shell("true"))


async def test_a_missing_engine_is_reported_with_its_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    finding = (await DockerRunner().probe()).findings["confinement"]
    assert not finding.holds
    assert "no Docker engine answers" in finding.reason
    assert "Start Docker" in finding.fix
