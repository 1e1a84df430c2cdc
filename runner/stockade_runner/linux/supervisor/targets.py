"""Checks the calls that signal or tune another process, and allows them only within the same launch."""

import errno
import os
from contextlib import suppress

from .calls import Handler, SystemCall, failure
from .tree import Descendants

SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
# This gives the index of the argument that holds the process id. An id of 0 means the caller itself.
TUNING = {
    "prlimit64": 0,
    "sched_setaffinity": 0,
    "sched_setattr": 0,
    "sched_setparam": 0,
    "sched_setscheduler": 0,
    "setpriority": 1,
    "ioprio_set": 1,
}


def handlers(tree: Descendants) -> dict[str, Handler]:
    def process(index: int) -> Handler:
        def handle(call: SystemCall) -> bool:
            pid = call.integer(index)
            if not tree.includes(pid):
                raise failure(errno.EPERM if os.path.exists(f"/proc/{pid}") else errno.ESRCH)
            return True

        return handle

    def kill(call: SystemCall) -> bool | int | None:
        pid = call.integer(0)
        if pid > 0:
            return process(0)(call)
        # The target is a process group. A group never spans sessions, and the launch has sessions of its own,
        # so if one member belongs to the launch then all do.
        for member in tree.members():
            with suppress(ProcessLookupError):
                if pid == 0 or (pid != -1 and os.getpgid(member) == -pid):
                    return True
        raise failure(errno.ESRCH)

    return {name: process(TUNING.get(name, 0)) for name in (*SIGNALS, *TUNING)} | {"kill": kill}
