"""The PersistentVolumeClaims that stand in for private folders."""

import hashlib
import os
import socket
from pathlib import Path

from stockade_runner.container.contents import private_volume
from stockade_runner.kubernetes.cluster import Cluster, tolerating

_KIND = "persistentvolumeclaims"
_OWNER, _FOLDER = "stockade.owner", "stockade.folder"


def _owner() -> str:
    """Returns a label for this user on this machine."""
    identity = f"{socket.gethostname()} {os.getuid()} {Path.home()}"
    return hashlib.sha256(os.fsencode(identity)).hexdigest()[:32]


async def ensure(cluster: Cluster, folder: Path, megabytes: int, storage_class: str | None) -> None:
    metadata = {
        "name": private_volume(folder),
        "labels": {_OWNER: _owner()},
        "annotations": {_FOLDER: str(folder)},
    }
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": storage_class,
        "resources": {"requests": {"storage": f"{megabytes}Mi"}},
    }
    # A quota that is full refuses a claim even if it exists already.
    if not await cluster.get(_KIND, private_volume(folder)):
        with tolerating(409):
            await cluster.create(_KIND, {"metadata": metadata, "spec": spec})


async def reap(cluster: Cluster) -> None:
    """Deletes this user's claims whose folders are gone, as they are after an extension is removed."""
    for claim in await cluster.find(_KIND, labels=f"{_OWNER}={_owner()}"):
        try:
            os.stat(claim["metadata"].get("annotations", {}).get(_FOLDER, "/"))
        except FileNotFoundError:
            await cluster.delete(_KIND, claim["metadata"]["name"])
        except OSError:
            pass  # A folder that cannot be reached now may still be there.
