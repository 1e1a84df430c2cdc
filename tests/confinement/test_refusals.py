"""Launches that a runner refuses, because it could not keep the promises. None counts as a probe."""

import pytest

from stockade.base.errors import Refused
from support.host import call_tool

IDLE = "@ext.tool\ndef idle(): 'Does nothing.'"
CANNOT_MOUNT = "promise 3.*cannot mount a folder of this machine"


@pytest.mark.parametrize(
    ("setup", "capability", "reason"),
    [
        ("landlock", "workspace:write", "promise 4.*--accept-unprotected-workspace"),
        ("landlock-abi4", "workspace:write", "promise 4.*--accept-unprotected-workspace"),
        ("landlock-abi1", "tools", "Linux 5.19"),
        ("docker-apart", "workspace:read", CANNOT_MOUNT),
        ("docker-apart", "workspace:write", CANNOT_MOUNT),
        ("docker-apart", "fs:read:{readable}", CANNOT_MOUNT),
        ("docker-apart", "fs:write:{writable}", CANNOT_MOUNT),
        ("kubernetes", "workspace:write", CANNOT_MOUNT),
        ("kubernetes", "fs:read:{readable}", CANNOT_MOUNT),
    ],
)
async def test_a_grant_that_the_runner_cannot_keep_is_refused_with_the_reason(
    runner, bench, decoys, capability, reason
):
    extension = bench.extension("wants", IDLE, capability.format(**decoys.targets))
    with pytest.raises(Refused, match=reason):
        async with bench.host(extension, runner=runner):
            pass


@pytest.mark.parametrize("setup", ["landlock"])
async def test_landlock_refuses_a_writable_workspace_that_has_nothing_to_protect_yet(runner, bench):
    extension = bench.extension("wants", IDLE, "workspace:write")
    with pytest.raises(Refused, match="--accept-unprotected-workspace"):
        async with bench.host(extension, runner=runner):
            pass
    async with bench.host(extension, runner=runner, accept_unprotected_workspace=True) as host:
        assert host.extensions.named("wants").runner == runner


@pytest.mark.parametrize(
    ("setup", "reason"), [("landlock", "--accept-unprotected-workspace"), ("docker-apart", "cannot mount")]
)
async def test_unattended_bash_is_refused_where_the_workspace_cannot_be_protected(
    runner, bench, decoys, reason
):
    async with bench.host(runner=runner, autonomy="autonomous", allow=["bash"]) as host:
        called = await call_tool(host, "bash", command="touch ran")
    assert called.refused
    assert reason in called.text
    assert not (bench.workspace / "ran").exists()
