"""Chooses which of the user's exported variables a sandboxed command gets."""

import re
from collections.abc import Mapping

from stockade.policy.env_files import is_harmless
from stockade.policy.secret_search import Evidence, holds_secret
from stockade.policy.secret_text import is_random, names_credential

# The sandbox sets these itself, or they name a place or a service that it does not have. Some would also
# make the sandbox's own shell, or the program that starts it, load code.
_NEVER = re.compile(
    r"HOME|PATH|PWD|OLDPWD|SHLVL|SHELL|SHELLOPTS|IFS|ENV|_|PS\d|PROMPT.*|TMP|TEMP|TMPDIR|HOSTNAME|MAIL"
    r"|TERM.*|COLORTERM|COLUMNS|LINES|.*PAGER|EDITOR|VISUAL|BROWSER|DISPLAY|VIRTUAL_ENV|.*_PROXY"
    r"|(?:STOCKADE|BASH|LD|DYLD|XDG|SSH|GPG|DBUS|WAYLAND|TMUX|DOCKER|GIT|SUDO|VSCODE|SSL|GCONV|GLIBC).*"
    r"|.*(?:CACHE|CA_BUNDLE|CA_CERTS|CAINFO|CAFILE|_CERT|_SOCK).*",
    re.IGNORECASE,
)
# Options for compilers and runtimes, which may be any text that holds no secret.
_OPTIONS = re.compile(
    r"(?:C|CXX|CPP|LD|MAKE|GO|RUST|RUSTDOC|CGO_C|CGO_LD)FLAGS|CC|CXX|AR|LANG|LANGUAGE|LC_[A-Z]+|TZ|USER|LOGNAME"
    r"|NODE_OPTIONS|(?:JAVA|MAVEN|GRADLE|SBT)_OPTS|PYTEST_ADDOPTS|PYTHON(?:PATH|WARNINGS|HASHSEED|IOENCODING)"
    r"|GO(?:OS|ARCH|TOOLCHAIN|EXPERIMENT|PRIVATE|NOSUMDB|SUMDB|DEBUG)|RUST_(?:LOG|BACKTRACE)|RUSTUP_TOOLCHAIN"
    r"|CARGO_BUILD_TARGET|CMAKE_(?:GENERATOR|BUILD_TYPE|PREFIX_PATH)|PKG_CONFIG_PATH|SOURCE_DATE_EPOCH"
    r"|(?:JAVA|JDK|MAVEN|M2|GRADLE|ANDROID|KOTLIN|SCALA|CUDA)_HOME|PG(?:HOST|PORT|USER|DATABASE)"
)
_GIT_IDENTITY = re.compile(r"GIT_(?:AUTHOR|COMMITTER)_(?:NAME|EMAIL|DATE)")


def harmless_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that change how a build behaves and give nothing away."""
    # A secret is often exported twice, and its second name may say nothing.
    secrets = {value for name, value in environ.items() if names_credential(name) and len(value) >= 6}
    return {
        name: value
        for name, value in environ.items()
        if _may_pass(name, value) and not any(secret in value for secret in secrets)
    }


def _may_pass(name: str, value: str) -> bool:
    if _GIT_IDENTITY.fullmatch(name):
        return True
    if _OPTIONS.fullmatch(name):
        return not is_random(value) and not holds_secret(value, Evidence.WEAK)
    if _NEVER.fullmatch(name) or names_credential(name) or not re.fullmatch(r"[A-Za-z_]\w*", name):
        return False
    # Any other absolute path probably leads to a folder that the sandbox cannot see or write.
    return not value.startswith(("/", "~")) and is_harmless(name, value)
