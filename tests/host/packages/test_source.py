import os

import pytest

from stockade.base.errors import UsageError
from stockade.boundary.code import snapshot
from stockade.config.paths import Paths
from stockade.packages.source import open_source
from stockade.policy.capabilities import Grants

MANIFEST = 'name = "weather"\nruntime = "python"\nentry = "main.py"\n'


@pytest.fixture
def folder(tmp_path):
    return fill(tmp_path / "my éxt", {"stockade.toml": MANIFEST, "main.py": "print(1)"})


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def load(path):
    return open_source(str(path), Paths.locate())


def contents(source):
    return sorted(str(path.relative_to(source.code)) for path in source.code.rglob("*") if not path.is_dir())


def test_a_folder_is_known_by_its_real_path(folder, tmp_path):
    (tmp_path / "link").symlink_to(folder)
    assert load(tmp_path / "link") == load(folder / "stockade.toml") == load(folder)
    assert load(folder).id == str(folder)
    assert not load(folder).manifest.declared


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: fill(folder, {"main.py": "print(2)"}),
        lambda folder: fill(folder, {"lib/new.py": ""}),
        lambda folder: (folder / "main.py").chmod(0o755),
        lambda folder: (folder / "link").symlink_to("main.py"),
    ],
)
def test_any_change_gives_a_new_digest_and_leaves_the_snapshot_alone(folder, change):
    before = load(folder)
    change(folder)
    assert load(folder).digest != before.digest
    assert contents(before) == ["main.py", "stockade.toml"]
    assert (before.code / "main.py").read_text() == "print(1)"
    assert (before.code / "main.py").stat().st_mode & 0o777 == 0o444


def test_clutter_credentials_and_stockades_state_are_left_out(folder, monkeypatch):
    before = load(folder)
    monkeypatch.setenv("STOCKADE_HOME", str(folder / "state"))
    names = [
        ".git/config",
        "env/pyvenv.cfg",
        "a/__pycache__/x.pyc",
        ".env",
        "a/id_rsa",
        "state/settings.toml",
    ]
    fill(folder, dict.fromkeys(names, "decoy") | {"server.pem": "-----BEGIN PRIVATE KEY-----"})
    assert load(folder) == before
    fill(folder, {"ca.pem": "-----BEGIN CERTIFICATE-----"})
    assert contents(load(folder)) == ["ca.pem", "main.py", "stockade.toml"]


def test_a_damaged_snapshot_is_made_again(folder):
    (load(folder).code / "main.py").unlink()
    assert contents(load(folder)) == ["main.py", "stockade.toml"]


def test_inward_links_lead_to_the_copy(folder):
    (folder / "absolute").symlink_to(folder / "main.py")
    code = load(folder).code
    assert (code / "absolute").resolve() == code / "main.py"


@pytest.mark.parametrize("target", ["../decoy", "{outside}/decoy", "here/../decoy", "../my éxt/main.py"])
def test_a_link_that_leads_out_is_refused(folder, tmp_path, target):
    (tmp_path / "decoy").write_text("decoy")
    (folder / "here").symlink_to(".")
    load(folder)
    (folder / "link").symlink_to(target.format(outside=tmp_path))
    with pytest.raises(UsageError, match="leads out"):
        load(folder)


def test_a_special_file_is_refused(folder):
    os.mkfifo(folder / "pipe")
    with pytest.raises(UsageError, match="socket, pipe or device"):
        load(folder)


def test_an_oversized_extension_is_refused(folder):
    os.truncate(folder / "main.py", snapshot.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="256 MiB"):
        load(folder)


def test_a_single_file_is_copied_alone_and_needs_no_manifest(folder):
    source = load(fill(folder, {"Café tool.py": ""}) / "Café tool.py")
    assert contents(source) == [source.manifest.entry] == ["Café tool.py"]
    assert (source.manifest.name, source.manifest.declared) == ("Cafe-tool", False)


def test_a_single_file_may_carry_its_manifest(folder):
    lines = [
        "/// script",
        'dependencies = ["httpx>=0.28"]',
        "",
        "[tool.stockade]",
        'capabilities = ["tools"]',
        "///",
    ]
    script = fill(folder, {"a.py": "\ufeff" + "".join(f"# {line}\r\n" for line in lines)}) / "a.py"
    manifest = load(script).manifest
    assert (manifest.dependencies, manifest.capabilities) == (("httpx>=0.28",), Grants(["tools"]))
    assert manifest.declared


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("\n# /// script\n# a = b\n# ///\n", "line 3"),
        ("# /// script\n# [tool.stockade]\nimport x\n", "never ends"),
        ("# /// script\n# guard = true\n# ///\n", "belongs under [tool.stockade]"),
        ('# /// script\n# [tool.stockade]\n# entry = "b.py"\n# ///\n', "Remove the key entry"),
    ],
)
def test_broken_metadata_is_explained(folder, code, advice):
    with pytest.raises(UsageError) as error:
        load(fill(folder, {"a.py": code}) / "a.py")
    assert str(error.value).startswith(str(folder / "a.py"))
    assert advice in str(error.value)


@pytest.mark.parametrize(
    ("manifest", "advice"),
    [
        (MANIFEST + "capabilites = []", "Did you mean capabilities?"),
        (MANIFEST + 'capabilities = ["tols"]', "Did you mean tools?"),
        (MANIFEST + 'capabilities = "tools"', "write a list"),
        (MANIFEST + "oops", "line 4"),
        (MANIFEST + 'dependencies = ["--index-url=x"]', "not a package"),
        (MANIFEST + 'dependencies = ["x @ file:///x"]', "not a package"),
        (MANIFEST + 'secrets = { K = { header = "X", query = "x" } }', "either header"),
        (MANIFEST + 'optional = []\nsecrets = { K = { query = "x" } }', "not a secret that it requests"),
        (MANIFEST.replace("main.py", "a/../../main.py"), "inside the extension's folder"),
        (MANIFEST.replace("main.py", "/main.py"), "inside the extension's folder"),
        (MANIFEST.replace("main.py", "mian.py"), "Did you mean main.py?"),
        (MANIFEST.replace("python", "exec"), "takes command"),
        (MANIFEST.replace("python", "pyton"), "Did you mean python?"),
        (MANIFEST.replace("weather", "../x"), "name: use up to 64"),
        (MANIFEST.replace("weather", "user"), "reserved"),
        ("", "the key name is missing"),
    ],
)
def test_a_broken_manifest_names_the_users_file_and_the_fix(folder, manifest, advice):
    with pytest.raises(UsageError) as error:
        load(fill(folder, {"stockade.toml": manifest}))
    assert str(error.value).startswith(str(folder / "stockade.toml"))
    assert advice in str(error.value)


def test_what_is_not_an_extension_is_explained(folder, tmp_path):
    cases = {
        "npm:x": "not on this machine",
        folder / "gone": "no extension at",
        tmp_path: "has no stockade.toml",
    }
    for text, advice in cases.items():
        with pytest.raises(UsageError, match=advice):
            load(text)
