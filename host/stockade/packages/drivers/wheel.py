"""Runs in a sandbox: builds the current folder with its PEP 517 back end, and prints the wheel."""

import base64
import importlib
import json
import os
import shutil
import sys
import tempfile
from functools import reduce
from pathlib import Path
from typing import Any


def build(system: dict[str, Any]) -> dict[str, str]:
    home = os.environ["HOME"] = tempfile.mkdtemp()
    os.chdir(shutil.copytree(".", f"{home}/source", symlinks=True, copy_function=shutil.copyfile))
    sys.path[:0] = map(os.path.abspath, system.get("backend-path", ()))
    module, _, inner = system.get("build-backend", "setuptools.build_meta:__legacy__").partition(":")
    backend: Any = reduce(getattr, filter(None, inner.split(".")), importlib.import_module(module))
    wanted: list[str] = getattr(backend, "get_requires_for_build_wheel", list)()
    if more := [each for each in wanted if each not in system["requires"]]:
        return {"requires": "\n".join(more)}
    return {"wheel": base64.b64encode(Path(home, backend.build_wheel(home)).read_bytes()).decode()}


if __name__ == "__main__":
    print(f"\nstockade-built:{json.dumps(build(json.loads(sys.argv[1])))}", flush=True)
