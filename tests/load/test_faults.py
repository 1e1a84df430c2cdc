"""The installed command on a home that is shared, full, read-only or damaged."""

import json
import os
import shutil
import sqlite3
import tomllib
from contextlib import closing

import pytest

from support import host
from support.disk import disk  # noqa: F401
from support.model_server import call
from support.stored import KEEPER, audited_words, notes, rows

pytestmark = pytest.mark.xdist_group("faults")  # one cache of runtimes serves them all
DECOY = "decoy-value-4f81c2"


@pytest.fixture
def keeper(bench):
    return bench.extension("keeper", KEEPER).source


def keeping(keeper, word, count=1):
    return "call", keeper, "keep", json.dumps({"word": word, "count": count})


def succeeds(bench, *arguments, **options):
    done = bench.command(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def fails(bench, *arguments, saying, **options):
    done = bench.command(*arguments, **options)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    assert all(words in done.stderr for words in saying), done.stderr


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_eight_processes_on_a_new_home_lose_none_of_each_others_writes(bench, keeper):
    def together(commands):
        for process in [bench.popen(*command) for command in commands]:
            _, errors = process.communicate()
            assert process.returncode == 0, errors

    words = [f"word{number}" for number in range(8)]
    together(keeping(keeper, word, 40) for word in words)
    together(("ext", "grant", keeper, f"net:{word}.test") for word in words)

    expected = sorted(f"{word} {number}" for word in words for number in range(40))
    assert sorted(notes(bench.home)) == expected
    assert sorted(rows(bench.home, "SELECT key FROM extension_storage WHERE space = 'storage'")) == expected
    assert sorted(audited_words(bench.home)) == words
    (stored,) = tomllib.loads((bench.home / "grants.toml").read_text())["extensions"].values()
    assert {f"net:{word}.test" for word in words} <= set(stored["allow"])


def test_a_disk_that_fills_stops_the_run_and_each_write_and_loses_nothing(bench, keeper, disk):  # noqa: F811
    full = ("No space left on device", "Free some space")
    succeeds(bench, "secret", "set", "OLD", input=DECOY)
    succeeds(bench, "ext", "grant", keeper, "bus")
    before = {name: (disk.path / name).read_bytes() for name in ("secrets.json", "grants.toml")}

    def fill(request):
        disk.fill()
        return call("write", path="unrecorded.txt", content="x" * 9000)

    with bench.model(call("keep", word="before"), fill) as model:
        run = ("--model", model.model, "-e", keeper, "--allow", "keep", "--allow", "write", "-p", "Keep it")
        fails(bench, *run, saying=("stockade.db", *full))
    assert not (bench.workspace / "unrecorded.txt").exists()
    disk.fill()
    fails(bench, *keeping(keeper, "never"), saying=("stockade.db", *full))
    fails(bench, "secret", "set", "NEW", input=DECOY, saying=("secrets.json", *full))
    fails(bench, "ext", "grant", keeper, "open", saying=full)
    assert {name: (disk.path / name).read_bytes() for name in before} == before

    disk.make_room()
    succeeds(bench, *keeping(keeper, "after"))
    home = disk.copy(bench.folder / "copy")
    assert notes(home) == ["before 0", "after 0"]
    assert audited_words(home) == ["before", "after"]
    stored = b"".join(rows(home, "SELECT body FROM entries"))
    assert b"Keep it" in stored
    assert b"kept before" in stored


def test_an_ordinary_user_can_read_a_read_only_home_and_is_told_why_writes_fail(bench, keeper, monkeypatch):
    succeeds(bench, *keeping(keeper, "before"))
    if not os.geteuid():
        if not shutil.which("unshare"):
            pytest.skip("unshare is not installed")
        # This user owns root's files, but has none of root's power to ignore their modes.
        wrapper = bench.folder / "stockade"
        wrapper.write_text(f'#!/bin/sh\nexec unshare --map-user=1000 --map-group=1000 {host.STOCKADE} "$@"\n')
        wrapper.chmod(0o700)
        monkeypatch.setattr(host, "STOCKADE", str(wrapper))
    before = contents(bench.home)
    modes = {path: path.stat().st_mode for path in (bench.home, *bench.home.rglob("*"))}
    for path, mode in modes.items():
        path.chmod(mode & 0o555)
    try:
        fix = (str(bench.home), "writable, or set STOCKADE_HOME")
        fails(bench, *keeping(keeper, "never"), saying=("stockade.db", *fix))
        fails(bench, "secret", "set", "NEW", input=DECOY, saying=("Permission denied", *fix))
        fails(bench, "ext", "grant", keeper, "bus", saying=("Permission denied", *fix))
        assert "verifies" in succeeds(bench, "audit", "verify")
        assert contents(bench.home) == before
    finally:
        for path, mode in modes.items():
            path.chmod(mode)
    assert notes(bench.home) == ["before 0"]


def test_a_damaged_database_is_left_for_recovery_and_moving_it_aside_is_enough(bench, keeper):
    succeeds(bench, *keeping(keeper, "before"))
    path = bench.home / "stockade.db"
    with closing(sqlite3.connect(path)) as database:
        ((page,),) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'sessions'")
    sound = path.read_bytes()
    header, cut = b"\xff" * 100 + sound[100:], sound[: len(sound) // 2]
    table = sound[: (page - 1) * 4096] + b"\xff" * 4096 + sound[page * 4096 :]
    for damaged in (header, cut, table):
        path.write_bytes(damaged)
        fails(bench, *keeping(keeper, "never"), saying=(str(path), "is damaged", "Move it aside", ".recover"))
        assert path.read_bytes() == damaged
    path.rename(bench.folder / "damaged.db")
    succeeds(bench, *keeping(keeper, "after"))
    assert notes(bench.home) == ["after 0"]
    assert audited_words(bench.home) == ["before", "after"]
