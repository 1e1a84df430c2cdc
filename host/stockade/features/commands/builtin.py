"""The host's commands for choosing what the agent runs with."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast, get_args

from stockade.agent.agent import Agent
from stockade.agent.environment import Command, Environment
from stockade.base.errors import UsageError
from stockade.base.events import Notice
from stockade.base.questions import Choice, Question
from stockade.base.settings import Autonomy, Thinking
from stockade.base.text import did_you_mean, one_line
from stockade.features.model_menu import ModelMenu
from stockade.policy.ceiling import Ceiling
from stockade_protocol import pb

_DEFAULT = "default"
_NAME_COLUMN = 36
_AUTONOMY = {
    "manual": "asks before each tool that is set to ask",
    "guided": "presents a plan, then does not ask",
    "autonomous": "does not ask",
}
# Gives each name that can be chosen, with its description.
Options = Callable[[], Awaitable[Mapping[str, str]]]


def selecting(env: Environment, menu: ModelMenu, ceiling: Ceiling) -> list[Command]:
    async def models() -> Mapping[str, str]:
        assert env.lead
        return await menu.entries(env.lead)

    async def choose_model(agent: Agent, name: str) -> None:
        before = agent.selection.model
        await _pick(ceiling, "model", models, agent, name)
        if agent.selection.model != before:
            menu.remember(agent.selection.model, before)

    async def levels() -> Mapping[str, str]:
        return dict.fromkeys(get_args(Thinking), "")

    async def modes() -> Mapping[str, str]:
        return {_DEFAULT: ""} | {name: mode.description for name, mode in env.modes().items()}

    async def profiles() -> Mapping[str, str]:
        return {_DEFAULT: ""} | {name: each.description for name, each in env.profiles().items()}

    async def autonomies() -> Mapping[str, str]:
        return _AUTONOMY

    return [
        replace(_picker(ceiling, "model", "Choose the model", models), run=choose_model),
        _picker(ceiling, "thinking", "Choose how hard the model thinks", levels),
        _picker(ceiling, "mode", "Choose the mode", modes),
        _picker(ceiling, "profile", "Choose the agent profile", profiles),
        _picker(ceiling, "autonomy", "Choose how much runs without a question", autonomies),
    ]


def _picker(ceiling: Ceiling, what: str, description: str, options: Options) -> Command:
    async def complete(agent: Agent, typed: str) -> Sequence[pb.Completion]:
        found = (await options()).items()
        return [pb.Completion(value=name, description=about) for name, about in found if typed in name]

    spec = pb.CommandSpec(
        name=what, description=description, arguments=[pb.CommandArgument(description="name")]
    )
    return Command(spec, partial(_pick, ceiling, what, options), complete)


async def _pick(ceiling: Ceiling, what: str, options: Options, agent: Agent, name: str) -> None:
    if not name:
        known = await options()
        now = f"The {what} is {_current(agent, what)}."
        if not agent.env.asker.interactive or not known:
            return agent.publish(
                Notice(f"{now} /{what} NAME changes it. There are: {', '.join(known) or 'none'}.")
            )
        column = min(max(map(len, known)), _NAME_COLUMN)
        choices = tuple(
            Choice(each, f"{each:<{column}}  {one_line(about)}".rstrip()) for each, about in known.items()
        )
        question = Question(
            kind="select",
            title=f"Choose the {what}",
            notes=(now,),
            choices=choices,
            chosen=_current(agent, what),
        )
        if not (answer := await agent.env.asker.ask(question)):
            return
        name = answer.choice
    if what == "autonomy":
        if name not in _AUTONOMY:
            hint = did_you_mean(name, _AUTONOMY) or f" There are: {', '.join(_AUTONOMY)}."
            raise UsageError(f"There is no autonomy named {one_line(name)}.{hint}")
        agent.env.approvals.set_autonomy(agent.session.id, cast(Autonomy, name))
        agent.env.audit.record("autonomy", "allow", actor="user", subject=name, session=agent.session.id)
    else:
        if what == "model":
            if name != _DEFAULT:
                ceiling.check_model(name)
            await agent.env.models.info(name)  # refuses an unknown provider
        change = pb.Selection()
        setattr(change, what, "" if name == _DEFAULT and what != "thinking" else name)
        await agent.select(change)
    agent.publish(Notice(f"The {what} is now {_current(agent, what)}."))


def _current(agent: Agent, what: str) -> str:
    return agent.autonomy if what == "autonomy" else getattr(agent.selection, what) or _DEFAULT
