import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["support.host", "support.go", "support.cluster"]

# A shell starts a background job with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# As in the command itself. With the default, a seventh of a worker's time goes to the garbage collector.
gc.set_threshold(50_000)


def pytest_collection_modifyitems(items):
    """Starts the tests that need a longer timeout first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))


def pytest_sessionfinish():
    gc.freeze()  # Otherwise pytest walks every object several times as it exits.


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session", autouse=True)
def no_real_credentials(tmp_path_factory):
    """No test sees the keys, keyring or cache of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL", "_TOKEN")) or name.startswith(
                "STOCKADE_"
            ):
                patch.delenv(name)
        patch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A fresh STOCKADE_HOME."""
    folder = tmp_path_factory.mktemp("stockade-home")
    monkeypatch.setenv("STOCKADE_HOME", str(folder))
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skip fails in CI: {report.longrepr}"
    return report
