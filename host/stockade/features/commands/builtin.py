"""The host's commands for choosing what the agent runs with."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast, get_args

from stockade.agent.agent import Agent
from stockade.agent.environment import Command
from stockade.base.errors import UsageError
from stockade.base.events import Notice
from stockade.base.questions import Choice, Question
from stockade.base.settings import Autonomy, Thinking
from stockade.base.text import did_you_mean, one_line
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.host import Host

_DEFAULT = "default"
_AUTONOMY = {
    "manual": "asks before each tool that is set to ask",
    "guided": "presents a plan, then does not ask",
    "autonomous": "does not ask",
}
# Gives each name that can be chosen, with its description.
Options = Callable[[], Awaitable[Mapping[str, str]]]


def selecting(host: "Host") -> list[Command]:
    async def models() -> Mapping[str, str]:
        return {info.id: "" for info in await host.models.available()}

    async def levels() -> Mapping[str, str]:
        return dict.fromkeys(get_args(Thinking), "")

    async def modes() -> Mapping[str, str]:
        return {_DEFAULT: ""} | {name: mode.description for name, mode in host.env.modes().items()}

    async def profiles() -> Mapping[str, str]:
        return {_DEFAULT: ""} | {name: each.description for name, each in host.env.profiles().items()}

    async def autonomies() -> Mapping[str, str]:
        return _AUTONOMY

    return [
        _picker(host, "model", "Choose the model", models),
        _picker(host, "thinking", "Choose how hard the model thinks", levels),
        _picker(host, "mode", "Choose the mode", modes),
        _picker(host, "profile", "Choose the agent profile", profiles),
        _picker(host, "autonomy", "Choose how much runs without a question", autonomies),
    ]


def _picker(host: "Host", what: str, description: str, options: Options) -> Command:
    async def complete(agent: Agent, typed: str) -> Sequence[pb.Completion]:
        found = (await options()).items()
        return [pb.Completion(value=name, description=about) for name, about in found if typed in name]

    spec = pb.CommandSpec(
        name=what, description=description, arguments=[pb.CommandArgument(description="name")]
    )
    return Command(spec, partial(_pick, host, what, options), complete)


async def _pick(host: "Host", what: str, options: Options, agent: Agent, name: str) -> None:
    if not name:
        known = await options()
        now = f"The {what} is {_current(agent, what)}."
        if not host.asker.interactive or not known:
            return agent.publish(
                Notice(f"{now} /{what} NAME changes it. There are: {', '.join(known) or 'none'}.")
            )
        choices = (
            Choice(each, f"{each}: {one_line(about)}" if about else each) for each, about in known.items()
        )
        question = Question(kind="select", title=f"Choose the {what}", notes=(now,), choices=tuple(choices))
        if not (answer := await host.asker.ask(question)):
            return
        name = answer.choice
    if what == "autonomy":
        if name not in _AUTONOMY:
            hint = did_you_mean(name, _AUTONOMY) or f" There are: {', '.join(_AUTONOMY)}."
            raise UsageError(f"There is no autonomy named {one_line(name)}.{hint}")
        agent.env.approvals.autonomy = cast(Autonomy, name)
        agent.env.audit.record("autonomy", "allow", actor="user", subject=name, session=agent.session.id)
    else:
        if what == "model":
            if name != _DEFAULT:
                host.ceiling.check_model(name)
            await agent.env.models.info(name)  # refuses an unknown provider
        change = pb.Selection()
        setattr(change, what, "" if name == _DEFAULT and what != "thinking" else name)
        await agent.select(change)
    agent.publish(Notice(f"The {what} is now {_current(agent, what)}."))


def _current(agent: Agent, what: str) -> str:
    return agent.env.approvals.autonomy if what == "autonomy" else getattr(agent.selection, what) or _DEFAULT
