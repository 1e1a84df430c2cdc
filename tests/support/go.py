"""Go extensions for tests."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from stockade.config.paths import Paths, private_folder

# Read before the tests move the cache folder.
BUILD_CACHE = shutil.which("go") and subprocess.check_output(["go", "env", "GOCACHE"], text=True).strip()


@pytest.fixture
def go(bench):
    return go_writer(bench)


def go_writer(bench):
    """Gives a function that writes a module. Builds share Go's own cache, to save a minute."""
    if not BUILD_CACHE:
        pytest.skip("go is not installed")
    link = private_folder(Paths.locate().cache / "runtimes") / "go-build"
    if not link.is_symlink():
        with suppress(FileExistsError):
            link.symlink_to(private_folder(Path(BUILD_CACHE)))

    def write(name, source, manifest=None):
        folder = bench.folder / name
        folder.mkdir()
        (folder / "go.mod").write_text(f"module {name}\n\ngo 1.26.0\n")
        (folder / "main.go").write_text(source)
        default = f'name = "{name}"\nruntime = "exec"\ncommand = ["./{name}"]\n'
        (folder / "stockade.toml").write_text(manifest or default)
        return folder

    return write
