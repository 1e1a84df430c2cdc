"""An extension's code, held where it cannot change, with what it says about itself."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stockade.base.errors import Refused, UsageError
from stockade.boundary.code import snapshot
from stockade.config.paths import Paths, bundled
from stockade.packages import lockfile
from stockade.packages.formats import Found, recognise
from stockade.packages.manifest import FILE_NAME, Manifest
from stockade.packages.runtimes import npm_project
from stockade.policy import signatures
from stockade.policy.spec import Spec

ON_NODE = ("node", "pi", "aiderdesk")


@dataclass(frozen=True)
class Source:
    spec: Spec  # with its exact version or commit
    manifest: Manifest
    content: str  # the hash of the snapshot
    code: Path  # the snapshot, from which the manifest was read
    file: str = ""  # the name of an extension that is a single file
    installed: bool = False

    @property
    def id(self) -> str:
        """The same for every version. Data follows it; a grant needs the digest too."""
        return self.spec.id

    @property
    def digest(self) -> str:
        return lockfile.digest_with(self.content, self.manifest.pins)

    @property
    def handle(self) -> str:
        """What names it on a command line."""
        return self.manifest.name if self.installed else str(self.spec)

    def signatures(self, detached: Path) -> str:
        """Reads the signature that comes with the code, and the team's detached one, where they exist."""
        texts = []
        for file in filter(os.path.isfile, (self.code / signatures.FILE_NAME, detached)):
            try:
                with file.open("rb") as opened:
                    texts.append(opened.read(signatures.MAX_BYTES).decode(errors="replace"))
            except OSError as error:
                raise Refused(f"Cannot read the signature {file}: {error.strerror}.") from None
        return "\n".join(texts)

    def unsigned_content(self) -> str:
        """The hash that is signed, pinned and banned: `content`, less the signature."""
        if not os.path.lexists(self.code / signatures.FILE_NAME):
            return self.content
        return snapshot.digest_of(self.code, Paths.locate(), whole=True, without=signatures.FILE_NAME)

    def pins_in(self, lock_file: Path) -> Mapping[str, Mapping[str, Any]] | None:
        """The dependencies that a lock file gives this very content, if it has it."""
        records = lockfile.read(lock_file).values()
        return next((each.dependencies for each in records if each.content == self.content), None)

    def locks_itself(self) -> bool:
        """Whether its own package-lock.json has each of its dependencies, with the same hash."""
        if not all(key.startswith("node_modules/") for key in self.manifest.pins):
            return False
        own = npm_project.read_needs(self.manifest.name, self.code).locked
        return all(
            key in own and pin.get("integrity", pin.get("inBundle")) and _identity(pin) == _identity(own[key])
            for key, pin in self.manifest.pins.items()
        )

    def asks_for(self) -> object:
        """All that decides how its dependencies are resolved."""
        manifest = self.manifest
        on_npm = manifest.runtime in ON_NODE or (manifest.runtime == "mcp" and manifest.command)
        own = npm_project.read_needs(manifest.name, self.code, self.npm_packages) if on_npm else None
        return manifest.runtime, manifest.dependencies, own

    @property
    def npm_packages(self) -> Sequence[str]:
        """Those that its manifest lists, for a runtime that takes any."""
        return self.manifest.packages("npm") if self.manifest.runtime == "mcp" else self.manifest.dependencies

    def pinned(self, pins: Mapping[str, Mapping[str, Any]]) -> "Source":
        return replace(self, manifest=self.manifest.settled(pins=pins))


def _identity(pin: Mapping[str, Any]) -> list[object]:
    return [pin.get(key) for key in ("name", "version", "integrity", "inBundle")]


def source_id(text: str) -> str:
    """The canonical form of a source, which need not exist."""
    return Spec.parse(text).id


def bundled_names() -> list[str]:
    """The extensions that come with stockade."""
    return sorted(manifest.parent.name for manifest in bundled("extensions").glob(f"*/{FILE_NAME}"))


def spec_of(text: str) -> Spec:
    """The source that the user typed. A bundled extension's name means it, unless a file has that name."""
    is_bundled = text.isalpha() and text in bundled_names() and not os.path.lexists(text)
    return Spec.parse(str(bundled("extensions") / text) if is_bundled else text)


def open_source(text: str, paths: Paths) -> Source:
    """A file or folder as it is now. `Fetcher` opens any kind of source."""
    spec = Spec.parse(text)
    if spec.kind != "path":
        raise UsageError(f"{spec} is not on this machine. Give an extension's folder or file.")
    if not os.path.exists(spec.name):
        raise UsageError(
            f"There is no extension at {spec}. Give a folder with a {FILE_NAME}, a .py, .ts or .js file, "
            f"an npm:, pypi: or git: source, or a bundled one: {', '.join(bundled_names())}."
        )
    return copy_source(spec, Path(spec.name), paths)


def copy_source(spec: Spec, place: Path, paths: Paths) -> Source:
    """Takes a snapshot of `place`, which holds the code of `spec`."""
    content, code = snapshot.take(place, paths, bundles=spec.kind == "npm")
    return read_source(spec, content, code, "" if place.is_dir() else place.name)


def read_source(spec: Spec, content: str, code: Path, file: str) -> Source:
    return Source(spec, recognise(Found(code, str(spec), code / file if file else None)), content, code, file)
