"""Turns audit records into events of the Open Cybersecurity Schema Framework, which SIEMs take in."""

from collections.abc import Iterator
from datetime import datetime
from ipaddress import ip_address
from pathlib import PurePosixPath

from stockade.boundary.audit.log import Record
from stockade.boundary.audit.reading import changed_files, detail_of, what_ran

SCHEMA_VERSION = "1.5.0"

# These are the schema's numbers for each class, and for the activity within it.
_FILE_UPDATE, _PROCESS_LAUNCH, _NETWORK_OPEN, _API_OTHER = (1001, 3), (1007, 1), (4001, 1), (6003, 99)
_NETWORK_REFUSE = (4001, 5)
_ALLOWED: Record = {"action_id": 1, "disposition_id": 1, "severity_id": 1}
_DENIED: Record = {"action_id": 2, "disposition_id": 2, "severity_id": 2}
_OBSERVED: Record = {"action_id": 3, "severity_id": 1}


def events_of(record: Record, version: str) -> Iterator[Record]:
    """One event for a record, or one for each file that it says was changed. `version` is stockade's.

    Raises ValueError for a record whose time was edited into something else.
    """
    text = {key: str(value) for key, value in record.items() if value and key != "detail"}
    action, decision, subject = (text.get(key, "") for key in ("action", "decision", "subject"))
    machine = text.get("machine", "unknown")
    actor: Record = {"app_name": text.get("actor", "stockade")}
    actor |= {"user": {"name": text["login"]}} if "login" in text else {}
    actor |= {"session": {"uid": text["session"]}} if "session" in text else {}
    metadata = {
        "version": SCHEMA_VERSION,
        "profiles": ["host", "security_control"],
        "product": {"name": "stockade", "vendor_name": "stockade", "version": version},
        "uid": text.get("hash", ""),
        "sequence": int(text.get("seq", 0)),
    }
    metadata |= {"correlation_uid": str(call)} if (call := detail_of(record).get("call")) else {}
    common: Record = {
        "time": round(datetime.fromisoformat(text.get("time", "")).timestamp() * 1000),
        "message": f"{action} {decision} {subject}".strip(),
        "metadata": metadata,
        "actor": actor,
        "device": {"type_id": 0, "hostname": machine},
        **{"allow": _ALLOWED, "deny": _DENIED}.get(decision, _OBSERVED),
        **({"policy": {"name": text["rule"]}} if "rule" in text else {}),
        "unmapped": {
            **{key: text[key] for key in ("approver", "repository", "project", "prev") if key in text},
            "detail": detail_of(record),
        },
    }

    def event(kind: tuple[int, int], **fields: object) -> Record:
        uid, activity = kind
        numbers = {"class_uid": uid, "category_uid": uid // 1000, "type_uid": uid * 100 + activity}
        return {**numbers, "activity_id": activity, **common, **fields}

    if action == "change":
        for path in changed_files(record):
            yield event(_FILE_UPDATE, file={"type_id": 0, "path": path, "name": PurePosixPath(path).name})
    elif (action, subject) in (("tool", "bash"), ("shell", "!")):
        process = {"name": "bash", "cmd_line": what_ran(record), "uid": str(call or metadata["uid"])}
        yield event(_PROCESS_LAUNCH, process=process)
    elif action in ("net", "request") and (endpoint := _endpoint(subject)):
        kind = _NETWORK_OPEN if decision == "allow" else _NETWORK_REFUSE
        yield event(kind, src_endpoint={"hostname": machine}, dst_endpoint=endpoint)
    else:
        api = {"operation": f"{action}.{decision}"}
        resources = [{"name": subject}] if subject else []
        here = {"hostname": machine}
        yield event(_API_OTHER, activity_name=action, api=api, resources=resources, src_endpoint=here)


def _endpoint(subject: str) -> Record | None:
    host, _, port = subject.rpartition(" ")[2].rpartition(":")
    if not port.isdecimal():
        return None
    try:
        return {"ip": str(ip_address(host.strip("[]"))), "port": int(port)}
    except ValueError:
        return {"hostname": host, "port": int(port)}
