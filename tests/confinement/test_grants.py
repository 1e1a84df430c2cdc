"""Network, secret and environment grants, as unchanged programs meet them inside a sandbox."""

import base64
import io
import os
import shutil
import zipfile
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import anyio
import docker
import pytest

from support.host import call_tool
from support.https_server import Certificates, WebServer

SECRET = "decoy-bound-91c4e7a05b2d"
SHELL = """
import subprocess, sys

@ext.tool
def shell(command: str) -> str:
    "Runs a command."
    env = os.environ | {"PYTHON": sys.executable}
    return subprocess.run(["sh", "-c", command], env=env, text=True, stdout=-1, stderr=-2).stdout or "-"
"""
HEADERS = "headers={{'Authorization': os.environ['KEY']}}"
CLIENTS = {
    "curl": 'curl -sS -H "Authorization: $KEY" {url}/curl',
    "git": 'git -c "http.extraHeader=Authorization: $KEY" ls-remote {url}/git',
    "urllib": '$PYTHON -Sc "import os, urllib.request as web; '
    f"print(web.urlopen(web.Request('{{url}}/urllib', {HEADERS})).read())\"",
    "httpx": f"$PYTHON -Sc \"import os, httpx; print(httpx.get('{{url}}/httpx', {HEADERS}).text)\"",
    "pip": "$PYTHON -m pip --disable-pip-version-check download -d $TMPDIR "
    "-i https://me:$KEY@{authority}/pip tiny",
}
WHEEL = "tiny-1.0-py3-none-any.whl"


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """httpx and pip, apart from the rest of this installation."""
    folder = tmp_path_factory.mktemp("libraries")
    for name in ("pip", "httpx", "httpcore", "h11", "idna", "certifi"):
        spec = find_spec(name) or pytest.skip(f"{name} is not installed")
        shutil.copytree(Path(spec.origin).parent, folder / name)
    folder.chmod(0o755)
    return folder


@pytest.fixture
def api(tmp_path, monkeypatch):
    certificates, wheel = Certificates(tmp_path), io.BytesIO()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.ca))
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    routes = {
        "/git/info/refs": lambda exchange: exchange.reply(f"{'a' * 40}\trefs/heads/main\n"),
        "/git/HEAD": lambda exchange: exchange.reply("ref: refs/heads/main\n"),
        "/pip/tiny/": lambda exchange: exchange.reply(
            f'<a href="/pip/{WHEEL}">{WHEEL}</a>', headers={"Content-Type": "text/html"}
        ),
        f"/pip/{WHEEL}": lambda exchange: exchange.reply(wheel.getvalue()),
    }
    with WebServer(certificates, routes) as server:
        yield server


@pytest.fixture
def plain():
    with WebServer() as server:
        yield server


@pytest.fixture
def other():
    with WebServer() as server:
        yield server


def credential(request):
    header = request.headers["Authorization"]
    return base64.b64decode(header[6:]).decode().removeprefix("me:") if header.startswith("Basic") else header


@pytest.mark.parametrize("setup", ["bwrap", "landlock", "docker", "docker-apart", "kubernetes"])
async def test_an_extension_uses_a_key_that_it_never_holds_and_reaches_only_what_was_granted(
    setup, runner, bench, libraries, api, plain, other, monkeypatch
):
    for name, value in {"KEY": SECRET, "GIVEN": "given-value", "WITHHELD": "withheld-value"}.items():
        monkeypatch.setenv(name, value)
    grants, clients = [f"secret:KEY@{api.authority}", f"net:{plain.authority}", "env:GIVEN"], dict(CLIENTS)
    if setup in ("docker-apart", "kubernetes"):
        del clients["httpx"], clients["pip"]
    else:
        grants.append(f"fs:read:{libraries}")
    async with bench.host(bench.extension("web", SHELL, *grants), runner=runner, allow=["shell"]) as host:

        async def shell(command):
            # Reversed, or the host's own scrubbing of results would hide a leak.
            reverse = '$PYTHON -Sc "import sys; print(sys.stdin.read()[::-1])"'
            script = f"export PYTHONPATH={libraries}; ({command}) 2>&1 | {reverse}"
            return (await call_tool(host, "shell", command=script)).text[::-1]

        output = await shell("; ".join(clients.values()).format(url=api.url, authority=api.authority))
        assert {each.path.split("/")[1]: credential(each) for each in api.requests} == dict.fromkeys(
            clients, SECRET
        ), output
        assert "refs/heads/main" in output
        assert "GET /curl" in output, "the reply echoes the request"
        assert ("Successfully downloaded tiny" in output) == ("pip" in clients), output
        output += await shell(
            f'env; curl -sS -H "Authorization: $KEY" {plain.url}/granted; curl -sS {other.url};'
            f"""curl -sS --noproxy '*' -H "Authorization: $KEY" {plain.url}/direct {other.url}"""
        )
    assert SECRET not in output
    assert {each.path: SECRET in each.text for each in plain.requests} == {
        "/granted": False,
        "/direct": False,
    }
    assert (f"lacks the capability net:{other.authority}" in output, other.connections) == (True, 0)
    assert ("GIVEN=given-value" in output, "withheld-value" in output) == (True, False)
    assert other.authority in (bench.home / "audit.jsonl").read_text()


async def test_bash_reaches_only_the_listed_hosts(runner, bench, decoys, plain, other):
    bench.settings(f'[sandbox]\nhosts = ["{plain.authority}"]')
    options = {"allow": ["bash"], "accept_unprotected_workspace": runner == "landlock"}
    command = f"curl -sS --noproxy '' {plain.url}/listed {other.url}; "
    command += f"curl -sS --noproxy '*' {plain.url}/direct {other.url}"
    async with bench.host(runner=runner, **options) as host:
        output = (await call_tool(host, "bash", command=command)).text
    assert [request.path for request in plain.requests] == ["/listed", "/direct"], output
    assert (other.authority in output, other.connections) == (True, 0)


@pytest.mark.parametrize("setup", ["docker-apart"])
async def test_parallel_calls_share_one_labelled_container(runner, bench):
    code = """
    everyone = asyncio.Barrier(8)

    @ext.tool
    async def meet() -> str:
        "Returns once all the calls are in flight."
        await everyone.wait()
        return os.uname().nodename
    """
    name, places = f"crowd{os.getpid()}", []

    async def meet():
        places.append((await call_tool(host, "meet")).text)

    with closing(docker.from_env().api) as engine:
        labelled = {"all": True, "filters": {"label": f"stockade.name={name}"}}
        async with bench.host(bench.extension(name, code), runner=runner) as host:
            async with anyio.create_task_group() as tasks:
                for _ in range(8):
                    tasks.start_soon(meet)
            (container,) = engine.containers(**labelled)
        assert places == [container["Id"][:12]] * 8
        assert engine.containers(**labelled) == []


@pytest.mark.parametrize("setup", ["docker"])
async def test_the_first_command_says_that_its_image_is_being_pulled(runner, bench, decoys):
    """The registry is a closed port of the engine's own empty network."""
    bench.settings('[sandbox]\nimage = "127.0.0.1:1/absent"')
    async with bench.host(runner=runner, allow=["bash"]) as host:
        called = await call_tool(host, "bash", command="true")
    assert "Pulling the image 127.0.0.1:1/absent" in bench.notices
    assert "Cannot pull the image" in called.text
