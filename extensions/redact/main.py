"""Replaces well-known kinds of secret in tool results, before the model or the session sees them.

Every pattern starts with a literal, and either matches all that it scans or scans a bounded stretch,
so the time is linear whatever a tool prints.
"""

import re
from typing import Any

from stockade_sdk import Context, Extension, Rewrite, types

# What each kind of token starts with, and the rest of it.
_TOKENS = {
    "AWS key": (("AKIA", "ASIA"), r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    "GitHub token": (("gh",), r"[pousr]_[A-Za-z0-9]{36,}"),
    "GitHub access token": (("github_pat_",), r"\w{50,}"),
    "GitLab token": (("glpat-",), r"[\w-]{20,}"),
    "API key": (("sk-",), r"(?:(?:ant|proj|svcacct|admin|or)-[\w-]{32,}|[A-Za-z0-9]{32,})"),
    "Google API key": (("AIza",), r"[\w-]{35,}"),
    "Google token": (("ya29.", "GOCSPX-"), r"[\w-]{24,}"),
    "Hugging Face token": (("hf_",), r"[A-Za-z0-9]{34,}"),
    "npm token": (("npm_",), r"[A-Za-z0-9]{36,}"),
    "PyPI token": (("pypi-AgE",), r"[\w-]{50,}"),
    "SendGrid key": (("SG.",), r"[\w-]{22}\.[\w-]{43,}"),
    "Slack token": (("xox",), r"[abeprs]-\d[A-Za-z0-9-]{20,}"),
    "Slack webhook": (("hooks.slack.com/services/",), r"[\w/]{30,}"),
    "Stripe key": (("sk_", "rk_"), r"(?:live|test)_[A-Za-z0-9]{20,}"),
    # It starts only where a run of its own characters does, or a failed scan would be repeated.
    "JSON Web Token": (("eyJ",), r"(?<!_eyJ)(?<![\w-]-eyJ)[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*"),
}
# Secrets that are known by what comes before them.
_LABELLED = {
    "password": r"://[^\s:/@]{0,128}+:(?![$%{<*\[])(?P<secret>[^\s/@\"']{1,256}+)@",
    "AWS secret": r"(?i:secret_?access_?key)[\"' :=]{1,8}(?P<secret>[A-Za-z0-9/+]{40,})",
    "Azure key": r"AccountKey=(?P<secret>[A-Za-z0-9/+]{40,}={0,2})",
    "credential": r"(?i:authorization[\"' :=]{1,8}(?:bearer|basic|token) )(?P<secret>[\w.~+/=-]{16,})",
}


def _starting(prefix: str) -> str:
    """The prefix at the start of a word, which may follow an escape such as \\n in JSON."""
    literal = re.escape(prefix)
    return rf"{literal}(?:(?<![A-Za-z0-9]{literal})|(?<=\\[nrt]{literal}))"


_PATTERNS = [
    *(
        (kind, re.compile(f"(?P<secret>{_starting(prefix)}{rest})", re.ASCII))
        for kind, (prefixes, rest) in _TOKENS.items()
        for prefix in prefixes
    ),
    *((kind, re.compile(pattern, re.ASCII)) for kind, pattern in _LABELLED.items()),
]
# Before Python 3.11.5, a possessive repeat of a group keeps part of a round that failed; (?>…) does not.
_PRIVATE_KEY = re.compile(
    r"(-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----)((?>(?:[^-]++|-(?!----))*))(-----END )?"
)
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{40,}={0,2}")


def _without_key(match: re.Match[str]) -> str:
    header, body, end = match.groups()
    if end and _KEY_LINE.search(body):
        return f"{header}\n[redacted private key]\n{end}"
    # A key that was cut short, or code that only mentions the header.
    return header + _KEY_LINE.sub("[redacted private key]", body) + (end or "")


def redact(text: str) -> str:
    text = _PRIVATE_KEY.sub(_without_key, text)
    for kind, pattern in _PATTERNS:
        pieces, at = [], 0
        for match in pattern.finditer(text):
            pieces += [text[at : match.start("secret")], f"[redacted {kind}]"]
            at = match.end("secret")
        text = "".join([*pieces, text[at:]])
    return text


def redact_data(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {redact(name): redact_data(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [redact_data(item, key) for item in value]
    if not isinstance(value, str):
        return value
    # The key may be the label that gives the secret away.
    label = "".join(re.findall(r"[A-Za-z_]+$", key[-24:])) + ": "
    return redact(label + value).removeprefix(label)


ext = Extension()


@ext.on("tool_result")
async def on_result(event: types.ToolResultEvent, ctx: Context) -> Rewrite | None:
    content = tuple(
        types.Content(text=redact(block.text)) if block.text else block for block in event.content
    )
    details = redact_data(event.details)
    if content == event.content and details == event.details:
        return None
    return Rewrite(content=content) if details == event.details else Rewrite(content=content, details=details)
