"""Lists what this installation of stockade is made of, as a CycloneDX document."""

import base64
import json
import re
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib import metadata
from typing import Any
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stockade.config.paths import bundled

Component = dict[str, Any]


def document() -> dict[str, Any]:
    """The installed Python packages, and the locked npm and Go packages that the SDKs and adapters fetch."""
    needs = python_packages(metadata.metadata("stockade").get_all("Provides-Extra") or ())
    python = {name: _python_component(name) for name in sorted(needs)}
    fetched = {each["purl"]: each for each in (*_npm_components(), *_go_components())}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid4().urn,
        "version": 1,
        "metadata": {
            "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
            "component": python["stockade"] | {"type": "application"},
        },
        "components": [
            *(component for name, component in python.items() if name != "stockade"),
            *(fetched[purl] | {"scope": "optional"} for purl in sorted(fetched)),
        ],
        "dependencies": [
            {"ref": each["purl"], "dependsOn": [python[other]["purl"] for other in sorted(needs[name])]}
            for name, each in python.items()
        ],
    }


def python_packages(extras: Iterable[str]) -> dict[str, set[str]]:
    """stockade and each installed package that it needs with these extras, with what each needs directly."""
    installed = {canonicalize_name(each.name or "") for each in metadata.distributions()}
    needs: dict[str, set[str]] = {}
    pending, seen = [("stockade", extra) for extra in ("", *extras)], set()
    while pending:
        if (wanted := pending.pop()) in seen:
            continue
        seen.add(wanted)
        name, extra = wanted
        direct = needs.setdefault(name, set())
        for each in map(Requirement, metadata.requires(name) or ()):
            other = canonicalize_name(each.name)
            if other in installed and (not each.marker or each.marker.evaluate({"extra": extra})):
                direct |= {other} - {name}
                pending += [(other, its_extra) for its_extra in ("", *each.extras)]
    return needs


def _component(kind: str, name: str, version: str, licence: object = None) -> Component:
    purl = f"pkg:{kind}/{quote(name)}@{quote(version)}"
    component: Component = {
        "type": "library",
        "bom-ref": purl,
        "name": name,
        "version": version,
        "purl": purl,
    }
    if licence and isinstance(licence, str):
        component["licenses"] = [{"license": {"name": licence}}]
    return component


def _python_component(name: str) -> Component:
    fields = metadata.metadata(name).json
    classified = [each for each in fields.get("classifier", ()) if each.startswith("License ::")]
    # The older `License` field sometimes holds the licence's whole text.
    stated = str(fields.get("license", "")).strip().partition("\n")[0][:100]
    licence = fields.get("license_expression") or (classified[-1].split(" :: ")[-1] if classified else stated)
    return _component("pypi", name, str(fields["version"]), licence)


def _npm_components() -> Iterator[Component]:
    for pattern in ("*/package-lock.json", "*/*/package-lock.json"):
        for lock in bundled("sdk").glob(pattern):
            for place, entry in json.loads(lock.read_bytes())["packages"].items():
                if "node_modules/" in place and "version" in entry and not entry.get("dev"):
                    name = entry.get("name") or place.rpartition("node_modules/")[2]
                    component = _component("npm", name, entry["version"], entry.get("license"))
                    if digest := re.match(r"sha512-(\S+)", entry.get("integrity", "")):
                        component["hashes"] = [
                            {"alg": "SHA-512", "content": base64.b64decode(digest[1]).hex()}
                        ]
                    yield component


def _go_components() -> Iterator[Component]:
    text = (bundled("sdk") / "go" / "go.mod").read_text("utf-8")
    for name, version in re.findall(r"^(?:require)?\s+(\S+) (v\S+)", text, re.MULTILINE):
        yield _component("golang", name, version)
