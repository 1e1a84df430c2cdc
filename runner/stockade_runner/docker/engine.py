"""Talks to the Docker engine, and translates its errors into the runner's."""

import hashlib
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from typing import TYPE_CHECKING, Any, TypeVar

import anyio.from_thread
import anyio.to_thread

from stockade_runner.interface import LaunchRefused, RunnerError
from stockade_runner.launch import Image

if TYPE_CHECKING:
    from docker import APIClient

T = TypeVar("T")

# These are labels. The first is put on every container and volume that must be removed with its sandbox.
SANDBOX = "stockade.sandbox"
OWNER = "stockade.owner"
NAME = "stockade.name"
_UNSTARTED_SECONDS = 3600


class Unreachable(RunnerError):
    """No engine answered."""


class Gone(RunnerError):
    """The engine has no such object, or is removing it."""


def owner() -> str:
    """Returns a label for this process: its id, and a hash of the machine and namespace in which that id is
    valid.
    """
    namespace = os.readlink("/proc/self/ns/pid") if os.path.exists("/proc/self/ns/pid") else ""
    place = hashlib.sha256(f"{socket.gethostname()} {namespace}".encode()).hexdigest()[:16]
    return f"{place}:{os.getpid()}"


def connect() -> "APIClient":
    import docker

    return docker.from_env(timeout=120).api


@contextmanager
def _translated() -> Iterator[None]:
    from docker import errors

    try:
        yield
    except errors.APIError as error:
        reason = str(error.explanation or error)
        if "bind source path does not exist" in reason or "mounts denied" in reason.lower():
            raise LaunchRefused(
                "docker",
                3,
                f"the engine cannot mount a folder of this machine ({reason})",
                "Add the folder to the engine's file sharing, or use an engine on this machine.",
            ) from error
        kind = Gone if error.status_code in (404, 409) else RunnerError
        raise kind(f"The Docker engine failed: {reason}") from error
    except (errors.DockerException, OSError) as error:
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        where = os.environ.get("DOCKER_HOST", "its usual address")
        raise Unreachable(f"no Docker engine answers at {where} ({cause})") from error


class Engine:
    """A connection to the Docker engine, which is opened on first use."""

    def __init__(self) -> None:
        self._api: APIClient | None = None

    async def call(self, work: Callable[["APIClient"], T], *, abandon: bool = False) -> T:
        """Runs blocking calls of the docker SDK on a thread."""

        def run() -> T:
            with _translated():
                self._api = self._api or connect()
                return work(self._api)

        return await anyio.to_thread.run_sync(run, abandon_on_cancel=abandon)

    async def fetch(self, image: Image, progress: Callable[[str], None]) -> None:
        """Builds or pulls the image, if the engine lacks it."""

        def find(api: "APIClient") -> None:
            api.inspect_image(image.name)  # type: ignore[no-untyped-call]

        def download(api: "APIClient") -> None:
            if image.dockerfile is None:
                events = api.pull(image.name, stream=True, decode=True)
            else:
                recipe = BytesIO(image.dockerfile.encode())
                events = api.build(fileobj=recipe, tag=image.name, decode=True, rm=True, forcerm=True)
            for event in events:
                anyio.from_thread.check_cancelled()
                if "error" in event:
                    raise RunnerError(event["error"])
                if line := _progress_line(event):
                    anyio.from_thread.run_sync(progress, line)

        with suppress(Gone):
            return await self.call(find)
        verb = "pull" if image.dockerfile is None else "build"
        progress(f"{verb.capitalize()}ing the image {image.name}")
        try:
            await self.call(download, abandon=True)
        except RunnerError as error:
            raise RunnerError(
                f"Cannot {verb} the image {image.name}: {error}. Check its name and the engine's network, "
                "or load the image into the engine yourself."
            ) from error


def _progress_line(event: dict[str, Any]) -> str:
    if "progress" in event:
        # The engine sends such an event for every few kilobytes, which is too many to show.
        return ""
    return " ".join(str(event[key]).strip() for key in ("id", "status", "stream") if key in event)


def remove_container(api: "APIClient", container: str) -> None:
    """Removes a container and waits until it is gone, even if its removal had already begun."""
    with suppress(Gone), _translated():
        try:
            with _translated():
                api.remove_container(container, v=True, force=True)
        except Gone:
            api.wait(container, condition="removed", timeout=30)


def remove_sandbox(api: "APIClient", sandbox: str) -> None:
    filters: dict[str, Any] = {"label": f"{SANDBOX}={sandbox}"}
    for container in api.containers(all=True, filters=filters):
        remove_container(api, container["Id"])
    _remove_unused_volumes(api, filters)


def reap(api: "APIClient") -> None:
    """Removes what was left when a host and its janitor both died, as in a power cut."""
    for container in api.containers(all=True, filters={"label": SANDBOX}):
        idle = container["State"] != "running" and container["Created"] < time.time() - _UNSTARTED_SECONDS
        if idle or _is_dead(container["Labels"].get(OWNER, "")):
            remove_container(api, container["Id"])
    _remove_unused_volumes(api, {"label": SANDBOX}, lambda labels: _is_dead(labels.get(OWNER, "")))


def _remove_unused_volumes(
    api: "APIClient", filters: dict[str, Any], chosen: Callable[[dict[str, str]], bool] = bool
) -> None:
    for volume in api.volumes(filters)["Volumes"] or ():
        if chosen(volume["Labels"]):
            with suppress(Gone), _translated():
                api.remove_volume(volume["Name"])


def _is_dead(label: str) -> bool:
    place, _, pid = label.partition(":")
    if not owner().startswith(f"{place}:") or not pid.isdigit():
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
