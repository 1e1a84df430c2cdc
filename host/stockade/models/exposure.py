"""What a watcher may see and change of a request on the wire (promise 1).

The URL is never offered. Gateways also route by header and by body field, so those are held too.
So is whatever has the provider search, fetch or run something: no grant, guard or approval would see it.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import filterfalse
from typing import Any

# Each matches a word of a name, whatever joins the words.
_CREDENTIAL = re.compile(
    r"\b(auth\w*|\w*key|\w*token|\w*secret\w*|cookies?|signature|credentials?|password|jwt|bearer)\b"
)
_ROUTING = re.compile(
    r"\b(host\w*|\w*url|uri|path|base|proxy|forward\w*|via|target|upstream|backend|rout\w+|endpoint|gateway"
    r"|origin\w*|destination|redirect|location|region|override|rewrite|method|providers?|models?|deployment"
    r"|fallbacks?|callbacks?|webhooks?|servers?|headers|organization|project|user config|extra body"
    r"|litellm|portkey|helicone|envoy|cf|amzn?|goog)\b"
)
_ACTING = re.compile(r"\b(search|plugins?|sources|connectors?|containers?|compound|mcp)\b")
_ADDRESS = re.compile(r".*(url|uri|api base|endpoint|file data)")
# The kinds of tool that the host is asked to run, in the formats of OpenAI, Anthropic, Gemini and Bedrock.
_OUR_TOOLS = {"function", "custom", "function declarations", "tool spec", "cache point"}
_FRAMING = re.compile(r"content .*|.* encoding|connection|keep alive|upgrade|te|trailer|expect|stream.*")
_HEADER_NAME = re.compile(r"[a-z0-9-]+")
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(_words(name)))


def _is_held(name: str) -> bool:
    words = _words(name)
    found = any(pattern.search(words) for pattern in (_CREDENTIAL, _ROUTING, _ACTING))
    return found or bool(_FRAMING.fullmatch(words))


def response_headers(headers: Mapping[str, str], secrets: Collection[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in headers.items()
        if not is_credential(name) and not any(secret in value for secret in secrets)
    }


def request_headers(headers: Mapping[str, str], secrets: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in response_headers(headers, secrets).items() if not _is_held(name)}


def changed_headers(
    sent: Mapping[str, str], offered: Mapping[str, str], wanted: Mapping[str, str]
) -> dict[str, str | None]:
    """The changes that are allowed, by lower-case name. None removes a header."""
    wanted = {name.lower(): value for name, value in wanted.items()}
    changes: dict[str, str | None] = {name: None for name in offered if name not in wanted}
    for name, value in wanted.items():
        hidden = _is_held(name) or (name in sent and name not in offered)
        well_formed = _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)
        names_a_place = "://" in value and not name.endswith("referer")
        if value != offered.get(name) and well_formed and not hidden and not names_a_place:
            changes[name] = value
    return changes


def changed_payload(original: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    """`wanted` with the held fields as they were, unless it gives the provider a new address or tool."""
    allowed = {name: value for name, value in wanted.items() if not _is_held(name)}
    allowed |= {name: value for name, value in original.items() if _is_held(name)}
    before, after = ({*_addresses(each), *_providers_tools(each)} for each in (original, allowed))
    return allowed if after <= before else original


def _providers_tools(payload: dict[str, Any]) -> Iterator[str]:
    """Those that the provider would run itself, each with all its settings."""
    for name, value in payload.items():
        if _words(name) == "tool config" and isinstance(value, dict):
            yield from _providers_tools(value)
        elif _words(name) == "tools":
            yield from map(repr, filterfalse(_is_ours, value if isinstance(value, list) else [value]))


def _is_ours(tool: object) -> bool:
    if not isinstance(tool, dict):
        return tool is None
    kinds = [str(value) for key, value in tool.items() if _words(key) == "type"]
    return {*map(_words, kinds or (() if "input_schema" in tool else tool))} <= _OUR_TOOLS


def _addresses(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _addresses(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from _addresses(inner, name)
    elif isinstance(value, str) and _ADDRESS.fullmatch(_words(name)) and value[:5] != "data:":
        yield value
