"""Installs what was found. A server is installed only once it is settled where each of its keys may go."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import tomlkit

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.questions import Asker, Choice, Question, Unattended
from stockade.base.text import did_you_mean, one_line
from stockade.boundary.consent.grant_store import GrantStore
from stockade.boundary.secrets import Secrets
from stockade.config import toml_file
from stockade.config.paths import private_folder
from stockade.extensions.extension import folder_for
from stockade.extensions.variables import Variables
from stockade.installing.catalogue import Catalogue
from stockade.installing.editor import Editor
from stockade.installing.importing import inputs, servers
from stockade.installing.importing.places import Item, Package, ServerListing
from stockade.installing.importing.servers import Key, Server
from stockade.installing.installer import CannotStart, Died, Installer
from stockade.packages.manifest import FILE_NAME, name_from
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.provider_keys import is_provider_key
from stockade.policy.spec import Spec

# The server shares a sandbox with the adapter, which has no use for these.
_WITHHELD = ("session:read", "tools:guard")
_OLDER_LIBRARY = "pypi:mcp<2"
_CHANGED_LIBRARY = re.compile(r"\b(ModuleNotFound|Import|Attribute|Type)Error\b")
_WARNING = "Warning: all that it reads, and all that the model tells it, can leave by that host."


class _Undecided(Refused):
    def __init__(self, flags: list[str]) -> None:
        super().__init__(f"It needs {' '.join(flags)}")


class Importer:
    def __init__(
        self,
        catalogue: Callable[[], Catalogue],
        installer: Callable[[Catalogue], Installer],
        asker: Asker,
        say: Callable[[str], None],
        flags: Sequence[str],
        dry_run: bool,
        check: bool = True,
    ) -> None:
        """`flags` are NAME=CAPABILITY. The catalogue is read afresh for each item.

        With `check`, a server is started once, and is not imported if it dies.
        """
        self._catalogue, self._installer, self._asker = catalogue, installer, asker
        self._say, self._dry_run, self._check = say, dry_run, check
        self._paths = catalogue().paths
        self._secrets, self._store = Secrets(self._paths), GrantStore(self._paths)
        self._flagged: dict[str, Grants] = {}
        for flag in flags:
            name, equals, text = flag.partition("=")
            if not equals or ":" in name:
                raise UsageError("Say which server a grant is for, as in --grant NAME=secret:KEY@HOST.")
            self._flagged[name] = Grants([*self._flagged.get(name, ()), text])

    async def run(self, items: Sequence[Item]) -> None:
        """One item's failure does not keep the others back."""
        listings = _by_name([each for each in items if isinstance(each, ServerListing)])
        for name in self._flagged.keys() - listings.keys():
            raise UsageError(f"--grant: no server is named {one_line(name)}.{did_you_mean(name, listings)}")
        errors: list[StockadeError] = [each for each in items if isinstance(each, UsageError)]
        lines = list(map(str, errors))
        jobs = [(_label(each), partial(self._package, each)) for each in items if isinstance(each, Package)]
        jobs += [(name, partial(self._server, name, each)) for name, each in listings.items()]
        for label, job in jobs:
            try:
                await job()
            except StockadeError as error:
                errors.append(error)
                outcome = "would not be imported" if self._dry_run else "was not imported"
                lines.append(
                    f"{label} {'cannot start yet' if isinstance(error, CannotStart) else outcome}. {error}"
                )
        if any(isinstance(each, _Undecided) for each in errors):
            lines.append("Run this again with those options, or in a terminal, which asks.")
        if errors:
            worst = StockadeError(self._secrets.scrub("\n".join(lines)))
            worst.exit_status = max(error.exit_status for error in errors)
            raise worst

    async def _package(self, package: Package) -> None:
        spec = Spec.parse(package.source, package.base)
        if self._installed(spec):
            return
        if self._dry_run:
            return self._say(f"Would install {spec}.")
        await self._installer(self._catalogue()).install(spec, False, Grants())
        if package.filters:
            Editor(self._paths, None).change(spec, lambda entry: package.filters)

    async def _server(self, name: str, listing: ServerListing) -> None:
        folder = self._paths.config / "imported" / name
        spec = Spec.parse(str(folder))
        if not servers.is_enabled(listing):
            return self._say(f"{name} is switched off in {listing.file}, so it is left out.")
        if self._installed(spec):
            return
        listing = await inputs.answered(name, listing, Unattended() if self._dry_run else self._asker)
        server = servers.convert(name, listing, partial(self._variable_for, name, spec))
        if self._dry_run:
            return self._say(self._preview(server, listing.file))
        chosen, grants = await self._settle(name, server)
        for note in server.notes:
            self._say(f"{name}: {note}")
        try:
            await self._install(server, spec, chosen, grants)
        except Died as death:
            await self._install_with_older_library(server, spec, chosen, grants, death)
        if server.host and not server.keys:
            self._say(f"If it needs you to sign in, run `stockade login {name}`.")
        if unread := Grants(each for each in server.paths if not grants.allows(each)):
            command = shlex.join(["stockade", "ext", "grant", name, *map(str, unread)])
            self._say(f"It cannot see the files that its command names. To allow that, run `{command}`.")
        for key in (key for key in server.keys if key.value is None and not self._secrets.get(key.name)):
            stored = f", or run `stockade secret set {key.name}`" * (chosen[key].kind == "secret")
            self._say(f"{key.name} has no value yet. Export it{stored}.")

    def _installed(self, spec: Spec) -> bool:
        listed = next((each for each in self._catalogue().listed(False) if each.spec.id == spec.id), None)
        if listed:
            self._say(f"{listed.name} is already installed, and is left as it is.")
        return bool(listed)

    def _variable_for(self, server: str, spec: Spec, name: str, value: str) -> str:
        """Its own name, unless that would mix it up with another key, or with stockade's for a model."""
        others = (stored for source, stored in self._store.all().items() if source != spec.id)
        granted = {each.name for stored in others for each in stored.allow if each.kind in ("env", "secret")}
        self._secrets.remember(value)
        while is_provider_key(name) or (
            (held := self._secrets.get(name)) != value.strip() and (held or name in granted)
        ):
            name = f"{name}_FOR_{server.upper().replace('-', '_')}"
        return name

    def _preview(self, server: Server, file: Path) -> str:
        manifest, name = server.manifest, server.manifest["name"]
        lines = [f"installs {each}" for each in manifest.get("dependencies", ())]
        if "url" in manifest:
            lines.append(f"connects to {manifest['url']}")
        else:
            lines.append(f"runs {shlex.join(manifest['command'])}")
        lines += [f"sets {variable}={value}" for variable, value in manifest.get("env", {}).items()]
        lines += [f"needs {flag}" for flag in self._open_needs(name, server)]
        lines += [*(f"may need {each}" for each in server.paths), *server.notes]
        return "\n  ".join(one_line(line, 2000) for line in [f"Would import {name} from {file}:", *lines])

    def _flag_for(self, name: str, key: Key) -> list[Capability]:
        flagged = self._flagged.get(name, Grants())
        return [each for each in flagged if each.kind in ("secret", "env") and each.name == key.name]

    def _open_needs(self, name: str, server: Server) -> list[str]:
        needs = []
        for key in (key for key in server.keys if not self._flag_for(name, key)):
            secret = f"--grant {name}=secret:{key.name}@{server.host or 'HOST'}"
            real = f"--grant {name}=env:{key.name}"
            if not key.for_http:
                needs.append(real)
            else:
                needs.append(secret if server.host else f"{secret} (or, if it is not sent over HTTP, {real})")
        reached = any(key.for_http for key in server.keys) and needs
        if server.host and not reached and not self._flagged.get(name, Grants()).allows(f"net:{server.host}"):
            needs.append(f"--grant {name}=net:{server.host}")
        return needs

    async def _settle(self, name: str, server: Server) -> tuple[dict[Key, Capability], Grants]:
        """How each key reaches it, and all that the user has agreed to."""
        if not self._asker.interactive and (needs := self._open_needs(name, server)):
            raise _Undecided(needs)
        grants, chosen = set(self._flagged.get(name, ())), {}
        for key in list(server.keys):
            if not (given := self._flag_for(name, key) or await self._ask_about(name, key, server)):
                server.keys.remove(key)
                del server.manifest["env"][key.name]
                continue
            # As the key that it was: a provider's may go only to that provider, under whatever name.
            environ = {**os.environ, **({key.name: key.value} if key.value else {})}
            checked = [c if is_provider_key(c.name) else replace(c, name=key.variable) for c in given]
            Secrets(self._paths, environ | {key.variable: environ.get(key.name, "")}).check_grants(
                Grants(checked)
            )
            if len({each.kind for each in given}) > 1:
                raise UsageError(f"{key.name} can be a secret or a variable, but not both.")
            grants = grants - set(given) | {replace(each, name=key.variable) for each in given}
            chosen[key] = given[0]
        wanted = [*server.paths, *([Capability.parse(f"net:{server.host}")] if server.host else [])]
        wanted = [each for each in wanted if not Grants(grants).allows(each)]
        if wanted and self._asker.interactive and await self._agrees(name, wanted):
            grants |= set(wanted)
        if server.host and not Grants(grants).allows(f"net:{server.host}"):
            raise _Undecided([f"--grant {name}=net:{server.host}"])
        return chosen, Grants(grants)

    async def _ask_about(self, name: str, key: Key, server: Server) -> list[Capability]:
        """Empty if the user leaves the key out."""
        host, optional = server.host, key.name in server.optional & server.manifest.get("env", {}).keys()
        where = f"to {host}" if host else "to one host, which I will type"
        kept = Choice("secret", f"Keep it from the server, and add it to requests {where}", not host)
        choices = [
            *[kept] * key.for_http,
            Choice("env", "Give the server the real value, since it is not for HTTP"),
            *[Choice("omit", "Leave it out, since the server does not use it")] * optional,
            Choice("no", "Do not import this server"),
        ]
        notes = (_WARNING,) * key.for_http
        while True:
            title = f"The MCP server {name} uses {key.name}, which may be a key. How should it get it?"
            answer = await self._asker.ask(
                Question(kind="grant", title=title, notes=notes, choices=tuple(choices))
            )
            if not answer or answer.choice == "no":
                raise Refused("You declined it.")
            if answer.choice == "env":
                return [Capability.parse(f"env:{key.name}")]
            if answer.choice == "omit":
                return []
            typed = answer.text.strip().removeprefix("https://").partition("/")[0]
            try:
                return [Capability.parse(f"secret:{key.name}@{host or typed}")]
            except UsageError:
                notes = ("That is not a host. Write it like api.example.com.", _WARNING)

    async def _agrees(self, name: str, wanted: Sequence[Capability]) -> bool:
        answer = await self._asker.ask(
            Question(
                kind="grant",
                title=f"Allow the MCP server {name} to do this?",
                subject="\n".join(f"{each}: {each.describe()}" for each in wanted),
                notes=(_WARNING,) * any(each.way_out for each in wanted),
                choices=(Choice("always", "Always allow this code"), Choice("no", "No")),
            )
        )
        return bool(answer and answer.choice == "always")

    async def _install(
        self, server: Server, spec: Spec, chosen: dict[Key, Capability], grants: Grants
    ) -> None:
        folder, data = Path(spec.name), folder_for(self._paths, spec.id)
        fresh, stored = not folder.exists(), []
        try:
            toml_file.replace(private_folder(folder) / FILE_NAME, tomlkit.dumps(server.manifest).encode())
            for key, capability in chosen.items():
                if key.value and capability.kind == "env":
                    Variables(data).keep(key.variable, key.value)
                elif key.value and key.variable not in self._secrets.names():
                    self._secrets.set(key.variable, key.value.strip())
                    stored.append(key.variable)
            await self._installer(self._catalogue()).install(
                spec, False, grants, withheld=_WITHHELD, must_start_with=self._trial_values(server, chosen)
            )
        except CannotStart:
            raise
        except BaseException:
            for variable in stored:
                self._secrets.remove(variable)
            Variables(data).forget()
            if fresh:
                shutil.rmtree(folder, ignore_errors=True)
            raise
        for key, capability in chosen.items():
            if key.value:
                how = "as a secret" if capability.kind == "secret" else "for this server alone"
                renamed = f", under the name {key.variable}" * (key.variable != key.name)
                self._say(f"{key.name} is stored {how}{renamed}. The file that you imported still holds it.")

    async def _install_with_older_library(
        self, server: Server, spec: Spec, chosen: dict[Key, Capability], grants: Grants, death: Died
    ) -> None:
        """Many Python servers were written for version 1 of MCP's library, and do not rule out version 2."""
        listed = server.manifest.get("dependencies", ())
        if not any(each.startswith("pypi:") for each in listed) or not _CHANGED_LIBRARY.search(str(death)):
            raise death
        server.manifest["dependencies"] = [*listed, _OLDER_LIBRARY]
        try:
            await self._install(server, spec, chosen, grants)
        except (Died, UsageError):
            raise death from None
        self._say(f"It dies with the latest MCP library, so {_OLDER_LIBRARY} was added to its dependencies.")

    def _trial_values(self, server: Server, chosen: dict[Key, Capability]) -> dict[str, str] | None:
        """The real values that the server may have. None if starting it now would show nothing.

        A remote server is out of a trial's reach, the decoy project lacks the files of the real one, and a
        variable may have no value yet.
        """
        if not self._check or server.host or "${workspace}/" in repr(server.manifest):
            return None
        real = [key for key, capability in chosen.items() if capability.kind == "env"]
        values = {key.variable: key.value or os.environ.get(key.name, "") for key in real}
        return values if all(values.values()) else None


def _by_name(listings: Sequence[ServerListing]) -> dict[str, ServerListing]:
    """A server that several programs list counts once. Different servers get different names."""
    named: dict[str, ServerListing] = {}
    for listing in listings:
        stem = name = name_from(listing.name)
        count = 1
        while name in named and named[name].entry != listing.entry:
            count += 1
            name = f"{stem[:60]}-{count}"
        named.setdefault(name, listing)
    return named


def _label(package: Package) -> str:
    """An address may hold a password."""
    try:
        return str(Spec.parse(package.source, package.base))
    except UsageError:
        return f"A package of {package.base}"
