"""What an extension may see of the settings, and what it may ever change (promises 1 and 2)."""

import re
from typing import Any

from stockade.base.errors import Refused, UsageError
from stockade.base.settings import Settings
from stockade.base.text import did_you_mean, one_line

REDACTED = "[redacted]"

# An allow-list, so that a new setting is safe until someone decides otherwise. Not here: `model`, which
# chooses who gets the conversation and a key; `limits`, which confine; and `config`, which holds the rules
# of guards and the addresses that other extensions send their secrets to.
WRITABLE = ("thinking", "memory.enabled")

_SECRET_KEY = re.compile(
    r"secret|passw|passphrase|credential|cookie|authoriz|bearer|webhook|headers"
    r"|(key|keys|token|(?<![a-z])(auth|pass|pwd|pat|dsn|env))(?![a-z])"
)
_USER_INFO = re.compile(r"(?<=://)[^\s/]*@|^[^\s/:@]+:[^\s/]*@")
_PARAMETER = re.compile(r"(?<=[?&;])([\w.-]+)=[^&;#\s]*")


def readable(settings: Settings, key: str) -> Any:
    """Gives the JSON value under a dotted key, or all settings for `*`, with secrets redacted."""
    value = redact(settings.model_dump(mode="json"))
    if proxy := settings.network.proxy:
        # People leave characters such as / unescaped in a proxy's password.
        value["network"]["proxy"] = re.sub(r"(?s)^(\w+://)?.*@", rf"\1{REDACTED}@", proxy)
    for part in () if key == "*" else key.split("."):
        if value == REDACTED:
            break
        if not isinstance(value, dict) or part not in value:
            nearest = did_you_mean(part[:80], value if isinstance(value, dict) else ())
            raise UsageError(f"There is no setting {one_line(key)}.{nearest}")
        value = value[part]
    return value


def check_writable(key: str) -> None:
    """Raises Refused for a key that no extension may change, whatever it was granted."""
    if key not in WRITABLE:
        raise Refused(
            f"No extension may change the setting {one_line(key)}, whatever it was granted: only "
            f"{', '.join(WRITABLE)} can be changed without bearing on security. Edit settings.toml yourself."
        )


def _is_secret(key: str) -> bool:
    return bool(_SECRET_KEY.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()))


def redact(value: Any) -> Any:
    """A copy of a JSON value without what looks like a secret."""
    if isinstance(value, dict):
        return {key: _redact_entry(key, inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [redact(inner) for inner in value]
    if isinstance(value, str):
        value = _USER_INFO.sub(f"{REDACTED}@", value)
        return _PARAMETER.sub(
            lambda found: f"{found[1]}={REDACTED}" if _is_secret(found[1]) else found[0], value
        )
    return value


def _redact_entry(key: str, value: Any) -> Any:
    return REDACTED if value and _is_secret(key) else redact(value)
