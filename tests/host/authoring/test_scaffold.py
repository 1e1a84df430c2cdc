"""Each scaffold's own test is run as its author would run it, outside this checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stockade.authoring import scaffold
from stockade.base.errors import UsageError
from stockade.config.paths import Paths
from stockade.packages.source import open_source
from support.go import BUILD_CACHE
from support.host import STOCKADE
from support.node import shared_node_runtime  # noqa: F401

GUIDE = (Path(__file__).parents[3] / "docs/authoring.md").read_text()


@pytest.fixture
def parent(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(STOCKADE).parent}{os.pathsep}{os.environ['PATH']}")
    (folder := tmp_path / "my café").mkdir()
    return folder


def run(folder, *command, status=0):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def add_examples(folder, language):
    for code in re.findall(rf"^```(?:{language})\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL):
        (folder / code.split()[1]).write_text(code)


def snapshot_of(folder):
    code = open_source(str(folder), Paths.locate()).code
    return {path.relative_to(code).parts[0] for path in code.rglob("*")}


def test_the_printed_commands_pass_for_python_and_so_do_the_guides_tests(parent):
    *steps, dev = run(parent, "stockade", "ext", "new", "words").splitlines()[2:]
    assert dev.strip() == "stockade ext dev ."
    add_examples(parent / "words", "python")
    shown = run(parent, "sh", "-ec", "\n".join(steps))
    assert "4 passed" in shown
    assert shown.endswith("\n3\n")
    run(parent / "words", sys.executable, "-m", "mypy", "--strict", "main.py", "test_main.py")


def test_the_typescript_scaffold_passes_its_test_its_types_and_the_guides_test(parent):
    folder = scaffold.create("Words_2", "typescript", parent)
    run(folder, "npm", "install", "--ignore-scripts", "--no-audit")
    assert not {".cache", "node_modules"} & snapshot_of(folder)
    add_examples(folder, "python|ts")
    run(folder, "npm", "run", "check")
    assert "pass 3" in run(folder, "npm", "test", "--", "greeter.test.ts")


def test_the_go_scaffold_passes_its_test_and_an_edit_is_not_hidden_by_gos_cache(parent, go, monkeypatch):
    # As stockade builds, so that one build cache serves both.
    for name, value in {"GOCACHE": BUILD_CACHE, "GOFLAGS": "-trimpath", "CGO_ENABLED": "0"}.items():
        monkeypatch.setenv(name, value)
    folder = scaffold.create("words", "go", parent)
    assert ".cache" not in snapshot_of(folder)
    run(folder, "go", "vet", "./...")
    assert run(folder, "gofmt", "-l", "main.go", "test") == ""
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))  # Go keeps no result that rests on a fresh file
    run(folder, "go", "test", "./test")
    with (folder / "stockade.toml").open("a") as manifest:
        manifest.write("colour = 1\n")
    assert "colour" in run(folder, "go", "test", "./test", status=1)


@pytest.mark.parametrize("name", ["../up", "a b", "", "host", 'x"\ny', "\x1b[2J"])
def test_a_name_that_no_extension_can_have_makes_nothing(parent, name):
    with pytest.raises(UsageError, match="Cannot make") as refusal:
        scaffold.create(name, "python", parent)
    assert "\x1b" not in str(refusal.value)
    assert list(parent.iterdir()) == []


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch, lambda path: path.symlink_to("missing")])
def test_what_exists_is_never_overwritten(parent, make):
    make(parent / "words")
    with pytest.raises(UsageError, match="already exists"):
        scaffold.create("words", "python", parent)
    assert list(parent.rglob("*")) == [parent / "words"]


def test_renewing_the_sdk_replaces_the_copy_and_follows_no_link(parent):
    folder = scaffold.create("words", "go", parent)
    copy = folder / scaffold.SDK_COPY
    (copy / "stale.go").touch()
    scaffold.copy_sdk(folder)
    assert not (copy / "stale.go").exists()
    assert (copy / "go.mod").exists()

    copy.parent.rename(parent / "elsewhere")
    copy.parent.symlink_to(parent / "elsewhere")
    with pytest.raises(UsageError, match="link"):
        scaffold.copy_sdk(folder)
    with pytest.raises(UsageError, match="not an extension"):
        scaffold.copy_sdk(parent)
