"""What the guest is asked to start."""

from collections.abc import Iterable
from typing import Any

from stockade_runner.container.guest import frames
from stockade_runner.container.places import RUN, TEMP
from stockade_runner.launch import Launch, Limits

# This much memory is added for the guest, so that the launch gets the whole of its limit.
GUEST_BYTES = 16 << 20
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")


def order(launch: Launch, socket_names: Iterable[str]) -> dict[str, Any]:
    """Returns the order for a container that shares no folder with this machine. A runner adds to it."""
    sockets = {name: str(RUN / f"{index}.sock") for index, name in enumerate(socket_names)}
    return {
        "argv": launch.argv,
        "cwd": str(launch.cwd),
        "env": {**launch.env, "TMPDIR": str(TEMP)},
        "sockets": sockets,
        "referee": sockets.get(frames.REFEREE),
        "proxy": _PROXY_VARIABLES if launch.proxy else (),
        "serves": launch.serves,
        "limited": launch.limits != Limits(),
        "shares": False,
        "names": None,
        "private": [],
        "mounts": {},
        "pod": None,
    }
