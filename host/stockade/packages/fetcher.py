"""Gets the code that a source names, within the team's ceiling."""

import hashlib
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import anyio.to_thread

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.lazy import lazy_module
from stockade.boundary.code import snapshot
from stockade.boundary.launch import Launch
from stockade.boundary.launch.launcher import ChosenRunner, Launcher
from stockade.config.lock import locked
from stockade.config.paths import Paths, private_folder
from stockade.packages import lockfile
from stockade.packages.lockfile import Locked
from stockade.packages.scope import Listed
from stockade.packages.source import Source, copy_source, open_source, read_source
from stockade.policy.dependencies import Pins, check_nothing_added
from stockade.policy.spec import Spec

if TYPE_CHECKING:
    from stockade.packages import pinning
else:
    pinning = lazy_module("stockade.packages.pinning")


class Fetcher:
    def __init__(
        self, paths: Paths, launcher: Launcher, progress: Callable[[str], None] = lambda text: None
    ) -> None:
        self.paths, self.progress, self.ceiling = paths, progress, launcher.ceiling
        self.settings = self.ceiling.cap(launcher.settings)
        self._launcher = replace(launcher, settings=self.settings)
        # What exact sources stood for when they were first used, so that a later run needs no network.
        self._seen = paths.state / "fetched.lock"

    async def runner_for(self, code: Path) -> ChosenRunner:
        """The runner on which that code is built and prepared, with no access to anything else."""
        return await self._launcher.choose(Launch(argv=("true",), cwd=code, code=(code,)))

    async def open(self, text: str | Spec) -> Source:
        """For one run. A path is taken as it is now. Its dependencies are locked only for a policy."""
        spec = Spec.parse(text) if isinstance(text, str) else text
        if spec.kind == "path":
            return await self._locked_for_policy(await self.fetch(spec))
        if spec.exact and (seen := lockfile.read(self._seen).get(str(spec))):
            return await self.restore(spec, seen)
        source = await self.fetch(spec)
        if seen := lockfile.read(self._seen).get(str(source.spec)):
            return await self.restore(source.spec, seen)
        source = await self.pin(source)
        with locked(self._seen.with_name(".fetched.lock.lock")):
            lockfile.write(self._seen, lockfile.read(self._seen) | {str(source.spec): record(source)})
        return source

    async def open_listed(self, listed: Listed) -> Source:
        if listed.locked and listed.resolved:
            source = await self.restore(listed.resolved, listed.locked)
        elif listed.place:
            self.ceiling.check_spec(listed.spec)
            source = await anyio.to_thread.run_sync(copy_source, listed.spec, listed.place, self.paths)
            self.ceiling.check_source(source)
            source = await self._locked_for_policy(source)
        elif listed.level in ("user", "project"):
            raise UsageError(f"{listed.spec} is not in the lock file. Run `stockade ext sync`.")
        else:
            source = await self.open(listed.spec)
        return replace(source, installed=listed.level != "command line" or bool(listed.locked))

    async def fetch(self, spec: Spec) -> Source:
        """What the source stands for today, whatever is locked."""
        self.ceiling.check_spec(spec)
        if spec.kind == "path":
            source = await anyio.to_thread.run_sync(open_source, spec.name, self.paths)
        else:
            self.progress(f"Fetching {spec}")
            source = await self._download(spec)
        self.ceiling.check_source(source)
        # Losing this costs one more fetch.
        with suppress(OSError):
            receipt = self._receipt(source.spec, source.content, source.file)
            private_folder(receipt.parent)
            receipt.touch()
        return source

    async def pin(self, source: Source) -> Source:
        """Settles each dependency on one version and its hashes."""
        return await self._checked(source.pinned(await self._needs_of(source, afresh=True)))

    async def _locked_for_policy(self, source: Source) -> Source:
        if not self.ceiling.judges_dependencies(source.id):
            return source
        if self._resolution(source).exists():
            # The registry may since have gained versions that the policy allows, so a refusal is not final.
            with suppress(Refused):
                return await self._checked(source.pinned(await self._needs_of(source)))
        return await self.pin(source)

    async def _checked(self, source: Source) -> Source:
        """Applies the policy to a source whose dependencies are settled."""
        self.ceiling.check_source(source)
        if source.manifest.runtime == "exec" and self.ceiling.judges_dependencies(source.id):
            await pinning.check_go_modules(source, self)
        return source

    async def _needs_of(self, source: Source, afresh: bool = False) -> Pins:
        """The dependencies by the team's lock file, or else as this machine resolved them."""
        layers = self.ceiling.layers
        if layers and (fixed := source.pins_in(layers[0].lock_file)) is not None:
            return fixed
        known = self._resolution(source)
        if not afresh and (earlier := lockfile.read(known).get(str(source.spec))):
            return earlier.dependencies
        if pins := await pinning.pin(source, self):
            private_folder(known.parent)
            lockfile.write(known, {str(source.spec): record(source.pinned(pins))})
        return pins

    def _resolution(self, source: Source) -> Path:
        """Where this machine keeps what it resolved. An edit that asks for the same packages keeps it."""
        name = hashlib.sha256(ascii((str(source.spec), source.asks_for())).encode()).hexdigest()
        return self.paths.cache / "resolved" / f"{name}.lock"

    async def restore(self, spec: Spec, lock: Locked) -> Source:
        """The locked content and no other: from the cache if this source put it there, else afresh."""
        self.ceiling.check_spec(spec)
        fetched = self._receipt(spec, lock.content, lock.file).exists()
        if fetched and (code := await anyio.to_thread.run_sync(snapshot.stored, lock.content, self.paths)):
            source = read_source(spec, lock.content, code, lock.file)
        else:
            source = await self.fetch(spec)
            if source.content != lock.content:
                raise Refused(
                    f"The hash of {spec} has changed: the lock file has {lock.content}, but it is now "
                    f"{source.content}. If you expected that, run `stockade ext update {lock.name}`."
                )
        if self.ceiling.judges_dependencies(source.id):
            check_nothing_added(spec, lock.name, lock.dependencies, await self._needs_of(source))
        return await self._checked(source.pinned(lock.dependencies))

    def _receipt(self, spec: Spec, content: str, file: str) -> Path:
        """Exists once the source has given this content.

        The cache also holds a project's own files, which its lock file could otherwise pass off as any
        package: one that the team allows, or whose data folder holds a login.
        """
        name = hashlib.sha256(ascii((str(spec), content, file)).encode()).hexdigest()
        return self.paths.cache / "receipts" / name

    async def _download(self, spec: Spec) -> Source:
        origin = import_module(f"stockade.packages.origins.{spec.kind}")
        try:
            with tempfile.TemporaryDirectory(dir=private_folder(self.paths.cache / "downloads")) as scratch:
                folder = private_folder(Path(scratch, "package"))
                exact: Spec = await origin.download(spec, folder, self)
                return await anyio.to_thread.run_sync(copy_source, exact, folder, self.paths)
        except OSError as error:
            raise StockadeError(
                f"Cannot fetch {spec}: {error}. Check the permissions and free space of {self.paths.cache}."
            ) from None


def record(source: Source, guard: bool = False) -> Locked:
    manifest = source.manifest
    return Locked(
        resolved=str(source.spec),
        name=manifest.name,
        version=manifest.version,
        content=source.content,
        file=source.file,
        guard=guard or manifest.guard,
        dependencies={key: dict(pin) for key, pin in manifest.pins.items()},
    )
