import pytest

from support.databases import postgres, redis  # noqa: F401
from support.https_server import Certificates, WebServer
from support.policy import policy  # noqa: F401
from support.proxy import proxied


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def api(certificates):
    with WebServer(certificates) as server:
        yield server


@pytest.fixture
def plain():
    with WebServer() as server:
        yield server


@pytest.fixture
def bound(api, plain, certificates):
    """A proxy with the secret KEY bound to `api`, which may also reach `plain`."""
    with proxied(f"secret:KEY@{api.authority}", f"net:{plain.authority}", trust=certificates) as proxy:
        yield proxy


@pytest.fixture
def other():
    with WebServer() as server:
        yield server
