import pytest

from stockade.models import retry


@pytest.fixture(params=["openai", "responses", "anthropic", "gemini", "ollama", "litellm"])
def wire(request):
    """Runs a test once for each client."""
    return request.param


@pytest.fixture(autouse=True)
def short_back_off(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_DELAY", 0.001)
