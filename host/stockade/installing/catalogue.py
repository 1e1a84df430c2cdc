"""What is installed for the user and in the project, as the `ext` commands see it."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stockade.base.errors import Refused, UsageError
from stockade.base.runners import RunnerName
from stockade.base.text import did_you_mean, one_line
from stockade.boundary.consent.trust import Project, Trust
from stockade.boundary.launch.launcher import Launcher
from stockade.config.paths import Paths
from stockade.packages import plan
from stockade.packages.fetcher import Fetcher
from stockade.packages.scope import Listed, Scope, pinned
from stockade.packages.source import Source, copy_source
from stockade.policy.ceiling import Ceiling
from stockade.policy.spec import Spec


class Catalogue:
    def __init__(
        self, paths: Paths, workspace: Path, ceiling: Ceiling, trust_project: bool | None = None
    ) -> None:
        self.paths, self.ceiling, self.trust = paths, ceiling, Trust(workspace, paths)
        self.user = Scope.of_user(paths)
        self.present: Project | None = None
        # A project that cannot be read must not get in the way of the user's own extensions.
        with suppress(UsageError):
            self.present = self.trust.present()
        default = self.user.settings.default_project_trust
        self.trusted = bool(
            self.present
            and (self.trust.holds(self.present, default) if trust_project is None else trust_project)
        )

    def fetcher(self, progress: Callable[[str], None], runner: RunnerName | None = None) -> Fetcher:
        settings = self.user.settings.model_copy(update={"runner": runner} if runner else {})
        return Fetcher(self.paths, Launcher(settings, self.ceiling), progress)

    def require_trust(self) -> None:
        if self.present and not self.trusted:
            raise Refused(
                "This project is not trusted, so nothing of its own was fetched. Run `stockade trust`."
            )

    def project(self) -> Scope | None:
        """Trusted or not."""
        return Scope.of_project(self.present) if self.present else None

    def listed(self, local: bool | None = None) -> list[Listed]:
        """The project's, the user's, or by default the user's and a trusted project's."""
        project = self.project() if local or (local is None and self.trusted) else None
        return [*(() if local else self.user.listed()), *(project.listed() if project else ())]

    def find(self, text: str, local: bool | None = None) -> Listed | None:
        """By name, or else by source: a folder in the workspace cannot pass for what is installed."""
        # An entry that only adjusts the user's comes last in line.
        listed = sorted(self.listed(local), key=lambda each: each.entry.autoload)
        named = [each for each in listed if text == self.name_of(each)]
        if len({each.spec.id for each in named}) > 1:
            sources = ", ".join(each.spec.id for each in named)
            raise UsageError(f"Several extensions are named {text}. Give one source: {sources}.")
        wanted = Spec.parse(text).id
        return next(reversed(named or [each for each in listed if each.spec.id == wanted]), None)

    def get(self, text: str, local: bool | None = None) -> Listed:
        if found := self.find(text, local):
            return found
        for each in pinned(self.ceiling):
            if text == each.name or Spec.parse(text).id == each.spec.id:
                raise Refused(f"The team's policy requires {each.spec}. Ask who maintains the policy.")
        if local is False and self.trusted and self.find(text, True):
            raise UsageError(f"{one_line(text)} is the project's. Add -l.")
        hint = did_you_mean(text, map(self.name_of, self.listed(local))) or " See `stockade ext list`."
        raise UsageError(f"{one_line(text)} is not installed{' in this project' * bool(local)}.{hint}")

    async def open(self, text: str, fetcher: Fetcher) -> Source:
        """What is installed under that name; or else the source, as `-e` would load it."""
        listed = self.find(text)
        if not listed or text not in (self.name_of(listed), listed.spec.id * (listed.spec.kind != "path")):
            listed = plan.named(text, self.listed(), self.paths)
        return await fetcher.open_listed(listed)

    def name_of(self, listed: Listed) -> str:
        if not listed.place or not os.path.exists(listed.place):
            return listed.name
        try:
            return copy_source(listed.spec, listed.place, self.paths).manifest.name
        except UsageError:
            return listed.name
