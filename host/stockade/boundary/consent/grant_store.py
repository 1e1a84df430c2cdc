"""Reads and writes grants.toml, which holds what the user has granted and denied for good."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from stockade.base.errors import UsageError
from stockade.base.lazy import lazy_module
from stockade.config import toml_file
from stockade.config.paths import Paths
from stockade.policy.applicant import Applicant, CapabilityList, parse_all
from stockade.policy.capabilities import Capability, Grants

tomlkit = lazy_module("tomlkit")

VERSION = 1


class Stored(BaseModel):
    """One extension's record. `allow` holds only for the code with this digest.

    `deny` holds for any code, since an extension could otherwise escape a denial by changing one byte.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = ""
    digest: str = ""
    allow: CapabilityList = Grants()
    deny: CapabilityList = Grants()
    # The grants of the version that an update is replacing, by its digest, until the update is complete.
    outgoing: dict[str, CapabilityList] = {}
    # Counts how often each capability, or * for all, was revoked. A running host watches these counts,
    # because a grant for one run is not in `allow` and so cannot disappear from it.
    revoked: dict[str, int] = {}

    def allowed(self, digest: str) -> Grants:
        return self.allow if digest == self.digest else self.outgoing.get(digest, Grants())

    @field_validator("revoked")
    @classmethod
    def _capabilities(cls, revoked: dict[str, int]) -> dict[str, int]:
        parse_all([key for key in revoked if key != "*"])
        return revoked


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int = Field(VERSION, ge=1)
    extensions: dict[str, Stored] = {}


class GrantStore:
    """The grants file. It is read afresh each time, since people and other processes change it."""

    def __init__(self, paths: Paths) -> None:
        self.path = paths.grants

    def all(self) -> dict[str, Stored]:
        """Gives every record, by the extension's source."""
        return toml_file.read(self.path, _File).extensions

    def get(self, source_id: str) -> Stored:
        return self.all().get(source_id, Stored())

    def find(self, name: str) -> str | None:
        """The source that is stored under this name."""
        sources = [source for source, stored in self.all().items() if stored.name == name]
        if len(sources) > 1:
            raise UsageError(f"Several extensions are named {name}. Give one source: {', '.join(sources)}.")
        return sources[0] if sources else None

    def allow(self, source: Applicant, capabilities: Iterable[Capability]) -> None:
        """Grants these to the source's present code.

        It lifts denials of them, and drops grants to other code.
        """
        given = Grants(capabilities)

        def change(old: Stored) -> Stored:
            kept = old.allowed(source.digest)
            deny = Grants(denied for denied in old.deny if not any(c.touches(denied) for c in given))
            update = {"name": source.manifest.name, "digest": source.digest, "outgoing": {}}
            return old.model_copy(update=update | {"allow": Grants(kept | given), "deny": deny})

        self._update(source.id, change)

    def hand_over(self, source: Applicant, capabilities: Grants, old_digest: str) -> None:
        """Grants these to new code, while the old keeps its own until the next change."""

        def change(old: Stored) -> Stored:
            update = {"name": source.manifest.name, "digest": source.digest, "allow": capabilities}
            return old.model_copy(update=update | {"outgoing": {old_digest: old.allowed(old_digest)}})

        self._update(source.id, change)

    def deny(self, source: Applicant, capabilities: Iterable[Capability]) -> None:
        denied = Grants(capabilities)
        self._withdraw(source.id, source.manifest.name, denied, denied)

    def revoke(
        self, source_id: str, capabilities: Iterable[Capability] | None = None, name: str = ""
    ) -> Grants:
        """Removes each grant that gives any of these, or every grant, and returns what went.

        Loading would grant a basic capability again, so naming one denies it.
        """
        named = None if capabilities is None else Grants(capabilities)
        return self._withdraw(source_id, name, named, Grants(c for c in named or () if not c.sensitive))

    def _withdraw(self, source_id: str, name: str, named: Grants | None, denied: Grants) -> Grants:
        gone: set[Capability] = set()

        def change(old: Stored) -> Stored:
            gone.update(held for held in old.allow if named is None or any(map(held.touches, named)))
            allow, deny = Grants(old.allow - gone), Grants(old.deny | denied)
            keys = ["*"] if named is None else map(str, named)
            revoked = old.revoked | {key: old.revoked.get(key, 0) + 1 for key in keys}
            return Stored(name=name or old.name, digest=old.digest, allow=allow, deny=deny, revoked=revoked)

        self._update(source_id, change)
        return Grants(gone)

    def _update(self, source_id: str, change: Callable[[Stored], Stored]) -> None:
        def apply(document: Any) -> None:
            old = toml_file.validate(document.unwrap(), _File, str(self.path)).extensions.get(
                source_id, Stored()
            )
            new = change(old)
            document.setdefault("version", VERSION)
            if "extensions" not in document:
                document["extensions"] = {source_id: {}}
            elif source_id not in document["extensions"]:
                document["extensions"][source_id] = {}
            table = document["extensions"][source_id]
            for key in ("name", "digest"):
                if getattr(new, key) != getattr(old, key):
                    table[key] = getattr(new, key)
            for key in ("allow", "deny"):
                _set_list(table, key, getattr(new, key))
            outgoing = {digest: [str(c) for c in held] for digest, held in new.outgoing.items() if held}
            for key, value in (("outgoing", outgoing), ("revoked", new.revoked)):
                _set_table(table, key, value)

        toml_file.edit(self.path, _File, apply)


def _set_table(table: Any, key: str, wanted: Mapping[str, Any]) -> None:
    if not wanted:
        table.pop(key, None)
    elif table.get(key) != wanted:
        inline = tomlkit.inline_table()
        inline.update(wanted)
        table[key] = inline


def _set_list(table: Any, key: str, wanted: Grants) -> None:
    """Changes the list in place, which keeps the comments and spelling of what stays."""
    if key not in table:
        table[key] = []
    items = table[key]
    for index in reversed(range(len(items))):
        if Capability.parse(items[index]) not in wanted:
            del items[index]
    items.extend(map(str, Grants(wanted - Grants(map(str, items)))))
