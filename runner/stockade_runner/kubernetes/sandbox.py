"""Runs each launch in a pod of its own."""

import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress

import anyio
import anyio.to_thread
from anyio.abc import ByteReceiveStream, TaskGroup

from stockade_runner.container.link import KILLED, ContainerLink, Unconfined, UnfitImage
from stockade_runner.interface import Exit, LaunchRefused, Limit, RunnerError
from stockade_runner.kubernetes import claims, courier, pods
from stockade_runner.kubernetes.cluster import Cluster, ClusterError, Object
from stockade_runner.kubernetes.specification import COURIER, LEASE_SECONDS, PodSpecification, tampering
from stockade_runner.launch import Image, Launch, Platform

_STOP_SECONDS = 5
_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.1, 1
# How long a node takes to report that a container has ended.
_REPORT_SECONDS = 1.5


class Pod:
    """The host's handle on one launch in a pod. It exists from the moment that its Job is asked for."""

    link: ContainerLink

    def __init__(self, cluster: Cluster, job: Object) -> None:
        self._cluster, self._job = cluster, job
        self._name: str = job["metadata"]["name"]
        self._streams: courier.ExecStreams | None = None
        self._removed = False
        self._exit: Exit | None = None
        self._lease = anyio.CancelScope()

    @property
    def output(self) -> ByteReceiveStream:
        return self.link.output

    @property
    def errors(self) -> str:
        return self.link.errors[-300:] if self._streams else ""

    async def wait(self) -> Exit:
        await self.link.exited.wait()
        if self.link.exit is KILLED and not self._exit:
            self._exit = Exit(KILLED.status, "memory" if await self._ran_out_of_memory() else None)
        return self._exit or self.link.exit

    async def gone(self) -> Limit | None:
        await self.link.empty.wait()
        return self.link.limit or (await self.wait()).limit

    async def stop(self) -> None:
        with anyio.move_on_after(_STOP_SECONDS, shield=True):
            if self._streams:
                await self.link.stop()
        await self.remove()

    async def memory(self) -> int | None:
        with anyio.move_on_after(_STOP_SECONDS):
            return await self.link.memory()
        return None

    async def send(self, data: bytes) -> None:
        """A pod's standard input is always empty."""

    async def alone(self) -> bool:
        return False

    async def protect(self, launch: Launch) -> bool:
        """A pod shares no folder with this machine, so there is nothing to protect."""
        return not self.link.empty.is_set()

    async def remove(self) -> None:
        """If the cluster cannot be reached, the Job's lease runs out and the cluster removes it."""
        if not self._removed:
            self._removed = True
            self._lease.cancel()
            if self._streams:
                self._streams.close()
            with anyio.move_on_after(_STOP_SECONDS, shield=True), suppress(ClusterError):
                await self._cluster.delete("jobs", self._name)

    async def hold_lease(self) -> None:
        """Moves the Job's deadline forward for as long as the host lives and wants the pod."""
        # The wall clock, unlike the monotonic one, also counts the time in which a laptop sleeps.
        began = time.time()
        with self._lease:
            while True:
                await anyio.sleep(LEASE_SECONDS / 4)
                deadline = {"activeDeadlineSeconds": int(time.time() - began) + LEASE_SECONDS}
                with suppress(ClusterError):
                    await self._cluster.patch("jobs", self._name, {"spec": deadline})
                if self._streams:
                    await self._streams.keep_alive()

    async def running(self, seconds: float) -> str:
        """Waits until the Job's pod runs, and returns its name."""
        pod, pause = None, _POLL_SECONDS
        with anyio.move_on_after(seconds):
            while True:
                await anyio.sleep(pause)
                pause = min(pause * 1.03, _SLOWEST_POLL_SECONDS)
                if (pod := await self._find()) is None:
                    if refusal := await pods.last_warning(self._cluster, self._name):
                        raise RunnerError(f"The cluster will not create the pod: {refusal}.")
                elif self._is_running(pod):
                    return str(pod["metadata"]["name"])
        why = await pods.last_warning(self._cluster, pod["metadata"]["name"]) if pod else ""
        raise RunnerError(
            f"The pod did not start within {seconds:g} s (kubernetes.start_seconds). {why}".strip()
        )

    def _is_running(self, pod: Object) -> bool:
        if added := tampering(self._job, pod):
            fix = f"Have the namespace {self._cluster.namespace} exempted from the webhook that adds it."
            raise LaunchRefused("kubernetes", 3, f"the cluster added {added} to the pod", fix)
        image = Image(pod["spec"]["containers"][0]["image"])
        if why := pods.stuck(pod):
            raise RunnerError(
                f"The cluster cannot start the image {image.name} ({why}). Check its name, and that the "
                "cluster's nodes may pull it."
            )
        if pod["status"].get("reason"):
            raise RunnerError(f"The node refused the pod: {pod['status'].get('message')}")
        for ended in pods.states(pod, "terminated"):
            raise UnfitImage(image, ended.get("message") or f"it ended with status {ended['exitCode']}")
        return len(pods.states(pod, "running")) == len(pod["spec"]["containers"])

    async def connect(self, name: str, launch: Launch, parcel: bytes, tasks: TaskGroup) -> None:
        """Delivers the code, and starts to serve the guest's link."""
        command = courier.python(courier.DELIVER, str(len(parcel)))
        streams = courier.ExecStreams(await self._cluster.execute(name, COURIER, command))
        self.link = ContainerLink(streams, {**launch.sockets, **({"": launch.proxy} if launch.proxy else {})})
        self._streams = streams
        tasks.start_soon(self._serve, tasks)
        await streams.send(parcel)

    async def _serve(self, tasks: TaskGroup) -> None:
        await self.link.serve(tasks)
        await self.wait()
        await self.remove()

    async def _find(self) -> Object | None:
        return next(iter(await self._cluster.find("pods", labels=f"{pods.JOB_LABEL}={self._name}")), None)

    async def _ran_out_of_memory(self) -> bool:
        """Under cgroup v2 the kernel ends the guest along with the launch, so only the cluster can tell."""
        with anyio.move_on_after(_REPORT_SECONDS), suppress(ClusterError):
            while not self._removed and (pod := await self._find()):
                if ended := pods.states(pod, "terminated"):
                    return any(each.get("reason") == "OOMKilled" for each in ended)
                await anyio.sleep(_POLL_SECONDS)
        return False


class KubernetesSandbox:
    """Starts the pods of one sandbox."""

    def __init__(
        self,
        cluster: Cluster,
        tasks: TaskGroup,
        label: str,
        admit: Callable[[Launch], Awaitable[PodSpecification]],
    ) -> None:
        self._cluster, self._tasks, self._label, self._admit = cluster, tasks, label, admit
        self._pods: list[Pod] = []

    async def start(self, launch: Launch) -> Pod:
        try:
            pod, _ = await self.start_admitted(await self._admit(launch))
        except OSError as error:
            raise RunnerError(f"Cannot prepare a pod: {error}") from error
        return pod

    async def start_admitted(self, specification: PodSpecification) -> tuple[Pod, Platform]:
        """Creates a pod and starts the launch in it. If any step fails, the pod is removed."""
        launch, options = specification.launch, specification.options
        for folder in launch.private:
            await claims.ensure(self._cluster, folder, options.storage_mb, options.storage_class)
        job = specification.job(self._label)
        pod = Pod(self._cluster, job)
        async with AsyncExitStack() as undo:
            undo.push_async_callback(pod.remove)
            # Creation cannot be cancelled, or the Job could come to exist after its deletion was asked for.
            with anyio.CancelScope(shield=True):
                await self._cluster.create("jobs", job)
            self._tasks.start_soon(pod.hold_lease)
            # The code is packed while the node starts the pod.
            parcel = await anyio.to_thread.run_sync(specification.parcel)
            name, platform = await pod.running(options.start_seconds), None
            with anyio.move_on_after(options.start_seconds):
                await pod.connect(name, launch, parcel, self._tasks)
                if greeted := await pod.link.greet():
                    await _start_process(pod.link, specification)
                    platform = greeted
            if platform is None:
                raise RunnerError(f"The pod {name} did not take its code ({pod.errors or 'no answer'}).")
            undo.pop_all()
        self._pods.append(pod)
        return pod, platform

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as stopping:
                for pod in self._pods:
                    stopping.start_soon(pod.stop)


async def _start_process(link: ContainerLink, specification: PodSpecification) -> None:
    try:
        await link.start(specification.process())
    except Unconfined as fault:
        fix = "A pod needs Linux 5.9 or later, with no service mesh. Check kubernetes.runtime_class too."
        raise LaunchRefused("kubernetes", 3, str(fault), fix) from None
