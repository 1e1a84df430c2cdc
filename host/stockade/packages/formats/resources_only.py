"""A package of skills, prompts or themes, with no code to run."""

from stockade.packages import resources
from stockade.packages.formats.found import Found
from stockade.packages.manifest import Manifest


def recognise(found: Found) -> Manifest | None:
    if found.file:
        return None
    listed = found.package_json.get("pi")
    table, skipped = resources.listed_in(found.code, listed) if isinstance(listed, dict) else ({}, [])
    manifest = found.manifest(runtime="none", resources=table).settled(skipped=skipped)
    held = {kind for kind in resources.KINDS if resources.find(found.code, kind, table.get(kind))}
    return manifest if held and "extensions" not in held else None
