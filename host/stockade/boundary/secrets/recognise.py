"""Tells which environment variables hold credentials, and which values are too plain to look for."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from stockade.policy.provider_keys import is_provider_key

_CREDENTIAL = re.compile(
    r"(?:(?:^|_)(?:KEYS?|PASS|PAT|JWT|AUTH|AUTHORIZATION|COOKIE)|_PWD|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD"
    r"|PASSPHRASE|CREDENTIALS?|SECRET_KEY_BASE)(?:_\d+|_PROD|_DEV|_TEST)?$",
    re.IGNORECASE,
)
# Names that end like a credential's, but hold something public.
_PUBLIC = re.compile(r"PUBLIC|PUBLISHABLE|^GPG_KEYS?$|^GIT_CONFIG_KEY_|CACHE_KEY$", re.IGNORECASE)
_URL_USER = re.compile(r"://([^/\s:@]*)(?::([^/\s]*))?@")
# Base64 may start with a slash too, but has no dot and seldom a lower-case first folder.
_PATH = re.compile(r"(?:~|\.{1,2}|/[a-z]{3,}|/Users)/|/[^\s]*\.\w+$|[A-Za-z]:\\")
_WORD = re.compile(r"[A-Z]?[a-z]{1,13}|[A-Z]{1,14}|[0-9.]{1,11}")
# What local model servers and templates tell people to type where a key is required.
_STAND_INS = re.compile(
    r"(?:sk[-_])?(?:not[-_](?:needed|required|used|set)|no[-_]key(?:[-_](?:needed|required))?|lm[-_]studio"
    r"|(?:dummy|fake|test|your)(?:[-_]api)?[-_]key(?:[-_]here)?|change[-_]me)",
    re.IGNORECASE,
)


def is_trivial(value: str) -> bool:
    """Whether ordinary text could hold this value by chance, so that replacing it would do damage."""
    return (
        len(value) < 8 or len(set(value)) < 4 or bool(_WORD.fullmatch(value) or _STAND_INS.fullmatch(value))
    )


def credentials_in(environ: Mapping[str, str]) -> Iterator[str]:
    for name, value in environ.items():
        named = is_provider_key(name) or (_CREDENTIAL.search(name) and not _PUBLIC.search(name))
        if named and not _PATH.match(value):
            yield value.strip()
        yield from url_passwords(value)


def url_passwords(value: str) -> Iterator[str]:
    for user, password in _URL_USER.findall(value):
        # A long user name with no password is a token.
        if secret := password or (user if len(user) >= 20 else ""):
            yield secret
            yield unquote(secret)
