"""What stockade's pods have in common, whether they hold an extension or a task."""

from stockade_runner.kubernetes.cluster import Cluster, Object

JOB_LABEL = "batch.kubernetes.io/job-name"
_STARTING = ("ContainerCreating", "PodInitializing")


def restricted_pod(user: int, runtime_class: str | None) -> Object:
    """Returns the fields of a pod's spec that the restricted Pod Security level asks for, and a few more."""
    return {
        "restartPolicy": "Never",
        "runtimeClassName": runtime_class,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": user,
            "runAsGroup": user,
            "fsGroup": user,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


def restricted_container(name: str, image: str, command: list[str]) -> Object:
    return {
        "name": name,
        "image": image,
        # Kubernetes would replace $(NAME) with a variable, and $$ with one dollar sign.
        "command": [word.replace("$", "$$") for word in command],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }


def states(pod: Object, kind: str) -> list[Object]:
    """Returns the state of each of the pod's containers that is `waiting`, `running` or `terminated`."""
    found = (each["state"] for each in pod["status"].get("containerStatuses", ()))
    return [state[kind] for state in found if kind in state]


def stuck(pod: Object) -> str:
    """Returns why one of the pod's containers cannot be started, such as a missing image, or nothing."""
    waiting = (each for each in states(pod, "waiting") if each.get("reason") not in _STARTING)
    return next((f"{each.get('reason')}: {each.get('message', '')}" for each in waiting), "")


async def last_warning(cluster: Cluster, name: str) -> str:
    """Returns the cluster's latest complaint about the Job or pod with this name, or nothing."""
    events = await cluster.find("events", fields=f"involvedObject.name={name},type=Warning")
    events.sort(key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "")
    return str(events[-1].get("message", "")).rstrip(".") if events else ""
