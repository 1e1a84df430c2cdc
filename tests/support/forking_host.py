"""Runs the stockade command many times, and kills it, at the cost of one import of the host.

Run as a program, it reads one order a line and forks the real command for each. It adopts every orphan, so
it knows when the last process that the command started has gone.
"""

import ctypes
import json
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress

_SET_CHILD_SUBREAPER = 36


def _become_host(order, output, entry_point):
    status = 1
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(os.open(order["errors"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        sys.argv[1:], sys.stdin = order["arguments"], open(0)  # noqa: SIM115
        entry_point()
    except SystemExit as end:
        status = end.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _obey(order, entry_point):
    """`kill` is a number of lines of output and then of seconds, or None to let it finish."""
    reading, writing = os.pipe()
    began = time.monotonic()
    if not (pid := os.fork()):
        _become_host(order, writing, entry_point)
    os.close(writing)
    with open(reading) as output:
        lines = [output.readline() for _ in range(order["kill"][0] if order["kill"] else 1)]
        start_up = time.monotonic() - began
        if order["kill"]:
            time.sleep(order["kill"][1])
            os.kill(pid, signal.SIGKILL)
        ended = time.monotonic(), stalled()
        lines += output.readlines()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    events = [json.loads(line) for line in lines if line.endswith("\n")]
    print(json.dumps({"pid": pid, "status": status, "events": events, "ended": ended, "start_up": start_up}))
    with suppress(ChildProcessError):
        while True:
            os.wait()
    print(json.dumps([time.monotonic(), stalled()]))


def stalled():
    """The seconds in which some process on this machine has waited for a processor, if the kernel tells."""
    with suppress(OSError), open("/proc/pressure/cpu") as pressure:
        return int(pressure.readline().rpartition("=")[2]) / 1e6
    return 0


def main():
    from stockade.frontends import cli, one_shot  # noqa: F401
    from stockade.models import loading

    loading.start("chat").result()
    for thread in threading.enumerate():
        if thread.name == "import chat":
            thread.join()
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    sys.stdout.reconfigure(line_buffering=True)
    for line in sys.stdin:
        order = json.loads(line)
        os.chdir(order["cwd"])
        os.environ.update(order["env"])
        _obey(order, cli.main)


if __name__ == "__main__":
    main()
