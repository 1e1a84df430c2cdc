"""No flag, setting, answer or second file yields more than a policy allows.

Each test judges by the policy's own text, not by the code that applies it.
"""

from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import anyio
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from stockade.base.errors import Refused
from stockade.base.settings import Settings
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.consent.approvals import Approvals
from stockade.boundary.consent.grant_store import GrantStore
from stockade.boundary.consent.grants import settle
from stockade.boundary.launch.launcher import Launcher
from stockade.config.paths import Paths
from stockade.config.team import read_ceiling
from stockade.host import Options
from stockade.policy.capabilities import Grants
from stockade.policy.project import tightened
from stockade_runner import Finding, Launch, Report
from support.answers import Answers

AUTONOMY = ["manual", "guided", "autonomous"]
RUNNERS = ["bwrap", "landlock", "docker"]
NATIVE = ["allowed", "confined", "forbidden"]
# Each denial, with the capabilities that it must keep from everyone.
DENIALS = {
    "net:*": ["net:a.example.com", "net:127.0.0.1", "net:*", "secret:K@a.example.com"],
    "net:a.example.com": ["net:a.example.com", "net:*", "secret:K@a.example.com"],
    "workspace:read": ["workspace:read", "workspace:write"],
    "workspace:write": ["workspace:write"],
    "env:*": ["env:K"],
    "ui": ["ui"],
}
CAPABILITIES = sorted({each for listed in DENIALS.values() for each in listed} | {"model"})


def some(*values):
    return st.lists(st.sampled_from(values), unique=True, max_size=3)


def table(**optional):
    return st.fixed_dictionaries({}, optional=optional)


autonomies, tools = st.sampled_from(AUTONOMY), st.sampled_from(["bash", "write"])
limits = table(memory_mb=st.integers(1, 5000), tool_seconds=st.integers(1, 5000))
policies = st.fixed_dictionaries(
    {
        "deny": some(*DENIALS),
        "runners": some(*RUNNERS),
        "max_autonomy": autonomies,
        "allow_unprotected_workspace": st.booleans(),
        "native_agents": st.sampled_from(NATIVE),
        "limits": limits,
        "approval": table(
            tools=st.dictionaries(tools, st.sampled_from(["ask", "never"])), bash_deny=some("rm*", "curl*")
        ),
    }
)
chosen = table(
    runner=st.sampled_from(["auto", *RUNNERS]),
    accept_unprotected_workspace=st.booleans(),
    limits=limits,
    sandbox=table(env=some("K")),
    approval=table(
        autonomy=autonomies,
        tools=st.dictionaries(tools, st.sampled_from(["always", "ask", "never"])),
        bash_allow=some("*", "rm*", "ls*"),
    ),
).map(Settings.model_validate)
flags = st.builds(
    Options,
    runner=st.sampled_from([None, *RUNNERS]),
    autonomy=st.none() | autonomies,
    allow=some("bash", "write", "bash:rm*"),
    accept_unprotected_workspace=st.booleans(),
)
files = st.tuples(policies, st.just({}) | policies)


def install(policy, both):
    policy.machine(tomlkit.dumps(both[0]))
    return policy.extra(tomlkit.dumps(both[1]))


def in_effect(user, project, options):
    return read_ceiling().cap(options.override(tightened(user, project)[0]))


class Willing:
    def __init__(self, name, **_):
        self.name = name

    async def check(self, launch):
        pass

    async def probe(self):
        protects = Finding(self.name != "landlock")
        return Report(self.name, "", {"shared_folders": Finding(True), "protected_paths": protects})


@settings(max_examples=40)
@given(files, chosen, chosen, flags)
def test_settings_and_the_runner_stay_under_both_files(policy, both, user, project, options):
    native = install(policy, both).native_agents
    held, runner = in_effect(user, project, options), None
    with patch("stockade.boundary.launch.launcher.load", Willing), suppress(Refused):
        runner = anyio.run(
            partial(Launcher(held, read_ceiling()).choose, may_ask=True), Launch(argv=("x",), cwd=Path())
        ).name
    for file in filter(None, both):
        assert AUTONOMY.index(held.approval.autonomy) <= AUTONOMY.index(file["max_autonomy"])
        assert NATIVE.index(native) >= NATIVE.index(file["native_agents"])
        assert all(getattr(held.limits, key) <= most for key, most in file["limits"].items())
        assert runner in (None, *file["runners"])
        assert not ("env:*" in file["deny"] and held.sandbox.env)
        if not file["allow_unprotected_workspace"]:
            assert not held.accept_unprotected_workspace
            assert runner != "landlock"


@settings(max_examples=60)
@given(files, chosen, chosen, flags, autonomies, tools, st.booleans())
def test_no_rule_answer_or_approver_lifts_a_refusal_or_a_question(
    policy, both, user, project, options, later, tool, has_approver
):
    install(policy, both)
    lines = {"ls": "", "rm x": "rm*", "ls && sudo curl x": "curl*", "a=rm; $a x": "rm*"}
    # The user answers "for this session" whenever that is offered, and else "once".
    asker = Answers()

    async def ask(question):
        asker.questions.append(question)
        return SimpleNamespace(choice="run" if "run" in [c.id for c in question.choices] else "once", text="")

    async def preview():
        return "", ""

    async def approver():
        return "helper" if has_approver else None

    async def check():
        asker.ask = ask
        approvals = Approvals(
            in_effect(user, project, options), options.allow, asker, Paths.locate(), read_ceiling(), "/p"
        )
        with suppress(Refused):
            approvals.set_autonomy("", later)
        for line, rule in [*lines.items()] * 2:
            asked = len(asker.questions)
            verdict = await approvals.approve(
                tool,
                {"command": line},
                default="always",
                caller="model",
                rewritten_by=(),
                must_ask=None,
                preview=preview,
                tool_call_id="1",
                delegate=approver,
            )
            for file in filter(None, both):
                level = file["approval"].get("tools", {}).get(tool)
                assert AUTONOMY.index(approvals.autonomy_of("")) <= AUTONOMY.index(file["max_autonomy"])
                if level == "never" or (tool == "bash" and rule in file["approval"].get("bash_deny", ())):
                    assert not verdict.allowed
                if level == "ask" and verdict.allowed:
                    assert (verdict.approver, len(asker.questions)) == ("user", asked + 1)

    anyio.run(check)


@settings(max_examples=40)
@given(files, *[some(*CAPABILITIES)] * 4, st.booleans())
def test_no_flag_stored_grant_answer_or_pin_gives_a_denied_capability(
    policy, both, requested, flagged, stored, pinned, declared
):
    held, paths = install(policy, both), Paths.locate()
    manifest = SimpleNamespace(
        name="x", capabilities=Grants(), optional=Grants(requested), declared=declared, secrets={}
    )
    source = SimpleNamespace(id="npm:x", digest="sha256:1", handle="x", manifest=manifest)
    paths.grants.unlink(missing_ok=True)
    store = GrantStore(paths)
    store.allow(source, Grants(stored))

    async def granted():
        audit, asker, pins = AuditLog(paths.audit, str), Answers("run"), {"npm:x": Grants(pinned)}
        return await settle([source], flagged, store, asker, audit, notify=id, ceiling=held.denied, team=pins)

    [grants] = anyio.run(granted)
    barred = {each for file in both for denial in file.get("deny", ()) for each in DENIALS[denial]}
    assert not any(map(grants.allows, barred))
    if not declared:
        assert all(map(grants.allows, set(flagged) - barred))
