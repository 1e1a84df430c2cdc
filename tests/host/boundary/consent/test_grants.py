import json
import shlex
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.errors import Refused, UsageError
from stockade.base.questions import Unattended
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.consent.grant_store import GrantStore
from stockade.boundary.consent.grants import settle
from stockade.config.paths import Paths
from stockade.packages.manifest import Manifest
from stockade.policy.capabilities import BASIC, Grants
from stockade.policy.grants import decide, remedy
from support.answers import Answers

NET = "net:a.example"


def source(name="weather", digest="1", folder=None, **requests):
    manifest = Manifest(name=name, runtime="python", entry="main.py", **requests)
    path = folder or f"/my code/{name}"
    return SimpleNamespace(id=path, handle=path, digest=digest, manifest=manifest)


@pytest.fixture
def store():
    return GrantStore(Paths.locate())


@pytest.fixture
def notices():
    return []


@pytest.fixture
def run(store, notices):
    async def run(*sources, flags=(), asker=None, **options):
        audit = AuditLog(Paths.locate().audit, str)
        return await settle(
            sources, flags, store, asker or Unattended(), audit, notify=notices.append, **options
        )

    return run


async def test_loading_grants_only_the_basic_capabilities_that_are_requested(run):
    assert await run(source(capabilities=["tools"], optional=["ui", NET])) == [Grants(["tools", "ui"])]
    assert await run(source(capabilities=[])) == [Grants()]


async def test_without_a_manifest_it_gets_the_basic_ones_and_may_be_granted_any_other(run):
    assert await run(source()) == [BASIC]
    assert await run(source(), flags=["fs:read:/a=b"]) == [BASIC | Grants(["fs:read:/a=b"])]


async def test_unattended_the_refusal_names_the_extension_the_capability_and_the_command(run, home):
    [refusal] = await run(source(capabilities=["tools", NET]))
    assert isinstance(refusal, Refused)
    assert f"weather cannot start without {NET}" in str(refusal)
    assert shlex.split(str(refusal).split("`")[1]) == ["stockade", "ext", "grant", "/my code/weather", NET]
    record = json.loads((home / "audit.jsonl").read_text())
    assert (record["actor"], record["decision"], record["subject"]) == ("weather", "deny", NET)


async def test_a_flag_goes_to_the_named_extension_or_to_those_on_the_command_line(run, store):
    a, b = source("a", optional=[NET]), source("b", optional=[NET])
    assert await run(a, b, flags=[NET]) == [Grants([NET])] * 2
    assert await run(a, b, flags=[f"b={NET}"]) == [Grants(), Grants([NET])]
    assert await run(a, b, flags=[NET], command_line=[a.id]) == [Grants([NET]), Grants()]
    assert store.all() == {}


async def test_a_flag_with_nowhere_to_go_is_a_usage_error(run):
    with pytest.raises(UsageError, match="Did you mean weather"):
        await run(source(), flags=[f"wether={NET}"])
    with pytest.raises(UsageError, match="no extension to go to"):
        await run(flags=[NET])
    with pytest.raises(UsageError, match="several extensions"):
        await run(source(), source(folder="/other"), flags=[f"weather={NET}"])


async def test_what_the_manifest_did_not_request_is_not_given_and_the_user_is_told(run, notices):
    weather = source(capabilities=["tools"])
    assert await run(weather, flags=[NET]) == [Grants(["tools"])]
    assert notices == [f"weather was not given {NET}: its manifest does not request it."]
    assert "does not request it" in remedy(weather, NET)


async def test_of_a_request_and_a_grant_the_narrower_holds(run):
    assert await run(source(capabilities=[NET]), flags=["net:*"]) == [Grants([NET])]
    assert await run(source(optional=["net:*"]), flags=[NET]) == [Grants([NET])]


async def test_one_question_covers_everything_sensitive_and_warns_of_a_way_out(run):
    user = Answers("run", "run")
    [grants] = await run(source(capabilities=["tools", NET], optional=["workspace:read"]), asker=user)
    assert grants == Grants(["tools", NET, "workspace:read"])
    [question] = user.questions
    assert question.kind == "grant"
    assert [line.split(": ")[0] for line in question.subject.splitlines()] == [NET, "workspace:read"]
    assert f"can leave by {NET}" in question.notes[-1]
    await run(source(capabilities=["workspace:read"]), asker=user)
    assert "Warning" not in str(user.questions[1].notes)


@pytest.mark.parametrize(
    ("answer", "now", "asks_again", "later"),
    [
        ("run", True, True, False),
        ("always", True, False, True),
        ("no", False, True, False),
        (None, False, True, False),
        ("never", False, False, False),
    ],
)
async def test_only_always_and_never_last(run, answer, now, asks_again, later):
    weather, user = source(capabilities=[NET]), Answers(answer, "no")
    results = await run(weather, asker=user) + await run(weather, asker=user)
    assert [isinstance(result, Grants) for result in results] == [now, later]
    assert len(user.questions) == 1 + asks_again


async def test_neither_changed_code_nor_a_namesake_inherits_a_grant(run, store):
    store.allow(source(), Grants([NET]))
    assert await run(source(capabilities=[NET])) == [Grants([NET])]
    [changed] = await run(source(digest="2", capabilities=[NET]))
    assert "code has changed" in str(changed)
    [namesake] = await run(source(folder="/other", capabilities=[NET]))
    assert isinstance(namesake, Refused)
    store.allow(source(digest="2"), Grants(["bus"]))
    assert await run(source(digest="2")) == [BASIC | Grants(["bus"])]


async def test_a_revoked_basic_capability_stays_denied_through_edits_and_flags_until_granted(
    run, store, notices
):
    store.revoke(source().id, Grants(["ui"]))
    assert await run(source(digest="2"), flags=["ui"]) == [BASIC - Grants(["ui"])]
    assert "denied for good" in notices[0]
    store.allow(source(), Grants(["ui"]))
    assert await run(source()) == [BASIC]


def test_revoking_removes_every_grant_that_would_still_give_it(store):
    store.allow(source(), Grants(["workspace:write", "net:*.example", "secret:K@a.example", "bus"]))
    store.revoke(source().id, Grants(["workspace:read", f"{NET}:443"]))
    assert store.get(source().id).allow == Grants(["bus"])


def test_the_file_keeps_what_people_wrote_in_it(store):
    store.path.write_text(
        '# mine\n[extensions."/my code/weather"]\ndigest = "1"\n'
        'allow = [\n  "net:A.example", # api\n  "bus",\n]\n'
    )
    store.revoke(source().id, Grants(["bus"]))
    store.allow(source("other"), Grants(["open"]))
    assert (
        store.path.read_text().count("# mine") == store.path.read_text().count('"net:A.example", # api') == 1
    )
    assert [stored.allow for stored in store.all().values()] == [Grants([NET]), Grants(["open"])]


def test_a_file_from_a_later_version_is_neither_read_nor_changed(store):
    store.path.write_text("version = 2\n")
    with pytest.raises(UsageError, match="Upgrade"):
        store.allow(source(), Grants(["bus"]))
    assert store.path.read_text() == "version = 2\n"


UNIVERSE = Grants(
    [
        *("tools", "ui", "workspace:read", "workspace:write", "net:*", "net:*:443", NET, f"{NET}:443"),
        *("secret:K@a.example", "fs:read:/a", "fs:write:/a", "fs:write:/a/b", "fs:read:/a/b"),
    ]
)
some = st.sets(st.sampled_from(list(UNIVERSE)), max_size=5).map(Grants)


@given(some, some, some, some)
def test_nothing_is_allowed_unless_requested_granted_and_not_denied(required, optional, given, denied):
    decision = decide(source(capabilities=required, optional=optional).manifest, given, denied)
    for capability in filter(decision.granted.allows, UNIVERSE):
        assert Grants(required | optional).allows(capability)
        assert not capability.sensitive or given.allows(capability)
        assert not any(denial.kind == capability.kind and denial.covers(capability) for denial in denied)
    assert decision.missing == {c for c in required if not decision.granted.allows(c)}
