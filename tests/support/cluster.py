"""A real one-node Kubernetes cluster, in namespaces of its own, with the manifests from deploy/ applied.

A test gets it from the `cluster` fixture, or by having "kubernetes" among its parameters. All such tests run
in a row in one process, and the cluster is stopped after the last. They act as a user who has only the
shipped roles. The cluster's network plugin enforces no NetworkPolicy.
"""

import ctypes
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from support import cluster_image, cluster_node
from support.cluster_image import IMAGE, ROOT
from support.cluster_node import API, NODE

EXTENSIONS, JOBS = "stockade-extensions", "stockade-jobs"
SETTINGS = f'[kubernetes]\nimage = "{IMAGE}"\n'
_PATH = f"{os.environ['PATH']}:{sys.prefix}/kubernetes/bin"
_PROGRAMS = "kubelet kube-apiserver kubectl etcd containerd ctr runc ip iptables openssl /usr/lib/cni/ptp"
_VOLUMES = 40
_running = ExitStack()
_started = []


class Cluster:
    def __init__(self, folder, pid):
        self.folder, self._pid = folder, pid

    def kubeconfig(self, user="developer"):
        return str(self.folder / user)

    def kubectl(self, *arguments, input=None):
        """Runs kubectl as the administrator."""
        command = [shutil.which("kubectl", path=_PATH), f"--cache-dir={self.folder}/cache", *arguments]
        env = {"KUBECONFIG": self.kubeconfig("admin")}
        done = subprocess.run(command, env=env, input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def find(self, kinds, namespace=EXTENSIONS):
        return json.loads(self.kubectl("get", kinds, "-n", namespace, "-o", "json"))["items"]

    def apply(self, *objects):
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", input=json.dumps(listed))

    def on_node(self, *command):
        entered = ["nsenter", f"--target={self._pid}", "--mount", "--net", *map(str, command)]
        return subprocess.run(entered, check=True, stdout=subprocess.PIPE, text=True).stdout

    def in_network(self, work):
        """Runs `work` on a thread that is on the node's network, and returns its result."""

        def enter():
            with open(f"/proc/{self._pid}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return work()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter).result()

    @contextmanager
    def exposed(self, port):
        """Gives the address at which pods reach a server on this process's loopback."""
        with self.in_network(lambda: socket.create_server((NODE, 0))) as listener:
            arguments = (listener, ("127.0.0.1", port))
            threading.Thread(target=cluster_node.relay, args=arguments, daemon=True).start()
            try:
                yield f"{NODE}:{listener.getsockname()[1]}"
            finally:
                listener.shutdown(socket.SHUT_RDWR)


def until(condition, seconds=120):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.3)
    return value


@contextmanager
def started():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stockade-", dir="/var/tmp")))
        (folder / "data").mkdir()
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        _write_credentials(folder, listener.getsockname()[1])
        namespaces = "--mount --net --pid --uts --ipc --fork --kill-child --mount-proc"
        program = [sys.executable, "-I", cluster_node.__file__, folder, str(listener.fileno())]
        stack.callback(_remove_empty_cgroups)
        node = stack.enter_context(
            subprocess.Popen(
                ["unshare", *namespaces.split(), *program],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={"PATH": _PATH, "HOME": str(folder / "data")},
                cwd="/",
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        )
        stack.enter_context(_logs_on_failure(folder))
        cluster_image.write(folder / "images.tar")
        assert node.stdout.readline() == b"started\n"
        cluster = Cluster(folder, node.pid)
        cluster.on_node("ctr", "-n", "k8s.io", "images", "import", folder / "images.tar")
        (folder / "images.tar").unlink()
        _furnish(cluster)
        yield cluster


@contextmanager
def _logs_on_failure(folder):
    try:
        yield
    except BaseException:
        for log in folder.glob("*.log"):
            print(log.name, *(line[:400] for line in log.read_text().splitlines()[-10:]), sep="\n  ")
        raise


def _write_credentials(folder, port):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout apiserver.key -out apiserver.crt"
    names = f"subjectAltName=IP:127.0.0.1,IP:{API}"
    subprocess.run(
        ["openssl", *request.split(), "-addext", names], cwd=folder, check=True, capture_output=True
    )
    for user in cluster_node.TOKENS:
        config = cluster_node.kubeconfig(user, f"https://127.0.0.1:{port}", folder / "apiserver.crt")
        (folder / user).write_text(json.dumps(config))


def _furnish(cluster):
    cluster.kubectl("apply", "-f", ROOT / "deploy")
    # The cluster has no provisioner, so each claim takes one of these.
    folders = [cluster.folder / f"data/volume-{index}" for index in range(_VOLUMES)]
    cluster.on_node("mkdir", *folders)
    anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
    volume = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
    }
    cluster.apply(
        *(
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": each.name}}
            | {"spec": volume | {"local": {"path": str(each)}}}
            for each in folders
        )
    )
    until(lambda: [node for node in cluster.find("nodes") if not node["spec"].get("taints")])
    until(lambda: len(cluster.find("serviceaccounts,configmaps", JOBS)) == 4)
    until(lambda: cluster.find("serviceaccounts"))


def _remove_empty_cgroups():
    """The containers that were still running when the cluster stopped leave these behind."""
    root = Path("/sys/fs/cgroup")
    for pattern in ("k8s.io/*/", "*/k8s.io/*/", "k8s.io", "*/k8s.io"):
        for group in root.glob(pattern):
            with suppress(OSError):
                group.rmdir()


@pytest.fixture
def cluster(monkeypatch, home):
    """Also points this process at the cluster, and names the image in the settings that a test writes."""
    from support import host

    for program in _PROGRAMS.split():
        if not shutil.which(program, path=_PATH):
            pytest.skip(f"{program} is not installed")
    if os.geteuid() != 0:
        pytest.skip("a cluster needs root")
    if not _started:
        _started.append(_running.enter_context(started()))
        _running.callback(_started.clear)
    monkeypatch.setenv("KUBECONFIG", _started[0].kubeconfig())
    monkeypatch.setattr(host, "PATIENT", f"{host.PATIENT}\n{SETTINGS}")
    (home / "settings.toml").write_text(host.PATIENT)
    return _started[0]


def _needs_cluster(item):
    parameters = getattr(item, "callspec", None) and item.callspec.params.values()
    named = any(isinstance(each, str) and each == "kubernetes" for each in parameters or ())
    return named or "cluster" in getattr(item, "fixturenames", ())


@pytest.fixture(autouse=True)
def _cluster_by_parameter(request):
    if _needs_cluster(request.node):
        request.getfixturevalue("cluster")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in filter(_needs_cluster, items):
        item.add_marker(pytest.mark.xdist_group("cluster"))
    result = yield
    items.sort(key=lambda item: not _needs_cluster(item))
    return result


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(nextitem):
    # Even an idle cluster takes a share of the processors.
    if not _needs_cluster(nextitem):
        _running.close()
