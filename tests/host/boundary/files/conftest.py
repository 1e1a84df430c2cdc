import pytest

from support.tools import scratch_project


@pytest.fixture
def root(tmp_path, monkeypatch):
    return scratch_project(tmp_path, monkeypatch)
