import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from stockade.base.errors import Refused
from stockade.base.settings import Settings
from stockade.boundary.launch.launcher import Launcher
from stockade.policy.ceiling import Ceiling
from support.runners import shell, working


@pytest.fixture(autouse=True)
async def linux_runners_and_no_engine(monkeypatch, tmp_path):
    await working("bwrap")
    await working("landlock")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")


def launcher(allowed=None, **settings):
    ceiling = Ceiling([])
    ceiling.runners = allowed
    return Launcher(Settings(**settings), ceiling)


def doctor(*arguments, under=()):
    command = [*under, Path(sys.executable).with_name("stockade"), "doctor", *arguments]
    return subprocess.run(command, env=os.environ, capture_output=True, text=True)


async def test_doctor_shows_which_promises_each_runner_keeps():
    done = doctor("--json")
    found = json.loads(done.stdout)
    broken = {
        runner["name"]: [promise["number"] for promise in runner["promises"] if not promise["holds"]]
        for runner in found["runners"]
    }
    assert broken == {"bwrap": [], "landlock": [4], "docker": [1, 2, 3, 4, 5, 6, 7, 8, 9]}
    assert (found["chosen"], done.returncode) == ("bwrap", 0)


async def test_doctor_gives_fixes_and_fails_when_the_chosen_runner_cannot_run(home):
    (home / "settings.toml").write_text('runner = "docker"')
    done = doctor()
    assert "NO   4 No way round through the agent: it cannot hide" in done.stdout
    assert "Fix: " in done.stdout.partition("Cannot run here")[2]
    assert (done.returncode, "The docker runner fails here" in done.stderr) == (3, True)


async def test_landlock_is_chosen_where_user_namespaces_are_denied():
    denying = ("bwrap", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--dev-bind", "/", "/")
    done = doctor(under=denying)
    assert "Cannot run here: it is denied namespaces" in done.stdout
    assert done.stdout.endswith("stockade will use landlock.\n")
    assert "sysctl" not in done.stdout


async def test_auto_takes_the_first_allowed_runner_that_can_keep_the_promises(tmp_path):
    (tmp_path / ".env").touch()
    launch = shell("true", write=(tmp_path,), hidden=(tmp_path / ".env",))
    assert (await launcher().choose(launch)).name == "bwrap"
    capped = launcher(["docker", "landlock"])
    assert (await capped.choose(launch, may_ask=True)).name == "landlock"
    with pytest.raises(Refused, match=r"landlock cannot keep promise 4.*\n.*docker cannot keep"):
        await capped.choose(launch)


async def test_a_named_runner_never_falls_back_or_passes_the_teams_cap():
    with pytest.raises(Refused, match="docker cannot keep"):
        await launcher(runner="docker").choose(shell("true"))
    with pytest.raises(Refused, match=r"does not allow the landlock runner.*--runner bwrap"):
        await launcher(["bwrap"], runner="landlock").choose(shell("true"))
