"""Works out an agent's model, mode, profile and tools, and who may change them.

Limits only add up (promise 5). A mode or profile applies both as it was when it was chosen and as it is
defined now. A run's own mode applies beside the session's. A sub-agent obeys all that its parent obeys.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, get_args

from stockade.agent import exposure
from stockade.base.cause import current_cause
from stockade.base.errors import Refused, UsageError
from stockade.base.settings import Thinking
from stockade.base.text import did_you_mean, one_line
from stockade.base.tool import Tool
from stockade.policy.behaviour import offered_in, tightened
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.agent.agent import Agent

LIMITING = ("mode", "profile")


class Setup:
    """Answers what one agent runs with, from its session, its parent and the settings."""

    def __init__(self, agent: "Agent", profiles: Sequence[pb.Profile]) -> None:
        self._agent, self._env, self._given = agent, agent.env, profiles
        # The parent's limits are copied, because its run and that run's mode may end first.
        self._inherited = agent.parent.behaviours if agent.parent else []

    @property
    def selection(self) -> pb.Selection:
        agent, run = self._agent, self._agent.current_run
        chosen = agent.session.selection
        inherited = agent.parent.selection if agent.parent else pb.Selection()
        return pb.Selection(
            model=self.profile.model or chosen.model or inherited.model or self._env.default_model,
            thinking=chosen.thinking or inherited.thinking or self._env.settings.thinking,
            mode=run.mode.name if run and run.mode else chosen.mode or inherited.mode,
            profile=self._given[-1].name if self._given else chosen.profile,
        )

    @property
    def users_model(self) -> str:
        """The model that the user chose last, even if an extension has chosen another since."""
        agent = self._agent
        own = (each for each in reversed(agent.session.branch) if not each.extension)
        chosen = next((each.selection.model for each in own if each.selection.HasField("model")), "")
        return chosen or (agent.parent.setup.users_model if agent.parent else self._env.default_model)

    @property
    def profile(self) -> pb.Profile:
        return (self._profiles() or [pb.Profile()])[-1]

    @property
    def max_turns(self) -> int:
        return min((each.max_turns for each in self._profiles() if each.max_turns), default=0)

    @property
    def behaviours(self) -> list[pb.Behaviour]:
        """The limits of every mode and profile that applies now."""
        agent, lead = self._agent, self._env.lead
        found = [*self._inherited, *(each.behaviour for each in self._modes())]
        found += [each.behaviour for each in self._profiles()]
        if agent.parent:
            found += agent.parent.behaviours
        elif lead and lead is not agent and current_cause().extensions:
            # Apply the lead session's limits too. Otherwise an extension could escape the user's mode by
            # working in another session.
            found += lead.behaviours
        return found

    @property
    def instructions(self) -> list[str]:
        return [*self._mode_instructions(), self.profile.behaviour.instructions]

    def offered(self, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        """The tools that the model is told of: the active ones, and those that a search has found."""
        permitted = self._permitted(tools)
        searches = exposure.SEARCH in permitted and self._activated(permitted[exposure.SEARCH].spec)
        found = exposure.found_in(self._agent.session.messages) if searches else set()
        return {
            name: tool
            for name, tool in permitted.items()
            if self._activated(tool.spec) or (name in found and tool.spec.exposure in exposure.ON_DEMAND)
        }

    def callable(self, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        """The tools that a script or an extension may call."""
        return {
            name: tool
            for name, tool in self._permitted(tools).items()
            if tool.spec.exposure in exposure.ON_DEMAND
            or (tool.spec.exposure != pb.EXPOSURE_MODEL_ONLY and self._activated(tool.spec))
        }

    def _permitted(self, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        selection, behaviours = self.selection, self.behaviours
        return {
            name: tool
            for name, tool in tools.items()
            if tool.spec.exposure != pb.EXPOSURE_HIDDEN
            and offered_in(tool.spec, selection)
            and tightened(name, behaviours) != "never"
            and not self._env.approvals.never(name, tool.approval)
        }

    def mode_named(self, name: str) -> pb.Mode:
        modes = self._env.modes()
        _require("mode", name, modes)
        mode = pb.Mode()
        mode.CopyFrom(modes[name])
        mode.name = name  # after a clash, it is not the name that was registered
        return mode

    def profile_named(self, name: str) -> pb.Profile:
        profiles = self._env.profiles()
        _require("profile", name, profiles)
        profile = pb.Profile()
        profile.CopyFrom(profiles[name])
        profile.name = name
        return profile

    def entry_for(self, change: pb.Selection, by: str) -> pb.Entry | None:
        """Checks a change of selection, and gives the entry that records it, or None if nothing changes."""
        entry = pb.Entry(selection=change, extension=by)
        for what in LIMITING:
            if change.HasField(what) and (held := self.held_against(what, by)):
                if getattr(change, what) != getattr(held.selection, what):
                    raise cannot_leave(by, what, held)
                # The choice is not recorded again, or it would become the extension's, to leave at will.
                entry.selection.ClearField(what)
        change = entry.selection
        if change.thinking:
            _require("thinking level", change.thinking, get_args(Thinking))
        if change.model and by:
            self._env.check_model(change.model)
        if change.mode:
            entry.chosen_mode.CopyFrom(self.mode_named(change.mode))
        if change.profile:
            entry.chosen_profile.CopyFrom(self.profile_named(change.profile))
        return entry if change.ListFields() else None

    def held_against(self, what: str, extension: str) -> pb.Entry | None:
        """Gives the entry that chose the mode or profile, if this extension is not allowed to leave it."""
        entry = self._agent.session.choices.get(what)
        if extension and entry and getattr(entry.selection, what) and entry.extension != extension:
            return entry
        return None

    def adopt(self, choices: Mapping[str, pb.Entry]) -> None:
        """Copies another session's choices into this one. Each keeps the name of whoever made it."""
        own = self._agent.session.choices
        wanted = {what: _only(what, entry) for what, entry in choices.items()}
        if entries := [entry for what, entry in wanted.items() if entry != _only(what, own.get(what))]:
            self._agent.record_all(entries)

    def choices(self) -> dict[str, pb.Entry]:
        """Gives the entry behind each field of the selection, defaults included, for `adopt`."""
        own = self._agent.session.choices
        return {what: _only(what, own.get(what)) for what in pb.Selection.DESCRIPTOR.fields_by_name}

    def _modes(self) -> list[pb.Mode]:
        session, run = self._agent.session, self._agent.current_run
        modes = []
        if name := session.selection.mode:
            chosen = session.choices["mode"].chosen_mode
            modes += [chosen, self._env.modes().get(name, chosen)]
        return [*modes, run.mode] if run and run.mode else modes

    def _mode_instructions(self) -> list[str]:
        parent = self._agent.parent
        latest = {mode.name: mode.behaviour.instructions for mode in self._modes()}
        return list(dict.fromkeys([*(parent.setup._mode_instructions() if parent else ()), *latest.values()]))

    def _profiles(self) -> list[pb.Profile]:
        session = self._agent.session
        if not (name := session.selection.profile):
            return list(self._given)
        chosen = session.choices["profile"].chosen_profile
        return [chosen, self._env.profiles().get(name, chosen), *self._given]

    def _activated(self, spec: pb.ToolSpec) -> bool:
        parent, active = self._agent.parent, self._agent.active_tools
        if active is not None and spec.name not in active:
            return False
        if parent:
            return parent.setup._activated(spec)
        return active is not None or not (spec.inactive or spec.exposure in exposure.ON_DEMAND)


def cannot_leave(extension: str, what: str, held: pb.Entry) -> Refused:
    return Refused(
        f"{extension} cannot leave the {what} {getattr(held.selection, what)}, which "
        f"{held.extension or 'the user'} chose. The user can, with /{what}."
    )


def _only(what: str, entry: pb.Entry | None) -> pb.Entry:
    """The part of an entry that concerns one field of the selection."""
    value = getattr(entry.selection, what) if entry else ""
    part = pb.Entry(selection=pb.Selection(**{what: value}))
    if entry and value:
        part.extension = entry.extension
        if what in LIMITING:
            getattr(part, f"chosen_{what}").CopyFrom(getattr(entry, f"chosen_{what}"))
    return part


def _require(what: str, name: str, names: Collection[str]) -> None:
    if name not in names:
        hint = did_you_mean(name[:80], names) or f" There are: {', '.join(names) or 'none'}."
        raise UsageError(f"There is no {what} named {one_line(name)}.{hint}")
