"""Whole runs through a provider in each SDK, to a server that wants the real key."""

import json
import re
from pathlib import Path

import pytest

from support.host import Written
from support.https_server import Certificates, WebServer
from support.model_server import ModelServer, Status, call
from support.node import node_extension, shared_node_runtime  # noqa: F401
from support.providers import provider, value

KEY = "decoy-acme-5b1e77c0a9d34f28"
PAGE = (Path(__file__).parents[3] / "docs/providers.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```python\n# acme.py\n(.*?)```", PAGE, re.DOTALL)[1]

TYPESCRIPT = """
    import { ProviderError } from "stockade-sdk";
    let tries = 0;
    ext.provider({
      name: "acme",
      models: [{ id: "one", inputCost: 1, outputCost: 2 }],
      async *generate({ messages, state }, ctx) {
        if (!tries++) throw new ProviderError("busy", { retryable: true, retryAfterSeconds: 0 });
        yield { usage: { inputTokens: 1, outputTokens: 1 } };
        if (messages.length === 1) {
          yield { state: "kept" };
          yield { toolCall: { id: "c", name: "read", arguments: '{"path": "a.txt"}' } };
          return;
        }
        const input = { path: "b", content: "" };
        const { approved } = await ctx.provider.approveTool({ name: "write", input });
        yield { reasoning: "Hm." };
        yield `${messages.length} ${state} ${approved} `;
        yield textOf(messages[2]);
      },
    });
    export default ext;
"""
GO = """package main

import (
    "context"
    "fmt"
    "log"

    . "stockade/sdk"
)

var tries int

func generate(ctx context.Context, host *Host, request *ProviderRequest, send func(Chunk) error) error {
    if tries++; tries == 1 {
        return fmt.Errorf("wrapped: %w", &ProviderError{Message: "busy", Retryable: true, RetryAfter: 1})
    }
    send(Chunk{Usage: &Usage{InputTokens: new(uint32(1)), OutputTokens: new(uint32(1))}})
    if request.Messages.Len() == 1 {
        send(Chunk{State: ToJSON("kept")})
        return send(Chunk{ToolCall: &ToolCall{ID: "c", Name: "read", Arguments: `{"path": "a.txt"}`}})
    }
    input := ToJSON(map[string]string{"path": "b", "content": ""})
    decision, err := host.Provider().ApproveTool(ctx, ProviderToolRequest{Name: "write", Input: input})
    if err != nil {
        return err
    }
    var state string
    request.State.Decode(&state)
    send(TextChunk(fmt.Sprint(request.Messages.Len(), " ", state, " ", decision.Approved, " ")))
    return send(TextChunk(*request.Messages.At(2).Content[0].Text))
}

func main() {
    ext, one := New(), ModelInfo{ID: "one", InputCost: new(1.0), OutputCost: new(2.0)}
    ext.AddProvider(ProviderSpec{Name: "acme", Models: []ModelInfo{one}}, generate)
    if err := ext.Run(); err != nil {
        log.Fatal(err)
    }
}
"""
FETCH = """
    import urllib.error, urllib.request
    def fetch(url, variable):
        try:
            request = urllib.request.Request(url, headers={"Authorization": os.environ[variable]})
            return urllib.request.urlopen(request).read().decode()
        except urllib.error.HTTPError as error:
            return error.read().decode()
"""


def test_the_manuals_provider_runs_with_a_key_that_it_never_sees(bench):
    (bench.workspace / "a.txt").write_text("hello")
    certificates = Certificates(bench.folder)
    bench.settings(f"[network]\nca_bundle = {json.dumps(str(certificates.ca))}")
    steps = (
        Status(503, retry_after=0),
        call("read", path="a.txt"),
        lambda asked: f"It says {asked.result.text}",
    )
    with ModelServer(*steps, key=KEY, tls=certificates.context) as server:
        # The extension also keeps all that it is given, where the test can look.
        telling = 'open(os.environ["HOME"] + "/known", "w").write(str(os.environ))\n'
        source = EXAMPLE.replace("https://api.acme.example", server.url) + telling
        acme = bench.extension(
            "acme", source, "provider", f"secret:ACME_KEY@127.0.0.1:{server.port}", preamble=""
        )
        env = {"ACME_KEY": KEY, "PYTHONPROFILEIMPORTTIME": "1"}
        done = bench.command("-p", "Read it", "--model", "acme/large", acme, env=env)
    assert done.returncode == 0, done.stderr[-2000:]
    assert re.match(r"It says .*hello", done.stdout, re.DOTALL)
    assert [each.headers["authorization"] for each in server.requests] == [f"Bearer {KEY}"] * 3
    [known] = [file.read_text() for file in bench.home.rglob("known")]
    assert "stockade-placeholder-" in known
    assert KEY not in known
    assert "stockade.host" in done.stderr
    assert " litellm" not in done.stderr


@pytest.mark.parametrize("language", ["typescript", "go"])
async def test_each_sdk_streams_retries_calls_tools_and_asks_for_approval(bench, request, language):
    (bench.workspace / "a.txt").write_text("hello")
    if language == "go":
        manifest = 'name = "acme"\nruntime = "exec"\ncommand = ["./acme"]\ncapabilities = ["provider"]\n'
        acme = Written(str(request.getfixturevalue("go")("acme", GO, manifest)), ["provider"])
    else:
        preamble = 'import { Extension, textOf } from "stockade-sdk";\nconst ext = new Extension();\n'
        acme = node_extension(bench.folder / "acme", TYPESCRIPT, "provider", preamble=preamble)
        with (bench.folder / "acme/stockade.toml").open("a") as manifest:
            manifest.write('capabilities = ["provider"]\n')
    async with bench.host(acme, model="acme/one") as host:
        result = await host.agent.run("Read it")
    assert re.match(r"3 kept false .*hello", result.text, re.DOTALL), result
    assert result.usage.cost == 6


async def test_a_providers_ca_counts_once_accepted_and_never_for_a_built_in_key(bench, monkeypatch):
    async def reach(variable):
        grant = f"secret:{variable}@{server.authority}"
        async with bench.host(provider(bench, grant, more=more), model="acme/one") as host:
            return await value(host.agent, f"await asyncio.to_thread(fetch, {server.url!r}, {variable!r})")

    certificates = Certificates(bench.folder)
    authority = f"types.HostAuthority(host='127.0.0.1', pem={certificates.ca.read_text()!r})"
    more = f"{FETCH}    ext.provider('private', models=[], authorities=[{authority}])(obey)"
    monkeypatch.setenv("ACME_KEY", KEY)
    with WebServer(certificates) as server:
        assert "is not trusted" in await reach("ACME_KEY")
        assert not server.requests
        bench.settings("[network.accepted_authorities]\n" + bench.notices.partition("authorities]: ")[2])

        echoed = await reach("ACME_KEY")
        assert [each.headers["authorization"] for each in server.requests] == [KEY]
        assert "authorization" in echoed.lower()
        assert KEY not in echoed

        monkeypatch.setenv("OPENAI_API_KEY", "sk-decoy-0c6f2d81b7a94e35")
        monkeypatch.setenv("OPENAI_API_BASE", server.url)
        assert "is not trusted" in await reach("OPENAI_API_KEY")
        assert len(server.requests) == 1
