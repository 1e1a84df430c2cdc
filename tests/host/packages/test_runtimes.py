"""Preparing an extension, and running what was prepared. The only package index is a local folder."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stockade_sdk
from stockade.base.errors import StockadeError, UsageError
from stockade.base.settings import NetworkSettings, Settings
from stockade.config.paths import Paths
from stockade.packages.manifest import Manifest
from stockade.packages.runtimes import index, installation, prepare, wheels
from stockade_runner import Platform
from stockade_runner.docker import DockerRunner
from support.docker import IMAGE, engine
from support.host import call_tool
from support.runners import run, working


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """The folder that the user's pip settings name as the only source of packages."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")):
            monkeypatch.delenv(name)
    (folder := tmp_path / "packages").mkdir()
    (tmp_path / "pip.conf").write_text(f"[global]\nno-index = true\nfind-links = {folder}\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return folder


@pytest.fixture
def code(tmp_path):
    (folder := tmp_path / "my cöde").mkdir()
    return folder


def wheel(folder, name, release="1.0", *, needs=(), tag="py3-none-any", files=None):
    name = name.replace("-", "_")
    info = f"{name}-{release}.dist-info"
    requires = "".join(f"Requires-Dist: {need}\n" for need in needs)
    with zipfile.ZipFile(folder / f"{name}-{release}-{tag}.whl", "w") as archive:
        for path, content in (files or {f"{name}.py": f"BUILD = '{release} {tag}'"}).items():
            archive.writestr(path, content)
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {release}\n{requires}"
        )
        archive.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        archive.writestr(f"{info}/RECORD", "")


def sdist(folder, decoy):
    files = {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "build"\nbackend-path = ["."]\n',
        "build.py": f"open({str(decoy)!r}, 'w')",
    }
    with tarfile.open(folder / "source-1.0.tar.gz", "w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"source-1.0/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content.encode()))


class Elsewhere:
    """An engine on another kind of machine."""

    def __init__(self, platform=None):
        self.platform = platform

    async def prepare(self, image, progress):
        return self.platform


async def prepared(code, runner=None, *, progress=lambda _: None, paths=None, settings=None, **keys):
    keys = keys if "runtime" in keys else {"runtime": "python", "entry": "main.py", **keys}
    return await prepare(
        Manifest(name="sample", **keys),
        code,
        runner=runner or Elsewhere(),
        paths=paths or Paths.locate(),
        settings=settings or Settings(),
        progress=progress,
    )


def with_script(launch, script):
    return replace(launch, argv=(*launch.argv[: launch.argv.index("-m")], "-c", script))


def unconfined(launch, script):
    return subprocess.check_output(with_script(launch, script).argv, env=launch.env, text=True).strip()


@pytest.fixture(params=["bwrap", "landlock", "docker"])
async def runner(request, monkeypatch):
    if request.param != "docker":
        return await working(request.param)
    monkeypatch.setenv("DOCKER_HOST", engine(shared=False))
    return DockerRunner()


async def test_an_extension_gets_the_sdk_and_its_dependencies_and_nothing_of_the_host(runner, code, packages):
    wheel(packages, "helper")
    (code / "grpc.py").write_text("raise SystemExit('shadowed')")
    script = f"""
import grpc, helper, os, pydantic, sqlite3, ssl, stockade_sdk
from importlib.util import find_spec
from stockade_protocol import pb
print(helper.BUILD, find_spec("stockade"), find_spec("anyio"))
for path in {[stockade_sdk.__file__, anyio.__file__]}:
    try:
        print(bool(open(path)))
    except OSError:
        print(False)
"""
    launch = await prepared(code, runner, dependencies=["helper"])
    assert (
        await run(runner, with_script(launch, script))
    ).output == "1.0 py3-none-any None None\nFalse\nFalse\n"
    assert unconfined(launch, script).endswith("True\nTrue")


async def test_exec_runs_its_command_in_its_folder(runner, code):
    (code / "run").write_text('#!/bin/sh\necho "$PWD" "$1"')
    (code / "run").chmod(0o755)
    launch = await prepared(code, runner, runtime="exec", command=["./run", "a $b"])
    assert (await run(runner, launch)).output == f"{code} a $b\n"


async def test_a_runtime_that_is_missing_is_named(code):
    with pytest.raises(UsageError, match="sample needs the none runtime"):
        await prepared(code, runtime="none")


async def test_only_an_image_that_the_user_named_is_trusted(code):
    settings = Settings(docker={"images": {"python": IMAGE}})
    images = [(await prepared(code, settings=settings, **keys)).image for keys in ({}, {"image": "its/own"})]
    assert [(image.name, image.trusted) for image in images] == [(IMAGE, True), ("its/own", False)]


async def test_an_edit_to_the_sdk_gives_a_new_compiled_copy(code, tmp_path, monkeypatch):
    (source := tmp_path / "edited.py").write_text("VALUE = 1")
    monkeypatch.setattr(installation, "sdk_files", lambda: {"edited.py": source})
    first = await prepared(code)
    assert await prepared(code) == first
    source.write_text("VALUE = 22")
    script = "import edited, os; print(edited.VALUE, os.path.exists(edited.__spec__.cached))"
    assert any(list(folder.glob("__pycache__/edited.*")) for folder in first.code)
    assert [unconfined(launch, script) for launch in (first, await prepared(code))] == ["1 True", "22 True"]


def test_processes_that_build_at_once_get_the_same_whole_folder(tmp_path):
    script = """
import anyio, os, pathlib, sys
from stockade.packages.runtimes.cache import cached
async def build(folder):
    print(flush=True)
    input()
    for name in "ab":
        (folder / name).write_text(str(os.getpid()))
folder = anyio.run(cached, pathlib.Path(sys.argv[1]), "kind", 1, build)
print(folder, (folder / "a").read_text(), (folder / "b").read_text())
"""
    command = [sys.executable, "-c", script, tmp_path]
    builders = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(2)]
    for builder in builders:
        builder.stdout.readline()
    assert list(tmp_path.glob("kind*")) == []
    first, second = (builder.communicate(b"\n")[0] for builder in builders)
    assert first == second != b""
    assert list((tmp_path / "unfinished").iterdir()) == []


async def test_dependencies_install_once_and_none_of_their_code_runs(code, packages, tmp_path):
    touch = f"import os; open({str(tmp_path / 'decoy')!r}, 'w')"
    wheel(packages, "eager", files=dict.fromkeys(["eager.pth", "sitecustomize.py", "compileall.py"], touch))
    lines = []
    first = await prepared(code, dependencies=["eager>=1"], progress=lines.append)
    shutil.rmtree(packages)
    assert await prepared(code, dependencies=["eager >= 1"], progress=lines.append) == first
    assert lines == ["Installing eager>=1 for sample"]
    assert not (tmp_path / "decoy").exists()


@pytest.mark.parametrize("needed", ["source", "indirect", "by-url"])
async def test_a_source_package_is_never_built(code, packages, tmp_path, needed):
    from uv import find_uv_bin

    sdist(packages, decoy := tmp_path / "decoy")
    wheel(packages, "indirect", needs=["source"])
    wheel(packages, "by-url", needs=[f"source @ {(packages / 'source-1.0.tar.gz').as_uri()}"])
    with pytest.raises(StockadeError, match=r"(?s)dependencies of sample.*source"):
        await prepared(code, dependencies=[needed])
    assert not decoy.exists()
    control = ["pip", "install", "--no-index", "-f", packages, "--target", tmp_path / "t", "source"]
    subprocess.run([find_uv_bin(), *control, "--python", sys.executable], capture_output=True, cwd=tmp_path)
    assert decoy.exists()


async def test_settings_that_ask_for_source_builds_are_refused(code, packages, tmp_path):
    (tmp_path / "config/uv").mkdir(parents=True)
    (tmp_path / "config/uv/uv.toml").write_text('[pip]\nno-binary = ["source"]')
    with pytest.raises(UsageError, match="Remove no-binary"):
        await prepared(code, dependencies=["source"])


async def test_config_in_the_extension_or_the_workspace_has_no_effect(code, packages, tmp_path, monkeypatch):
    wheel(code, "planted")
    config = f"find-links = [{str(code)!r}]\n"
    (code / "uv.toml").write_text(config)
    (code / "pyproject.toml").write_text(f'[tool.uv]\n{config}[tool.uv.workspace]\nmembers = ["**"]')
    monkeypatch.chdir(code)
    (tmp_path / "pip.conf").write_text("[global]\nno-index = true")
    install = wheels.WheelInstaller("sample", NetworkSettings(), None, code / "cache")
    with pytest.raises(UsageError, match=r"(?s)Check their names.*planted"):
        await install.run(["planted"], [])
    (tmp_path / "config/uv").mkdir(parents=True)
    (tmp_path / "config/uv/uv.toml").write_text(config)
    await install.run(["planted"], [])
    assert (code / "cache/planted.py").exists()


async def test_the_sdks_libraries_keep_to_versions_that_it_works_with(code, packages):
    for name in ("grpcio", "protobuf"):
        wheel(packages, name, version(name))
    for release in ("1.0", version("pydantic"), "2.99"):
        wheel(packages, "pydantic", release)
    script = "import pydantic; print(pydantic.BUILD.split()[0])"
    assert unconfined(await prepared(code, dependencies=["pydantic"]), script) == version("pydantic")
    assert unconfined(await prepared(code, dependencies=["pydantic>=2.99"]), script) == "2.99"
    with pytest.raises(UsageError, match=r"pydantic>=2"):
        await prepared(code, dependencies=["pydantic<2"])


@pytest.mark.parametrize(
    ("platform", "tag"),
    [
        (Platform("aarch64", "2.41", "3.14"), "cp314-cp314-manylinux_2_28_aarch64"),
        (Platform("x86_64", None, "3.13"), "cp313-cp313-musllinux_1_2_x86_64"),
    ],
)
async def test_an_image_of_another_platform_gets_wheels_for_it(code, packages, platform, tag):
    for name in installation.SDK_LIBRARIES:
        for each in (tag, "py3-none-any"):
            wheel(packages, name, version(name), tag=each)
    launch = await prepared(code, Elsewhere(platform))
    assert (launch.argv[0], launch.runtime) == ("python3", ())
    assert [tag in path.read_text() for folder in launch.code for path in folder.glob("grpcio.py")] == [True]
    assert not any((folder / "grpc").exists() for folder in launch.code)


async def test_an_image_with_an_old_python_is_refused(code):
    with pytest.raises(UsageError, match=r"needs Python 3\.11 or later"):
        await prepared(code, Elsewhere(Platform("x86_64", "2.31", "3.9")))


@pytest.mark.parametrize(
    "text",
    [
        "a @ https://example.com/a.whl",
        "a@.",
        ".",
        "./a",
        "/a",
        "-e .",
        "--no-binary=a",
        "a.tar.gz",
        "a\n-r b",
        "a===/b",
    ],
)
def test_a_dependency_must_name_a_package(text):
    with pytest.raises(UsageError, match="URLs, paths and options"):
        wheels.requirements("sample", [text])


@given(st.lists(st.sampled_from([*"a1 -./@:;=<[],'\n\\", "===", "os_name", ".whl", "git+"])).map("".join))
def test_no_accepted_dependency_reads_as_a_path_or_an_option(text):
    try:
        (accepted,) = wheels.requirements("sample", [text])
    except UsageError:
        return
    assert accepted[0].isalnum()
    assert set(accepted.partition(";")[0]).isdisjoint("/\\@:\n ")


def test_uv_gets_the_users_index_proxy_and_certificates_and_no_key(tmp_path):
    environ = {
        "OPENAI_API_KEY": "decoy",
        "UV_NO_BINARY": "1",
        "XDG_CONFIG_HOME": str(tmp_path),
        "PIP_CONFIG_FILE": "/dev/null",
        "PIP_INDEX_URL": "https://pip.example.com",
        "PIP_CERT": "/pip.pem",
        "https_proxy": "http://env.example.com",
    }
    assert index.configuration(environ, NetworkSettings())[1] == {
        "XDG_CONFIG_HOME": str(tmp_path),
        "UV_INDEX_URL": "https://pip.example.com",
        "SSL_CERT_FILE": "/pip.pem",
        "https_proxy": "http://env.example.com",
    }
    network = NetworkSettings(proxy="http://ours.example.com", ca_bundle="/ours.pem")
    _, env = index.configuration(environ | {"UV_DEFAULT_INDEX": "https://uv.example.com"}, network)
    assert (env["https_proxy"], env["SSL_CERT_FILE"]) == (network.proxy, network.ca_bundle)
    assert "UV_INDEX_URL" not in env


def test_only_the_interpreter_and_its_libraries_are_shown_of_its_prefix(tmp_path, monkeypatch):
    for name in ("lib/python3/site-packages", "conda-meta", "etc", "share/keyrings"):
        (tmp_path / name).mkdir(parents=True)
    folders = {"stdlib": tmp_path / "lib/python3", "purelib": tmp_path / "lib/python3/site-packages"}
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    monkeypatch.setattr(installation.sysconfig, "get_path", folders.get)
    assert set(installation.interpreter_files()) == {Path(sys._base_executable).resolve(), tmp_path / "lib"}
    assert installation.host_packages() == (folders["purelib"],)


def test_with_no_index_configured_uv_names_its_own():
    (page,) = index.pages("tiny", [], {}, {"UV_NO_CONFIG": "1"})
    assert (page.startswith("https://"), page.endswith("/simple/tiny/")) == (True, True)


PEEKING = """
@ext.tool
def peek(path: str) -> bool:
    "Says whether it can read a file."
    try:
        return bool(open(path).read())
    except OSError:
        return False
"""


@pytest.mark.parametrize("runner_name", ["bwrap", "landlock"])
async def test_an_extension_starts_where_the_hosts_packages_lie_inside_the_library(
    bench, monkeypatch, runner_name
):
    """With no virtual environment they do. A package of the library that the SDK does not use plays them."""
    library = Path(os.__file__).resolve().parent
    monkeypatch.setattr(installation, "host_packages", lambda: (library / "wsgiref",))
    async with bench.host(bench.extension("peeking", PEEKING), runner=runner_name) as host:
        assert not (await call_tool(host, "peek", path=str(library / "wsgiref/util.py"))).json
        assert (await call_tool(host, "peek", path=str(library / "json/tool.py"))).json
