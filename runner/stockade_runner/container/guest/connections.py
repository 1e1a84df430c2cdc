"""Keeps a launch from the Unix sockets in folders that it shares with the host.

Neither a read-only mount nor a private network stops connect() on a socket file. So seccomp hands each
connect() to the first process, which makes the call itself, on its own copy of the address: the caller
cannot change the address once it is checked.
"""

from __future__ import annotations

import errno
import os
import socket
from contextlib import ExitStack

from stockade_runner.linux.supervisor import kernel
from stockade_runner.linux.supervisor.calls import SystemCall, failure
from stockade_runner.linux.supervisor.sockets import Address, borrow


def connect(private_mounts: set[int], call: SystemCall, address: Address) -> None:
    """Connects the caller's socket for it. A socket file must be on one of `private_mounts`."""
    with ExitStack() as held:
        theirs, raw = held.enter_context(borrow(call)), address.raw
        if address.family == socket.AF_UNIX and address.path:
            # The connection goes through the handle that was checked, so the launch cannot make the path
            # lead to another file in between.
            handle = os.open(os.path.join(f"/proc/{call.thread}/cwd", address.path), os.O_PATH)
            held.callback(os.close, handle)
            if int(kernel.fields(f"/proc/self/fdinfo/{handle}")[b"mnt_id"]) not in private_mounts:
                raise failure(errno.EACCES)
            raw = raw[:2] + b"/proc/self/fd/%d\0" % handle
        kernel.call("connect", theirs.fileno(), raw, len(raw))
