"""Works out how far each of a job's tasks has got."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stockade.boundary.launch.cluster import Object, pods
from stockade.frontends.cluster_jobs.order import CANCELLED, LABEL, Order
from stockade.frontends.cluster_jobs.results import Summary

UNFINISHED = ("queued", "running")


@dataclass(frozen=True)
class Task:
    job: str
    number: int  # from 1
    prompt: str
    state: str
    reason: str
    summary: Summary | None
    pods: Sequence[Object]  # one for each try that the cluster still has, oldest first

    @property
    def name(self) -> str:
        return f"{self.job}/{self.number}"


def tasks_of(
    job: Object, all_pods: Sequence[Object], stored: Mapping[tuple[str, int], Summary]
) -> list[Task]:
    name, tasks = job["metadata"]["name"], []
    tries: dict[int, list[Object]] = {}
    for pod in sorted(all_pods, key=lambda pod: pod["metadata"]["creationTimestamp"]):
        if pod["metadata"]["labels"][LABEL] == name:
            index = pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"]
            tries.setdefault(int(index) + 1, []).append(pod)
    given_up = {index + 1 for index in _indexes(job["status"].get("failedIndexes", ""))}
    for number, prompt in enumerate(Order.of(job).prompts, 1):
        own = tries.get(number, [])
        if summary := stored.get((name, number)):
            state: tuple[str, str] = summary.state, summary.reason
        elif number in given_up:
            state = "failed", _trouble(own) or "Its pod was lost each time that it started."
        elif CANCELLED in job["metadata"].get("annotations", {}):
            state = "cancelled", ""
        elif has_ended(job):
            state = "failed", "Its result is no longer on the cluster."
        elif own and pods.states(own[-1], "running"):
            state = "running", ""
        else:
            state = "queued", _trouble(own)
        tasks.append(Task(name, number, prompt, *state, summary, own))
    return tasks


def has_ended(job: Object) -> bool:
    conditions = job["status"].get("conditions", ())
    return any(each["type"] in ("Complete", "Failed") and each["status"] == "True" for each in conditions)


def _trouble(tries: Sequence[Object]) -> str:
    """Why the latest try has not started, or why it failed."""
    for pod in tries[-1:]:
        if pod["status"].get("reason") == "Evicted":
            said = str(pod["status"].get("message", "")).strip()
            return f"{said} Raise kubernetes.job_disk_mb." if "EmptyDir" in said else said
        for ended in pods.states(pod, "terminated"):
            if ended.get("reason") == "OOMKilled":
                return "It ran out of memory. Submit it with more --memory."
            return str(ended.get("message", "")).strip().rpartition("\n")[2]
        scheduling = (each for each in pod["status"].get("conditions", ()) if each["type"] == "PodScheduled")
        unplaced = "".join(each.get("message", "") for each in scheduling)
        return pods.stuck(pod) or str(pod["status"].get("message", unplaced))
    return ""


def _indexes(text: str) -> list[int]:
    """Reads a list such as 1,3-5."""
    ranges = (part.split("-") for part in text.split(",") if part)
    return [index for ends in ranges for index in range(int(ends[0]), int(ends[-1]) + 1)]
