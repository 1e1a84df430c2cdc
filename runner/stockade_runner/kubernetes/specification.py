"""The Job that the cluster is asked to create for a launch.

A launch is a Job of one pod, not a bare pod, so that the cluster itself clears up after a host that was
killed: it deletes a Job that has finished, and ends one whose deadline the host no longer extends.
"""

import re
import secrets
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from stockade_runner.container.contents import private_volume
from stockade_runner.container.order import GUEST_BYTES, order
from stockade_runner.container.places import ROOTS_HOME, RUN, TEMP, needs_roots_home
from stockade_runner.kubernetes import courier, pods
from stockade_runner.kubernetes.cluster import Object
from stockade_runner.launch import Launch

LEASE_SECONDS = 180
COURIER = "courier"
# A finished pod stays long enough for the host to read why it ended.
_LINGER_SECONDS = 5
_FIRST_USER, _USERS = 200_000_000, 100_000_000
_CLAIM_LABEL = "stockade.claim"
# A service mesh's proxy would be a way out. These ask the common meshes to leave the pod alone.
_NO_MESH_LABELS = {"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none"}
_NO_MESH_ANNOTATIONS = {"linkerd.io/inject": "disabled"}


@dataclass(frozen=True)
class PodOptions:
    """The user's settings for the cluster."""

    namespace: str = "stockade-extensions"
    context: str | None = None
    image: str | None = None
    runtime_class: str | None = None
    storage_class: str | None = None
    storage_mb: int = 1024
    cpus: float = 2
    start_seconds: float = 120


@dataclass(frozen=True)
class PodSpecification:
    """Describes the pod for one launch: its Job, the code to deliver and its process."""

    launch: Launch
    image: str
    options: PodOptions

    @cached_property
    def code(self) -> dict[Path, Path]:
        """Each path of code, less those inside another, and the folder that its volume is mounted on.

        A volume is a folder, so for a single file it takes the place of the file's parent.
        """
        paths = {path for path in self.launch.code if path.exists()}
        outermost = sorted(path for path in paths if paths.isdisjoint(path.parents))
        folders = {path if path.is_dir() else path.parent for path in outermost}
        return {path: min(folders & {path, *path.parents}) for path in outermost}

    @cached_property
    def _volume_names(self) -> dict[Path, str]:
        return {folder: f"code-{index}" for index, folder in enumerate(sorted(set(self.code.values())))}

    def parcel(self) -> bytes:
        named = [
            (path.resolve(), str(self._volume_names[folder] / path.relative_to(folder)))
            for path, folder in self.code.items()
        ]
        return courier.parcel(named, {path.resolve() for path in self.launch.hidden})

    def process(self) -> dict[str, Any]:
        described = order(self.launch, self.launch.sockets)
        # The launch has no UDP, so the C library must ask for names over TCP.
        described["env"]["RES_OPTIONS"] = "use-vc"
        return described | {"pod": {"processes": self.launch.limits.processes}}

    def job(self, label: str) -> Object:
        readable = re.sub(r"[^a-z0-9]+", "-", label.lower())[:30].strip("-") or "launch"
        name = f"{readable}-{secrets.token_hex(6)}"
        claims = {folder: private_volume(folder) for folder in self.launch.private}
        # The claim's files belong to the user id, so that must be the same at each launch.
        identity = next(iter(claims.values()), name)
        labels = {"app.kubernetes.io/managed-by": "stockade", _CLAIM_LABEL: identity}
        # A claim can be mounted on one node at a time, so all the pods that use it must share a node.
        together = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
        pod = {
            **pods.restricted_pod(
                _FIRST_USER + zlib.crc32(identity.encode()) % _USERS, self.options.runtime_class
            ),
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 1,
            # The guest answers on this address.
            "dnsPolicy": "None",
            "dnsConfig": {"nameservers": ["127.0.0.1"]},
            "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [together]}},
            "containers": [self._launch_container(), self._courier_container()],
            "volumes": [
                *({"name": volume, "emptyDir": {}} for volume in self._volume_names.values()),
                *(
                    {"name": volume, "emptyDir": {"sizeLimit": size}}
                    for volume, size in (("temporary", "4Gi"), ("run", "1Mi"), ("home", "1Mi"))
                ),
                *(
                    {"name": claim, "persistentVolumeClaim": {"claimName": claim}}
                    for claim in claims.values()
                ),
            ],
        }
        metadata = {"labels": labels | _NO_MESH_LABELS, "annotations": _NO_MESH_ANNOTATIONS}
        return {
            "metadata": {"name": name, "labels": labels},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": LEASE_SECONDS,
                "ttlSecondsAfterFinished": _LINGER_SECONDS,
                "template": {"metadata": metadata, "spec": pod},
            },
        }

    def _launch_container(self) -> Object:
        mounts = {
            **dict.fromkeys((TEMP, Path("/tmp")), ("temporary", False)),
            RUN: ("run", False),
            **{folder: (name, True) for folder, name in self._volume_names.items()},
            **{folder: (private_volume(folder), False) for folder in self.launch.private},
        }
        if needs_roots_home(mounts):
            mounts[ROOTS_HOME] = ("home", False)
        limits = {"cpu": f"{round(self.options.cpus * 1000)}m"}
        if memory := self.launch.limits.memory_bytes:
            limits["memory"] = str(memory + GUEST_BYTES)
        return {
            **pods.restricted_container("launch", self.image, courier.python(courier.RECEIVE)),
            # The cluster publishes what is written to this file, so it lies in a folder that is root's alone.
            "terminationMessagePath": "/var/cache/ldconfig/termination-log",
            "resources": {
                "requests": {"cpu": "10m", "memory": str(min(memory or 1 << 26, 1 << 26))},
                "limits": limits,
            },
            "volumeMounts": [
                {"name": name, "mountPath": str(path), "readOnly": read_only}
                for path, (name, read_only) in sorted(mounts.items())
            ],
        }

    def _courier_container(self) -> Object:
        return {
            **pods.restricted_container(COURIER, self.image, courier.python(courier.WAIT)),
            "resources": {
                "requests": {"cpu": "10m", "memory": "16Mi"},
                "limits": {"cpu": "1", "memory": "1Gi"},
            },
            "volumeMounts": [
                {"name": name, "mountPath": str(courier.INBOX / name)} for name in self._volume_names.values()
            ],
        }


def tampering(job: Object, pod: Object) -> str:
    """Returns what an admission webhook has added to the pod that would weaken it, or nothing."""
    asked, given = job["spec"]["template"]["spec"], pod["spec"]
    for key, noun in (("containers", "container"), ("initContainers", "container"), ("volumes", "volume")):
        known = [each["name"] for each in asked.get(key, ())]
        if added := [each["name"] for each in given.get(key, ()) if each["name"] not in known]:
            return f"the {noun} {added[0]}"
    return next((key for key in ("hostNetwork", "hostPID", "hostIPC") if given.get(key)), "")
