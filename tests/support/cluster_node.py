"""Runs a one-node Kubernetes cluster. `support.cluster` starts this as process 1 of new namespaces.

It ends when its standard input closes, and the kernel then ends every other process of the cluster.
"""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

NODE, API = "10.99.0.1", "10.96.0.1"
PAUSE = "stockade.test/pause:1"
TOKENS = {"admin": "system:masters", "developer": "stockade-users", "stranger": "others"}
# The kubelet insists on these values. It is shown files that hold them, and the machine's own are left alone.
_KERNEL = {"vm/overcommit_memory": 1, "kernel/panic": 10, "kernel/panic_on_oops": 1}
_CONTAINERD = """
version = 2
root = "{data}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{data}/cni" }}
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.second.runtime_type = "io.containerd.runc.v2"
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "featureGates": {"KubeletInUserNamespace": True},
}
_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "ptp",
    "ipam": {"type": "host-local", "subnet": "10.98.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]},
}


def kubeconfig(user, server, authority):
    return {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        "clusters": [
            {"name": "test", "cluster": {"server": server, "certificate-authority": str(authority)}}
        ],
        "users": [{"name": user, "user": {"token": f"decoy-{user}"}}],
    }


def relay(listener, address):
    """Joins each of the listener's clients to `address`, until the listener is shut down."""

    def copy(source, sink):
        with source, sink, suppress(OSError):
            while data := source.recv(1 << 18):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    with suppress(OSError):
        while True:
            with listener.accept()[0] as client, suppress(OSError), socket.create_connection(address) as far:
                for source, sink in ((client, far), (far, client)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=copy, args=(source.dup(), sink.dup()), daemon=True).start()


def run(*command):
    subprocess.run(list(map(str, command)), check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)


def isolate(data):
    run("mount", "--make-rshared", "/")
    for folder in ("/run", "/var/lib", "/var/log", data):
        run("mount", "-t", "tmpfs", "none", folder)
    for folder in ("/proc/sys/vm", "/proc/sys/kernel"):
        run("mount", "--bind", "-o", "ro", folder, folder)
    for name, value in _KERNEL.items():
        (file := data / name.replace("/", ".")).write_text(f"{value}\n")
        run("mount", "--bind", file, f"/proc/sys/{name}")
    run("ip", "link", "set", "lo", "up")
    # There is no kube-proxy, so the API server itself listens on its Service's address.
    for address in (NODE, API):
        run("ip", "address", "add", f"{address}/32", "dev", "lo")
    socket.sethostname("node")


def main(folder, listener):
    assert os.getpid() == 1, "this changes mounts and addresses, so it needs namespaces of its own"
    data, authority = folder / "data", folder / "apiserver.crt"
    isolate(data)

    def start(program, *flags):
        with (folder / f"{program}.log").open("w") as log:
            subprocess.Popen([program, *flags], stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def write(name, content):
        (data / name).parent.mkdir(exist_ok=True)
        (data / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return data / name

    write("cni/pods.conf", _NETWORK)
    start("containerd", f"--config={write('containerd.toml', _CONTAINERD.format(data=data, pause=PAUSE))}")
    start("etcd", f"--data-dir={data}/etcd", "--unsafe-no-fsync", "--log-level=error")
    tokens = "".join(f"decoy-{user},{user},{user},{group}\n" for user, group in TOKENS.items())
    key = folder / "apiserver.key"
    start(
        "kube-apiserver",
        *("--etcd-servers=http://127.0.0.1:2379", "--secure-port=443", f"--advertise-address={NODE}"),
        *(f"--tls-cert-file={authority}", f"--tls-private-key-file={key}", "--authorization-mode=RBAC"),
        *(f"--token-auth-file={write('tokens', tokens)}", "--service-cluster-ip-range=10.96.0.0/24"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=https://cluster.test", "--kubelet-preferred-address-types=InternalIP"),
    )
    threading.Thread(target=relay, args=(listener, (NODE, 443)), daemon=True).start()
    admin = f"--kubeconfig={write('admin', kubeconfig('admin', f'https://{API}', authority))}"
    while subprocess.run(["kubectl", admin, "get", "--raw=/readyz"], capture_output=True).returncode:
        time.sleep(0.5)
    alone = (admin, "--leader-elect=false", "--secure-port=0")
    start("kube-scheduler", *alone)
    start("kube-controller-manager", *alone, f"--root-ca-file={authority}")
    start("kubelet", admin, f"--config={write('kubelet', _KUBELET)}", f"--node-ip={NODE}")
    print("started", flush=True)
    # Process 1 inherits every container's shim, and must collect those that end.
    while True:
        os.wait()


if __name__ == "__main__":
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
    main(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
