import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stockade.base.errors import UsageError
from stockade.policy.capabilities import BASIC, Capability, Grants

SENSITIVE = [
    *(
        "session:write",
        "tools:rewrite",
        "tools:call",
        "tools:approve:bash",
        "workspace:read",
        "workspace:write",
    ),
    *("fs:read:/a b/é", "fs:write:/a", "net:a.example", "net:*.example:443", "net:[::1]:80", "net:*"),
    *("secret:KEY@a.example:443", "env:LANG", "model", "provider", "settings:read:limits.hook_seconds"),
    *("settings:write:thinking", "tasks", "memory:read", "memory:write", "bus", "open"),
]


def test_exactly_five_capabilities_are_basic():
    assert [str(c) for c in BASIC] == ["commands", "session:read", "tools", "tools:guard", "ui"]
    assert not BASIC.sensitive


@pytest.mark.parametrize("text", SENSITIVE)
def test_a_sensitive_capability_round_trips_and_no_basic_one_implies_it(text):
    capability = Capability.parse(text)
    assert str(capability) == text
    assert capability.sensitive
    assert not BASIC.allows(capability)
    assert capability.path in capability.describe()


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("net:A.Example.", "net:a.example"),
        ("net:bücher.example", "net:xn--bcher-kva.example"),
        ("net:[0:0::1]", "net:[::1]"),
        ("fs:read://a/b/../c/", "fs:read:/a/c"),
        ("fs:read:~/x", "fs:read:/home/someone/x"),
    ],
)
def test_spellings_have_one_canonical_form(text, canonical, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    assert str(Capability.parse(text)) == canonical


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("tool", "Did you mean tools?"),
        ("workspace:raed", "Did you mean workspace:read?"),
        ("setings:read:model", "Did you mean settings:read:model?"),
        ("net", "Write net:HOST[:PORT]"),
        ("net:https://a.example/x", "no scheme"),
        ("net:a.example:0", "from 1 to 65535"),
        ("net:a.*.example", "wildcard goes only in front"),
        ("secret:KEY@*.example", "exactly one host"),
        ("fs:read:data", "must be absolute"),
        ("fs:read:/a\x1b[2J", "control characters"),
    ],
)
def test_a_bad_capability_is_explained(text, advice):
    with pytest.raises(UsageError) as error:
        Capability.parse(text)
    assert advice in str(error.value)
    assert not Grants(SENSITIVE).allows(text)


@pytest.mark.parametrize(
    ("held", "allowed", "refused"),
    [
        ("workspace:write", "workspace:read", "fs:read:/"),
        ("workspace:read", "workspace:read", "workspace:write"),
        ("fs:write:/a", "fs:read:/a/b", "fs:read:/ab"),
        ("fs:read:/a", "fs:read:/a/b", "fs:read:/a/../b"),
        ("settings:read:limits", "settings:read:limits.log_mb", "settings:read:limits_x"),
        ("settings:read:a.b", "settings:read:a.b.c", "settings:read:a"),
        ("settings:read:*", "settings:read:model", "settings:write:model"),
        ("net:*.a.example", "net:x.y.a.example:443", "net:a.example"),
        ("net:*.a.example", "net:x.a.example", "net:xa.example"),
        ("net:a.example:443", "net:a.example:443", "net:a.example"),
        ("net:*", "net:a.example:1", "net:127.0.0.1:1"),
        ("net:*.0.0.1", "net:x.0.0.1", "net:127.0.0.1"),
        ("secret:K@a.example", "net:a.example:443", "secret:L@a.example"),
        ("net:a.example", "net:a.example:80", "secret:K@a.example"),
        ("tools:approve:read", "tools:approve:read", "tools:approve:bash"),
    ],
)
def test_a_grant_covers_its_scope_and_no_more(held, allowed, refused):
    assert Grants([held]).allows(allowed)
    assert not Grants([held]).allows(refused)


@settings(max_examples=300)
@given(
    st.sampled_from(["", "net:", "fs:read:/", "secret:K@", "env:", "settings:read:"]),
    st.text("a1.*:/[]@é~ ", max_size=8),
)
def test_any_text_is_refused_or_parses_to_a_stable_form(kind, scope):
    try:
        capability = Capability.parse(kind + scope)
    except UsageError:
        return
    assert Capability.parse(str(capability)) == capability
    assert capability.covers(capability)
