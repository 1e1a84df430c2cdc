"""Private Docker engines, each started once for the whole test run.

    monkeypatch.setenv("DOCKER_HOST", engine())

The engine already has the default images, made from this machine's own files, so no setting is needed.
Run as a program, this module is the keeper that stops an engine when the test run ends.
"""

import fcntl
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path

from stockade_runner.linux.supervisor.kernel import open_process

IMAGE = "stockade-test:latest"
USER = 65534  # an ordinary user, whose group may use the engine
_PROGRAMS = """bash sh git curl env cat ls mkdir rmdir rm mv cp ln chmod chown touch echo printf sleep
    id pwd head tail wc sort uniq tr cut tee seq yes dd stat readlink dirname basename mktemp date uname
    timeout nohup setsid kill test printenv truncate mkfifo grep sed find xargs diff unshare true false
    node"""
_SKIPPED = {"test", "site-packages", "dist-packages", "idlelib", "tkinter", "lib2to3", "ensurepip"}


def engine(*, shared=True):
    """The DOCKER_HOST of an engine; unless `shared`, of one that sees none of our working folders."""
    import pytest

    for program in ("dockerd", "unshare", "git", "curl"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    if os.geteuid() != 0:
        pytest.skip("dockerd needs root")
    run = os.getppid() if "PYTEST_XDIST_WORKER" in os.environ else os.getpid()
    folder = Path(f"/var/tmp/stockade-engine-{run}-{'shared' if shared else 'apart'}")
    folder.mkdir(exist_ok=True)
    address = f"unix://{folder}/docker.sock"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            unseen = [] if shared else [tempfile.gettempdir(), Path.home(), Path(__file__).parents[2]]
            _start(folder, address, run, unseen)
            (folder / "ready").touch()
    return address


def hand_over(folder):
    """Gives a folder to an ordinary user. A container never runs as root, so it cannot write root's files."""
    subprocess.run(["chown", "-hR", f"{USER}:{USER}", folder], check=True)
    return folder


def containers(address):
    """Every container on the engine, running or not, as the API lists them."""
    import docker

    with closing(docker.APIClient(address)) as api:
        return api.containers(all=True)


def _start(folder, address, run, unseen):
    import docker

    with (folder / "log").open("w") as log:
        keeper = subprocess.Popen(
            [sys.executable, "-I", __file__, folder, str(run), *unseen],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env={"PATH": os.environ["PATH"]},
            start_new_session=True,
        )
    root = root_filesystem()
    while "API listen on" not in (log := (folder / "log").read_text()):
        assert "dockerd ended" not in log and keeper.poll() is None, log[-2000:]  # noqa: PT018
        time.sleep(0.05)
    keeper.returncode = 0  # it outlives this process on purpose
    with closing(docker.APIClient(address, timeout=240)) as api:
        api.import_image_from_data(root, *IMAGE.split(":"), changes=["ENV PATH=/usr/local/bin:/usr/bin:/bin"])
        version = "{}.{}".format(*sys.version_info)
        for name in (
            "python:3.13",
            "python:3.13-slim",
            f"python:{version}-slim",
            f"stockade-python:{version}",
            "stockade-node:22",
        ):
            api.tag(IMAGE, *name.split(":"))


def root_filesystem():
    stdlib = Path(sysconfig.get_path("stdlib"))
    files = {f"usr/bin/{name}": Path(shutil.which(name)) for name in _PROGRAMS.split() if shutil.which(name)}
    files["usr/local/bin/python3"] = Path(sys._base_executable)
    helpers = Path(subprocess.check_output(["git", "--exec-path"], text=True).strip())
    scripts = ("git-submodule", "git-sh-setup", "git-sh-i18n", "git-sh-i18n--envsubst")
    files |= {str(helpers / name)[1:]: helpers / name for name in scripts}
    files |= {f"usr/bin/git-{name}-pack": helpers / "git" for name in ("receive", "upload")}
    for name in ("git", "git-remote-http", "git-remote-https"):
        files[str(helpers / name)[1:]] = helpers / name
    binaries = list(files.values())
    files["usr/share/git-core/templates"] = helpers.parents[1] / "share/git-core/templates"
    for folder, folders, names in os.walk(stdlib):
        folders[:] = [name for name in folders if name not in _SKIPPED and not name.startswith("config-")]
        for path in (Path(folder, name) for name in names):
            if ".opt-" not in path.name and not path.name.startswith(("_test", "_tkinter")) and path.exists():
                files[f"usr/local/lib/{stdlib.name}/{path.relative_to(stdlib)}"] = path
                binaries += [path] if path.suffix == ".so" else []
    binaries += Path(sysconfig.get_path("platlib")).glob("[gp][ry]*/**/*.so")  # what the SDK's wheels link to
    linked = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    files |= {f"usr/lib/{name}": Path(path) for name, path in re.findall(r"\t(\S+) => (/\S+)", linked)}
    files |= {f"usr{path.removeprefix('/usr')}": Path(path) for path in re.findall(r"\t(/\S+) \(", linked)}

    data = BytesIO()
    with tarfile.open(fileobj=data, mode="w", dereference=True, format=tarfile.GNU_FORMAT) as tar:
        links = {"bin": "usr/bin", "lib": "usr/lib", "lib64": "usr/lib64", "usr/local/bin/python": "python3"}
        for name, path in files.items():
            tar.add(path, name)
        for name, target in links.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
        for name in ("root", "var/cache/ldconfig"):  # closed to other users, as in Debian
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o700
            tar.addfile(folder)
    return data.getvalue()


def _keep(folder, run, *unseen):
    """Namespaces of its own make the engine's mounts and processes end with it."""
    # In memory, because the engine waits for the disk at each step of a container's life.
    (data := Path(folder, "data")).mkdir()
    Path(folder, "daemon.json").write_text("{}")
    script = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1"; shift; done; shift; "$@"; echo dockerd ended'
    namespaces = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    dockerd = [
        *("dockerd", f"--host=unix://{folder}/docker.sock", f"--group={USER}"),
        *(f"--data-root={data}", f"--exec-root={folder}/exec", f"--pidfile={folder}/pid"),
        *(f"--config-file={folder}/daemon.json", "--storage-driver=overlay2"),
        *("--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"),
        "--exec-opt=native.cgroupdriver=cgroupfs",
    ]
    daemon = subprocess.Popen([*namespaces, "sh", "-c", script, "sh", "/run", data, *unseen, "--", *dockerd])
    with suppress(ProcessLookupError):
        select.select([open_process(int(run))], [], [])
    with suppress(OSError):
        os.kill(
            int(Path(f"/proc/{daemon.pid}/task/{daemon.pid}/children").read_text() or daemon.pid),
            signal.SIGKILL,
        )
    daemon.wait()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _keep(*sys.argv[1:])
