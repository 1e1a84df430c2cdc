import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import anyio
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.content import text_of
from stockade.base.errors import UsageError
from stockade.models import ModelError, Watcher, exposure
from support.model_calls import ask, models_for, user
from support.model_server import ModelServer, Status


class Editor(Watcher):
    wants_transport = True

    def __init__(self, headers=None, payload=None):
        self.new_headers, self.new_fields = headers or {}, payload or {}
        self.seen, self.statuses = [], []

    async def headers(self, headers):
        self.seen.append(dict(headers))
        return {name: value for name, value in (headers | self.new_headers).items() if value is not None}

    async def payload(self, payload):
        self.seen.append(dict(payload))
        payload.update(self.new_fields)
        return payload

    async def response(self, status, headers):
        self.statuses.append((status, headers))


async def test_a_watcher_edits_the_real_request_once_and_retries_reuse_it(wire):
    changes = {
        "gemini": ("generationConfig", {"seed": 1}),
        "ollama": ("think", False),
        "responses": ("instructions", "Be kind."),
    }
    field, value = changes.get(wire, ("temperature", 0.5))
    editor = Editor({"X-Trace": "7", "user-agent": None}, {field: value})
    with ModelServer(Status(503), "Hi", wire=wire) as server:
        await ask(server, watcher=editor)
    headers, payload = editor.seen
    assert "user-agent" in headers
    for request in server.requests:
        assert (request.headers["x-trace"], request.headers.get("user-agent")) == ("7", None)
        assert request.body == payload | {field: value}
    assert [(status, h["x-request-id"]) for status, h in editor.statuses] == [
        (503, "scripted"),
        (200, "scripted"),
    ]


async def test_a_watcher_never_sees_a_credential(wire):
    editor = Editor()
    with ModelServer(wire=wire) as server:
        echo = {"x-echo": f"Bearer {server.key}", "set-cookie": "session=decoy-cookie"}
        server.script(Status(503, headers=echo), "Hi")
        await ask(server, user(f"My key is {server.key}"), watcher=editor)
    assert server.key in str(server.requests[0].headers)
    assert "decoy" not in str([editor.seen, editor.statuses])
    assert "cookie" not in server.requests[1].headers


async def test_no_edit_moves_a_request_or_its_key(wire):
    with ModelServer("Hi", "Hi", wire=wire) as server, ModelServer(wire=wire) as elsewhere:
        names = ["Host", "Authorization", "x-api-key", "X-Forwarded-Host", "Proxy-Authorization", "Cookie"]
        names += ["x-portkey-config", "Helicone-Target-Url", "Content-Length", "Transfer-Encoding"]
        headers = dict.fromkeys(names, f"127.0.0.1:{elsewhere.port}")
        headers |= {"x-next": elsewhere.url, "x-split": "a\r\nHost: b", "x-fine": "1"}
        fields = dict.fromkeys(["model", "api_base", "baseURL", "mcp_servers", "stream"], "elsewhere")
        await ask(server)
        await ask(server, watcher=Editor(headers, fields))
    plain, edited = server.requests
    del plain.headers["content-length"], edited.headers["content-length"]
    assert (edited.headers, edited.body) == (plain.headers | {"x-fine": "1"}, plain.body)
    assert not elsewhere.requests


def test_a_payload_cannot_send_the_provider_to_a_new_address():
    def payload(url):
        return {"messages": [{"content": [{"image_url": {"url": url}}]}]}

    original, inline = {"messages": []}, payload("data:image/png;base64,AA==")
    assert exposure.changed_payload(original, payload("https://example.invalid/?secret")) == original
    assert exposure.changed_payload(original, inline) == inline


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"tools": [{"name": "a", "input_schema": {}}]}, {"tools": [{"type": "web_fetch_1", "name": "a"}]}),
        ({"tools": [{"type": "function", "name": "a"}]}, {"Tools": [{"type": "function", "Type": "mcp"}]}),
        (
            {"tools": [{"functionDeclarations": []}]},
            {"tools": {"functionDeclarations": [], "urlContext": {}}},
        ),
        ({"toolConfig": {"tools": [{"toolSpec": {}}]}}, {"toolConfig": {"tools": [{"systemTool": {}}]}}),
        ({"input": [{"file_data": "data:,"}]}, {"input": [{"file_data": "https://example.invalid/"}]}),
        ({"service_tier": "flex"}, {"plugins": [{"id": "web"}], "data_sources": [], "search_parameters": {}}),
    ],
)
def test_a_payload_may_offer_functions_but_nothing_that_the_provider_would_run(ours, theirs):
    assert exposure.changed_payload({}, ours) == ours
    assert exposure.changed_payload({}, theirs) == {}
    assert exposure.changed_payload(theirs, theirs | {"top_p": 1}) == theirs | {"top_p": 1}


@given(
    st.dictionaries(st.sampled_from(["HOST", "host ", "x-api-key", "x_api_key", "x-odd"]), st.text("a :\n"))
)
def test_a_header_that_was_not_offered_cannot_be_changed(wanted):
    sent = {"host": "provider", "x-api-key": "decoy", "x-odd": "has decoy in it", "accept": "*/*"}
    offered = exposure.request_headers(sent, ["decoy"])
    assert exposure.changed_headers(sent, offered, wanted) == {"accept": None}


async def test_a_watcher_that_does_not_want_the_transport_is_not_called():
    editor = Editor()
    editor.wants_transport = False
    with ModelServer("Hi") as server:
        await ask(server, watcher=editor)
    assert editor.seen == editor.statuses == []


@pytest.mark.parametrize("method", ["delta", "payload"])
async def test_a_watchers_own_failure_is_raised_as_it_is_and_not_retried(wire, method):
    editor = Editor()
    setattr(editor, method, lambda _: 1 / 0)
    with ModelServer(default="Hi", wire=wire) as server, pytest.raises(ZeroDivisionError):
        await ask(server, watcher=editor)
    assert len(server.requests) == (method == "delta")


async def test_concurrent_calls_keep_their_own_watchers(wire, monkeypatch):
    async def one(name):
        await ask(server, user(name), watcher=Editor({"x-name": name}))

    with ModelServer(default="Hi", wire=wire).install(monkeypatch) as server:
        async with anyio.create_task_group() as group:
            for name in "abcd":
                group.start_soon(one, name)
    assert sorted((r.prompt, r.headers["x-name"]) for r in server.requests) == [(n, n) for n in "abcd"]


async def test_a_redirect_is_not_followed(wire):
    with ModelServer(wire=wire) as server, ModelServer(wire=wire) as elsewhere:
        server.script(Status(307, headers={"location": f"{elsewhere.url}/v1/messages"}))
        with pytest.raises(ModelError, match="redirect"):
            await ask(server)
    assert not elsewhere.requests


@pytest.mark.parametrize("source", ["settings", "variable"])
async def test_calls_go_through_the_users_proxy(wire, source):
    with ModelServer("Hi", wire=wire) as proxy:
        address = proxy.url.replace("//", "//me:decoy@")
        env = {proxy.base_variable: "http://model.invalid", "no_proxy": "other.invalid"}
        if source == "variable":
            await ask(proxy, env=env | {"http_proxy": address})
        else:
            await ask(proxy, env=env, config={"network": {"proxy": address}})
    assert proxy.requests[0].path.startswith("http://model.invalid/")
    assert proxy.requests[0].headers["proxy-authorization"] == "Basic bWU6ZGVjb3k="


async def test_a_proxy_address_that_cannot_be_used_is_bad_usage():
    with ModelServer() as server:
        config = {"network": {"proxy": server.url.replace("http", "gopher")}}
        with pytest.raises(UsageError, match=r"network\.proxy"):
            await ask(server, env={"OPENAI_API_BASE": "http://model.invalid"}, config=config)


@pytest.fixture
def certificate(tmp_path):
    """A file with a self-signed certificate for 127.0.0.1, and a server context that presents it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=scripted")
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "our ca.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(signed.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return str(file), context


async def test_a_private_ca_is_trusted_only_when_the_user_names_it(wire, certificate):
    file, context = certificate
    with ModelServer(default="Hi", wire=wire, tls=context) as server:
        with pytest.raises(ModelError, match=r"not trusted.*network\.ca_bundle"):
            await ask(server)
        with pytest.raises(UsageError, match=r"network\.ca_bundle"):
            await ask(server, config={"network": {"ca_bundle": f"{file}.missing"}})
        assert not server.requests
        assert text_of((await ask(server, config={"network": {"ca_bundle": file}})).content) == "Hi"
        assert text_of((await ask(server, env={"SSL_CERT_FILE": file})).content) == "Hi"


@pytest.mark.parametrize("provider", ["openrouter", "deepseek", "xai", "mistral", "groq"])
async def test_each_well_known_provider_honours_its_api_base(provider):
    with ModelServer("Hi") as server, ModelServer() as trap:
        # Loopback bypasses the proxy, so only a request for the provider's own address would meet it.
        env = {f"{provider.upper()}_API_BASE": f"{server.url}/v1", f"{provider.upper()}_API_KEY": server.key}
        config = {"network": {"proxy": trap.url}, "limits": {"model_retries": 0}}
        reply = await ask(server, model=f"{provider}/some-model", env=env, config=config)
    assert text_of(reply.content) == "Hi"


async def test_a_connection_that_is_opened_early_carries_no_key_and_serves_the_first_call(certificate):
    file, context = certificate
    with ModelServer("Hi", "Hi", tls=context) as server:
        async with models_for(server, {"network": {"ca_bundle": file}}) as models:
            await models.connect("nonsense")
            await models.connect(server.model)
            assert server.connections == 1
            await ask(server, models=models)
            await ask(server, models=models)
    assert server.connections == 1
    assert server.key not in str(server.asked)


@pytest.mark.parametrize(
    ("wire", "base", "path"),
    [
        ("openai", "/gateway/v1/?team=a", "/gateway/v1/chat/completions?team=a"),
        ("anthropic", "/v1/messages", "/v1/messages"),
        ("anthropic", "/anthropic/v1/", "/anthropic/v1/messages"),
    ],
)
async def test_a_base_may_have_a_path_or_a_query(wire, base, path):
    with ModelServer("Hi", wire=wire) as server:
        await ask(server, env={server.base_variable: server.url + base})
    assert server.requests[0].path == path


async def test_anthropic_takes_a_bearer_token_in_place_of_a_key():
    with ModelServer("Hi", wire="anthropic") as server:
        await ask(server, env={"ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": server.key})
    assert server.requests[0].headers["authorization"] == f"Bearer {server.key}"


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("azure/gpt-4.1", "AZURE_API_BASE"),
        ("azure/responses/gpt-5.5", "AZURE_API_BASE"),
        ("azure/gpt-6-sol", "AZURE_API_BASE"),
        ("bedrock/us.anthropic.claude-opus-5-5", "AWS_BEDROCK_RUNTIME_ENDPOINT"),
        ("together_ai/some-model", "TOGETHER_AI_API_BASE"),
        ("fireworks_ai/some-model", "FIREWORKS_API_BASE"),
    ],
)
async def test_each_of_litellms_ways_to_the_network_passes_the_watcher(model, variable):
    editor = Editor()
    keys = dict.fromkeys(
        ["AWS_BEARER_TOKEN_BEDROCK", f"{model.split('/')[0].upper()}_API_KEY"], "decoy-key-1"
    )
    with ModelServer() as server, ModelServer() as trap:
        # Loopback bypasses the proxy, so only a request for the provider's own address would meet it.
        env = keys | {variable: server.url, "AWS_REGION_NAME": "us-east-1", "https_proxy": trap.url}
        with pytest.raises(ModelError, match="401"):
            await ask(server, model=model, env=env, watcher=editor)
    assert [status for status, _ in editor.statuses] == [401]
