"""Finds the secrets in a file's text: private keys, tokens of known forms, and values named as secrets.

A workspace can hold 100,000 files, so each search first looks for plain substrings, which is many times
quicker than a regular expression, and then examines only those places.
"""

import base64
import re
import string
from collections.abc import Iterator
from enum import IntEnum

from stockade.policy.secret_text import is_path, is_random, is_trivial, url_passwords


class Evidence(IntEnum):
    """How sure it is that a value is a secret."""

    WEAK = 1  # A plain value under a secret's name, or a generated value under a vague name.
    NAMED = 2  # A value that looks like a password or a key, under a name that says so or in a URL.
    CERTAIN = 3  # A private key, or a token in a form that its issuer documents.


_KEY_BODY = re.compile(
    r"PRIVATE KEY(?: BLOCK)?-----(?>(?:\\[nr]|\s|[\w-]+: [^\n\\]*)*)"
    r"((?>(?:[A-Za-z0-9+/=]{16,}(?>(?:\\[nr]|\s)*))+))"
    r"|Private-Lines: \d+\s+((?>(?:[A-Za-z0-9+/=]{16,}\s*+)+))"
)
# Kubernetes and others keep a whole PEM file in base64. This is how `-----BEGIN ` then starts.
_ENCODED_PEM = re.compile(r"(LS0tLS1CRUdJTi[A-Za-z0-9+/]{50})[A-Za-z0-9+/]*=*")
_PRIVATE_JWK = re.compile(r'"[dk]": ?"([\w-]{32,})"')
_TOKEN = re.compile(
    r"""(?<![\w+-])(?:
      (?:gh[pousr]_|github_pat_|gl(?:pat|dt|rt|ptt)-|npm_|hf_|gsk_|xai-|pplx-|do[opr]_v1_|dckr_pat_
        |shp(?:at|ss|ca|pa)_|lin_api_|ntn_|sbp_|sb_secret_|glsa_|glc_|sntry[su]_|whsec_|[sr]k_(?:live|test)_
        |sk-|xox[abeprs]-|xapp-|GOCSPX-|PMAK-|tskey-|pul-|rubygems_|pscale_(?:tkn|pw)_|nfp_|figd_|ATATT
        |pypi-AgE|hv[sb]\.|dp\.(?:pt|st|sa)\.|ya29\.|sq0(?:atp|csp)-|AGE-SECRET-KEY-1)[\w.-]{20,}
    | r8_\w{37}\b | AIza[\w-]{35}\b | eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{20,}
    | SG\.[\w-]{22}\.[\w-]{43} | dapi[0-9a-f]{32} | \w{14}\.atlasv1\.[\w-]{60,} | \d{8,10}:AA[\w-]{33}
    | hooks\.slack\.com/services/[\w/]{40,} | discord(?:app)?\.com/api/webhooks/\d+/[\w-]{60,}
    )""",
    re.VERBOSE | re.ASCII,
)
# Every token is a run of at least this many characters from this set.
_RUN = b"x" * 24
_RUN_CHARACTERS = (string.ascii_letters + string.digits + "_-./:").encode()
_MARK_RUNS = bytes(ord("x") if byte in _RUN_CHARACTERS else ord(" ") for byte in range(256))

_NAME_WORDS = (b"pass", b"pwd", b"secret", b"token", b"key", b"auth", b"cred", b"psk", b"cookie", b"session")
_NAME_START = re.compile(r"[\w.-]{0,48}\Z")
_NAMED_VALUE = re.compile(
    r"""([\w.-]{0,48}+)                           # the rest of the name
    (?: ["'\]]{0,2}[ \t]*(?:=>|:=|[=:])           # JSON, YAML, INI and most languages
      | ["']?,?\s+["']?value["']?[ ]?[=:]         # a name and a value that are fields of one record
      | </key>\s*<string> | ["']?> | ["'],        # a property list, XML, and PHP's define()
      | (?P<space>[ \t]) )                        # .netrc and many servers' settings
    [ \t]*+(?P<quote>["']?)(?:(?:Bearer|Basic|token)[ ])?(?P<value>[^\s"'<,;]{4,4096}+)(?P<more>[ ]\w)?""",
    re.IGNORECASE | re.VERBOSE,
)
_PASSWORD_NAME = re.compile(r"(?:pass(?:word|wd|phrase)?(?<!bypass)(?<!compass)|pwd|psk|secret)\d?$")
_KEY_NAME = re.compile(
    r"(?:(?:api|access|secret|private|account|auth|app|client|license|master|signing|encryption|shared"
    r"|preshared|admin|service|role|subscription)key(?:data|base)?|token|auth|authorization|credentials?"
    r"|cookie|secretid|session)$"
)
_VAGUE_NAMES = ("token", "auth", "authorization", "credentials", "cookie", "session")
# These keys only identify something.
_IDENTIFIER_NAME = re.compile(
    r"(?:^|partition|primary|foreign|sort|row|object|s3|file|gpg|site|host|project)key$"
)
_PASSPHRASE = re.compile(r"[a-z]{3,}(?:-[a-z]{3,}){3,}")
_PUBLIC_NAME = re.compile(r"publi[cs]|hash|page|next|continu|cache|csrf|sync|cancel|idempot|request|change")
_REFERENCE = re.compile(
    r"[$%{<\[(@!*&#`]\W|(?:os\.environ|process\.env|var|env)[./:]|"
    r"\$[A-Za-z_]+$|[$%]\(|.*(?:\$\{|\{\{|://|\(\)?$|\[)|arn:|%\w+%$"
)
_EXAMPLE = re.compile(
    r"example|sample|change[-_]?(?:me|this|it)|your|xxxx|\*\*\*|\.\.\.|dummy|placeholder|redacted|fake|todo"
    r"|replace|insert|insecure|12345678|abcdefg|0000000|passw(?:or)?d|secret(?!-key-1|_\w{20})|token",
    re.IGNORECASE,
)
_PLAIN_WORDS = re.compile(r"[A-Za-z_.:/=\\-]+\d?|[\^~<>=v]*\d[\w.*+-]{0,3}(?:\.[\w*+-]+)+|[\d.:TZ+-]+")
_URL = re.compile(r"://[^/\s@\"']{3,4096}@[\w.-]*")
_LOCAL_HOST = re.compile(r"@(?:localhost|127\.0\.0\.1|[\w-]*|.*example\.\w+)$")


def find_secrets(text: str, *, source_code: bool = False) -> Iterator[tuple[Evidence, str]]:
    """Each secret in the text. In `source_code`, a value without quotes is an expression and not a secret."""
    # One byte for each character, so that a position in the bytes is a position in the text.
    data = text.encode("ascii", "replace")
    yield from _private_keys(text)
    yield from _tokens(text, data.translate(_MARK_RUNS))
    yield from _in_urls(text, data)
    yield from _named_values(text, data.lower(), source_code)


def holds_secret(text: str, least: Evidence = Evidence.NAMED, *, source_code: bool = False) -> bool:
    return any(evidence >= least for evidence, _ in find_secrets(text, source_code=source_code))


def is_example(value: str) -> bool:
    """Whether the value only shows where a secret goes, or says where to find one."""
    return bool(_REFERENCE.match(value) or _EXAMPLE.search(value)) or len(set(value)) < 4


def _places(data: bytes, word: bytes) -> Iterator[int]:
    at = data.find(word)
    while at >= 0:
        yield at
        at = data.find(word, at + len(word))


def _private_keys(text: str) -> Iterator[tuple[Evidence, str]]:
    if "PRIVATE KEY" in text or "Private-Lines" in text:
        for found in _KEY_BODY.finditer(text):
            lines = re.split(r"(?:\\[nr]|\s)+", found[1] or found[2])
            yield from ((Evidence.CERTAIN, line) for line in lines if is_random(line))
    if "LS0tLS1CRUdJTi" in text:
        for found in _ENCODED_PEM.finditer(text):
            if b"PRIVATE KEY" in base64.b64decode(found[1]):
                yield Evidence.CERTAIN, found[0]
    if '"kty"' in text:
        yield from ((Evidence.CERTAIN, key) for key in _PRIVATE_JWK.findall(text))


def _tokens(text: str, runs: bytes) -> Iterator[tuple[Evidence, str]]:
    start = runs.find(_RUN)
    while start >= 0:
        end = runs.find(b" ", start) % (len(runs) + 1)
        for token in _TOKEN.findall(text, start, end):
            if is_random(token) and not _EXAMPLE.search(token):
                yield Evidence.CERTAIN, token
        start = runs.find(_RUN, end)


def _in_urls(text: str, data: bytes) -> Iterator[tuple[Evidence, str]]:
    if b"@" not in data:
        return
    for url in _URL.findall(text):
        for password in url_passwords(url):
            if not is_example(password):
                plain = is_trivial(password) or (_LOCAL_HOST.search(url) and _PLAIN_WORDS.fullmatch(password))
                yield (Evidence.WEAK if plain else Evidence.NAMED), password


def _named_values(text: str, lowered: bytes, source_code: bool) -> Iterator[tuple[Evidence, str]]:
    for word in _NAME_WORDS:
        for at in _places(lowered, word):
            found = _NAMED_VALUE.match(text, at)
            if not found or found["more"] or (source_code and not found["quote"]):
                continue
            start = _NAME_START.search(text, max(0, at - 48), at)
            spelt = (start[0] if start else "") + found[1]
            # Neither a test's verdict nor a part of an AWS resource name is a setting.
            if (spelt == "PASS" and found[0][4] == ":") or (spelt == "secret" and text[at - 1] == ":"):
                continue
            name = re.sub(r"[_.-]", "", spelt).lower()
            value = found["value"]
            # Prose has words after "password" too, so a space counts only before a generated value.
            if (not found["space"] or is_random(value)) and (evidence := _judge(name, value)):
                yield evidence, value


def _judge(name: str, value: str) -> Evidence | None:
    password, key = _PASSWORD_NAME.search(name), _KEY_NAME.search(name)
    if not (password or key or name.endswith("key")) or _PUBLIC_NAME.search(name):
        return None
    if not value.isascii() or is_path(value) or is_example(value):
        return None
    if not (password or key):
        sure = len(value) >= 20 and not _IDENTIFIER_NAME.search(name)
        return (Evidence.NAMED if sure else Evidence.WEAK) if is_random(value) else None
    chosen = _PASSPHRASE.fullmatch(value) or (len(value) >= 8 and not _PLAIN_WORDS.fullmatch(value))
    if is_random(value) or (password and chosen):
        return Evidence.NAMED
    if name in _VAGUE_NAMES and _PLAIN_WORDS.fullmatch(value):
        return None
    # A translation of the word "password" starts with a capital, and a flag or a number is no secret.
    return None if re.fullmatch(r"[A-Z][a-z]+\W?|true|false|null|none|[\d.^~]+", value) else Evidence.WEAK
