"""The PersistentVolumeClaims that stand in for private folders."""

import hashlib
import os
import socket
import tempfile
from pathlib import Path

from stockade_runner.container.contents import private_volume
from stockade_runner.kubernetes.cluster import Cluster, tolerating

_KIND = "persistentvolumeclaims"
_OWNER, _FOLDER, _PARENT = "stockade.owner", "stockade.folder", "stockade.parent-inode"


def _owner() -> str:
    """Returns a label for this user on this machine."""
    identity = f"{socket.gethostname()} {os.getuid()} {Path.home()}"
    return hashlib.sha256(os.fsencode(identity)).hexdigest()[:32]


async def ensure(cluster: Cluster, folder: Path, megabytes: int, storage_class: str | None) -> None:
    metadata = {
        "name": private_volume(folder),
        "labels": {_OWNER: _owner()},
        "annotations": {_FOLDER: str(folder), _PARENT: str(folder.parent.stat().st_ino)},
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
    """Deletes this user's claims whose folders were deleted."""
    for claim in await cluster.find(_KIND, labels=f"{_OWNER}={_owner()}"):
        noted = claim["metadata"].get("annotations", {})
        if _FOLDER in noted and _was_deleted(Path(noted[_FOLDER]), noted.get(_PARENT, "")):
            await cluster.delete(_KIND, claim["metadata"]["name"])


def _was_deleted(folder: Path, parent_inode: str) -> bool:
    """A folder that is merely absent may be on a disk that is not mounted now, or on a namesake machine."""
    try:
        return str(folder.parent.stat().st_ino) == parent_inode and folder.name not in os.listdir(
            folder.parent
        )
    except FileNotFoundError:
        # A trial or a conformance run has a temporary home, which goes as a whole.
        return folder.is_relative_to(os.path.realpath(tempfile.gettempdir()))
    except OSError:
        return False
