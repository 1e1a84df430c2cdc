import json
import re
import ssl
from pathlib import Path

from stockade_protocol import pb
from support.aiderdesk import aiderdesk_extension
from support.https_server import Certificates
from support.model_server import ModelServer, Reply, Status, call

KEY = "acme-decoy-4be19c70d3a2f685"


def test_a_run_goes_through_a_strategy_whose_server_alone_gets_the_key(bench):
    (bench.workspace / "a.txt").write_text("hello")
    certificates = Certificates(bench.folder)
    # npm uses this bundle too.
    if roots := ssl.get_default_verify_paths().cafile:
        certificates.ca.write_bytes(certificates.ca.read_bytes() + Path(roots).read_bytes())
    bench.settings(f"[network]\nca_bundle = {json.dumps(str(certificates.ca))}")
    steps = (
        Status(503, retry_after=0),
        Reply(calls=[call("read", path="a.txt")], reasoning="Look first."),
        lambda asked: f"It says {asked.result.text}",
    )
    with ModelServer(*steps, key=KEY, tls=certificates.context) as server:
        members = """
            getProviders(context) {
              const createLlm = (profile, model, ...rest) => {
                // All that it can know, where the test can look.
                const known = [process.env, profile, rest, context.getProviders()];
                fs.appendFileSync(`${__dirname}/known`, JSON.stringify(known));
                return createOpenAICompatible({ ...profile.provider, includeUsage: true })(model.id);
              };
              const strategy = {
                createLlm,
                loadModels: async () => ({ success: true, models: [{ id: "large" }] }),
                getProviderOptions: () => ({ acme: { user: "me" } }),
              };
              const provider = { name: "acme", baseURL, apiKey: process.env.ACME_KEY };
              return [{ id: "acme", name: "Acme", provider, headers: { "x-team": "blue" }, strategy }];
            }
        """
        before = f"""
            import {{ createOpenAICompatible }} from "@ai-sdk/openai-compatible";
            const baseURL = "{server.url}/v1";
        """
        files = {"package.json": {"dependencies": {"@ai-sdk/openai-compatible": "2.0.58"}}}
        grants = "provider", f"secret:ACME_KEY@127.0.0.1:{server.port}"
        extension = aiderdesk_extension(bench, members, *grants, before=before, files=files)
        done = bench.command("-p", "Read it", "--model", "acme/large", extension, env={"ACME_KEY": KEY})
        assert done.returncode == 0, done.stderr[-2000:]
    assert re.match(r"It says .*hello", done.stdout, re.DOTALL)
    assert [each.headers["authorization"] for each in server.requests] == [f"Bearer {KEY}"] * 3
    assert (server.requests[-1].headers["x-team"], server.requests[-1].body["user"]) == ("blue", "me")
    [known] = [file.read_text() for file in bench.home.rglob("known")]
    assert "stockade-placeholder-" in known
    assert KEY not in known


WRAPPER = """
    getProviders() {
      const usage = { inputTokens: { total: 10 }, outputTokens: { total: 2 } };
      const finish = { type: "finish", finishReason: { unified: "stop" }, usage, providerMetadata: { acme: { id: 7 } } };
      const createLlm = (_profile, _model, _settings, _folder, tools, _system, state, _tls, _session, approve) => {
        async function* parts({ prompt }) {
          const wish = prompt.findLast(({ role }) => role === "user").content[0].text;
          const say = (value) => ({ type: "text-delta", id: "t", delta: JSON.stringify(value) });
          if (wish === "break") return yield { type: "error", error: new Error("the endpoint broke") };
          if (wish === "work") {
            const own = { type: "tool-call", toolCallId: "n1", toolName: "native", input: "{}", providerExecuted: true };
            yield* [own, own, { type: "tool-result", toolCallId: "n1", toolName: "native", result: "did it" }];
            yield say([
              (await approve("power---file_read", { filePath: "a.txt" }, "Read?"))[0],
              (await approve("power---bash", { command: "touch b.txt" }, "Run?"))[0],
              await tools.read.execute({ path: "a.txt" }, { toolCallId: "b1" }),
            ]);
          } else yield say(["streamed", state ?? null]);
          yield finish;
        }
        return {
          specificationVersion: "v3",
          doStream: async (options) => ({ stream: ReadableStream.from(parts(options)) }),
          doGenerate: async () => ({ ...finish, content: [{ type: "text", text: '["whole"]' }] }),
        };
      };
      const models = [
        { id: "plain" },
        { id: "batch", disableStreaming: true },
        { id: "both", disableStreaming: true, requireStreaming: true },
        { id: "cleared", disableStreaming: true, providerOverrides: { requireStreaming: true } },
        { id: "unset", disableStreaming: true, providerOverrides: { disableStreaming: false } },
        { id: "set-by-user", requireStreaming: true },
      ];
      const strategy = {
        createLlm,
        loadModels: async () => ({ success: true, models }),
        getUsageReport: (_task, _profile, _model, { totalTokens }) => ({ messageCost: totalTokens / 4 }),
      };
      return [{ id: "acme", name: "Acme", provider: { name: "acme" }, strategy }];
    }
"""


async def test_a_strategy_wraps_an_agent_fails_by_name_and_streams_as_its_flags_say(bench):
    (bench.workspace / "a.txt").write_text("hello")
    bench.settings("[providers.acme.models.set-by-user]\ndisable_streaming = true")
    async with bench.host(aiderdesk_extension(bench, WRAPPER, "provider"), model="acme/plain") as host:
        worked = await host.agent.run("work")
        assert json.loads(worked.text) == [True, False, "hello"]
        assert worked.usage.cost == 3
        results = [each.tool_call_id for each in host.agent.session.messages if each.role == pb.ROLE_TOOL]
        assert sorted(results) == ["b1", "n1"]
        assert not (bench.workspace / "b.txt").exists()
        assert json.loads((await host.agent.run("again")).text) == ["streamed", {"acme": {"id": 7}}]

        assert re.search("(sample|acme).*the endpoint broke", str((await host.agent.run("break")).error))

        ways = {}
        for model in ("plain", "batch", "both", "cleared", "unset", "set-by-user"):
            await host.agent.select(pb.Selection(model=f"acme/{model}"))
            ways[model] = json.loads((await host.agent.run("how")).text)[0]
        assert [model for model, way in ways.items() if way == "whole"] == ["batch", "set-by-user"]
