"""Unchanged programs, given nothing but the environment that a launch gets."""

import base64
import io
import shutil
import subprocess
import sys
import zipfile

import pytest

from support.proxy import KEY, proxied

URLLIB = """
import os, sys, urllib.request as web
request = web.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["KEY"]})
print(web.urlopen(request).read().decode())
"""
HTTPX = """
import httpx, os, sys
print(httpx.get(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["KEY"]}).text)
"""
CLIENTS = {
    "curl": ("sh", "-c", 'curl -sSf --compressed -H "Authorization: Bearer $KEY" "$0"'),
    "urllib": (sys.executable, "-c", URLLIB),
    "httpx": (sys.executable, "-c", HTTPX),
}


@pytest.fixture(autouse=True)
def programs():
    for name in ("curl", "git"):
        if not shutil.which(name):
            pytest.skip(f"{name} is not installed")


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_calls_the_api_without_holding_the_key(bound, api, tmp_path, client):
    done = bound.run(*CLIENTS[client], api.url, cwd=tmp_path)
    assert f"Bearer {bound.placeholder}" in done.stdout, done.stderr
    assert api.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_curl_uploads_with_expect_and_speaks_http_1_0(bound, api, plain, tmp_path):
    done = bound.run("curl", "-sSv", "-H", "Expect: 100-continue", "-d", "a=1", api.url, cwd=tmp_path)
    assert ("100 Continue" in done.stderr, api.requests[0].body) == (True, b"a=1")
    for server in (api, plain):
        done = bound.run("curl", "-sS", "--http1.0", server.url, cwd=tmp_path)
        assert (done.returncode, done.stdout[:5]) == (0, "GET /"), done.stderr


@pytest.mark.parametrize("kind", ["net:", "secret:KEY@"])
def test_git_clones(api, certificates, tmp_path, kind):
    identity = ("-c", "user.name=t", "-c", "user.email=t@example.com")
    for command in (("init", "-q"), (*identity, "commit", "-qm", "first", "--allow-empty")):
        subprocess.run(["git", *command], cwd=tmp_path, check=True)

    def upload_pack(exchange):
        if kind != "net:" and "Authorization" not in exchange.headers:
            return exchange.reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        listing = exchange.command == "GET"
        argv = ["git", "upload-pack", "--stateless-rpc", *["--advertise-refs"] * listing, tmp_path]
        output = subprocess.run(argv, input=exchange.received.body, capture_output=True, check=True).stdout
        media = f"application/x-git-upload-pack-{'advertisement' if listing else 'result'}"
        exchange.reply(
            b"001e# service=git-upload-pack\n0000" * listing + output, headers={"Content-Type": media}
        )

    api.routes |= {"/r/info/refs": upload_pack, "/r/git-upload-pack": upload_pack}
    with proxied(kind + api.authority, trust=certificates) as proxy:
        script = f'git clone -q "https://me:$KEY@{api.authority}/r" copy && git -C copy log --format=%s'
        done = proxy.run("sh", "-c", script, cwd=tmp_path)
    assert done.stdout == "first\n", done.stderr


def test_pip_downloads_from_an_index_that_wants_the_key(bound, api, tmp_path):
    pytest.importorskip("pip", reason="pip is not installed")
    name, wheel = "tiny-1.0-py3-none-any.whl", io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    page = f'<a href="/{name}">{name}</a>'
    api.routes["/simple/tiny/"] = lambda exchange: exchange.reply(page, headers={"Content-Type": "text/html"})
    api.routes[f"/{name}"] = lambda exchange: exchange.reply(wheel.getvalue())
    index = f"https://me:{bound.placeholder}@{api.authority}/simple"
    pip = ("env", "PIP_CONFIG_FILE=/dev/null", sys.executable, "-m", "pip", "--disable-pip-version-check")
    done = bound.run(*pip, "download", "--index-url", index, "tiny", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / name).read_bytes() == wheel.getvalue()
    assert KEY.encode() in base64.b64decode(api.requests[0].headers["Authorization"][6:])
