"""Reading a policy, and what its patterns match."""

import json
import runpy
import tomllib
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner

from stockade.base.errors import Refused, UsageError
from stockade.config import team
from stockade.config.team import read_ceiling
from stockade.frontends.cli.root import command
from stockade.policy import ceiling
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.spec import Spec

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("denny = []", "Did you mean deny?"),
        ("[approval]\nmax_autonomy = 'manual'", "belongs above the first"),
        ("[limits]\nhook_second = 1", "Did you mean hook_seconds?"),
        ("deny = ['netz']", "Unknown capability"),
        ("deny = [1]", "text in quotes"),
        ("runners = ['auto']", "must be 'bwrap'"),
        ("banned = ['left-pad']", "start 'left-pad' with npm:"),
        ("banned = ['npm:a@<2']", "has a range"),
        ("banned = ['sha256:abc']", "64 hexadecimal"),
        ("required = ['npm:guard']", "could change"),
        ("required = ['npm:guard@1.0.0', 'npm:guard@2.0.0']", "is required too"),
        ("signers = ['ssh-ed25519 AAAA']", ".pub file"),
        ("endpoints = ['https://me:hunter2@example.com']", "write an address"),
        ("[approval]\ntools = { bash = 'always' }", "must be 'ask' or 'never'"),
        ("[approval]\nbash_allow = ['ls*']", "exceptions to"),
        ("deny = [", "not valid TOML"),
    ],
)
def test_a_policy_that_is_not_understood_is_an_error_that_names_the_file(policy, text, said):
    with pytest.raises(UsageError) as error:
        policy.machine(text)
    assert said in str(error.value)
    assert str(team.MACHINE) in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("make", [Path.mkdir, lambda p: p.symlink_to("gone"), lambda p: p.symlink_to(p)])
def test_a_policy_that_cannot_be_read_is_never_taken_for_none(policy, make):
    assert not read_ceiling().layers
    make(team.MACHINE)
    with pytest.raises(UsageError):
        read_ceiling()


def test_the_variable_must_name_a_file_and_that_file_cannot_grant(policy, monkeypatch):
    granting = "required = [{ source = './guard', grants = ['net:example.com'] }]"
    assert policy.machine(granting).pinned == [
        ceiling.Pinned(str(policy.folder / "guard"), Grants(["net:example.com"]))
    ]
    assert policy.extra(granting).pinned[1] == ceiling.Pinned(str(policy.folder / "user/guard"), Grants())
    team.MACHINE.unlink()
    assert [each.grants for each in read_ceiling().pinned] == [Grants()]
    monkeypatch.setenv(team.VARIABLE, str(policy.folder / "absent.toml"))
    with pytest.raises(UsageError, match="does not exist"):
        read_ceiling()


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("npm:@acme/*", "npm:@acme/a@1.0.0", "npm:@acme-x/a"),
        ("npm:*-acme", "npm:a-acme", "npm:evil@1.0.0-acme"),
        ("npm:a@1.*", "npm:a@1.2.0", "npm:a@10.0.0"),
        ("pypi:Acme_*", "pypi:acme.tools==1", "pypi:acmetools"),
        ("pypi:a==1.0", "pypi:a==1.0.0", "pypi:a==1.0.1"),
        ("git:github.com/acme/*", "git:https://github.com/acme/a.git@v1", "git:github.com/acme2/a"),
        ("git:https://*.acme.com/*", "git:https://git.acme.com/a/b", "git:https://evil.com/x.acme.com/a"),
        ("/opt/approved/*", "/opt/approved/a/b", "/opt/approved/../a"),
    ],
)
def test_a_source_pattern_takes_in_what_it_names_and_no_look_alike(policy, pattern, inside, outside):
    for key, passes, fails in (("sources", inside, outside), ("banned", outside, inside)):
        held = policy.machine(f"{key} = ['{pattern}']")
        held.check_spec(Spec.parse(passes))
        with pytest.raises(Refused):
            held.check_spec(Spec.parse(fails))


def test_a_file_allows_what_it_requires_but_the_second_cannot_add_to_the_first(policy):
    policy.machine("sources = []\nrequired = ['npm:guard@1.0.0']")
    held = policy.extra("sources = ['*']\nrequired = ['npm:mine@1.0.0']")
    held.check_spec(Spec.parse("npm:guard@1.0.0"))
    with pytest.raises(Refused):
        held.check_spec(Spec.parse("npm:mine@1.0.0"))


def test_an_endpoint_is_matched_by_scheme_host_port_and_whole_path_segments(policy):
    held = policy.machine("endpoints = ['https://llm.acme.com/v1/', '*.models.acme.com']")
    for url in ("https://LLM.acme.com:443/v1/chat", "https://eu.models.acme.com/x"):
        held.check_endpoint(url)
    for url in (
        "http://llm.acme.com/v1/chat",
        "https://llm.acme.com:8443/v1/chat",
        "https://llm.acme.com/v10",
        "https://llm.acme.com/v1/%2e%2e/other",
        "https://llm.acme.com.example.com/v1/chat",
        "https://llm.acme.com@example.com/v1/chat",
        "https://evilmodels.acme.com/",
    ):
        with pytest.raises(Refused):
            held.check_endpoint(url)


@pytest.mark.parametrize(
    ("denial", "denied", "spared"),
    [
        ("net:*", "net:127.0.0.1:8080", "env:HOME"),
        ("net:*", "secret:KEY@10.0.0.1", "ui"),
        ("net:*:80", "net:10.0.0.1", "net:10.0.0.1:443"),
        ("secret:*", "secret:KEY@example.com", "net:example.com"),
        ("env:*", "env:HOME", "ui"),
        ("fs:read:*", "fs:write:/srv", "workspace:read"),
        ("tools:approve:*", "tools:approve:bash", "tools"),
    ],
)
def test_a_star_denies_a_whole_kind_private_addresses_included(policy, denial, denied, spared):
    held = policy.machine(f"deny = ['{denial}']")
    assert held.forbids(Capability.parse(denied))
    assert not held.forbids(Capability.parse(spared))


def test_a_denied_folder_cannot_be_granted_under_another_name(policy, tmp_path):
    for name in ("vault", "project", "other"):
        (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to("vault")
    held = policy.machine(f"deny = ['workspace:write', 'fs:read:{tmp_path}/vault']")
    fine = Grants(["workspace:read", f"fs:write:{tmp_path}/other"])
    held.check_paths("x", fine, tmp_path / "project")
    for grant, workspace in [
        (f"fs:read:{tmp_path}/link", "project"),
        (f"fs:write:{tmp_path}/project", "project"),
        ("workspace:read", "vault"),
    ]:
        with pytest.raises(Refused):
            held.check_paths("x", Grants([grant]), tmp_path / workspace)


def test_explain_gives_each_rule_with_its_file_and_whether_it_is_the_tighter(policy, bench):
    bench.settings("[approval]\nautonomy = 'autonomous'")
    policy.machine(
        "max_autonomy = 'guided'\nrequired = [{ source = 'npm:g@1.0.0', config = { token = 'hunter2' } }]\n"
        "[limits]\nmemory_mb = 100"
    )
    policy.extra("max_autonomy = 'manual'\ndeny = ['env:*']\n[limits]\nmemory_mb = 200")
    shown = json.loads(CliRunner().invoke(command, ["policy", "explain", "--json"]).stdout)
    assert [(r["key"], r["value"], Path(r["origin"]).stem, r["effective"]) for r in shown["rules"]] == [
        ("max_autonomy", "guided", "policy", False),
        ("required", [{"source": "npm:g@1.0.0", "config": {"token": "[redacted]"}}], "policy", True),
        ("limits.memory_mb", 100, "policy", True),
        ("deny", ["env:*"], "more", True),
        ("max_autonomy", "manual", "more", True),
        ("limits.memory_mb", 200, "more", False),
    ]
    assert shown["overruled"] == ["approval.autonomy"]
    assert 'deny = ["env:*"]' in CliRunner().invoke(command, ["policy", "explain"]).stdout


def test_the_schemas_are_current_take_the_documented_examples_and_refuse_an_unknown_key(policy):
    def example(page, after):
        text = (ROOT / "docs" / page).read_text().partition(after)[2]
        return text.partition("```toml\n")[2].partition("```")[0]

    examples = {
        "manifest": (ROOT / "extensions/guard/stockade.toml").read_text(),
        "settings": example("settings.md", "## settings.toml"),
        "policy": example("teams.md", "## The policy"),
    }
    text_of = runpy.run_path(str(ROOT / "scripts/generate_schemas.py"))["text_of"]
    for name, text in examples.items():
        stored = (ROOT / f"schemas/{name}.schema.json").read_text()
        assert stored == text_of(name), "run `make generate`"
        validator = jsonschema.Draft202012Validator(json.loads(stored))
        validator.check_schema(validator.schema)
        validator.validate(tomllib.loads(text))
        assert text
        assert not validator.is_valid(tomllib.loads(text) | {"unknown": 1})
    assert policy.machine(examples["policy"]).pinned
