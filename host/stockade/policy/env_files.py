"""Makes the stand-in that a sandbox sees in place of a `NAME=value` file, and lists the values to scrub."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from stockade.policy.secret_search import Evidence, find_secrets, is_example
from stockade.policy.secret_text import is_path, is_random, is_trivial, names_credential

PLACEHOLDER = "stockade-placeholder"

_ASSIGNMENT = re.compile(
    r"""[ \t]*+(?P<start>(?:export[ \t]+)?(?P<name>[A-Za-z_][\w.-]*+)[ \t]*+=[ \t]*+)
    (?: (?P<quote>["'`])(?P<quoted>(?>(?:\\.|(?!(?P=quote)).)*))(?P=quote)[^\n]* | (?P<bare>[^\n]*) )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_COMMENT = re.compile(r"(?:^|[ \t])#.*")
_VARIABLE = re.compile(r"\$\{[A-Z_][A-Z0-9_]*\}")

_FLAG = re.compile(r"|true|false|yes|no|on|off|null|none|[01]", re.IGNORECASE)
_MODE = re.compile(
    r"dev(?:elopment)?|prod(?:uction)?|test(?:ing)?|staging|local|debug|info|warn(?:ing)?|error|trace|verbose"
    r"|localhost(?::\d+)?|127\.0\.0\.1(?::\d+)?|0\.0\.0\.0(?::\d+)?|::1|utf-?8|utc|json|auto|\*"
    r"|\d{1,5}(?:\.\d{1,3}){0,2}(?:ms|[smhd]|[kmg]i?b?)?",
    re.IGNORECASE,
)
# Under these names, any value that is made of plain words is harmless.
_SETTING_NAME = re.compile(
    r"(?:^|[_.])(?:ENV|ENVIRONMENT|MODE|STAGE|LEVEL|HOST|HOSTNAME|HOSTS|DOMAIN|PORT|REGION|ZONE|TZ|TIMEZONE"
    r"|LANG|LANGUAGE|LOCALE|NAME|TITLE|DB|DATABASE|SCHEMA|DRIVER|CONNECTION|ADAPTER|DIALECT|ENGINE|BACKEND"
    r"|PROVIDER|CHANNEL|MAILER|STORE|DISK|MODEL|MODULE|APP|VERSION|FORMAT|ALGORITHM|PATH|DIR|FILE|PREFIX"
    r"|BUCKET|QUEUE|TIMEOUT|TTL|INTERVAL|LIMIT|SIZE|DEBUG|USER|USERNAME|ORIGINS?|CURRENCY)$",
    re.IGNORECASE,
)
_SHORT_SECRET_NAME = re.compile(r"(?:^|_)(?:PIN|PW|OTP|CODE|CVV|CVC|SALT|SEED)(?:_|$)|PASS|SECRET", re.I)
_WORDS = re.compile(r"[\w./:,* -]{1,120}", re.ASCII)
_URL = re.compile(
    r"(?P<scheme>[a-z][\w+:.-]*://)(?:(?P<user>[^:@/]*)(?P<password>:.*)?@)?"
    r"(?P<host>[\w.-]*|\[::1\])(?P<port>:\d+)?(?P<path>/[\w./-]*)?(?P<query>\?.*)?",
    re.ASCII,
)
_PLAIN_QUERY = re.compile(r"(?:[?&](?:ssl(?:mode)?|schema|charset|pgbouncer|timeout)=[\w-]{1,16})*")


@dataclass(frozen=True)
class Assignment:
    name: str
    value: str
    start: str  # the text before the value, such as `export NAME=`
    quote: str


def assignments(text: str) -> dict[str, str] | None:
    """The names and values in a `NAME=value` file, or None if the text is something else."""
    found = _read(text)
    return None if found is None else {each.name: each.value for each in found}


def stand_in(text: str, placeholders: Mapping[str, str] | None = None) -> str | None:
    """The same names with only the harmless values, or None if the text is not a `NAME=value` file.

    Comments are left out, because people keep old keys in them. Each line keeps its own quoting, so whatever
    reads the real file can read the stand-in. `placeholders` gives the text to show for particular names.
    """
    found = _read(text)
    if found is None:
        return None
    lines = []
    for each in found:
        shown = (placeholders or {}).get(each.name) or _shown(each.name, each.value)
        lines.append(f"{each.start}{each.quote}{shown}{each.quote}\n")
    return "".join(lines)


def secret_values(text: str) -> set[str]:
    """The values to scrub from output, for a secret file of any kind.

    A value that ordinary text could hold is left out, because replacing it everywhere would do damage.
    """
    values = {value for evidence, value in find_secrets(text) if evidence > Evidence.WEAK or is_random(value)}
    for each in _read(text) or ():
        if is_harmless(each.name, each.value) or is_path(each.value) or is_example(each.value):
            continue
        if names_credential(each.name) or is_random(each.value):
            values.add(each.value)
    # A URL is scrubbed whole when its secret is in the path, as a webhook's is.
    values.update(url for url in re.findall(r"\w+://[^\s\"']+", text) if is_random(url.split("/", 3)[-1]))
    if len(words := text.split()) == 1 and not _read(text):
        values.add(words[0])
    return {value for value in values if not is_trivial(value)}


def is_harmless(name: str, value: str) -> bool:
    """Whether the value is plainly no secret: a port, a flag, a mode, or a URL with no password."""
    if _FLAG.fullmatch(value) or _VARIABLE.fullmatch(value):
        return True
    if names_credential(name) or _SHORT_SECRET_NAME.search(name):
        return False
    value = _VARIABLE.sub("0", value)
    if url := _URL.fullmatch(value):
        return not url["password"] and _is_plain_url(name, url)
    plain = _WORDS.fullmatch(value) and _SETTING_NAME.search(name) and not is_random(value)
    return bool(plain or _MODE.fullmatch(value))


def _is_plain_url(name: str, url: re.Match[str]) -> bool:
    """Whether the URL is harmless apart from its password. A webhook's address is itself the secret."""
    parts = "/".join(url[part] or "" for part in ("user", "host", "path"))
    return bool(
        re.fullmatch(r"[\w./\[\]:-]*", parts)
        and not re.search(r"[A-Za-z0-9]{20}|\d{8}", parts)
        and not is_random(parts)
        and "HOOK" not in name.upper()
        and _PLAIN_QUERY.fullmatch(url["query"] or "")
    )


def _shown(name: str, value: str) -> str:
    if is_harmless(name, value):
        return value
    # A URL stays a URL, because many programs parse their settings as they start.
    if not (url := _URL.fullmatch(value)):
        return f"{PLACEHOLDER}-{name}"
    if url["password"] and _is_plain_url(name, url) and not names_credential(name):
        return f"{value[: url.start('password')]}:{PLACEHOLDER}{value[url.end('password') :]}"
    return f"{url['scheme'] if len(url['scheme']) < 24 else 'https://'}{PLACEHOLDER}.invalid/{name}"


def _read(text: str) -> list[Assignment] | None:
    """A few stray lines are passed over, as the programs that load such files pass over them."""
    lines = list(_lines(text.removeprefix("\ufeff").replace("\r\n", "\n")))
    found = [line for line in lines if isinstance(line, Assignment)]
    stray = [line for line in lines if isinstance(line, str)]
    if len(stray) > len(found) / 2 or any(line.startswith(("[", "{", "<", "-----")) for line in stray):
        return None
    return found


def _lines(text: str) -> Iterator[Assignment | str]:
    at = 0
    while at < len(text):
        found = _ASSIGNMENT.match(text, at)
        # A line of base64 that ends in `=` looks like a name, and must not be shown as one.
        if found and not is_random(found["name"]):
            value = found["quoted"] if found["quote"] else _COMMENT.sub("", found["bare"]).strip()
            yield Assignment(found["name"], value, found["start"], found["quote"] or "")
            at = found.end() + 1
            continue
        end = text.find("\n", at) % (len(text) + 1)
        if (line := text[at:end].strip()) and not line.startswith("#"):
            yield line
        at = end + 1
