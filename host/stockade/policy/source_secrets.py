"""Masks the keys in a file of source code, so that the rest of it can be read, run and edited."""

import re

from stockade.policy.credential_files import LARGEST_UNNAMED, NameSays, is_credential, name_says
from stockade.policy.secret_search import Evidence, find_secrets
from stockade.policy.secret_text import is_trivial
from stockade.policy.settings_access import REDACTED


def keys_in_source(name: str, text: str) -> set[str]:
    """The secrets that make this source file a credential.

    It is empty for any other file, and for one whose secrets cannot be masked exactly, which is hidden whole.
    """
    data = text.encode(errors="surrogateescape")
    if name_says(name) is not NameSays.CODE or len(data) > LARGEST_UNNAMED or "PRIVATE KEY" in text:
        return set()
    keys: set[str] = set()
    for evidence, value in find_secrets(text, source_code=True):
        if evidence > Evidence.WEAK:
            # A value is found only as far as its first comma or space, so take the rest of its string too.
            keys.update(re.findall(rf"""(?<=["']){re.escape(value)}[^"'\n]*""", text), [value])
    exact = all(key in text and not is_trivial(key) for key in keys)
    return keys if exact and is_credential(name, NameSays.CODE, data) else set()


def masked(text: str, keys: set[str]) -> str:
    for key in sorted(keys, key=len, reverse=True):
        text = text.replace(key, REDACTED)
    return text


def would_expose(name: str, before: str, after: str) -> bool:
    """Whether a change leaves one of the file's keys where it would no longer be recognised."""
    shown = masked(after, keys_in_source(name, after))
    return any(key in shown for key in keys_in_source(name, before))
