"""Tells the user the narrowest way to fix each thing that a machine can lack."""

import os
import platform
import shlex
from contextlib import suppress
from pathlib import Path

DOCKER = "Use the docker runner (--runner docker)."

_INSTALLERS = {
    "debian": "apt install",
    "ubuntu": "apt install",
    "fedora": "dnf install",
    "rhel": "dnf install",
    "suse": "zypper install",
    "arch": "pacman -S",
    "alpine": "apk add",
}
_NUMBERED_LIBRARIES = ("debian", "ubuntu", "suse")
_PROFILE = "/etc/apparmor.d/stockade-bwrap"


def install(package: str) -> str:
    release: dict[str, str] = {}
    with suppress(OSError):
        release = platform.freedesktop_os_release()
    for family in f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split():
        if family in _INSTALLERS:
            name = "libseccomp2" if package == "libseccomp" and family in _NUMBERED_LIBRARIES else package
            return f"Install {package}: {_sudo()}{_INSTALLERS[family]} {name}"
    return f"Install your distribution's {package} package."


def user_namespaces(bwrap: str) -> str:
    """Explains how to allow user namespaces to bubblewrap alone, never to the whole machine."""
    if _in_container():
        return "This container denies user namespaces. Use the landlock runner, or run stockade outside it."
    if not _apparmor_restricts():
        return "This machine denies bubblewrap its namespaces. Use the landlock or docker runner."
    profile = f'abi <abi/4.0>, profile stockade-bwrap "{bwrap}" flags=(unconfined) {{ userns, }}'
    return (
        "Allow user namespaces to bubblewrap alone, with an AppArmor profile: "
        f"echo {shlex.quote(profile)} | {_sudo()}tee {_PROFILE} && {_sudo()}apparmor_parser -r {_PROFILE}"
    )


def _sudo() -> str:
    return "sudo " if os.geteuid() else ""


def _in_container() -> bool:
    return any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv")))


def _apparmor_restricts() -> bool:
    with suppress(OSError):
        return Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").read_text().strip() == "1"
    return False
