import json

import pytest

from stockade.base.errors import Refused, UsageError
from stockade.base.settings import Settings
from stockade.config.load import save_setting
from stockade.config.paths import Paths
from stockade.policy.settings_access import check_writable, readable

SETTINGS = Settings(
    model="openai/small",
    network={"proxy": "http://me:de/coy@proxy.example:3128"},
    config={
        "weather": {
            "apiKey": "decoy",
            "GITHUB_TOKEN": "decoy",
            "auth": {"user": "decoy"},
            "urls": ["https://me:decoy@a.example/x", "https://a.example/?city=Oslo&access_token=decoy"],
            "max_tokens": 5,
            "author": "Me",
        }
    },
)


@pytest.mark.parametrize("key", ["*", "network", "network.proxy", "config", "config.weather.auth.user"])
def test_no_key_reveals_a_secret(key):
    shown = json.dumps(readable(SETTINGS, key))
    assert "coy" not in shown
    assert "[redacted]" in shown


def test_everything_else_reads_as_it_is():
    assert readable(SETTINGS, "model") == "openai/small"
    assert readable(SETTINGS, "limits.processes") == 256
    weather = readable(SETTINGS, "config.weather")
    assert (weather["max_tokens"], weather["author"]) == (5, "Me")
    assert "city=Oslo" in weather["urls"][1]


def test_an_unknown_key_gets_the_nearest_name():
    with pytest.raises(UsageError, match="Did you mean hook_seconds"):
        readable(SETTINGS, "limits.hook_second")


@pytest.mark.parametrize(
    "key",
    [
        *sorted(Settings.model_fields.keys() - {"thinking"}),
        "approval.autonomy",
        "config.guard.rules",
        "*",
        "",
    ],
)
def test_whatever_bears_on_security_is_unwritable(key):
    with pytest.raises(Refused):
        check_writable(key)


def test_a_writable_key_takes_only_a_valid_value():
    check_writable("thinking")
    with pytest.raises(UsageError, match="thinking must be"):
        save_setting(Paths.locate(), "thinking", "hard")
