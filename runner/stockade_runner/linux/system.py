"""The parts of this machine that every launch sees, and those that none does."""

import functools
import glob
import os
import re
import stat
from pathlib import Path

SEARCH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
# These folders stay hidden even from a launch that is granted them, or a folder above them.
KERNEL = ("/proc", "/sys", "/dev", "/run")

_PROGRAMS = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /sys/devices/system/cpu"
# /etc also holds passwords, keys and the tokens of package registries, so only these entries are shown.
_SETTINGS = """
    alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl-*.path passwd group nsswitch.conf hosts
    host.conf gai.conf protocols services localtime timezone locale.alias os-release debian_version
    mime.types magic terminfo fonts ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates/extracted
    pki/tls/certs/ca-bundle.crt pki/tls/cert.pem pki/tls/openssl.cnf pki/ca-trust/extracted crypto-policies
    apache*/mime.types httpd/mime.types httpd/conf/mime.types
    python3* perl java*/security java*/*.cfg java*/logging.properties
    maven/m2.conf maven/logging maven/toolchains.xml
    papersize libpaper.d ImageMagick-* ghostscript xml sgml groff matplotlibrc vulkan/icd.d glvnd shells
"""
# Programs fail without these. An administrator may have put a key or a proxy's login in one, so each is shown
# only if it has none.
_CHECKED_SETTINGS = """
    chromium.d/* chromium/master_preferences chromium/initial_preferences chromium/chromium.conf
    chromium-browser/default firefox-esr/*.js R/* libreoffice/*rc libreoffice/soffice.sh texmf/web2c/texmf.cnf
"""
# Maven stops if this file is there and unreadable.
_MAVEN_SETTINGS = "/etc/maven/settings.xml"
# These paths are hidden from a launch that is granted a folder above them. A grant of the path itself shows
# it.
_SECRETS = """
    /usr/etc /usr/local/etc /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/security/opasswd
    /etc/ssh /etc/ssl/private /etc/pki/tls/private /etc/krb5.keytab /etc/pip.conf /etc/npmrc /etc/gitconfig
    /etc/environment /etc/apt/auth.conf /etc/apt/auth.conf.d /etc/NetworkManager/system-connections
"""


@functools.cache
def visible() -> tuple[str, ...]:
    settings = (path for pattern in _SETTINGS.split() for path in sorted(glob.glob(f"/etc/{pattern}")))
    checked = (path for pattern in _CHECKED_SETTINGS.split() for path in sorted(glob.glob(f"/etc/{pattern}")))
    plain = (*filter(has_no_login, [_MAVEN_SETTINGS]), *filter(is_harmless, checked))
    return (*_PROGRAMS.split(), *settings, *plain)


def is_harmless(settings: str) -> bool:
    """Whether every user may read the file, and it sets nothing that is named like a key or holds a login."""
    try:
        text = re.sub(rb"(?m)^\s*(#|//).*", b"", Path(settings).read_bytes())
        public = os.stat(settings).st_mode & stat.S_IROTH
    except OSError:
        return False
    return bool(public) and not re.search(
        rb"(?i)://[^/\s]*@|(key|secret|token|password)\w*[\"']?\s*[=:,]", text
    )


def has_no_login(maven_settings: str) -> bool:
    """Whether the file has none of the parts in which Maven keeps passwords and tokens."""
    try:
        text = Path(maven_settings).read_bytes()
    except OSError:
        return False
    return not re.search(rb"<(server|proxy|properties)[\s>]|@|\0", re.sub(rb"(?s)<!--.*?-->", b"", text))


def secrets() -> list[str]:
    return _SECRETS.split()


def kernel_mounts() -> list[str]:
    """Lists other places where the kernel's filesystems are mounted, such as /proc inside a chroot."""
    with open("/proc/self/mounts", "rb") as table:
        mounts = [line.split(b" ") for line in table]
    escaped = (point for _, point, kind, *_ in mounts if kind in (b"proc", b"sysfs", b"devtmpfs", b"devpts"))
    points = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point) for point in escaped)
    return [point for point in map(os.fsdecode, points) if f"/{point.split('/')[1]}" not in KERNEL]
