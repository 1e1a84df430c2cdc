"""Calls that act on another process, named by number. They proceed only within the launch's own tree."""

import errno
import os
from contextlib import suppress

from .calls import Call, Handler, failure
from .tree import Descendants

SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
# Which argument names the process. 0 there means the caller.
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
        def handle(call: Call) -> bool:
            pid = call.integer(index)
            if not tree.includes(pid):
                raise failure(errno.EPERM if os.path.exists(f"/proc/{pid}") else errno.ESRCH)
            return True

        return handle

    def kill(call: Call) -> bool | int | None:
        pid = call.integer(0)
        if pid > 0:
            return process(0)(call)
        # A group lies within one session, and the launch has sessions of its own.
        for member in tree.members():
            with suppress(ProcessLookupError):
                if pid == 0 or (pid != -1 and os.getpgid(member) == -pid):
                    return True
        raise failure(errno.ESRCH)

    return {name: process(TUNING.get(name, 0)) for name in (*SIGNALS, *TUNING)} | {"kill": kill}
