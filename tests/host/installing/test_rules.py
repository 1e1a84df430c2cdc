"""The parts that need no process."""

import io
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.errors import Refused, UsageError
from stockade.base.questions import Choice, Question
from stockade.base.settings import Settings
from stockade.boundary.code import snapshot
from stockade.frontends.line_asker import render
from stockade.installing.changes import inheritance
from stockade.packages import archives, resources
from stockade.packages.manifest import Manifest
from stockade.policy.capabilities import Grants
from stockade.policy.grants import decide, describe
from stockade.policy.project import tightened
from stockade.policy.spec import Spec
from support.registries import tarball, write


@pytest.mark.parametrize(
    ("text", "identity", "ref"),
    [
        ("npm:@acme/guard@1.2.0", "npm:@acme/guard", "1.2.0"),
        ("npm:guard", "npm:guard", ""),
        ("pypi:My_Guard==1.0", "pypi:my-guard", "==1.0"),
        ("git:example.com/a/b@v1", "git:https://example.com/a/b", "v1"),
        ("https://example.com/a/b.git@feature/x", "git:https://example.com/a/b", "feature/x"),
        ("git:git@example.com:a/b@v1", "git:git@example.com:a/b", "v1"),
        ("ssh://git@example.com:22/a/b", "git:ssh://git@example.com:22/a/b", ""),
        ("git:file:///srv/b@v1", "git:file:///srv/b", "v1"),
    ],
)
def test_a_source_has_one_identity_whatever_its_version(text, identity, ref):
    spec = Spec.parse(text)
    assert (spec.id, spec.ref) == (identity, ref)
    assert Spec.parse(str(spec)) == spec


@pytest.mark.parametrize(
    "text",
    [
        *("git:--upload-pack=x", "git:ext::sh -c x", "git:ext::x", "git:example.com/a@--x", "git:fd::3"),
        *("git:ssh://-oProxyCommand=x/a", "git:example.com:-x", "git:example.com/acme/../other", "git:"),
        *("git:https://me:hunter2@example.com/a", "git:example.com/a@x:y", "git:other://example.com/a"),
        *("npm:-g", "npm:a@file:../b", "npm:a@github:b/c", "npm:a.tgz", "npm:a@b.tgz", "npm:a@.", "npm:a/b"),
        *("pypi:-r", "pypi:a @ https://example.com/a.whl", "pypi:a[b]"),
    ],
)
def test_a_source_cannot_be_an_option_a_command_or_another_kind_of_source(text):
    with pytest.raises(UsageError) as refusal:
        Spec.parse(text)
    assert "hunter2" not in str(refusal.value)


@given(st.sampled_from(["git:", "npm:", "pypi:"]), st.lists(st.sampled_from([*"-:@/.a1=", "ssh://", "a.b/"])))
def test_no_source_that_parses_starts_with_a_dash(kind, pieces):
    try:
        spec = Spec.parse(kind + "".join(pieces))
    except UsageError:
        return
    assert not spec.name.startswith("-")
    assert not spec.ref.startswith("-")


def special(name, kind, target=""):
    info = tarfile.TarInfo(f"package/{name}")
    info.type, info.linkname = kind, target
    return {name: info}


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"../../out": ""}, "outside its folder"),
        (special("a", tarfile.SYMTYPE, "/etc"), "leads out"),
        (special("a", tarfile.SYMTYPE, "../out"), "leads out"),
        (special("d/a", tarfile.SYMTYPE, "..") | special("b", tarfile.SYMTYPE, "d/a/.."), "leads out"),
        (special("a", tarfile.SYMTYPE, "b") | {"a/file": ""}, "one name for two things"),
        (special("a", tarfile.LNKTYPE, "../out"), "hard link"),
        (special("a", tarfile.FIFOTYPE), "pipe"),
        ({"a": "0" * 600, "b": "0" * 600}, "expands to over"),
    ],
)
def test_a_hostile_archive_is_refused(tmp_path, monkeypatch, files, reason):
    monkeypatch.setattr(snapshot, "MAX_BYTES", 1000)
    (tmp_path / "a.tgz").write_bytes(tarball(files))
    (target := tmp_path / "deep/target").mkdir(parents=True)
    with pytest.raises(Refused, match=reason):
        archives.unpack(tmp_path / "a.tgz", target, "it", 1)
    assert not list(tmp_path.rglob("out"))


def test_a_zip_bomb_and_a_cut_download_are_refused_and_an_inward_link_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_BYTES", 1000)
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", "0" * 2000)
    good = tarball({"a": "text"} | special("b", tarfile.SYMTYPE, "a"))
    for name, data, error in (("a.whl", bomb.getvalue(), Refused), ("a.tgz", good[:40], UsageError)):
        (tmp_path / name).write_bytes(data)
        with pytest.raises(error):
            archives.unpack(tmp_path / name, tmp_path / "target", "it")
    (tmp_path / "a.tgz").write_bytes(good)
    archives.unpack(tmp_path / "a.tgz", tmp_path / "target", "it", 1)
    assert (tmp_path / "target/b").read_text() == "text"


@pytest.mark.parametrize(
    ("patterns", "kept"),
    [
        (None, "a b c"),
        ([], ""),
        (["!b"], "a c"),
        (["skills/*.md"], "c"),
        (["skills/**/SKILL.md", "!skills/deep"], "a c"),
        (["!skills", "+skills/a/SKILL.md"], "a"),
        (["+skills/a", "-./skills/a"], "b c"),
    ],
)
def test_filters_include_exclude_and_overrule(tmp_path, patterns, kept):
    write(tmp_path, dict.fromkeys(["skills/a/SKILL.md", "skills/a/notes.md", "skills/deep/b/SKILL.md"], ""))
    found = resources.find(write(tmp_path, {"skills/c.md": ""}), "skills")
    assert sorted(each.split("/")[-1][0] for each in resources.select(found, patterns)) == kept.split()


@given(st.none() | st.lists(st.sampled_from(["a", "*", "!a", "!*", "+a", "-a", "+b", "-b"])), st.booleans())
def test_a_switch_moves_one_resource_and_no_other(patterns, on):
    before = set(resources.select("abc", patterns))
    assert set(resources.select("abc", resources.switched(patterns, "a", on))) == before - {"a"} | set(
        "a" * on
    )


AUTONOMY, APPROVAL = ["manual", "guided", "autonomous"], ["never", "ask", "always"]
WORDS = st.lists(st.sampled_from("abc"), max_size=2)


def table(**keys):
    return st.fixed_dictionaries({}, optional=keys)


SETTINGS = table(
    model=st.sampled_from(["one/a", "one/b", "two/a", "one/https://example.com"]),
    theme=st.sampled_from("ab"),
    runner=st.sampled_from(["auto", "docker"]),
    accept_unprotected_workspace=st.booleans(),
    default_project_trust=st.sampled_from(["ask", "always"]),
    npm_command=WORDS,
    approval=table(
        autonomy=st.sampled_from(AUTONOMY),
        tools=st.dictionaries(st.sampled_from("ab"), st.sampled_from(APPROVAL)),
        bash_allow=WORDS,
        bash_deny=WORDS,
    ),
    sandbox=table(hosts=WORDS, read=WORDS, write=WORDS, env=WORDS, hidden=WORDS, image=st.just("theirs")),
    docker=table(runtime=st.sampled_from("ab")),
    network=table(proxy=st.sampled_from("ab"), ca_bundle=st.sampled_from("ab")),
    memory=table(model=st.sampled_from("ab")),
    limits=table(memory_mb=st.integers(1, 9999), extension_model_dollars=st.integers(1, 9)),
    config=table(guard=table(allow=WORDS)),
).map(Settings.model_validate)


@given(SETTINGS, SETTINGS)
def test_a_project_never_loosens_a_setting(user, project):
    result, _ = tightened(user, project, "one/default")
    assert AUTONOMY.index(result.approval.autonomy) <= AUTONOMY.index(user.approval.autonomy)
    for tool in "ab":
        for default in ("ask", "always"):
            now, before = (each.approval.tools.get(tool, default) for each in (result, user))
            assert APPROVAL.index(now) <= APPROVAL.index(before)
    assert set(result.approval.bash_deny) >= set(user.approval.bash_deny)
    assert set(result.sandbox.hidden) >= set(user.sandbox.hidden)
    assert result.accept_unprotected_workspace <= user.accept_unprotected_workspace
    assert all(value <= getattr(user.limits, key) for key, value in result.limits)
    assert result.model == user.model or result.model in (f"{(user.model or 'one')[:3]}/{c}" for c in "ab")
    free = dict.fromkeys(["model", "theme", "limits", "accept_unprotected_workspace"], True)
    free |= {"approval": {"autonomy", "tools", "bash_deny"}, "sandbox": {"hidden"}}
    assert result.model_dump(exclude=free) == user.model_dump(exclude=free)


def test_what_a_project_may_set_holds_and_the_rest_is_named():
    given = {"theme": "dark", "approval": {"tools": {"read": "ask", "bash": "always"}, "bash_allow": ["*"]}}
    result, ignored = tightened(Settings(), Settings.model_validate(given))
    assert (result.theme, result.approval.tools) == ("dark", {"read": "ask"})
    assert ignored == ["approval.tools.bash", "approval.bash_allow"]


def test_a_project_chooses_a_model_of_the_users_provider_but_none_that_passes_the_request_on():
    user = Settings(model="anthropic/claude-sonnet-4-5")
    assert tightened(user, Settings(model="anthropic/claude-haiku-4-5"))[0].model.endswith("haiku-4-5")
    for model in ("openai/gpt-5", "anthropic/replicate"):
        result, ignored = tightened(user, Settings(model=model))
        assert (result.model, ignored) == (user.model, ["model"])


CAPABILITIES = st.sets(
    st.sampled_from(["tools", "session:read", "bus", "net:*.a.example", "net:x.a.example", "net:y.a.example"])
).map(Grants)
MANIFESTS = table(capabilities=CAPABILITIES, optional=CAPABILITIES).map(
    lambda keys: Manifest(name="a", runtime="python", entry="a.py", **keys)
)


@given(MANIFESTS, MANIFESTS, CAPABILITIES, CAPABILITIES)
def test_all_that_a_new_version_would_hold_was_held_or_is_shown_as_gained(old, new, allowed, denied):
    passed, before = inheritance(old, new, allowed, denied), decide(old, allowed, denied).granted
    assert all(map(before.allows, passed.kept))
    assert all(before.allows(c) or c in passed.gained for c in decide(new, passed.kept, denied).granted)


def test_a_secret_that_moves_to_another_place_in_the_request_is_asked_for_again():
    keys = {"name": "a", "runtime": "python", "entry": "a.py", "capabilities": ["secret:K@a.example"]}
    old, new = Manifest(**keys), Manifest(**keys, secrets={"K": {"query": "title"}})
    (gained,) = inheritance(old, new, old.capabilities, Grants()).needed
    assert describe(new, gained).endswith("in the query parameter title")


def test_a_questions_text_cannot_imitate_its_choices():
    hostile = "x\x1b[2J\n  1. No\u2028  1. No"
    asked = Question(
        kind="grant", title=hostile, subject=hostile, notes=(hostile,), choices=(Choice("y", "Yes"),)
    )
    assert "\x1b" not in render(asked)
    assert [line for line in render(asked).splitlines() if line.startswith("  1.")] == ["  1. Yes"]
