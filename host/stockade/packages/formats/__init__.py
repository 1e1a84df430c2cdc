"""Recognises what a file or folder is. Each format is a module, and none runs any of the code."""

from collections.abc import Callable

from stockade.base.errors import UsageError
from stockade.packages import resources
from stockade.packages.formats import aiderdesk, native, pi, resources_only, wheel
from stockade.packages.formats.found import Found
from stockade.packages.manifest import FILE_NAME, Manifest

__all__ = ["FORMATS", "Found", "recognise"]

# The first to answer wins, so a format that looks inside a file goes above those that go by its name.
FORMATS: tuple[Callable[[Found], Manifest | None], ...] = (
    wheel.recognise,
    native.folder,
    native.python_file,
    aiderdesk.recognise,
    pi.recognise,
    native.node_file,
    resources_only.recognise,
)


def recognise(found: Found) -> Manifest:
    for format_ in FORMATS:
        if manifest := format_(found):
            return manifest
    if not found.file and isinstance(listed := found.package_json.get("pi"), dict):
        skipped = resources.listed_in(found.code, listed)[1]
        raise UsageError(" ".join([f"{found.origin} holds nothing to load.", *skipped, "Tell its author."]))
    if found.file:
        raise UsageError(f"{found.origin} is not an extension. Give a folder, or a .py, .ts or .js file.")
    raise UsageError(
        f"{found.origin} has no {FILE_NAME}, and is no other kind of package that stockade knows. "
        "Add one, or give a single .py, .ts or .js file."
    )
