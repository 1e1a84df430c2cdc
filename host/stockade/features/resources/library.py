"""Gathers the resources of the user, the trusted project and the extensions."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import anyio

from stockade.agent.agent import Agent
from stockade.agent.agents import Agents
from stockade.agent.call_settings import check_settings
from stockade.agent.environment import Command, Environment, Feature
from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.events import Notice
from stockade.base.hooks import Outcome
from stockade.base.text import did_you_mean, one_line, well_formed
from stockade.base.tool import Call, Tool, ToolError
from stockade.boundary.files.descriptors import real
from stockade.boundary.files.files import View
from stockade.boundary.launch.confinement import granted_paths
from stockade.config.paths import Paths
from stockade.extensions.loaded import Loaded, unclaimed
from stockade.extensions.loading import Loader
from stockade.features.resources import reading, setups, skills, templates, themes
from stockade.features.resources.reading import KINDS, Document, Kind
from stockade.features.resources.setups import ModeFile, ProfileFile
from stockade.features.resources.skills import Skill, SkillArguments
from stockade.features.resources.templates import Template
from stockade.features.resources.themes import Theme
from stockade.tools.native import declare
from stockade_protocol import pb

Resource = Skill | Template | Theme | ModeFile | ProfileFile
_PARSERS: dict[Kind, Callable[[Document], Resource]] = {
    "skills": skills.parse,
    "prompts": templates.parse,
    "themes": themes.parse,
    "modes": setups.parse_mode,
    "profiles": setups.parse_profile,
}
_NEEDS = "session:write"
# Of each kind: from one place, and places from one extension.
_MAX_FILES = 500
_MAX_PLACES = 100


@dataclass(frozen=True)
class _Place:
    kind: Kind
    owner: str
    path: Path


class Resources(Feature):
    def __init__(
        self,
        env: Environment,
        agents: Agents,
        extensions: Loaded,
        loader: Loader,
        paths: Paths,
        project_folder: Path | None,
    ) -> None:
        self._env, self._agents, self._extensions, self._loader = env, agents, extensions, loader
        self._paths, self._project_folder = paths, project_folder
        self._found: dict[Kind, list[Resource]] = {kind: [] for kind in KINDS}
        # Owners with no code to run. The loader has checked their grant.
        self._packages: set[str] = set()
        self._reloading = anyio.Lock()
        self._tool = declare(
            "skill",
            SkillArguments,
            self._load_skill,
            description="Load a skill's instructions, or with `path`, one of the files that it refers to.",
            snippet="load a skill, or one of its files",
            approval="always",
        )

    async def start(self) -> None:
        await self._load("startup")
        self._loader.on_change = partial(self._load, "reload")

    async def reload(self, fresh_code: bool) -> None:
        """Restarts the extensions, then reads every resource again."""
        async with self._reloading:
            await self._loader.reload(fresh_code)
            await self._load("reload")

    def skills(self) -> dict[str, Skill]:
        return self._named("skills")

    def templates(self) -> dict[str, Template]:
        return self._named("prompts")

    def themes(self) -> dict[str, Theme]:
        return self._named("themes")

    def modes(self) -> dict[str, pb.Mode]:
        return {name: file.mode for name, file in self._named("modes", self._extensions.modes()).items()}

    def profiles(self) -> dict[str, pb.Profile]:
        files = self._named("profiles", self._extensions.profiles())
        return {name: file.profile for name, file in files.items()}

    def commands(self) -> Sequence[Command]:
        async def reload(agent: Agent, arguments: str) -> None:
            await self.reload(fresh_code=True)
            agent.publish(Notice("Reloaded the extensions, skills, templates, themes, modes and profiles."))

        about = "Load changed extensions, skills, templates, themes, modes and profiles"
        return [Command(pb.CommandSpec(name="reload", description=about), reload)]

    def tools(self, agent: Agent) -> Sequence[Tool]:
        return [self._tool] if self.skills() else []

    async def instructions(self, agent: Agent) -> str:
        listed = {name: skill for name, skill in self.skills().items() if skill.for_model}
        return skills.instructions(listed) if listed and "skill" in agent.tools() else ""

    async def update_profile(self, agent: Agent, extension: str, profile: pb.Profile) -> pb.Profile:
        """Replaces one of the extension's own profiles, until the extension or its files are next loaded."""
        registered = self._extensions.registered("profile")
        own: dict[str, pb.Profile] = {
            spec.name: spec for each, _, spec in registered if each.name == extension
        }
        own |= {
            each.name: each.profile for each in self._named("profiles").values() if each.owner == extension
        }
        if profile.name not in own:
            nearest = did_you_mean(profile.name[:80], own)
            raise Refused(
                f"{extension} has no profile {one_line(profile.name)} of its own to change.{nearest}"
            )

        def check(outcome: Outcome[pb.ProfileUpdateEvent]) -> None:
            changed = outcome.event.profile
            if changed.name != profile.name:
                raise ValueError("a profile must keep its name")
            if changed.behaviour.max_autonomy not in ("", "manual", "guided"):
                raise ValueError("max_autonomy must be manual or guided")
            # A hook without `model` is not shown it, and so cannot send it back.
            changed.model = changed.model or profile.model
            check_settings(changed.settings)
            if changed.model:
                self._env.check_model(changed.model)

        event = pb.ProfileUpdateEvent(profile=profile)
        check(Outcome(event))
        own[profile.name].CopyFrom((await agent.emit(event, check=check)).event.profile)
        return own[profile.name]

    def _named(self, kind: Kind, taken: Collection[str] = ()) -> dict[str, Any]:
        """Those that count now. An extension's is prefixed if its name is in use, here or in `taken`."""
        if not self._found[kind]:
            return {}
        allowed = {
            each.name for each in self._extensions.all if each.state != "disabled" and each.allows(_NEEDS)
        }
        named: dict[str, Resource] = {}
        for resource in self._found[kind]:
            if not resource.owner:
                named.setdefault(resource.name, resource)
            elif resource.owner in allowed or resource.owner in self._packages:
                name = unclaimed(resource.name, resource.owner, {*named, *taken})
                named[name] = replace(resource, name=name)
        return named

    async def _load(self, reason: str) -> None:
        places = [
            _Place(kind, owner, path) for kind in KINDS for owner, path in self._loader.resource_paths(kind)
        ]
        outcome = await self._agents.lead.emit(pb.ResourcesDiscoverEvent(reason=reason))
        for owner, result in outcome.changes:
            change, code = result.resources_discover, self._extensions.named(owner).source.code
            for kind, paths in zip(
                KINDS, (change.skill_paths, change.prompt_paths, change.theme_paths), strict=False
            ):
                places += [_Place(kind, owner, code / path) for path in paths[:_MAX_PLACES]]
        owners = {place.owner for place in places if place.owner}
        self._packages = owners - {extension.name for extension in self._extensions.all}
        for extension in self._extensions.all:
            if extension.name in owners and not extension.allows(_NEEDS):
                extension.notify(f"its resources were left out: {extension.refuse(_NEEDS)}", "warning")
                places = [place for place in places if place.owner != extension.name]
        found: dict[Kind, list[Resource]] = {kind: [] for kind in KINDS}
        if places:
            for place, item in await anyio.to_thread.run_sync(lambda: list(self._read_all(places))):
                if isinstance(item, StockadeError):
                    text = self._env.secrets.scrub(well_formed(f"Left out of the {place.kind}: {item}"))
                    self._env.events.publish(Notice(text, "warning", place.owner))
                else:
                    found[place.kind].append(item)
        self._found = found

    def _read_all(self, places: Sequence[_Place]) -> Iterator[tuple[_Place, Resource | StockadeError]]:
        views: dict[tuple[str, bool], View] = {}
        seen: set[tuple[Kind, Path]] = set()
        names: dict[tuple[Kind, str, bool, str], Path] = {}
        for place in places:
            whose = (place.owner, self._is_users(place.owner, place.path))
            if whose not in views or place.owner in self._packages:
                views[whose] = self._view(place.owner, place.path)
            view = views[whose]
            for path in islice(reading.find(view, place.path, place.kind), _MAX_FILES):
                try:
                    if isinstance(path, StockadeError):
                        raise path
                    if (place.kind, path) not in seen:
                        seen.add((place.kind, path))
                        resource = self._read(view, place, path)
                        if (first := names.setdefault((place.kind, *whose, resource.name), path)) != path:
                            raise UsageError(
                                f"{path} and {first} are both named {resource.name}. Rename one."
                            )
                        yield place, resource
                except StockadeError as error:
                    yield place, error

    def _read(self, view: View, place: _Place, path: Path) -> Resource:
        text = self._env.secrets.scrub(reading.read_text(view, path))
        resource = _PARSERS[place.kind](Document(path, real(path.parent), text, place.owner))
        if (
            isinstance(resource, ProfileFile)
            and resource.profile.model
            and not self._is_users(place.owner, path)
        ):
            if place.owner in self._packages:
                raise Refused(f"{path} names a model, which a package with no code cannot. Remove that key.")
            if place.owner and not (extension := self._extensions.named(place.owner)).allows("model"):
                raise Refused(f"{path} names a model, which needs `model`. {extension.remedy('model')}")
            try:
                self._env.check_model(resource.profile.model)
            except UsageError as error:
                raise UsageError(f"{path}: {error}") from None
        return resource

    def _is_users(self, owner: str, path: Path) -> bool:
        return not owner and any(path.is_relative_to(self._paths.config / kind) for kind in KINDS)

    def _view(self, owner: str, path: Path) -> View:
        """What the owner of a resource may read, as things stand now. Blocks."""
        workspace = self._env.workspace
        if self._is_users(owner, path):
            return reading.users_view(workspace.files, self._paths)
        if not owner:
            return reading.confined_view(workspace.files, [self._project_folder or path])
        if owner in self._packages:
            return reading.confined_view(workspace.files, [path])
        extension = self._extensions.named(owner)
        granted = partial(granted_paths, extension.grants, workspace.root)
        code = [extension.source.code, extension.code]
        try:
            files = workspace.files_for([*code, *granted("read"), *granted("write")], [])
        except Refused:  # a granted path has become a link, which costs only this extension's resources
            files = workspace.files_for(code, [])
        return View(files, files.surveyor.survey(files.readable))

    async def _load_skill(self, arguments: SkillArguments, call: Call) -> str:
        known = self.skills()
        skill = known.get(arguments.name)
        # The side files of one that is kept from the model can be read, since the user may have invoked it.
        if not skill or not (skill.for_model or arguments.path):
            nearest = did_you_mean(
                arguments.name[:80], (name for name, each in known.items() if each.for_model)
            )
            raise ToolError(f"There is no skill named {one_line(arguments.name)} for you to load.{nearest}")
        if not arguments.path:
            return skill.invoked()
        return await anyio.to_thread.run_sync(
            lambda: skill.side_file(self._view(skill.owner, skill.file.parent), arguments.path)
        )
