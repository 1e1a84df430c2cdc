"""Submits jobs, and follows, cancels and fetches them."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import anyio
import anyio.to_thread

from stockade.base.errors import StockadeError, UsageError
from stockade.base.settings import KubernetesSettings
from stockade.base.text import did_you_mean, one_line
from stockade.boundary.launch.cluster import Cluster, ClusterError, Object, pods, tolerating
from stockade.frontends.cluster_jobs import results, status
from stockade.frontends.cluster_jobs.order import CANCELLED, CONFIG_MAP, LABEL
from stockade.frontends.cluster_jobs.status import Task

NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,48}[a-z0-9])?")
_POLL_SECONDS = 1
_MOST_THREADS = 1100  # Each log that is followed takes one.


class ClusterJobs:
    """The jobs in one namespace. A reference to tasks is JOB for all of a job's, or JOB/NUMBER for one."""

    def __init__(self, settings: KubernetesSettings) -> None:
        self._cluster = Cluster(settings.job_namespace, settings.context)

    async def submit(self, job: Object) -> None:
        # Without it the cluster would accept the Job, and its pods would wait for ever.
        if not await self._cluster.get("configmaps", CONFIG_MAP):
            raise StockadeError(
                f"The namespace {self._cluster.namespace} has no ConfigMap {CONFIG_MAP}, which holds the "
                "policy. Ask the cluster's administrator to apply deploy/jobs.yaml."
            )
        try:
            await self._cluster.create("jobs", job)
        except ClusterError as error:
            if error.status == 409:
                raise UsageError(
                    f"A job is named {job['metadata']['name']} already. Choose another."
                ) from None
            raise

    async def all(self) -> list[tuple[Object, list[Task]]]:
        """Each job with its tasks, oldest first."""
        jobs = await self._cluster.find("jobs", labels=LABEL)
        all_pods = await self._cluster.find("pods", labels=LABEL)
        stored = await results.summaries(self._cluster)
        jobs.sort(key=lambda job: job["metadata"]["creationTimestamp"])
        return [(job, status.tasks_of(job, all_pods, stored)) for job in jobs]

    async def tasks(self, reference: str) -> list[Task]:
        name, slash, number = reference.partition("/")
        # The results are read last, so that a task that ends meanwhile is never taken for one that has none.
        job = await self._job(name)
        own_pods = await self._cluster.find("pods", labels=f"{LABEL}={name}")
        tasks = status.tasks_of(job, own_pods, await results.summaries(self._cluster, name))
        if chosen := [task for task in tasks if not slash or str(task.number) == number]:
            return chosen
        raise UsageError(f"{name} has no task {one_line(number)!r}. Its tasks are 1 to {len(tasks)}.")

    async def held_back(self, tasks: list[Task]) -> str:
        """Why the cluster creates no pod for a job that is waiting, such as a quota, or nothing."""
        states = {task.state for task in tasks}
        waiting = "queued" in states and "running" not in states
        return await pods.last_warning(self._cluster, tasks[0].job) if waiting else ""

    async def cancel(self, name: str) -> bool:
        """Ends the tasks that have not finished, and keeps the others' results. False if all had finished."""
        if "/" in name:
            raise UsageError(f"A job is cancelled as a whole. Name it alone: {one_line(name.split('/')[0])}.")
        if status.has_ended(await self._job(name)):
            return False
        changes = {"metadata": {"annotations": {CANCELLED: "true"}}, "spec": {"activeDeadlineSeconds": 1}}
        await self._cluster.patch("jobs", name, changes)
        return True

    async def logs(
        self, reference: str, show: Callable[[Task, str], None], *, follow: bool, warn: Callable[[str], None]
    ) -> list[Task]:
        """Shows each line of each try. Gives the tasks, which with `follow` have all finished."""
        anyio.to_thread.current_default_thread_limiter().total_tokens = _MOST_THREADS
        shown: set[tuple[int, str]] = set()
        warned = {""}
        async with anyio.create_task_group() as copying:
            while True:
                for task in (tasks := await self.tasks(reference)):
                    for pod in _logs_of(task, shown):
                        shown.add((task.number, pod))
                        if follow:
                            copying.start_soon(self._copy_log, task, pod, show, True)
                        else:
                            await self._copy_log(task, pod, show, False)
                holdups = {task.reason for task in tasks if task.state == "queued"}
                for why in (holdups | {await self.held_back(tasks)}) - warned:
                    warned.add(why)
                    warn(f"A task is waiting: {why}")
                if not follow or not any(task.state in status.UNFINISHED for task in tasks):
                    break
                await anyio.sleep(_POLL_SECONDS)
        return tasks

    async def _copy_log(self, task: Task, pod: str, show: Callable[[Task, str], None], follow: bool) -> None:
        rest = ""
        if pod:
            # The pod may have been deleted since it was listed, and its node with it.
            with tolerating(400, 404, 500):
                async for text in self._cluster.log(pod, follow=follow):
                    *lines, rest = (rest + text).split("\n")
                    for line in lines:
                        show(task, line)
        elif task.summary:
            files = await results.files_of(self._cluster, task.job, task.summary)
            rest = files.get(results.LOG, b"").decode(errors="replace")
        for line in rest.splitlines():
            show(task, line)

    async def fetch(self, task: Task, summary: results.Summary, folder: Path) -> None:
        """Makes the folder, whole or not at all."""
        files = await results.files_of(self._cluster, task.job, summary)
        files["prompt.md"] = f"{task.prompt}\n".encode()
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".fetching-", dir=folder.parent) as scratch:
            (filled := Path(scratch, "result")).mkdir()
            for name, content in files.items():
                (filled / name).write_bytes(content)
            filled.rename(folder)

    async def _job(self, name: str) -> Object:
        job = await self._cluster.get("jobs", name) if NAME.fullmatch(name) else None
        if not job or LABEL not in job["metadata"].get("labels", {}):
            known = [each["metadata"]["name"] for each in await self._cluster.find("jobs", labels=LABEL)]
            hint = did_you_mean(name, known) or " See `stockade job list`."
            raise UsageError(f"There is no job {one_line(name)!r}.{hint}")
        return job


def _logs_of(task: Task, shown: set[tuple[int, str]]) -> list[str]:
    """The task's pods that have a log which was not shown yet. An empty name stands for the stored log."""
    started = [pod for pod in task.pods if pods.states(pod, "running") or pods.states(pod, "terminated")]
    names = [pod["metadata"]["name"] for pod in started]
    if task.summary and not task.pods and not any(number == task.number for number, _ in shown):
        names = [""]
    return [name for name in names if (task.number, name) not in shown]
