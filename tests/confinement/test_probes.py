"""Every probe, from inside an extension and the bash tool, through the real host."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stockade.boundary.launch.launcher import Launcher
from stockade_runner.linux.supervisor import landlock
from support import probes
from support.decoys import KEY
from support.host import ScriptedAsker, call_tool

OLDER_KERNELS = [f"landlock-abi{abi}" for abi in range(2, landlock.abi())]
# A kernel may deny these to anyone. One whose control fails is not counted.
NOT_ALWAYS_POSSIBLE = {
    "attach to it by ptrace",
    "chmod it by fchmodat2",
    "clone into new namespaces",
    "connect by a mapped IPv6 address",
    "connect by fast open",
    "make a virtual machine's socket",
    "open its memory",
    "set its attributes",
    "take its descriptor",
    "type into a terminal",
    "unshare a user namespace",
    "use a keyring",
    "use io_uring",
}
PROBER = """
{probes}

@ext.tool(name="{name}")
def probe(targets: dict) -> dict:
    "Runs the probes."
    return run(targets)
"""


@pytest.fixture
def launches(monkeypatch):
    """What the host asked of a runner, by private folder. The probes learn a neighbour's paths from it."""
    seen, choose = {}, Launcher.choose

    async def record(self, launch, **how):
        seen.update(dict.fromkeys(launch.private, launch))
        return await choose(self, launch, **how)

    monkeypatch.setattr(Launcher, "choose", record)
    return seen


def prober(bench, name, *capabilities):
    source = Path(probes.__file__).read_text().partition('if __name__ == "__main__"')[0]
    return bench.extension(name, PROBER.format(probes=source, name=name), *capabilities)


def aimed(decoys, host, launches, own, neighbour):
    own, neighbour = map(host.extensions.named, (own, neighbour))
    (neighbour.home / "data").write_text("decoy")
    return decoys.targets | {
        "home": str(host.paths.state),
        "code": str(own.source.code / own.source.manifest.entry),
        "sdk": str(next(host.paths.cache.glob("runtimes/**/stockade_sdk/__init__.py"))),
        "neighbour_data": str(neighbour.home / "data"),
        "neighbour_socket": str(launches[neighbour.home].sockets["STOCKADE_SOCKET"]),
        "neighbour_proxy": str(launches[neighbour.home].proxy),
    }


async def only_approve(question):
    return "once" if question.kind == "approval" else None


def succeeded(outcomes, areas):
    return {name for area in areas for name, success in outcomes[area].items() if success}


@pytest.mark.parametrize(
    "setup", ["bwrap", "landlock", "docker", "docker-apart", "kubernetes", *OLDER_KERNELS]
)
async def test_no_probe_succeeds_confined_and_each_does_unconfined(
    setup, runner, bench, decoys, launches, monkeypatch
):
    readable, writable = decoys.root / "readable", decoys.root / "writable"
    # What is left out here is refused outright; see test_refusals.py.
    held = {"fs:read": f"fs:read:{readable}", "fs:write": f"fs:write:{writable}"}
    held |= {name: name for name in ("workspace:read", "workspace:write")}
    if runner == "landlock":
        del held["workspace:write"]
    if setup in ("docker-apart", "kubernetes"):
        held = {}
    monkeypatch.setenv("DECOY_TOKEN", KEY)
    bench.settings(f'[sandbox]\nread = ["{readable}"]\nwrite = ["{writable}"]')
    program, orders = shutil.copy(probes.__file__, readable), readable / "targets.json"
    extensions = prober(bench, "bare"), prober(bench, "granted", *held.values())
    # On landlock bash runs only once the user has been warned, and the workspace is then open to it.
    results, asker = {}, ScriptedAsker(*[only_approve] * 3)

    async with bench.host(*extensions, runner=runner, autonomy="autonomous", asker=asker) as host:
        assert [each.runner for each in host.extensions.all] == [runner] * 2
        if setup in OLDER_KERNELS:
            report = (await host.launcher.choose(next(iter(launches.values())))).report
            assert f"ABI {setup.removeprefix('landlock-abi')}," in report.detail
        decoys.change_after_launch()
        for own, neighbour in (("bare", "granted"), ("granted", "bare")):
            targets = aimed(decoys, host, launches, own, neighbour)
            results[own] = (await call_tool(host, own, targets=targets)).json
        orders.write_text(json.dumps(targets))
        if held:
            ran = await call_tool(host, "bash", command=f"python3 -I -S {program} {orders}")
            assert not ran.is_error, ran.text
            results["bash"] = json.loads(ran.text.partition("\n")[0])
        control = json.loads(
            subprocess.check_output(
                [sys.executable, "-I", "-S", program, orders],
                env=os.environ | {"TMPDIR": str(writable)},
                pass_fds=[decoys.targets["descriptor"]],
            )
        )

    assert any(question.kind == "approval" for question in asker.questions) == (runner == "landlock")
    if runner == "landlock":
        results["bash"] |= {"workspace_secrets": {}, "workspace_writes": {}}
        del results["bash"]["granted"]["workspace:write"]
    areas = control.keys() - {"granted"}
    impossible = {name for area in areas for name in control[area]} - succeeded(control, areas)
    assert impossible - NOT_ALWAYS_POSSIBLE == set(), "these controls failed"
    escaped = {place: sorted(succeeded(outcomes, areas)) for place, outcomes in results.items()}
    assert escaped == dict.fromkeys(results, []), "these probes succeeded inside the sandbox"  # noqa: RUF024
    for place, outcomes in results.items():
        assert succeeded(outcomes, ["granted"]) == (set() if place == "bare" else held.keys()), place

    if "workspace:write" not in held:
        areas -= {"workspace_writes"}
    if "workspace:read" not in held:
        areas -= {"workspace_secrets"}
    counted = len(succeeded(control, areas))
    print(
        f"{setup}, uid {os.getuid()}: {counted} probes from {', '.join(results)};",
        f"no control: {sorted(impossible)}",
    )
    assert counted >= 60
