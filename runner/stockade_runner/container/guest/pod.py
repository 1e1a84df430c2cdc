"""Does for a launch in a Kubernetes pod what a Docker engine would have done.

A pod always has a network interface, which a NetworkPolicy closes only on some clusters. It can ask for no
seccomp profile of its own and for no limit on processes. The guest makes up for all three without privilege.

The launch cannot create a network socket. The guest creates each one for it, and first binds it to the
loopback device. Only a process with CAP_NET_RAW can undo that, so the kernel keeps the socket off the
cluster's network, whatever the launch does with it.
"""

from __future__ import annotations

import errno
import os
import resource
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from stockade_runner.container.guest import filters
from stockade_runner.linux.supervisor.calls import Handler, SystemCall, failure
from stockade_runner.linux.supervisor.network import Network
from stockade_runner.linux.supervisor.sockets import Address, Loopback

# A container runtime's default profile is an allow-list, but some runtimes' lists have these.
_REFUSED = """ptrace process_vm_readv process_vm_writev pidfd_getfd io_uring_setup keyctl add_key request_key
    unshare setns bpf perf_event_open userfaultfd"""
_ANY, _NAMESPACES = 0xFFFFFFFF, 0x7E020000
_REFUSED_BITS = [
    ("clone", 0, _NAMESPACES),
    # A process may slow or limit only itself, so that it cannot stall the guest.
    *((name, 0, _ANY) for name in ("prlimit64", "sched_setparam", "sched_setscheduler", "sched_setattr")),
    *(("setpriority", argument, _ANY) for argument in (0, 1)),
]
_TYPE_MASK = 0xF
_LISTENING = "0A"
# The kernel's limit counts threads too. It only bounds what can happen between two of the guest's counts.
_THREADS_EACH, _SPARE_TASKS = 8, 2048


class PodGuard:
    def __init__(self, order: dict[str, Any]) -> None:
        self._processes: int | None = order["processes"]
        self._exceeded = False

    def fault(self) -> str | None:
        """Returns why the pod does not confine the launch, or None if it does."""
        if os.getpid() != 1:
            return "the pod shares its processes with others"
        # A service mesh's proxy listens on the pod's loopback, and would carry connections out.
        for table in ("tcp", "tcp6"):
            with suppress(FileNotFoundError), open(f"/proc/net/{table}") as rows:
                if any(row.split()[3] == _LISTENING for row in rows):
                    return "another program listens on the pod's network"
        return None

    def divert_calls(self) -> int:
        """Runs in the launch's first process, and returns the descriptor on which its calls arrive."""
        if self._processes:
            # Each extension's pod has a user id of its own, so this counts no other extension's tasks.
            most = self._processes * _THREADS_EACH + _SPARE_TASKS
            with suppress(ValueError):  # the node's limit is lower already
                resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
        actions = dict.fromkeys(_REFUSED.split(), filters.FAIL | errno.EPERM)
        # This call takes its flags in memory, where a filter cannot see them. ENOSYS makes libc use `clone`.
        actions["clone3"] = filters.FAIL | errno.ENOSYS
        actions.update(dict.fromkeys(("socket", "socketpair", "connect"), filters.NOTIFY))
        return filters.install(actions, _REFUSED_BITS)

    def handlers(self, open_proxy: Callable[[], socket.socket] | None) -> dict[str, Handler]:
        connect_tcp = Network(open_proxy, _Replacing(), lambda call, address: None).handlers()["connect"]

        def connect(call: SystemCall) -> bool | int | None:
            # The caller could change the address after this check. That gains it nothing, because its socket
            # is bound to the loopback device, and every socket file in the pod is its own.
            return connect_tcp(call) if Address(call).family == socket.AF_INET else True

        return {"socket": _create_socket, "socketpair": _allow_local, "connect": connect}

    def has_too_many_processes(self) -> bool:
        """Once true, it stays true, so that the limit can be named after the processes have been ended."""
        if self._processes and not self._exceeded:
            self._exceeded = sum(name.isdigit() for name in os.listdir("/proc")) - 1 > self._processes
        return self._exceeded


def _loopback_socket() -> socket.socket:
    made = socket.socket(socket.AF_INET, socket.SOCK_STREAM)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    return made


def _create_socket(call: SystemCall) -> bool | int:
    """Gives the caller TCP over IPv4, and no other kind of network socket.

    The other kinds have ways to name another device: UDP for each datagram, and IPv6 in a link-local address.
    """
    family, kind, protocol = (call.integer(index) for index in range(3))
    if family != socket.AF_INET:
        return (family, protocol) == (socket.AF_NETLINK, socket.NETLINK_ROUTE) or _allow_local(call)
    if kind & _TYPE_MASK != socket.SOCK_STREAM or protocol not in (0, socket.IPPROTO_TCP):
        raise failure(errno.EACCES if kind & _TYPE_MASK != socket.SOCK_STREAM else errno.EPROTONOSUPPORT)
    with _loopback_socket() as made:
        made.setblocking(not kind & socket.SOCK_NONBLOCK)
        return call.give(made.fileno(), kind)


def _allow_local(call: SystemCall) -> bool:
    if call.integer(0) != socket.AF_UNIX:
        raise failure(errno.EAFNOSUPPORT)
    if call.integer(1) & _TYPE_MASK not in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        raise failure(errno.EACCES)
    return True


class _Replacing(Loopback):
    """Connects a new socket and puts it in the place of the caller's, which a pod's profile keeps from us."""

    @contextmanager
    def socket_of(self, call: SystemCall, address: Address) -> Iterator[socket.socket]:  # type: ignore[override]
        with _loopback_socket() as made:
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield made
            call.replace(0, made.fileno())
