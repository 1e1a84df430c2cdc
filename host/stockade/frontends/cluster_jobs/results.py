"""Stores a task's result in ConfigMaps, which outlive its pod and node, and are deleted with its Job.

The files are a zip archive in numbered parts. The summary is created last, under a name that only one try can
take. So a task has one whole result or none, however often it was started.
"""

import base64
import hashlib
import re
import zipfile
from collections.abc import Mapping
from io import BytesIO
from typing import Literal

from pydantic import BaseModel, ValidationError

from stockade.base.errors import StockadeError
from stockade.boundary.launch.cluster import Cluster, Object, tolerating

PATCH, LOG = "changes.patch", "log.txt"
MOST_BYTES = 16 << 20
_MOST_UNPACKED_BYTES = 1 << 30
_PART_BYTES = 900_000  # A ConfigMap holds 1 MiB.
_LABEL = "stockade.result"
_FILE_NAME = re.compile(r"(changes\.patch|log\.txt|answer\.md|session\.md|audit[\w.-]*)")


class Summary(BaseModel):
    task: int  # from 1
    state: Literal["done", "failed", "refused", "timed out"]
    reason: str = ""
    changed: int = 0  # how many files the patch changes
    automatic: list[str] = []  # those of them that a shell, an editor or an agent runs by itself
    parts: int = 0
    digest: str = ""


def pack(files: Mapping[str, bytes]) -> bytes:
    data = BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


async def store(cluster: Cluster, job: str, job_uid: str, summary: Summary, archive: bytes) -> Summary:
    """Gives the summary that counts, which is another try's if that was stored first."""
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job_uid}

    async def create(name: str, labels: dict[str, str], content: Object) -> None:
        metadata = {"name": name, "labels": labels, "ownerReferences": [owner]}
        with tolerating(409):
            await cluster.create("configmaps", {"metadata": metadata, "immutable": True, **content})

    parts = [archive[start : start + _PART_BYTES] for start in range(0, len(archive), _PART_BYTES)]
    summary = summary.model_copy(update={"parts": len(parts), "digest": hashlib.sha256(archive).hexdigest()})
    for index, part in enumerate(parts):
        data = {"binaryData": {"part": base64.b64encode(part).decode()}}
        await create(_part_name(job, summary, index), {}, data)
    await create(f"{job}.{summary.task}", {_LABEL: job}, {"data": {"summary": summary.model_dump_json()}})
    return await summary_of(cluster, job, summary.task) or summary


async def summary_of(cluster: Cluster, job: str, task: int) -> Summary | None:
    found = await cluster.get("configmaps", f"{job}.{task}")
    return _summary(found) if found else None


async def summaries(cluster: Cluster, job: str = "") -> dict[tuple[str, int], Summary]:
    """Those of one job or of all, by the job's name and the task's number."""
    found = await cluster.find("configmaps", labels=f"{_LABEL}={job}" if job else _LABEL)
    read = [(each["metadata"]["labels"][_LABEL], _summary(each)) for each in found]
    return {(name, summary.task): summary for name, summary in read}


async def files_of(cluster: Cluster, job: str, summary: Summary) -> dict[str, bytes]:
    data = b""
    for index in range(summary.parts):
        part = await cluster.get("configmaps", _part_name(job, summary, index)) or {}
        data += base64.b64decode(part.get("binaryData", {}).get("part", ""))
    damaged = StockadeError(f"The result of {job}/{summary.task} is damaged. Submit the task again.")
    if hashlib.sha256(data).hexdigest() != summary.digest or not zipfile.is_zipfile(BytesIO(data)):
        raise damaged
    with zipfile.ZipFile(BytesIO(data)) as archive:
        # The names become files on the user's machine, so only those that a worker writes are taken.
        members = [each for each in archive.infolist() if _FILE_NAME.fullmatch(each.filename)]
        if sum(each.file_size for each in members) > _MOST_UNPACKED_BYTES:
            raise damaged
        return {each.filename: archive.read(each) for each in members}


def _part_name(job: str, summary: Summary, index: int) -> str:
    return f"{job}.{summary.task}.{summary.digest[:12]}.{index}"


def _summary(config_map: Object) -> Summary:
    try:
        return Summary.model_validate_json(config_map.get("data", {}).get("summary", ""))
    except ValidationError:
        name = config_map["metadata"]["name"]
        raise StockadeError(f"The result {name} is not one that this stockade reads. Upgrade it.") from None
