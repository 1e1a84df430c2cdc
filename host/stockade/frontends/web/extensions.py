"""The requests of the extensions' view."""

import json
from contextlib import suppress
from typing import Any

import anyio

from stockade.base.content import parse_json
from stockade.base.errors import StockadeError, UsageError
from stockade.base.events import Notice
from stockade.base.text import inert
from stockade.extensions.configuration import configured
from stockade.extensions.extension import Extension
from stockade.frontends.json_shapes import Record
from stockade.frontends.web.requests import request
from stockade.host import Workbench
from stockade.installing import removal, switching
from stockade.installing.catalogue import Catalogue
from stockade.installing.installer import Installer
from stockade.packages.scope import Listed
from stockade.packages.source import bundled_names, spec_of
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.grants import requested_by
from stockade.policy.settings_access import redact


class ExtensionRequests:
    """A request that changes what is installed gives the sentences that the `ext` command would print."""

    def __init__(self, workbench: Workbench) -> None:
        self._workbench, self._loader, self._controls = workbench, workbench.loader, workbench.controls

    @request
    async def extensions(self) -> Record:
        cards = {each.source.id: self._loaded(each) for each in self._workbench.extensions.all}
        for listed in self._loader.listed():
            card = cards.get(key := listed.spec.id) or self._not_running(listed)
            version = [listed.locked.version] if listed.locked else []
            where = {"command line": "for this run", "team": "required by the team"}.get(listed.level, "")
            cards[key] = card | {
                "facts": [
                    inert(each) for each in (*card["facts"], *version, str(listed.spec), where) if each
                ],
                "installed": bool(listed.locked) and listed.level == "user",
            }
        return {"cards": [{"source": key} | card for key, card in cards.items()], "bundled": bundled_names()}

    @request
    async def grant(self, extension: str, capabilities: list[str]) -> None:
        await self._controls.ask_grant(extension, Grants(capabilities))

    @request
    async def revoke(self, extension: str, capability: str) -> None:
        await self._controls.revoke(extension, [capability])

    @request
    async def restart_extension(self, extension: str) -> None:
        self._controls.restart(extension)

    @request
    async def switch_extension(self, source: str, on: bool) -> str:
        """It lasts, unless the extension is not installed and was only named for this run."""
        controls, known = self._controls, self._catalogue()
        running = next((each for each in self._workbench.extensions.all if each.source.id == source), None)
        if listed := known.find(source):
            await switching.switch(known, source, on, local=listed.level == "project")
            controls.switch(source, on)
        elif running:
            (controls.enable if on else controls.disable)(running.name)
        else:
            controls.switch(source, on)
        if not running:
            await self._loader.follow(source)
        return "" if on or listed else "It is not installed, so it is disabled only until stockade exits."

    @request
    async def install_extension(self, source: str) -> str:
        spec, said = spec_of(source.strip()), list[str]()
        await self._installer(said).install(spec, local=False, flagged=Grants())
        await self._loader.follow(spec.id)
        return self._told(said)

    @request
    async def update_extension(self, source: str) -> str:
        listed, said = self._catalogue().get(source, local=False), list[str]()
        if not listed.locked:
            raise UsageError(f"{listed.spec} has no locked version to update.")
        await self._installer(said).update(listed, listed.spec, Grants(), agreed=False)
        await self._loader.follow(source)
        return self._told(said)

    @request
    async def remove_extension(self, source: str) -> str:
        known, said = self._catalogue(), list[str]()
        await anyio.to_thread.run_sync(
            lambda: removal.remove(known, source, said.append, local=False, purge=False)
        )
        await self._loader.follow(source)
        return self._told(said)

    @request
    async def configure_extension(self, extension: str, key: str, text: str | None) -> None:
        """`text` is JSON, or else taken as it is. With None, the key is removed."""
        value: Any = text
        with suppress(ValueError):
            value = None if text is None else parse_json(text)
        self._controls.configure(extension, key.strip(), value)

    def _told(self, said: list[str]) -> str:
        return inert(self._workbench.env.secrets.scrub("\n".join(said)))

    def _catalogue(self) -> Catalogue:
        workbench = self._workbench
        return Catalogue(workbench.paths, workbench.env.origin, workbench.ceiling, bool(workbench.project))

    def _installer(self, said: list[str]) -> Installer:
        env = self._workbench.env

        def progress(text: str) -> None:
            env.events.publish(Notice(text))

        return Installer(self._catalogue(), env.asker, said.append, progress, self._workbench.options.runner)

    def _loaded(self, extension: Extension) -> Record:
        workbench, manifest = self._workbench, extension.source.manifest
        denied = self._controls.denied(extension.source)
        wanted = [*requested_by(manifest), *denied]
        for refusal in extension.refusals:
            with suppress(StockadeError):  # it may have asked for nonsense
                wanted.append(Capability.parse(refusal.capability))
        crashed = extension.last_failure and f"It failed, and was restarted: {extension.last_failure}."
        values = configured(extension, workbench.env.settings, workbench.ceiling)
        return {
            "name": extension.name,
            "state": extension.state,
            "facts": [manifest.runtime, extension.runner],
            "problem": inert(str(extension.error or crashed)),
            "holds": [_capability(each) for each in extension.grants],
            "lacks": [
                _capability(each) | {"denied": any(map(each.touches, denied))}
                for each in Grants(wanted)
                if not extension.grants.allows(each)
            ],
            "settings": [self._setting(key, value) for key, value in values.items()],
            "log": [inert(line) for line in extension.log.recent],
        }

    def _setting(self, key: str, value: Any) -> Record:
        """A value that holds a secret can be replaced, but is not shown."""
        text = json.dumps(value, ensure_ascii=False)
        hidden = redact({key: value}) != {key: value} or self._workbench.env.secrets.scrub(text) != text
        return {"key": key, "text": "" if hidden else text, "hidden": hidden}

    def _not_running(self, listed: Listed) -> Record:
        package = self._loader.packages.get(listed.spec.id)
        name = package.source.manifest.name if package else listed.name
        if error := self._loader.failed.get(name):
            state = "left out"
        elif package:
            state = "resources only"
        else:
            off = self._loader.siblings.is_off(listed.spec.id) or not listed.entry.enabled
            state = "disabled" if off else "not loaded"
        needs = package.source.manifest.capabilities if package and error else ()
        return {
            "name": inert(name),
            "state": state,
            "facts": [],
            "problem": inert(self._workbench.env.secrets.scrub(str(error or ""))),
            "holds": [],
            "lacks": [_capability(each) for each in needs],
        }


def _capability(capability: Capability) -> Record:
    return {"name": str(capability), "words": inert(capability.describe()), "sensitive": capability.sensitive}
