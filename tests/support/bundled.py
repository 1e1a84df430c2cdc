"""The first-party extensions, for tests of their logic."""

import importlib.util
import sys
from pathlib import Path
from unittest import mock

EXTENSIONS = Path(__file__).parents[2] / "extensions"


def load(extension, module):
    folder = EXTENSIONS / extension
    spec = importlib.util.spec_from_file_location(f"bundled_{extension}_{module}", folder / f"{module}.py")
    loaded = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with mock.patch.object(sys, "path", [str(folder), *sys.path]):
        spec.loader.exec_module(loaded)
    return loaded
