import importlib.util
import re
from pathlib import Path

import pytest

from stockade.base.errors import Refused
from stockade.boundary.secrets import Secrets, is_provider_key
from stockade.config.paths import Paths
from stockade.policy.capabilities import Grants

KEY = "sk-decoy-4f9Qz81LmTx7Vb2N"
OTHER = "decoy-weather-71Hq0PzW"
# litellm also reads keys for search engines, vector stores and sandboxes, which extensions may be given.
NOT_MODELS = """
AGENTCORE APISERPENT BING BRAVE CRW DATAFORSEO E2B EXA FIRECRAWL GOOGLE_PSE LINKUP MILVUS MONGODB NIMBLE
PARALLEL PG_VECTOR SEARCHAPI SEARXNG SELTZ SERPER TAVILY TINYFISH WEBIQ YOUCOM
"""
NOT_VARIABLES = {"KEYPAIR_JWT", "PROGRAMMATIC_ACCESS_TOKEN", "LITELLM_HARNESS_TOKEN", "API_KEY"}


@pytest.fixture
def secrets():
    environ = {"OPENAI_API_KEY": KEY, "COPY": KEY, "HEADER": f"Bearer {KEY}", "WEATHER": OTHER, "SAME": OTHER}
    return Secrets(Paths.locate(), environ | {"OPENAI_API_BASE": "http://127.0.0.1:8001/v1", "TZ": "UTC"})


@pytest.mark.parametrize(
    "grants",
    [
        "env:OPENAI_API_KEY",
        "env:ANTHROPIC_API_KEY",
        "env:COPY",
        "env:HEADER",
        "env:https_proxy",
        "env:STOCKADE_SOCKET",
        "env:WEATHER secret:WEATHER@api.test",
        "env:SAME secret:WEATHER@api.test",
        "secret:OPENAI_API_KEY@other.test",
        "secret:OPENAI_API_KEY@api.anthropic.com",
        "secret:OPENAI_API_KEY@api.openai.com.other.test",
        "secret:OPENAI_API_KEY@127.0.0.1",
        "secret:OPENAI_API_KEY@127.0.0.1:8002",
        "secret:COPY@other.test",
        "secret:HTTPS_PROXY@other.test",
    ],
)
def test_a_grant_that_would_hand_over_a_key_is_refused(secrets, grants):
    with pytest.raises(Refused, match=grants.split()[0]) as refusal:
        secrets.check_grants(Grants(grants.split()))
    assert "decoy" not in str(refusal.value)


def test_a_providers_key_may_be_bound_to_its_own_hosts_and_other_variables_given(secrets):
    own = ["secret:OPENAI_API_KEY@api.openai.com", "secret:COPY@127.0.0.1:8001"]
    secrets.check_grants(Grants([*own, "env:WEATHER", "env:TZ"]))
    assert secrets.environment(["WEATHER", "TZ", "UNSET"]) == {"WEATHER": OTHER, "TZ": "UTC"}


def test_a_secret_bound_for_one_extension_is_refused_to_another(secrets):
    secrets.check_grants(Grants(["secret:WEATHER@api.test"]))
    with pytest.raises(Refused, match="bound secret"):
        secrets.environment(["WEATHER"])


def test_a_value_that_a_sandbox_already_holds_cannot_be_bound(secrets):
    secrets.environment(["SAME"])
    with pytest.raises(Refused, match="already given its value, as SAME"):
        secrets.check_grants(Grants(["secret:WEATHER@api.test"]))


def test_stored_secrets_count_by_name_and_by_value(secrets):
    secrets.set("KEPT", OTHER)
    for name in ("KEPT", "SAME"):
        with pytest.raises(Refused, match="stored secret"):
            secrets.environment([name])
    secrets.set("GROQ_API_KEY", OTHER)
    with pytest.raises(Refused, match=r"only to api\.groq\.com"):
        secrets.bind("KEPT", "other.test", None)


def test_a_secret_cannot_be_bound_to_a_wildcard(secrets):
    with pytest.raises(Refused, match="wildcard"):
        secrets.bind("WEATHER", "*.test", None)


def test_a_stand_in_key_does_not_taint_variables_that_share_its_value():
    secrets = Secrets(Paths.locate(), {"OPENAI_API_KEY": "test", "MODE": "test"})
    assert secrets.environment(["MODE"]) == {"MODE": "test"}


def test_every_key_that_the_installed_litellm_reads_for_a_model_is_known():
    root = Path(importlib.util.find_spec("litellm").origin).parent
    files = [*(root / "llms").rglob("*.py"), root / "llms/openai_like/providers.json", root / "main.py"]
    files += [root / "utils.py", root / "litellm_core_utils/get_llm_provider_logic.py"]
    pattern = re.compile(rb'"([A-Z][A-Z0-9_]*_(?:APIKEY|KEY|TOKEN|SECRET|PASSWORD|JWT|CREDENTIALS))"')
    names = {name.decode() for file in files for name in pattern.findall(file.read_bytes())} - NOT_VARIABLES
    assert {"OPENAI_API_KEY", "ANTHROPIC_API_KEY"} < names
    others = tuple(f"{stem}_" for stem in NOT_MODELS.split())
    assert sorted(name for name in names if not is_provider_key(name) and not name.startswith(others)) == []
