"""What the user does to a loaded extension: grant, revoke, switch off or on, restart and configure."""

from collections.abc import Iterable
from typing import Any

from stockade.base.errors import Refused
from stockade.base.questions import Asker
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.consent.grant_store import GrantStore
from stockade.boundary.consent.grants import GRANT_CHOICES, ask_grant
from stockade.config.paths import Paths
from stockade.extensions import configuration
from stockade.extensions.loading import Loader
from stockade.packages.source import Source
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.ceiling import Ceiling
from stockade.policy.grants import Decision


class ExtensionControls:
    """The user's controls over the extensions of one workbench."""

    def __init__(self, loader: Loader, paths: Paths, ceiling: Ceiling, asker: Asker, audit: AuditLog) -> None:
        self._loader, self._paths, self._ceiling = loader, paths, ceiling
        self._loaded, self._grants, self._siblings = loader.loaded, loader.grants, loader.siblings
        self._store, self._asker, self._audit = GrantStore(paths), asker, audit

    async def grant(
        self, name: str, capabilities: Iterable[Capability | str], *, lasting: bool = True
    ) -> None:
        """Grants at once, and starts the extension if it was not loaded for lack of these capabilities."""
        waiting = self._loader.left_out(name)
        self._grants.grant(self.source_of(name), Grants(capabilities), lasting or bool(waiting))
        await self._loader.try_again(waiting)

    async def ask_grant(self, name: str, wanted: Grants, why: str = "") -> bool:
        """Asks the user to grant these, and applies the answer.

        `why` explains a question that a refusal raised.
        """
        source, waiting = self.source_of(name), self._loader.left_out(name)
        self._grants.check(source, wanted)
        # Only a stored grant starts one that was left out, or lifts a stored denial.
        denied = any(c.touches(denial) for c in wanted for denial in self.denied(source))
        hidden = ["run"] * (bool(waiting) or denied) + ["never"] * (not why)
        held = next((each.grants for each in self._loaded.all if each.name == name), Grants())
        choice = await ask_grant(
            source,
            Decision(held, wanted, wanted),
            self._asker,
            self._store,
            self._audit,
            choices=[each for each in GRANT_CHOICES if each.id not in hidden],
            notes=[why] * bool(why) + ["You denied this for good, and allowing it lifts that."] * denied,
            still=lambda: self.source_of(name),
        )
        if agreed := choice in ("run", "always"):
            for loader in self._siblings.loaders:
                loader.grants.apply(source, wanted)
            if left_out := self._loader.left_out(name):
                self._siblings.switched.pop(source.id, None)
                await self._loader.try_again(left_out)
                await self._loader.spread(source.id)
        return agreed

    def denied(self, source: Source) -> Grants:
        """What the user has denied this source for good."""
        return self._store.get(source.id).deny

    def source_of(self, name: str) -> Source:
        """The code of an extension that runs, was left out, or has only resources."""
        sources = [
            *(each.source for each in self._loader.left_out(name)),
            *self._grants.resource_packages.values(),
        ]
        found = next((each for each in sources if each.manifest.name == name), None)
        return found or self._loaded.named(name).source

    async def revoke(self, name: str, capabilities: Iterable[Capability | str] | None = None) -> None:
        """Revokes at once, and stores that. With no capabilities given, revokes every sensitive one."""
        self._grants.revoke(self.source_of(name), None if capabilities is None else Grants(capabilities))

    def disable(self, name: str) -> None:
        """Stops the extension for the rest of this run."""
        extension = self._loaded.named(name)
        self.switch(extension.source.id, on=False)
        self._audit.record("extension", "disable", actor=name, subject=extension.source.id, approver="user")

    def enable(self, name: str) -> None:
        if (extension := self._loaded.named(name)).state in ("disabled", "off"):
            self._audit.record(
                "extension", "enable", actor=name, subject=extension.source.id, approver="user"
            )
            self.switch(extension.source.id, on=True)

    def switch(self, source_id: str, on: bool) -> None:
        """Stops or starts the source's processes in every sibling. `Loader.follow` loads one with none."""
        if not on and (package := self._loader.packages.get(source_id)) and package.listed.pinned:
            raise Refused(
                f"The team's policy requires {package.source.manifest.name}, so it cannot be disabled."
            )
        self._siblings.switched[source_id] = on
        for extension in self._siblings.extensions(source_id):
            if not on:
                extension.disable()
            elif extension.state in ("disabled", "off"):
                extension.restart()

    def restart(self, name: str) -> None:
        if (extension := self._loaded.named(name)).state == "disabled":
            return self.enable(name)
        extension.restart()

    def configure(self, name: str, key: str, value: Any) -> None:
        """Changes one of the extension's own settings, and restarts it, since most read them only once."""
        extension, settings = self._loaded.named(name), self._loader.settings
        table = configuration.change(extension, key, value, settings, self._paths, self._ceiling)
        self._audit.record("extension", "configure", actor=name, subject=key, approver="user")
        for loader in self._siblings.loaders:
            loader.settings.config[name] = table
        for each in self._siblings.extensions(extension.source.id):
            if each.state != "disabled":
                each.restart("reload")
