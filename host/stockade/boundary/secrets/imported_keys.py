"""Tells a key from a plain value in a config that is being imported.

A doubtful value counts as a key, because that mistake costs a question and the other would be a leak.
"""

import os
import re

from stockade.policy.provider_keys import is_provider_key
from stockade.policy.secret_text import url_passwords

_WORDS = r"key|token|secret|passw|passphrase|credential|authorization|cookie|signature"
_NAME = re.compile(rf"{_WORDS}|(?<![a-z])(pat|jwt|auth|pwd|pass|dsn)(?![a-z])", re.IGNORECASE)
# Names that only say something about a key.
_ABOUT = re.compile(r"[_-](mode|type|method|limit|header|name|ur[il]|endpoint|file|path|dir)$", re.IGNORECASE)
_INSIDE = re.compile(
    r"\b(bearer|basic) +[^\s$]|"
    rf"({_WORDS}|pwd)\w*[\"']?\s*[=:]\s*[\"']?(?!(bearer|basic) +\$)[^\s\"'$]|-----BEGIN",
    re.IGNORECASE,
)
_PATH = re.compile(r"(~|\.{1,2}|/[a-z]{3,}|/Users)(/[^\s=]*( [^\s=]+)*)?")
_SWITCH = re.compile(r"true|false|yes|no|on|off|none|\d{1,3}", re.IGNORECASE)
_RUN = re.compile(r"[A-Za-z0-9]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
REFERENCE = re.compile(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")


def holds_key(name: str, value: str) -> bool:
    """Whether the value is a key. `name` is the variable, header or option that it is given for."""
    literal = REFERENCE.sub("$", value).strip()
    named = is_provider_key(name) or (_NAME.search(name) and not _ABOUT.search(name))
    if literal in ("", "$") or _SWITCH.fullmatch(literal):
        return False
    if is_path(literal):
        # Base64 may start with a slash.
        return bool(named) and any(map(_random, _RUN.findall(literal))) and not os.path.exists(literal)
    if any(each != "$" for each in url_passwords(literal)) or _INSIDE.search(literal):
        return True
    if named and not re.fullmatch(r"\w+ \$|\$/.*", literal):
        return True
    return any(map(_random, _RUN.findall(literal)))


def option_name(word: str) -> str:
    """The name of the option that the next word is the value of, if this word is one."""
    return word.lstrip("-") if re.fullmatch(r"--?[A-Za-z][\w-]*", word, re.ASCII) else ""


def is_path(value: str) -> bool:
    return bool(_PATH.fullmatch(value))


def _random(run: str) -> bool:
    """Whether the text looks random. Words seldom mix in digits or change case so often."""
    digits, humps = sum(map(str.isdigit, run)), len(re.findall(r"[a-z][A-Z]", run))
    return 2 <= digits < len(run) or humps * 5 >= len(run)
