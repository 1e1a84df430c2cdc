import pytest

from stockade.models import retry
from support.model_server import WIRES


@pytest.fixture(params=list(WIRES))
def wire(request):
    return request.param


@pytest.fixture(autouse=True)
def short_back_off(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_DELAY", 0.001)
