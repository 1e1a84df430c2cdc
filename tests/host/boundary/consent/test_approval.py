import shlex

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.errors import UsageError
from stockade.base.questions import Answer, Unattended
from stockade.base.settings import Settings
from stockade.boundary.consent.approvals import Approvals
from stockade.config.load import load_settings
from stockade.config.paths import Paths
from stockade.policy.approval import Rules, Verdict, decide
from stockade.policy.ceiling import Ceiling
from support.answers import Answers


def approvals(*flags, user=None, **approval):
    return Approvals(
        Settings(approval=approval), flags, user or Unattended(), Paths.locate(), Ceiling(), "/p"
    )


async def approve(approvals, command="make", tool="bash", **options):
    async def preview():
        return command, "bash"

    usual = {"default": "ask", "caller": "model", "rewritten_by": (), "must_ask": None, "tool_call_id": "1"}
    return await approvals.approve(tool, {"command": command}, preview=preview, **usual | options)


async def helper():
    return "helper"


async def test_unattended_the_refusal_names_flags_that_allow_exactly_that_command():
    command = "ls | grep 'a b' *.py > out"
    refusal = await approve(approvals("bash:ls*"), command)
    assert not refusal.allowed
    flags = shlex.split(refusal.reason.partition("add ")[2].partition(", or")[0])[1::2]
    assert (await approve(approvals("bash:ls*", *flags), command)).allowed
    assert not (await approve(approvals(*flags), "grep 'a b' x.py > out")).allowed
    assert "--allow edit" in (await approve(approvals(), tool="edit")).reason


async def test_the_verdict_names_the_rule():
    assert await approve(approvals("edit"), tool="edit") == Verdict(True, rule="--allow edit")
    assert (await approve(approvals(bash_allow=["ma*"]))).rule == "approval.bash_allow ma*"
    assert (await approve(approvals(), default="always")).rule == "default = always"


async def test_never_and_deny_rules_beat_flags_autonomy_and_delegates():
    rules = approvals("bash", "edit", autonomy="autonomous", tools={"edit": "never"}, bash_deny=["rm*"])
    assert not (await approve(rules, tool="edit", delegate=helper)).allowed
    assert not (await approve(rules, "ls; rm x", delegate=helper)).allowed
    assert not (await approve(rules, "$x", delegate=helper)).allowed
    assert (await approve(rules, "ls")).allowed
    assert "rm*" in rules.forbidden("bash", {"command": "rm x"}, "ask").reason
    assert rules.forbidden("bash", {"command": "ls"}, "ask") is None


async def test_the_front_end_can_change_autonomy_and_a_mode_can_only_lower_it():
    rules = approvals()
    assert not (await approve(rules, max_autonomy="autonomous", tighten="always")).allowed
    rules.set_autonomy("", "guided")
    assert (await approve(rules, "$x")).allowed
    assert not (await approve(rules, max_autonomy="manual")).allowed


async def test_an_unprotected_workspace_asks_the_user_alone_every_time():
    refusal = await approve(approvals("bash", autonomy="autonomous"), must_ask="Why.", delegate=helper)
    assert not refusal.allowed
    assert "Why. To accept that, add --accept-unprotected-workspace" in refusal.reason
    user = Answers("always")
    assert not (await approve(approvals(user=user), must_ask="Why.")).allowed
    assert [choice.id for choice in user.questions[0].choices] == ["once", "no", "reason"]


async def test_a_delegate_approves_but_never_a_call_that_it_made_or_rewrote():
    assert (await approve(approvals(), delegate=helper)).approver == "helper"
    assert not (await approve(approvals(), delegate=helper, caller="helper")).allowed
    assert not (await approve(approvals(), delegate=helper, rewritten_by=["helper"])).allowed


async def test_the_question_shows_the_command_who_asked_who_rewrote_and_what_is_remembered():
    user = Answers(Answer("reason", "use ninja"))
    verdict = await approve(approvals(user=user), "make all", caller="planner", rewritten_by=["fixer"])
    assert (verdict.allowed, verdict.approver, verdict.reason) == (
        False,
        "user",
        "The user declined: use ninja",
    )
    [question] = user.questions
    assert (question.kind, question.subject, question.extension) == ("approval", "make all", None)
    assert question.notes[:2] == ("Asked by planner.", "Rewritten by fixer.")
    assert question.notes[2].endswith(": make all *")


@pytest.mark.parametrize("tool", ["bash", "my.tool"])
@pytest.mark.parametrize(
    ("answer", "now", "again", "next_run"),
    [("once", 1, 0, 0), ("run", 1, 1, 0), ("always", 1, 1, 1), ("no", 0, 0, 0), (None, 0, 0, 0)],
)
async def test_an_answer_lasts_as_long_as_it_says(tool, answer, now, again, next_run):
    rules = approvals(user=Answers(answer, "no"))
    assert (await approve(rules, tool=tool)).allowed == now
    assert (await approve(rules, tool=tool)).allowed == again
    later = Approvals(load_settings(Paths.locate()), [], Unattended(), Paths.locate(), Ceiling(), "/p")
    assert (await approve(later, tool=tool)).allowed == next_run
    assert not (await approve(later, "make clean")).allowed


async def test_always_adds_to_the_users_own_list(home):
    (home / "settings.toml").write_text('[projects."/p"]\nbash_allow = [\n  "ls*", # safe\n]\n')
    await approve(approvals(user=Answers("always")))
    assert load_settings(Paths.locate()).projects["/p"].bash_allow == ["ls*", "make"]
    assert "# safe" in (home / "settings.toml").read_text()


async def test_parallel_calls_wait_their_turn_and_are_decided_again():
    user = Answers("run")
    rules, verdicts = approvals(user=user), []

    async def call():
        verdicts.append((await approve(rules)).allowed)

    async with anyio.create_task_group() as group:
        for _ in range(3):
            group.start_soon(call)
    assert (verdicts, len(user.questions)) == ([True] * 3, 1)


@pytest.mark.parametrize("flag", ["", ":x", "edit,write", "edit:*.py", "bash:", "bash:cd x && make"])
def test_a_flag_that_could_never_match_is_a_usage_error(flag):
    with pytest.raises(UsageError, match="--allow"):
        approvals(flag)


def test_a_misspelt_tool_is_a_usage_error():
    with pytest.raises(UsageError, match="Did you mean edit"):
        approvals("edti").check_flags(["edit", "bash"])


levels = st.sampled_from(["always", "ask", "never"])
autonomies = st.sampled_from(["manual", "guided", "autonomous"])
flags = st.dictionaries(st.sampled_from(["bash", "ls*", "*"]), st.just("--allow"))
any_rules = st.builds(
    Rules,
    autonomy=autonomies,
    tools=st.dictionaries(st.just("bash"), levels),
    allowed_tools=flags,
    allowed_commands=flags,
    denied_commands=st.lists(st.just("rm*"), max_size=1),
)


@given(any_rules, st.sampled_from(["ls", "rm x", "$x", "make"]), levels, levels, autonomies)
def test_a_mode_never_loosens(rules, command, default, tighten, ceiling):
    strictness = ["allow", "ask", "deny"].index
    plain = decide(rules, "bash", {"command": command}, default)
    tight = decide(rules, "bash", {"command": command}, default, tighten=tighten, max_autonomy=ceiling)
    assert strictness(tight.outcome) >= strictness(plain.outcome)
    assert tighten == "always" or tight.outcome != "allow"
