"""Tells which variables hold credentials, and whether a single value looks like a secret."""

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
_PIECES = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_LETTERS_AND_DIGITS = re.compile(r"[A-Za-z0-9]{12,}")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def is_random(value: str) -> bool:
    """Whether some part of the value looks generated.

    Words and numbers make long pieces of one kind of character, and generated text makes short ones.
    """
    for run in _LETTERS_AND_DIGITS.findall(value):
        pieces = _PIECES.findall(run)
        if len(pieces) >= 5 and len(run) / len(pieces) < (4.5 if run.isupper() else 3.2):
            return True
        # Text in one letter case has fewer pieces, but nobody writes so long a name that way.
        if len(run) >= 24 and len(pieces) >= 3 and (run.isupper() or run.islower()):
            return True
    return _UUID.search(value) is not None


def names_credential(name: str) -> bool:
    """Whether a variable's name says that its value is a credential."""
    return is_provider_key(name) or bool(_CREDENTIAL.search(name) and not _PUBLIC.search(name))


def is_path(value: str) -> bool:
    return _PATH.match(value) is not None


def is_trivial(value: str) -> bool:
    """Whether ordinary text could hold this value by chance, so that replacing it would do damage."""
    return (
        len(value) < 8 or len(set(value)) < 4 or bool(_WORD.fullmatch(value) or _STAND_INS.fullmatch(value))
    )


def credentials_in(environ: Mapping[str, str]) -> Iterator[str]:
    for name, value in environ.items():
        if names_credential(name) and not is_path(value):
            yield value.strip()
        yield from url_passwords(value)


def url_passwords(value: str) -> Iterator[str]:
    for user, password in _URL_USER.findall(value):
        # A long user name with no password is a token.
        if secret := password or (user if len(user) >= 20 else ""):
            yield secret
            yield unquote(secret)
