"""Probes the cluster, judges launches, and opens sandboxes."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, get_args

import anyio

from stockade_runner.container.places import covers_image
from stockade_runner.container.tasks import task_group_apart
from stockade_runner.interface import Ability, Finding, LaunchRefused, Report, RunnerError
from stockade_runner.kubernetes import claims
from stockade_runner.kubernetes.cluster import Cluster, ClusterError
from stockade_runner.kubernetes.sandbox import KubernetesSandbox
from stockade_runner.kubernetes.specification import PodOptions, PodSpecification
from stockade_runner.launch import Image, Launch, Limits, Platform

_HOLDS = Finding(True)
_APART = Finding(
    False,
    "a pod cannot mount a folder of this machine",
    "Use another runner for an extension that has a path grant.",
)
_PROBE = """
import socket
with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as own:
    assert own.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16).startswith(b"lo")
"""


class KubernetesRunner:
    """Confines each launch in a pod, after checking with a real pod what the cluster can do."""

    name = "kubernetes"

    def __init__(self, **options: Any) -> None:
        self._options = PodOptions(**options)
        self._cluster = Cluster(self._options.namespace, self._options.context)
        self._version = ""
        self._platforms: dict[str, Platform] = {}
        self._report: Report | None = None
        self._connecting, self._inspecting = anyio.Lock(), anyio.Lock()

    async def prepare(self, image: Image | None, progress: Callable[[str], None]) -> Platform:
        name = self._image(image)
        await self._connect()
        async with self._inspecting:
            if name not in self._platforms:
                self._platforms[name] = await self._run_probe(name)
        return self._platforms[name]

    async def probe(self) -> Report:
        if self._report is None:
            findings: dict[Ability, Finding] = dict.fromkeys(get_args(Ability), _HOLDS)
            findings |= {"shared_folders": _APART, "protected_paths": _APART}
            try:
                await self.prepare(None, lambda _: None)
            except RunnerError as error:
                findings = dict.fromkeys(findings, Finding.of(error, ""))
            detail = self._version and f"Kubernetes {self._version}, namespace {self._options.namespace}"
            self._report = Report(self.name, detail, findings)
        return self._report

    async def check(self, launch: Launch) -> None:
        await self._specify(launch)

    @asynccontextmanager
    async def open(self, label: str) -> AsyncIterator[KubernetesSandbox]:
        async with task_group_apart() as tasks:
            sandbox = KubernetesSandbox(self._cluster, tasks, label, self._specify)
            try:
                yield sandbox
            finally:
                await sandbox.close()

    async def _specify(self, launch: Launch) -> PodSpecification:
        if launch.read or launch.write or launch.temporary:
            raise LaunchRefused(self.name, 3, _APART.reason, _APART.fix)
        specification = PodSpecification(launch, self._image(launch.image), self._options)
        for path in (*specification.code.values(), *launch.private):
            if covers_image(path):
                reason = f"mounting {path} would cover a part of the image"
                raise LaunchRefused(self.name, 3, reason, "Name a narrower path, or use the bwrap runner.")
        for path in (*launch.hidden, *launch.frozen):
            if any(path.is_relative_to(folder) for folder in launch.private):
                reason = f"{path} lies in a folder that the cluster keeps"
                raise LaunchRefused(self.name, 4, reason, "Use the bwrap runner.")
        await self._connect()
        return specification

    def _image(self, image: Image | None) -> str:
        """Returns the image to run. A cluster builds none, so stockade's own stands in for the defaults."""
        if image and not image.trusted:
            raise LaunchRefused(
                self.name,
                3,
                f"the image's own Python keeps the pod off the network, and {image.name} was chosen by an "
                "extension",
                "If you trust the image, list it in the setting docker.images.",
            )
        if not self._options.image:
            fix = "Build deploy/Dockerfile, push it, and name it in the setting kubernetes.image."
            raise LaunchRefused(self.name, 3, "it has no image to run", fix)
        return image.name if image and not image.default else self._options.image

    async def _connect(self) -> None:
        async with self._connecting:
            if not self._version:
                try:
                    await claims.reap(self._cluster)
                    self._version = await self._cluster.version()
                except ClusterError as error:
                    raise LaunchRefused(self.name, 3, error.reason, error.fix) from None

    async def _run_probe(self, image: str) -> Platform:
        """Runs a script in a pod. Success proves confinement too, because the guest checks that first."""
        argv = ("python3", "-I", "-S", "-c", _PROBE)
        launch = Launch(argv=argv, cwd=Path("/"), limits=Limits(memory_bytes=128 << 20))
        async with self.open("probe") as sandbox:
            pod, platform = await sandbox.start_admitted(PodSpecification(launch, image, self._options))
            with anyio.move_on_after(60):
                if (await pod.wait()).status == 0:
                    return platform
            await pod.stop()
            output = b"".join([data async for data in pod.output]).decode(errors="replace")
        raise RunnerError(f"a probe failed in the pod ({output.strip().rpartition(chr(10))[2][:200]})")
