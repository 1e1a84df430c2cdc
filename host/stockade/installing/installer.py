"""Installs, updates and reproduces packages. Nothing is written until the new code is ready and agreed."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.questions import Asker, Choice, Question
from stockade.base.settings import RunnerName
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.consent import grant_changes
from stockade.boundary.consent.grant_store import GrantStore
from stockade.boundary.consent.grants import ask_grant
from stockade.boundary.secrets import Secrets
from stockade.installing import changes
from stockade.installing.catalogue import Catalogue
from stockade.installing.editor import Editor
from stockade.installing.trial import Depth, Trial, smallest_grant, try_out
from stockade.packages.building import prepare_runtime
from stockade.packages.fetcher import record
from stockade.packages.pinning import npm_for
from stockade.packages.runtimes import web_libraries
from stockade.packages.scope import Listed
from stockade.packages.source import Source
from stockade.policy.capabilities import Grants
from stockade.policy.grants import decide
from stockade.policy.spec import Spec

# How the lines start that an error has on refused paths. They are from before it was installed.
_HINT = "\n{} was refused "


class Died(StockadeError):
    """It was not installed, because it did not start and nothing was refused to it."""


class CannotStart(Refused):
    """It is installed, and needs the user to allow it something."""


class Installer:
    def __init__(
        self,
        catalogue: Catalogue,
        asker: Asker,
        say: Callable[[str], None],
        progress: Callable[[str], None],
        runner: RunnerName | None = None,
    ) -> None:
        paths = catalogue.paths
        self._catalogue, self._asker, self._say, self._runner = catalogue, asker, say, runner
        self.fetcher = catalogue.fetcher(progress, runner)
        self._store, self._secrets = GrantStore(paths), Secrets(paths)
        self._audit = AuditLog(paths.audit, self._secrets.scrub)

    async def install(
        self,
        spec: Spec,
        local: bool,
        flagged: Grants,
        agreed: bool = False,
        withheld: Sequence[str] = (),
        must_start_with: Mapping[str, str] | None = None,
    ) -> None:
        """`withheld` are basic capabilities that loading it must not grant.

        With `must_start_with`, it has to start when it is given those variables and the paths that were
        granted. If it does not, and no grant could be the reason, it is not installed. If a grant could be,
        it is installed, and this raises CannotStart.
        """
        listed = next((each for each in self._catalogue.listed(local) if each.spec.id == spec.id), None)
        if listed and listed.locked:
            return await self.update(listed, spec, flagged, agreed)
        source, trial = await self._ready(await self._fetch(spec), flagged, variables=must_start_with)
        lacks = Grants(c for c in trial.refused if not flagged.allows(c))
        late = "stockade ext add" in trial.error
        if must_start_with is not None and trial.error and not (trial.refused or late):
            raise Died(f"{trial.error}\nTo import it all the same, add --no-check.")
        manifest, stored = source.manifest, self._store.get(source.id)
        given = Grants(stored.allowed(source.digest) | flagged)
        denied = Grants(stored.deny - flagged | self.fetcher.ceiling.denied)
        decision = decide(manifest, given, denied)
        if decision.undecided and self._asker.interactive:
            choices = (
                Choice("always", "Install, and allow this code"),
                Choice("no", "Install only"),
                Choice("cancel", "Cancel"),
            )
            choice = await ask_grant(source, decision, self._asker, self._store, self._audit, choices=choices)
            if choice not in ("always", "no"):
                raise Refused(f"{manifest.name} was not installed.")
            if choice == "always":
                given = Grants(given | decision.undecided)
        if withheld:
            self._store.deny(source, Grants(withheld))
        self._grant(source, flagged, "ext install")
        self._commit(spec, source, trial, local, "install")
        self._say(
            f"Installed {manifest.name} {manifest.version} from {source.spec}{' for this project' * local}."
        )
        held = decide(manifest, Grants(given | flagged), denied).granted
        if must_start_with is not None and trial.error and (lacks or late):
            fix = f"\nIt was refused {_list(lacks)}. To grant that, run `{_command(source, lacks)}`."
            raise CannotStart(f"{trial.error.partition(_HINT.format(manifest.name))[0]}{fix * bool(lacks)}")
        self._advise(source, trial, held)

    async def update(
        self, listed: Listed, spec: Spec, flagged: Grants, agreed: bool, again: Sequence[str] = ()
    ) -> None:
        """Moves what is installed to what `spec` stands for today.

        `again` is the `ext` command that would ask for this once more, if that is not `update`.
        """
        assert listed.locked
        lock, local = listed.locked, listed.level == "project"
        old_digest, new = lock.digest, await self._fetch(spec)
        text = listed.entry.source if spec == listed.spec else None
        if new.digest == old_digest:
            self._check(new, flagged)
            self._grant(new, flagged, "ext install")
            self._editor(local).put(spec, record(new, lock.guard), text)
            return self._say(f"{lock.name} {lock.version} is up to date with {spec}.")
        new, after = await self._ready(new, flagged, "work")
        old = await self._outgoing(listed)
        before = await try_out(old, self.fetcher, self._runner, depth="work") if old else Trial()
        stored = self._store.get(new.id)
        denied = Grants(stored.deny | self.fetcher.ceiling.denied)
        passed = changes.inheritance(
            old.manifest if old else None, new.manifest, stored.allowed(old_digest), denied
        )
        title = f"{lock.name} {lock.version} -> {new.manifest.version}"
        lines = changes.report(old, before, new, after, passed)
        open_needs = Grants(c for c in passed.needed if not flagged.allows(c))
        if self._asker.interactive and (open_needs or not agreed):
            flagged = Grants(flagged | await self._agree(new, title, lines, passed, lock.version))
        else:
            self._say("\n".join([title, *(f"  {line}" for line in lines)]))
            if open_needs or not agreed:
                command = again or ["update", *["-l"] * local, lock.name if text else str(spec)]
                words = ["stockade", "ext", *command, "--yes"]
                words += [word for c in Grants(flagged | open_needs) for word in ("--grant", str(c))]
                raise Refused(f"{lock.name} stays at {lock.version}. To agree, run `{shlex.join(words)}`.")

        grant_changes.record(new, Grants(passed.kept | flagged), self._audit, "ext update")
        self._store.hand_over(new, Grants(passed.kept | flagged), old_digest)
        # Loading would grant a basic capability without a word.
        if withheld := Grants(c for c in passed.gained if not c.sensitive and c not in flagged):
            self._store.deny(new, withheld)
        self._commit(spec, new, after, local, "update", text)
        self._store.allow(new, flagged)
        self._say(f"Updated {title}.")
        if missed := Grants(c for c in passed.gained if not flagged.allows(c)):
            self._say(f"It was not given {_list(missed)}. To grant that, run `{_command(new, missed)}`.")

    async def sync(self, listed: Listed) -> None:
        """Makes one entry ready to start with no network. Only one that has no record yet is locked."""
        if listed.locked or listed.place or listed.pinned:
            source = await self.fetcher.open_listed(listed)
            await self._prepare(source)
        else:
            source, trial = await self._ready(await self._fetch(listed.spec), Grants())
            self._commit(
                listed.spec, source, trial, listed.level == "project", "install", listed.entry.source
            )
        self._say(f"{source.manifest.name} {source.manifest.version} is ready, from {source.spec}.")
        if not listed.pinned:
            stored = self._store.get(source.id)
            self._advise(
                source, Trial(), decide(source.manifest, stored.allowed(source.digest), stored.deny).granted
            )

    async def _fetch(self, spec: Spec) -> Source:
        return replace(await self.fetcher.pin(await self.fetcher.fetch(spec)), installed=True)

    async def _ready(
        self,
        source: Source,
        flagged: Grants,
        depth: Depth = "empty",
        variables: Mapping[str, str] | None = None,
    ) -> tuple[Source, Trial]:
        self._check(source, flagged)
        await self._prepare(source)
        if variables is None:
            trial = await try_out(source, self.fetcher, self._runner, depth=depth)
        else:
            # A trial changes none of the user's files, so it may only read what the extension may change.
            readable = Grants(replace(c, kind="fs:read") for c in flagged if c.path)
            trial = await try_out(
                source, self.fetcher, self._runner, depth="start", readable=readable, variables=variables
            )
        if libraries := [each for spec in trial.components for each in spec.libraries.values()]:
            npm = await npm_for(f"The components of {source.manifest.name}", self.fetcher)
            await web_libraries.install(npm, self.fetcher.paths, self.fetcher.ceiling, source, libraries)
        return source, trial

    def _check(self, source: Source, flagged: Grants) -> None:
        name, ceiling = source.manifest.name, self.fetcher.ceiling
        ceiling.check_source(source)
        for other in self._catalogue.listed():
            if other.spec.id != source.id and self._catalogue.name_of(other) == name:
                raise UsageError(f"{other.spec} is already installed under the name {name}. Remove it first.")
        if reasons := list(filter(None, map(ceiling.forbids, source.manifest.capabilities))):
            raise Refused(f"{name} could never start, so it was not installed. {' '.join(reasons)}")
        grant_changes.check_grantable(source, flagged, ceiling.forbids)
        self._secrets.check_grants(flagged)

    async def _prepare(self, source: Source) -> None:
        if source.manifest.runtime != "none":
            await prepare_runtime(source.manifest, source.code, self.fetcher)

    async def _outgoing(self, listed: Listed) -> Source | None:
        """A version that is banned or lost must not stand in the way of its replacement."""
        try:
            return await self.fetcher.open_listed(listed)
        except StockadeError:
            return None

    async def _agree(
        self, new: Source, title: str, lines: list[str], passed: changes.Inheritance, version: str
    ) -> Grants:
        offers = {"update": passed.needed, "all": passed.gained}
        choices = [
            Choice(key, f"Update, and grant {_list(more)}" if more else "Update")
            for key, more in offers.items()
            if key == "update" or more - passed.needed
        ]
        notes = [f"It keeps {_list(passed.kept)}."] * bool(passed.kept)
        if ways_out := Grants(c for c in passed.kept | passed.gained if c.way_out):
            notes.append(f"Warning: all that it reads can leave by {_list(ways_out)}.")
        answer = await self._asker.ask(
            Question(
                kind="grant",
                title=f"Update {title}?",
                subject="\n".join(lines),
                syntax="diff",
                notes=tuple(notes),
                choices=(*choices, Choice("no", f"Keep {version}")),
            )
        )
        if not answer or answer.choice not in offers:
            grant_changes.record(new, passed.gained, self._audit, "question", "deny")
            raise Refused(f"It stays at {version}.")
        return offers[answer.choice]

    def _grant(self, source: Source, capabilities: Grants, rule: str) -> None:
        if capabilities:
            grant_changes.record(source, capabilities, self._audit, rule)
            self._store.allow(source, capabilities)

    def _commit(
        self, spec: Spec, source: Source, trial: Trial, local: bool, verb: str, text: str | None = None
    ) -> None:
        name = source.manifest.name
        self._audit.record(
            "extension", verb, actor=name, subject=str(source.spec), approver="user", digest=source.digest
        )
        self._editor(local).put(spec, record(source, trial.guard), text)

    def _editor(self, local: bool) -> Editor:
        return Editor(self._catalogue.paths, self._catalogue.trust if local else None)

    def _advise(self, source: Source, trial: Trial, held: Grants) -> None:
        manifest = source.manifest
        if missing := Grants(c for c in manifest.capabilities if not held.allows(c)):
            stops = " It is a guard, so until then nothing runs." * (trial.guard or manifest.guard)
            self._say(f"It cannot start without {_list(missing)}. Run `{_command(source, missing)}`.{stops}")
        elif wanted := Grants(c for c in smallest_grant(source, trial) if not held.allows(c)):
            self._say(f"It seems to want {_list(wanted)}. To grant that, run `{_command(source, wanted)}`.")
        # The trial had no sensitive grant, so its failure says little about one that holds or needs some.
        if trial.error and not (held.sensitive or missing):
            self._say(f"With nothing granted, it did not start. {trial.error}")


def _list(capabilities: Grants) -> str:
    return ", ".join(map(str, capabilities))


def _command(source: Source, capabilities: Grants) -> str:
    return shlex.join(["stockade", "ext", "grant", source.handle, *map(str, capabilities)])
