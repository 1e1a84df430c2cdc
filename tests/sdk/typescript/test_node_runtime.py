"""The node runtime: what it installs, what it refuses, and how it runs in each sandbox."""

import base64
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.errors import StockadeError, UsageError
from stockade.base.settings import NetworkSettings
from stockade.config.paths import bundled
from stockade.packages.runtimes import npm, npm_project
from stockade.packages.runtimes.node_installation import find_node
from support.docker import engine
from support.host import call_tool
from support.https_server import Certificates, WebServer
from support.node import node_extension, node_wire_host, prepared
from support.runners import working
from support.wire_host import text

KEY = "decoy-0123456789abcdef"


class Registry(WebServer):
    def publish(self, name, version, code="", **package):
        package |= {"name": name, "version": version, "type": "module", "exports": {"import": "./index.js"}}
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w:gz") as tar:
            for path, content in {"package.json": json.dumps(package), "index.js": code}.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content.encode()))
        path = f"/{name}/-/{name}-{version}.tgz"
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(data.getvalue()).digest()).decode()}"
        versions = vars(self).setdefault(f"versions of {name}", {})
        versions[version] = package | {"dist": {"tarball": self.url + path, "integrity": integrity}}
        listing = {"name": name, "versions": versions, "dist-tags": {"latest": version}}
        self.routes[f"/{name}"] = lambda exchange: exchange.reply(json.dumps(listing))
        self.routes[path] = lambda exchange: exchange.reply(data.getvalue())
        return {"version": version, "integrity": integrity, "resolved": self.url + path}


@pytest.fixture
async def registry(tmp_path, monkeypatch):
    await prepared(tmp_path)
    with Registry() as server:
        monkeypatch.setenv("npm_config_registry", server.url)
        monkeypatch.setenv("npm_config_cache", str(tmp_path / "npm"))
        yield server


async def test_dependencies_install_once_as_locked_with_no_script_and_no_say_for_the_extension(
    registry, tmp_path
):
    ran = tmp_path / "ran"
    scripts = {"postinstall": f"touch {ran}"}
    registry.publish("inner", "1.0.0", "export default 'inner 1'")
    registry.publish("inner", "2.0.0", "export default 'inner 2'")
    code = "import inner from 'inner'; export default inner"
    locked = registry.publish("outer", "1.0.0", code, scripts=scripts, dependencies={"inner": "1"})
    registry.publish("outer", "1.1.0", "export default 'not the locked one'")
    with WebServer() as elsewhere:
        entry = locked | {"resolved": f"{elsewhere.url}/outer.tgz", "dependencies": {"inner": "1"}}
        files = {
            ".npmrc": f"registry={elsewhere.url}\nignore-scripts=false",
            "package.json": {
                "scripts": scripts,
                "dependencies": {"outer": "^1", "inner": "2", "stockade-sdk": "file:../sdk"},
                "devDependencies": {"absent": "1"},
            },
            "package-lock.json": {"packages": {"node_modules/outer": entry}},
        }
        code = 'import outer from "outer"; import inner from "inner"; tool("which", () => [outer, inner]);'
        async with node_wire_host(code, files=files) as host:
            assert text(await host.tool("which")) == '["inner 1","inner 2"]'
        assert not ran.exists()
        assert elsewhere.connections == 0
    asked, said = len(registry.requests), []
    node_extension(tmp_path / "again", "", files=files)
    await prepared(tmp_path / "again", said.append)
    assert (len(registry.requests), said) == (asked, [])


@pytest.mark.parametrize("npm_knows", [True, False], ids=["npm refuses", "as with an older npm"])
async def test_a_dependency_s_own_url_dependency_is_refused(registry, tmp_path, monkeypatch, npm_knows):
    if not npm_knows:
        whole = npm.environment
        older = lambda *given: {k: v for k, v in whole(*given).items() if "allow" not in k}  # noqa: E731
        monkeypatch.setattr(npm, "environment", older)
    with Registry() as elsewhere:
        registry.publish(
            "front", "1.0.0", dependencies={"far": elsewhere.publish("far", "1.0.0")["resolved"]}
        )
        with pytest.raises(UsageError, match="not a package of the registry"):
            await prepared(tmp_path, dependencies=["front@1"])


async def test_npm_can_start_no_program(registry, tmp_path):
    (tmp_path / "package.json").write_text('{"scripts": {"mark": "touch ran"}}')
    installer = npm.Npm(await find_node("a test"), tmp_path, NetworkSettings(), print)
    with pytest.raises(StockadeError):
        await installer.run("it", tmp_path, "run", "mark")
    assert not (tmp_path / "ran").exists()
    subprocess.run(["npm", "run", "mark", "--ignore-scripts"], cwd=tmp_path, check=True)
    assert (tmp_path / "ran").exists()


async def test_pins_are_installed_exactly_or_not_at_all(registry, tmp_path):
    pins = {"node_modules/pinned": registry.publish("pinned", "1.0.0")}
    registry.publish("pinned", "1.1.0")
    registry.publish("extra", "1.0.0")
    installer = npm.Npm(await find_node("a test"), tmp_path / "cache", NetworkSettings(), print)

    def install(*listed):
        return installer.resolved("sample", npm_project.read_needs("sample", tmp_path, listed, pins=pins))

    assert '"1.0.0"' in (await install("pinned@1") / "node_modules/pinned/package.json").read_text()
    with pytest.raises(StockadeError, match="extra"):
        await install("pinned@1", "extra")
    pins["node_modules/pinned"]["integrity"] = registry.publish("other", "1.0.0")["integrity"][:-6] + "AAAA=="
    with pytest.raises(StockadeError, match="EINTEGRITY"):
        await install("pinned@1")


@pytest.mark.parametrize(
    "spec",
    [
        "a/b",
        "github:a/b",
        "git+ssh://h/a",
        "https://h/a",
        "file:a",
        "..",
        ". ",
        "~/a",
        "a.TGZ",
        "npm:a@b/c",
        1,
    ],
)
def test_only_the_registry_s_packages_may_be_asked_for(tmp_path, spec):
    (tmp_path / "package.json").write_text(json.dumps({"optionalDependencies": {"a": spec}}), "utf-8-sig")
    with pytest.raises(UsageError, match="not a package of the registry"):
        npm_project.read_needs("sample", tmp_path)


@given(st.text("a1.^~>=| -/:@#\\\n"))
def test_a_spec_that_passes_can_name_no_place(spec):
    try:
        needs = npm_project.read_needs("sample", Path(os.devnull), [f"@scope/name@{spec}"])
    except UsageError:
        return
    assert needs.names == ["@scope/name"]
    assert not set(spec) & set("/:#\\\n")
    assert not spec.strip().startswith(".")


def test_npm_gets_the_user_s_registry_proxy_and_certificates_but_no_key():
    environ = {"OPENAI_API_KEY": KEY, "NODE_OPTIONS": "-r x", "NPM_CONFIG_REGISTRY": "r", "https_proxy": "p"}
    env = npm.environment(environ, NetworkSettings(proxy="mine", ca_bundle="/ca.pem"))
    assert not env.keys() & {"OPENAI_API_KEY", "NODE_OPTIONS"}
    assert (env["npm_config_registry"], env["npm_config_https_proxy"]) == ("r", "mine")
    assert env["NODE_EXTRA_CA_CERTS"] == "/ca.pem"


def test_the_lock_file_has_hashes_and_no_addresses():
    packages = json.loads((bundled("sdk") / "typescript/package-lock.json").read_text())["packages"]
    assert [name for name, each in packages.items() if "resolved" in each or "integrity" not in each] == [""]


async def test_a_missing_or_old_node_is_named_and_the_workspace_s_is_never_run(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/node").write_text("""#!/bin/sh\necho '["/bin/node", "v18.19.1", []]'""")
    (tmp_path / "bin/node").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(UsageError, match=r"sample needs Node 20.11 or later, but .* is 18.19.1. Install"):
        await prepared(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=r"no node on PATH\. Install"):
        await prepared(tmp_path)


@pytest.mark.parametrize("runner", ["bwrap", "landlock", "docker"])
async def test_a_confined_extension_fetches_with_a_key_that_it_never_sees(bench, runner, monkeypatch):
    if runner == "docker":
        monkeypatch.setenv("DOCKER_HOST", engine(shared=False))
    else:
        await working(runner)
    # As nvm installs it: beside a file that may hold a token.
    prefix = bench.folder / ".nvm"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "npmrc").write_text("token")
    node = await find_node("a test")
    if len(node.files) <= 1:
        shutil.copy(node.program, prefix / "bin/node")
        monkeypatch.setenv("PATH", f"{prefix}/bin:{os.environ['PATH']}")
    code = """
        import { readFileSync } from "node:fs";
        import https from "node:https";
        import { text } from "node:stream/consumers";
        const headers = { authorization: `Bearer ${process.env.SERVICE_KEY}` };
        tool("fetch", async ({ url }) => btoa(await (await fetch(url, { headers })).text()));
        tool("https", ({ url }) => new Promise((done) => https.get(url, { headers }, (r) => done(text(r)))));
        tool("peek", ({ path }) => readFileSync(path, "utf8"));
    """
    certificates = Certificates(bench.folder)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.ca))
    monkeypatch.setenv("SERVICE_KEY", KEY)
    with WebServer(certificates) as api, WebServer() as plain, WebServer() as other:
        grants = (f"secret:SERVICE_KEY@{api.authority}", f"net:{plain.authority}")
        sample = node_extension(bench.folder / "sample é #1", code, *grants)
        async with bench.host(sample, runner=runner, allow=["fetch", "https", "peek"]) as host:
            for server in (api, plain):
                echoed = base64.b64decode((await call_tool(host, "fetch", url=server.url)).text).decode()
                assert "Bearer" in echoed
                assert KEY not in echoed
            assert "Bearer" in (await call_tool(host, "https", url=api.url)).text
            refused = await call_tool(host, "fetch", url=other.url)
            assert f"lacks the capability net:{other.authority}" in refused.text
            assert "sample" in (await call_tool(host, "peek", path="stockade.toml")).text
            assert (await call_tool(host, "peek", path=str(prefix / "npmrc"))).is_error
    assert [request.headers["authorization"] for request in api.requests] == [f"Bearer {KEY}"] * 2
    assert (KEY in plain.requests[0].text, other.connections) == (False, 0)
    (prefix / "bin/node").unlink(missing_ok=True)
