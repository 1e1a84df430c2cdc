"""The proxy as a confined program meets it, on each runner."""

import shutil
from dataclasses import replace

import pytest

from stockade_runner import Image, load
from support.docker import IMAGE, engine
from support.proxy import KEY, Proxied, egress_for
from support.runners import PYTHON, PYTHON_RUNTIME, run, shell, working

URLLIB = (
    "import os, urllib.request as web; "
    "request = web.Request(os.environ['API'] + '/urllib', headers={'X-Api-Key': os.environ['KEY']}); "
    "print(web.urlopen(request).read().decode())"
)
SCRIPT = """
curl -sS -H "Authorization: Bearer $KEY" "$API/curl"
"$PYTHON" -I -S -c "$URLLIB"
GIT_CONFIG_NOSYSTEM=1 git ls-remote "$API/git"
curl -sS "$PLAIN/granted"
curl -sS "$OTHER/refused"
curl -sS --noproxy '*' --max-time 30 "$PLAIN/direct"
curl -sS --noproxy '*' --max-time 30 "$OTHER/direct" || echo no way round
env; cat "$SSL_CERT_FILE"
"""


@pytest.fixture(params=["bwrap", "landlock", "docker"])
async def runner(request, monkeypatch):
    for name in ("curl", "git"):
        if not shutil.which(name):
            pytest.skip(f"{name} is not installed")
    if request.param != "docker":
        return await working(request.param)
    monkeypatch.setenv("DOCKER_HOST", engine(shared=False))
    return load("docker")


async def test_a_confined_program_uses_the_key_without_seeing_it_and_reaches_only_what_was_granted(
    runner, api, plain, other, certificates
):
    api.routes["/git/info/refs"] = lambda exchange: exchange.reply(f"{'a' * 40}\trefs/heads/main\n")
    api.routes["/git/HEAD"] = lambda exchange: exchange.reply("ref: refs/heads/main\n")
    grants = Proxied([f"secret:KEY@{api.authority}", f"net:{plain.authority}"])
    env = {"API": api.url, "PLAIN": plain.url, "OTHER": other.url, "URLLIB": URLLIB}
    env["PYTHON"] = "python3" if runner.name == "docker" else PYTHON
    async with egress_for(grants, trust=certificates) as egress:
        launch = shell(SCRIPT, runtime=PYTHON_RUNTIME, image=Image(IMAGE), proxy=egress.socket)
        output = (await run(runner, replace(launch, env=env | egress.env, code=egress.files))).output

    sent = {request.path: request.headers for request in api.requests}
    assert sent.keys() >= {"/curl", "/urllib"}, output
    assert (sent["/curl"]["Authorization"], sent["/urllib"]["X-Api-Key"]) == (f"Bearer {KEY}", KEY)
    assert f"Authorization: Bearer {egress.env['KEY']}" in output
    assert "refs/heads/main" in output
    assert KEY not in output
    assert "PRIVATE KEY" not in output
    assert [request.path for request in plain.requests] == ["/granted", "/direct"]
    assert "no way round" in output
    assert (f"lacks the capability net:{other.authority}" in output, other.connections) == (True, 0)
