"""Runs each launch in a container of its own, because mounts cannot change once a container runs.

The containers of a sandbox share a temporary volume, and join the network of the first one, which is called
the anchor. The anchor stays until the sandbox closes. Each of the others is removed when its last process
ends.
"""

import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
import anyio.to_thread
from anyio.abc import ByteReceiveStream, TaskGroup

from stockade_runner.container.link import ContainerLink, Unconfined, UnfitImage
from stockade_runner.docker import engine, layout
from stockade_runner.docker.attachment import Attachment
from stockade_runner.docker.specification import Specification
from stockade_runner.interface import Exit, LaunchRefused, Limit, RunnerError
from stockade_runner.launch import Image, Launch, Platform

if TYPE_CHECKING:
    from docker import APIClient

_STOP_SECONDS = 5
_ANSWER_SECONDS = 60


class Container:
    """The host's handle on one launch in a container."""

    def __init__(self, client: engine.Engine, identity: str, link: ContainerLink, trusted: bool) -> None:
        self._engine, self.identity, self.link, self.trusted = client, identity, link, trusted
        self.removed = False

    @property
    def output(self) -> ByteReceiveStream:
        return self.link.output

    async def wait(self) -> Exit:
        await self.link.exited.wait()
        return self.link.exit

    async def gone(self) -> Limit | None:
        await self.link.empty.wait()
        return self.link.limit or self.link.exit.limit

    async def stop(self) -> None:
        """Ends the launch.

        The guest of an untrusted image could lie about that, so its container is removed.
        """
        if self.trusted:
            with anyio.move_on_after(_STOP_SECONDS, shield=True):
                await self.link.stop()
                if not self.link.ended:
                    return
        await self.remove()

    async def memory(self) -> int | None:
        if self.link.empty.is_set():
            return None
        with suppress(RunnerError):
            stats = await self._engine.call(lambda api: api.stats(self.identity, stream=False, one_shot=True))
            counts = dict(stats)["memory_stats"].get("stats", {})
            used: int | None = counts.get("anon", counts.get("total_rss"))
            return used
        return None

    async def send(self, data: bytes) -> None:
        """A container's standard input is always empty."""

    async def alone(self) -> bool:
        return False

    async def protect(self, launch: Launch) -> bool:
        if self.link.empty.is_set():
            return False
        newer = Specification(launch, await anyio.to_thread.run_sync(layout.plan, launch), (0, 0))
        with anyio.CancelScope(shield=True):
            await self.link.protect(newer.rules())
        return not self.link.empty.is_set()

    async def remove(self) -> None:
        self.removed = True
        with anyio.CancelScope(shield=True), suppress(engine.Unreachable):
            await self._engine.call(lambda api: engine.remove_container(api, self.identity))


class DockerSandbox:
    """Starts the containers of one sandbox."""

    def __init__(
        self,
        client: engine.Engine,
        tasks: TaskGroup,
        labels: dict[str, str],
        oci_runtime: str | None,
        admit: Callable[[Launch], Awaitable[tuple[Specification, Image, Path | None]]],
    ) -> None:
        """Takes in `admit` a function that refuses a launch or returns what is needed to start it: its
        specification, its image, and a folder of this machine that the engine can mount.
        """
        self._engine, self._tasks, self._labels, self._oci_runtime = client, tasks, labels, oci_runtime
        self._admit = admit
        self._anchor: Container | None = None
        self._anchoring = anyio.Lock()

    async def start(self, launch: Launch) -> Container:
        try:
            container, _ = await self.start_admitted(*await self._admit(launch))
        except OSError as error:
            raise RunnerError(f"Cannot prepare a container: {error}") from error
        return container

    async def start_admitted(
        self, specification: Specification, image: Image, shared: Path | None
    ) -> tuple[Container, Platform]:
        async with self._anchoring:
            if self._anchor is None or self._anchor.removed or self._anchor.link.ended:
                self._anchor, platform = await self._start(specification, image, shared, None)
                return self._anchor, platform
        container, platform = await self._start(specification, image, shared, self._anchor.identity)
        self._tasks.start_soon(self._retire, container)
        return container, platform

    async def _start(
        self, specification: Specification, image: Image, shared: Path | None, beside: str | None
    ) -> tuple[Container, Platform]:
        """Creates a container and starts the launch in it. If any step fails, the container is removed."""
        async with AsyncExitStack() as undo:
            with ExitStack() as scratch:
                mask = Path("/dev/null")
                if specification.hides_files:
                    mask = Path(scratch.enter_context(tempfile.TemporaryDirectory(dir=shared)), "hidden")
                    mask.touch(mode=0)
                specification.hand_over()
                # Creation cannot be cancelled, or a container could exist that nothing here knows to remove.
                with anyio.CancelScope(shield=True):
                    container = await self._create(specification, image, mask, beside)
                undo.push_async_callback(container.remove)
                # The volumes are filled while the guest still waits, so the launch never sees a part of its
                # code.
                await self._fill(container.identity, specification)
            platform = None
            with anyio.move_on_after(_ANSWER_SECONDS):
                if greeted := await container.link.greet():
                    await _start_process(container.link, specification)
                    platform = greeted
            if platform is None:
                raise UnfitImage(image, container.link.errors[-300:] or "it did not answer")
            undo.pop_all()
        return container, platform

    async def _create(
        self, specification: Specification, image: Image, mask: Path, beside: str | None
    ) -> Container:
        config = specification.container(
            image=image.name,
            labels=self._labels,
            temp=f"stockade-temp-{self._labels[engine.SANDBOX]}",
            beside=beside,
            runtime=self._oci_runtime,
            mask=mask,
        )

        def create(api: "APIClient") -> tuple[str, Attachment]:
            identity = api.create_container_from_config(config)["Id"]  # type: ignore[no-untyped-call]
            with ExitStack() as undo:
                undo.callback(engine.remove_container, api, identity)
                streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
                # Attaching comes before starting, so that no output is missed and the container ends with us.
                attachment = Attachment(api.attach_socket(identity, streams))
                api.start(identity)
                undo.pop_all()
            return identity, attachment

        try:
            identity, attachment = await self._engine.call(create)
        except RunnerError as error:
            if '"python3"' in str(error):
                raise UnfitImage(image, "it has no python3") from error
            raise
        launch = specification.launch
        link = ContainerLink(
            attachment, {**specification.sockets, **({"": launch.proxy} if launch.proxy else {})}
        )
        container = Container(self._engine, identity, link, image.trusted)
        self._tasks.start_soon(self._serve, container)
        return container

    async def _fill(self, identity: str, specification: Specification) -> None:
        archives = await anyio.to_thread.run_sync(specification.archives)
        if archives:
            await self._engine.call(
                lambda api: [api.put_archive(identity, str(folder), data) for folder, data in archives]
            )

    async def _serve(self, container: Container) -> None:
        await container.link.serve(self._tasks)
        with suppress(RunnerError):  # closing the sandbox tries again
            await container.remove()

    async def _retire(self, container: Container) -> None:
        await container.link.empty.wait()
        with suppress(RunnerError):
            await container.remove()


async def _start_process(link: ContainerLink, specification: Specification) -> None:
    try:
        await link.start(specification.process())
    except Unconfined as fault:
        fix = "Try again, update the engine, or use the bwrap runner."
        raise LaunchRefused("docker", 3, str(fault), fix) from None
