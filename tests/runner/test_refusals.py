"""A machine that lacks something gets a refusal and the narrow fix, never a weaker sandbox."""

import sys

import pytest

from stockade_runner import LaunchRefused, RunnerError, load
from stockade_runner.linux import advice, bwrap, seccomp
from stockade_runner.linux.landlock import LandlockRunner
from support.runners import run, shell


async def refusal(runner, tmp_path):
    with pytest.raises(LaunchRefused) as refused:
        await run(runner, shell("touch ran", tmp_path, write=(tmp_path,)))
    assert not (tmp_path / "ran").exists()
    assert not any(finding.holds for finding in (await runner.probe()).findings.values())
    return str(refused.value)


@pytest.mark.parametrize(
    ("release", "command"),
    [
        ({"ID": "linuxmint", "ID_LIKE": "ubuntu debian"}, "apt install bubblewrap"),
        ({"ID": "fedora"}, "dnf install bubblewrap"),
        ({"ID": "unheard-of"}, "your distribution's bubblewrap package"),
    ],
)
async def test_missing_bubblewrap_names_this_distributions_package(monkeypatch, tmp_path, release, command):
    monkeypatch.setattr(bwrap, "find_bwrap", lambda: None)
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: release)
    assert command in await refusal(load("bwrap"), tmp_path)


async def test_denied_namespaces_get_a_profile_and_never_a_sysctl(monkeypatch, tmp_path):
    denied = tmp_path / "bwrap"
    complaint = "bwrap: No permissions to create new namespace, likely because of the kernel. Try sysctl x=1."
    denied.write_text(f"#!/bin/sh\necho '{complaint}' >&2; exit 1")
    denied.chmod(0o755)
    monkeypatch.setattr(bwrap, "find_bwrap", lambda: str(denied))
    monkeypatch.setattr(advice, "_in_container", lambda: False)
    monkeypatch.setattr(advice, "_apparmor_restricts", lambda: True)
    message = await refusal(load("bwrap"), tmp_path)
    assert f'"{denied}" flags=(unconfined) {{ userns, }}' in message
    assert "sysctl" not in message


def test_bubblewrap_is_not_taken_from_the_search_path(monkeypatch, tmp_path):
    (tmp_path / "bwrap").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert bwrap.find_bwrap() != str(tmp_path / "bwrap")


async def test_missing_libseccomp_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pyseccomp", None)
    seccomp.filters.cache_clear()
    assert "libseccomp" in await refusal(load("landlock"), tmp_path)


@pytest.mark.parametrize("abi", [0, 1])
async def test_a_kernel_with_too_old_a_landlock_is_refused(tmp_path, abi):
    assert "Linux 5.19" in await refusal(LandlockRunner(max_abi=abi), tmp_path)


async def test_other_systems_are_pointed_to_docker(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        runner = load("bwrap")
    assert "--runner docker" in await refusal(runner, tmp_path)


def test_an_unknown_runner_is_an_error():
    with pytest.raises(RunnerError, match="there is no runner 'none'"):
        load("none")
