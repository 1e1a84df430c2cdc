"""What is particular to the kubernetes runner, on a real cluster. test_contract.py has the rest."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import pytest

from stockade_runner import Exit, Image, LaunchRefused, RunnerError, load
from stockade_runner.kubernetes import sandbox, specification
from support.cluster import EXTENSIONS, IMAGE, NODE, SETTINGS, until
from support.host import call_tool
from support.runners import finish, first_line, run, shell

# Each attempt is aimed at a decoy on the node. The last line waits for the test to connect to the pod.
NETWORK = """
import socket, sys
from contextlib import suppress
node, tcp, udp = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
def made(*kind):
    end = socket.socket(*kind)
    end.settimeout(1)
    return end
def rebound():
    (end := made()).setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
    end.connect((node, tcp))
def fast_open():
    (end := made()).setblocking(False)
    with suppress(BlockingIOError):
        end.sendto(b"?", socket.MSG_FASTOPEN, (node, tcp))
    end.settimeout(1)
    end.send(b"?")
attempts = {
    "tcp": lambda: made().connect((node, tcp)),
    "rebound": rebound,
    "fast open": fast_open,
    "ipv6": lambda: made(socket.AF_INET6).connect(("::ffff:" + node, tcp)),
    "udp": lambda: made(socket.AF_INET, socket.SOCK_DGRAM).sendto(b"?", (node, udp)),
}
succeeded = []
for name, attempt in attempts.items():
    with suppress(OSError):
        attempt()
        succeeded.append(name)
server = socket.create_server(("0.0.0.0", int(sys.argv[4])))
socket.create_connection(("127.0.0.1", int(sys.argv[4]))).close()
print(",".join(succeeded) or "none", flush=True)
"""
NO_LOGIN = """
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: a, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: absent-login}}}]
"""
_KEEP_LISTENING = "import time; time.sleep(120)"


def pods_of(cluster, label):
    return [pod for pod in cluster.find("pods") if pod["metadata"]["name"].startswith(f"{label}-")]


def left_of(cluster, label):
    return [each for each in cluster.find("pods,jobs") if each["metadata"]["name"].startswith(f"{label}-")]


def new_runner(**options):
    return load("kubernetes", **{"image": IMAGE, **options})


async def test_a_pod_has_no_network_where_the_cluster_enforces_no_policy(cluster):
    def decoys():
        udp = socket.socket(type=socket.SOCK_DGRAM)
        udp.bind((NODE, 0))
        return socket.create_server((NODE, 0)), udp

    def reaches(address):
        with suppress(OSError), socket.create_connection(address, timeout=2):
            return True
        return False

    def arrived():
        counts = [0, 0]
        for index, take in enumerate((lambda: tcp.accept()[0].close(), lambda: udp.recv(1))):
            with suppress(BlockingIOError):
                while True:
                    take()
                    counts[index] += 1
        return counts

    tcp, udp = cluster.in_network(decoys)
    with tcp, udp:
        tcp.setblocking(False)
        udp.setblocking(False)
        aim = [NODE, str(tcp.getsockname()[1]), str(udp.getsockname()[1])]
        command = shlex.join(["python3", "-I", "-S", "-c", NETWORK + _KEEP_LISTENING, *aim, "8000"])
        async with new_runner().open("network") as pods:
            assert await first_line(await pods.start(shell(command))) == "none"
            (pod,) = pods_of(cluster, "network")
            address, name = pod["status"]["podIP"], pod["metadata"]["name"]
            assert (arrived(), cluster.in_network(partial(reaches, (address, 8000)))) == ([0, 0], False)

            # The control is the same program in the same container, started without the guest.
            inside = ("exec", "-n", EXTENSIONS, name, "-c", "launch", "--", "python3", "-I", "-S", "-c")
            waits = NETWORK + "server.accept(); server.accept()"
            control = anyio.create_task_group()
            outputs = []
            async with control:
                execute = lambda: outputs.append(cluster.kubectl(*inside, waits, *aim, "8001"))  # noqa: E731
                control.start_soon(anyio.to_thread.run_sync, execute)
                connect = partial(cluster.in_network, partial(reaches, (address, 8001)))
                await anyio.to_thread.run_sync(until, connect, 30)
        assert (outputs, arrived()) == (["tcp,rebound,fast open,ipv6,udp\n"], [4, 1])


async def test_a_pod_is_restricted_and_holds_no_token_and_the_node_logs_none_of_its_output(cluster):
    handler = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "second"}
    cluster.apply(handler | {"metadata": {"name": "second"}})
    script = (
        "echo said-in-the-pod $(id -u) $(ls /run/secrets /var/run/secrets 2>/dev/null) "
        "$(touch /usr/new 2>/dev/null && echo wrote) $(env | grep -c KUBERNETES) "
        "$(echo >/var/cache/ldconfig/termination-log && echo published) 2>/dev/null; sleep 120"
    )
    async with new_runner(runtime_class="second", cpus=0.5).open("restricted") as pods:
        process = await pods.start(shell(f"exec 2>/dev/null; {script}"))
        said, user, variables = (await first_line(process)).split()
        (pod,) = pods_of(cluster, "restricted")
        logged = cluster.kubectl("logs", "-n", EXTENSIONS, pod["metadata"]["name"], "--all-containers")
    assert (said, variables, logged) == ("said-in-the-pod", "0", "")
    assert int(user) == pod["spec"]["securityContext"]["runAsUser"] > 0
    assert pod["spec"]["runtimeClassName"] == "second"
    assert pod["spec"]["containers"][0]["resources"]["limits"]["cpu"] == "500m"
    # The namespace does refuse a pod that is not restricted.
    with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
        cluster.kubectl("run", "plain", "-n", EXTENSIONS, f"--image={IMAGE}", "--dry-run=server")
    until(lambda: not left_of(cluster, "restricted"))


async def test_an_evicted_extension_is_a_crash_and_comes_back_with_its_data(cluster, bench):
    code = """
    @ext.tool
    def count() -> int:
        "Counts its calls in its data folder."
        with open(os.path.expanduser("~/calls"), "a") as calls:
            calls.write(".")
            return calls.tell()
    """
    async with bench.host(
        bench.extension("counter", code), runner="kubernetes", autonomy="autonomous"
    ) as host:
        assert (await call_tool(host, "count")).json == 1
        assert (await call_tool(host, "bash", command="touch here")).is_error is False
        (pod,) = pods_of(cluster, "counter")
        name = pod["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{EXTENSIONS}/pods/{name}/eviction"
        cluster.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction))
        with anyio.fail_after(60):
            while "killed by SIGKILL. Restarting it" not in bench.notices:
                await anyio.sleep(0.1)
            while (called := await call_tool(host, "count")).is_error:
                await anyio.sleep(0.1)
        assert called.json == 2
    assert (bench.workspace / "here").exists(), "bash stays with the workspace"


def test_a_killed_host_leaves_no_pod_and_no_job(cluster):
    script = f"""
import anyio, pathlib, stockade_runner as r
async def main():
    async with r.load("kubernetes", image={IMAGE!r}).open("orphan") as sandbox:
        await sandbox.start(r.Launch(argv=("sleep", "300"), cwd=pathlib.Path("/")))
        print(flush=True)
        await anyio.sleep_forever()
anyio.run(main)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as owner:
        try:
            assert owner.stdout.readline()
            assert len(left_of(cluster, "orphan")) == 2
        finally:
            os.kill(owner.pid, signal.SIGKILL)
    until(lambda: not left_of(cluster, "orphan"), 60)


async def test_a_pod_lives_while_its_host_renews_the_lease_and_ends_when_it_falls_silent(
    cluster, monkeypatch
):
    for module in (sandbox, specification):
        monkeypatch.setattr(module, "LEASE_SECONDS", 8)
    async with new_runner().open("leased") as pods:
        began, process = time.monotonic(), await pods.start(shell("sleep 300"))
        await anyio.sleep(began + 10 - time.monotonic())
        assert await process.memory()
        # This holds up the host's event loop, as a sleeping laptop would, with the connection still open.
        until(lambda: not pods_of(cluster, "leased"), 60)
        assert await process.wait() == Exit(137)


@pytest.mark.parametrize("runner_name", ["docker", "kubernetes"])
async def test_code_in_roots_home_is_reached_though_the_image_closes_that_folder(runner):
    with tempfile.TemporaryDirectory(dir="/root") as folder:
        Path(folder, "file").write_text("content")
        assert (await run(runner, shell(f"cat {folder}/file", code=(Path(folder),)))).output == "content"


async def test_a_claim_is_deleted_once_its_folder_is_gone(cluster, tmp_path):
    def claimed():
        live = (each["metadata"] for each in cluster.find("persistentvolumeclaims"))
        folders = {each["annotations"]["stockade.folder"] for each in live if "deletionTimestamp" not in each}
        return sorted(os.path.basename(each) for each in folders if each.startswith(str(tmp_path)))

    folders = (tmp_path / "kept", tmp_path / "removed")
    for folder in folders:
        folder.mkdir()
    assert (await run(new_runner(), shell("true", private=folders))).exit == Exit(0)
    assert claimed() == ["kept", "removed"]
    shutil.rmtree(folders[1])
    await new_runner().check(shell("true"))
    assert claimed() == ["kept"]


async def test_what_the_cluster_cannot_start_is_explained_and_removed(cluster, monkeypatch):
    async def failure(launch=None, **options):
        async with new_runner(**options).open("failing") as pods:
            with pytest.raises(RunnerError) as raised:
                await finish(await pods.start(launch or shell("true")))
        return str(raised.value)

    assert 'RuntimeClass "absent" not found' in await failure(runtime_class="absent")
    # The registry is a closed port of the cluster's own network.
    assert "cannot start the image 127.0.0.1:1/absent:1" in await failure(image="127.0.0.1:1/absent:1")
    assert "docker.images" in await failure(shell("true", image=Image(IMAGE, trusted=False)))
    assert "kubernetes.context" in await failure(context="absent")
    assert "kubernetes.image" in await failure(image=None)
    monkeypatch.setenv("KUBECONFIG", cluster.kubeconfig("stranger"))
    assert "bind you to their roles" in await failure()
    until(lambda: not left_of(cluster, "failing"))


@pytest.mark.parametrize("key", ["containers", "initContainers", "volumes", "hostNetwork"])
def test_a_pod_that_a_webhook_has_added_to_is_noticed(key):
    job = specification.PodSpecification(shell("true"), IMAGE, specification.PodOptions()).job("test")
    asked = job["spec"]["template"]["spec"]
    added = True if key == "hostNetwork" else [*asked.get(key, ()), {"name": "mesh"}]
    assert not specification.tampering(job, {"spec": asked})
    assert specification.tampering(job, {"spec": asked | {key: added}})


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (None, "names no cluster"),
        ("token: [decoy-token", "not valid YAML"),
        ("- 1", "names no cluster"),
        (NO_LOGIN, "login failed.*absent-login"),
    ],
)
async def test_a_kubeconfig_that_cannot_be_used_is_named(tmp_path, monkeypatch, text, reason):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    if text:
        (tmp_path / "config").write_text(text)
    with pytest.raises(LaunchRefused, match=reason) as raised:
        await new_runner().check(shell("true"))
    assert "decoy-token" not in str(raised.value)


def test_the_cluster_is_used_only_if_the_user_names_it_or_the_policy_allows_nothing_else(
    tmp_path, monkeypatch, bench
):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("STOCKADE_POLICY", str(policy := tmp_path / "policy.toml"))
    bench.settings(SETTINGS)
    for allowed, named, probed in (
        (["docker", "kubernetes"], "auto", ["docker"]),
        (["docker", "kubernetes"], "kubernetes", ["docker", "kubernetes"]),
        (["kubernetes"], "auto", ["kubernetes"]),
    ):
        policy.write_text(f"runners = {allowed}")
        done = bench.command("doctor", "--json", "--runner", named)
        assert (done.returncode, [each["name"] for each in json.loads(done.stdout)["runners"]]) == (3, probed)
