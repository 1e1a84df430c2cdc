"""What a submission asks for, and the Job that carries it."""

from pathlib import Path

from pydantic import BaseModel

from stockade.base.errors import UsageError
from stockade.base.settings import KubernetesSettings
from stockade.boundary.launch.cluster import Object, pods

LABEL = "stockade.job"
ORDER, CANCELLED = "stockade.order", "stockade.cancelled"
CONFIG_MAP = "stockade"
# The worker exits with this status when it has stored a result that is no success, to prevent a retry.
ENDED_BADLY = 20

WORK, CONFIG = Path("/work"), Path("/etc/stockade")
# No sandbox sees /run, and boundary/files/credentials.py keeps a grant from opening the second of these.
ORDER_FILE, GIT_CREDENTIALS = Path("/run/stockade-order/order"), Path("/run/stockade-git/credentials")

_USER = 65532
_RETRIES = 3
_KEPT_SECONDS = 7 * 24 * 3600
# Kubernetes allows an object 256 KiB of annotations.
_MOST_ORDER_BYTES = 250_000


class Order(BaseModel):
    repository: str
    commit: str
    prompts: list[str]
    flags: list[str]  # for `stockade -p`
    minutes: float  # for each task
    login: str

    @classmethod
    def of(cls, job: Object) -> "Order":
        return cls.model_validate_json(job["spec"]["template"]["metadata"]["annotations"][ORDER])


def job_for(
    order: Order, name: str, settings: KubernetesSettings, *, parallel: int, memory_mb: int
) -> Object:
    """The order travels in the Job itself, so a submission is one request, and never half made."""
    if len((text := order.model_dump_json()).encode()) > _MOST_ORDER_BYTES:
        raise UsageError(f"One job holds at most {_MOST_ORDER_BYTES // 1000} kB of prompts. Split the file.")
    own_order = {"path": ORDER_FILE.name, "fieldRef": {"fieldPath": f"metadata.annotations['{ORDER}']"}}
    # Without a limit, a task that fills the disk counts as a victim of its node, and is started for ever.
    disk = {"sizeLimit": f"{settings.job_disk_mb}Mi"}
    volumes: dict[Path, Object] = {
        WORK: {"name": "work", "emptyDir": disk},
        Path("/tmp"): {"name": "temporary", "emptyDir": disk},
        CONFIG: {"name": "config", "configMap": {"name": CONFIG_MAP}},
        ORDER_FILE.parent: {"name": "order", "downwardAPI": {"items": [own_order]}},
        GIT_CREDENTIALS.parent: {"name": "git", "secret": {"secretName": "stockade-git", "optional": True}},
    }
    fields = {
        "JOB_NAME": f"metadata.labels['{pods.JOB_LABEL}']",
        "JOB_UID": "metadata.labels['batch.kubernetes.io/controller-uid']",
        "JOB_NAMESPACE": "metadata.namespace",
    }
    command = ["python3", "-I", "-m", f"{__package__}.worker"]
    container = {
        **pods.restricted_container("task", str(settings.image), command),
        "env": [{"name": key, "valueFrom": {"fieldRef": {"fieldPath": at}}} for key, at in fields.items()],
        "envFrom": [{"secretRef": {"name": "stockade-keys"}}],
        "resources": {
            "requests": {"cpu": f"{min(settings.cpus, 0.25):.3f}", "memory": f"{min(memory_mb, 512)}Mi"},
            "limits": {"cpu": f"{settings.cpus:.3f}", "memory": f"{memory_mb}Mi"},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": volume["name"], "mountPath": str(at)} for at, volume in volumes.items()],
    }
    pod = {
        **pods.restricted_pod(_USER, settings.runtime_class),
        "serviceAccountName": "stockade-task",
        "containers": [container],
        "volumes": list(volumes.values()),
    }
    rules = [
        {"action": "FailIndex", "onExitCodes": {"operator": "In", "values": [ENDED_BADLY]}},
        # A drained or preempted node is no fault of the task's, so it uses up none of its tries.
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
    ]
    return {
        "metadata": {"name": name, "labels": {LABEL: name}},
        "spec": {
            "completionMode": "Indexed",
            "completions": len(order.prompts),
            "parallelism": parallel,
            "backoffLimitPerIndex": _RETRIES,
            "podFailurePolicy": {"rules": rules},
            # A task starts again only once its last pod has ended, so it never runs twice at once.
            "podReplacementPolicy": "Failed",
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {"metadata": {"labels": {LABEL: name}, "annotations": {ORDER: text}}, "spec": pod},
        },
    }
