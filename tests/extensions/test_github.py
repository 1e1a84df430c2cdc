"""The github extension, set up as for GitHub Enterprise, against a server on loopback."""

import json
import shutil

from support.bundled import EXTENSIONS
from support.host import call_tool
from support.https_server import Certificates, WebServer
from support.node import shared_node_runtime  # noqa: F401

TOKEN = "decoy-github-0123456789"
POST = {"user": {"login": "octocat"}, "created_at": "2024-05-06T07:08:09Z"}
ISSUE = POST | {"number": 7, "state": "open", "title": "Café", "labels": [{"name": "bug"}], "comments": 31}


def answer(data, status=200):
    return lambda exchange: exchange.reply(json.dumps(data), status, {"Content-Type": "application/json"})


def comments(exchange):
    posted = exchange.command == "POST"
    answer({"html_url": "link"} if posted else [POST | {"body": "Me too"}])(exchange)


async def test_github_searches_reads_and_comments_with_a_token_that_it_never_holds(bench, monkeypatch):
    routes = {
        "/v3/search/issues": answer({"total_count": 3, "items": [ISSUE]}),
        "/v3/repos/a/b/issues/7": answer(ISSUE),
        "/v3/repos/a/b/issues/7/comments": comments,
        "/v3/repos/a/b/pulls/8": lambda exchange: exchange.reply(exchange.headers["accept"]),
        "/v3/repos/a/c/pulls/8": answer({"message": "Not Found"}, 404),
    }
    certificates = Certificates(bench.folder)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.ca))
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    with WebServer(certificates, routes) as api:
        folder = shutil.copytree(EXTENSIONS / "github", bench.folder / "github")
        manifest = folder / "stockade.toml"
        manifest.write_text(manifest.read_text().replace("api.github.com", api.authority))
        with (folder / "main.ts").open("a") as main:
            main.write(
                'ext.tool({ name: "own", description: "", execute: () => [...process.env.GITHUB_TOKEN] });'
            )
        bench.settings(f'[config.github]\napi_url = "{api.url}/v3/"\nrepository = "a/b"')
        grants = [f"secret:GITHUB_TOKEN@{api.authority}"]
        allow = ["own", *(f"github_{name}" for name in ("search", "read", "diff", "comment"))]
        async with bench.host(folder, grants=grants, allow=allow) as host:

            async def github(name, **arguments):
                return (await call_tool(host, f"github_{name}", **arguments)).text

            assert (
                await github("search", query="a&b") == "#7 issue, open: Café [bug]\n2 more; narrow the query."
            )
            assert "q=repo%3Aa%2Fb+is%3Aissue+a%26b&" in api.requests[-1].path
            assert await github("read", number=7) == (
                "#7 issue, open: Café [bug]\n\noctocat on 2024-05-06:\n(no text)\n\n"
                "octocat on 2024-05-06:\nMe too\n\nMore comments are on page 2."
            )
            assert await github("diff", number=8) == "application/vnd.github.diff"
            assert await github("comment", number=7, body="Fixed ✓") == "Posted link"
            assert json.loads(api.requests[-1].body) == {"body": "Fixed ✓"}
            assert "404 for /repos/a/c/pulls/8: Not Found" in await github("diff", number=8, repository="a/c")
            assert "OWNER/NAME" in await github("diff", number=8, repository="a/..")
            assert "".join((await call_tool(host, "own")).json) not in ("", TOKEN)
    assert {request.headers["authorization"] for request in api.requests} == {f"Bearer {TOKEN}"}
