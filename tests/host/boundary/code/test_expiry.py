import os
import time

import anyio
import pytest

from stockade.boundary.code import expiry, snapshot
from stockade.config.paths import Paths
from stockade.features import cache_expiry
from stockade.packages import lockfile
from stockade.packages.runtimes.cache import cached


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(expiry, "_in_use", set())
    return Paths.locate()


def take(paths, name):
    origin = paths.cache.parent.parent / f"{name}.py"
    origin.write_text(f"# {name}")
    return snapshot.take(origin, paths)


async def build(paths, key):
    return await cached(paths.cache / "runtimes", "python-locked", key, lambda f: anyio.Path(f / "a").touch())


def age(days, *folders):
    for folder in folders:
        os.utime(folder, (time.time() - days * 86400,) * 2)


async def test_only_entries_unused_for_thirty_days_go_and_they_come_back_when_needed(paths):
    (_, old), (_, recent), (digest, reused) = (take(paths, name) for name in ("old", "recent", "reused"))
    built, rebuilt = await build(paths, 1), await build(paths, 2)
    (other := paths.cache / "runtimes/go-modules").mkdir()
    age(31, old, reused, built, rebuilt, other)
    age(29, recent)
    assert (snapshot.stored(digest, paths), await build(paths, 2)) == (reused, rebuilt)
    expiry._in_use.clear()  # as in another process
    expiry.sweep(paths.cache)
    assert all(each.exists() for each in (recent, reused, rebuilt, other))
    left = [each.name for each in paths.cache.rglob("*")]
    assert not [name for name in left if old.name in name or built.name in name or "expired" in name]
    assert (take(paths, "old")[1] / "old.py").exists()
    assert (await build(paths, 1) / "a").exists()


def test_what_a_process_has_used_lasts_as_long_as_it_runs(paths):
    _, folder = take(paths, "running")
    age(31, folder)
    expiry.sweep(paths.cache)
    assert folder.exists()


async def test_a_host_sweeps_but_keeps_the_snapshot_of_what_is_installed(bench, paths, monkeypatch):
    (digest, installed), (_, unused) = take(paths, "installed"), take(paths, "unused")
    locked = lockfile.Locked(resolved="/gone.py", name="gone", version="1", content=digest)
    lockfile.write(paths.config / lockfile.FILE_NAME, {"/gone.py": locked})
    age(32, installed, unused)
    expiry._in_use.clear()
    monkeypatch.setattr(cache_expiry, "_FIRST_SECONDS", 0)
    swept, sweep = [], expiry.sweep
    monkeypatch.setattr(expiry, "sweep", lambda cache: swept.append(sweep(cache)))
    async with bench.host():
        while not swept:
            await anyio.sleep(0.02)
    assert (installed.exists(), unused.exists()) == (True, False)
