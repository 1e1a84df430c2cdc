"""Stored secrets. One private file lists them, and holds the values where there is no keyring."""

import json
import os
import re
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from stockade.base.errors import NewerFormat, StockadeError, UsageError, write_remedy
from stockade.config.lock import locked
from stockade.config.paths import private_folder

Place = Literal["keyring", "file"]

MAX_BYTES = 16 * 1024
_VERSION = 1
_SERVICE = "stockade"
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")

# A name -> {"file": its value}, or {"keyring": its account there}.
_Entries = dict[str, dict[Place, str]]


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        # The error does not repeat the name, in case the user typed NAME=VALUE.
        raise UsageError("A secret is named like a variable, with letters, digits and _, as in WEATHER_KEY.")


class Vault:
    """The secrets that the user has stored, in the system's keyring or else in a private file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unlocked: dict[str, str | None] = {}

    def places(self) -> dict[str, Place]:
        """Says where each secret is kept, without unlocking the keyring."""
        return {name: next(iter(entry)) for name, entry in sorted(self._read().items())}

    def get(self, name: str) -> str | None:
        entry = self._read().get(name, {})
        if (account := entry.get("keyring")) is None:
            return entry.get("file")
        if account not in self._unlocked:
            with _keyring(f"read {name}") as keyring:
                self._unlocked[account] = keyring.get_password(_SERVICE, account)
        return self._unlocked[account]

    def set(self, name: str, value: str) -> Place:
        check_name(name)
        if not value or "\0" in value or len(value.encode()) > MAX_BYTES:
            raise UsageError(f"The value of {name} must be text, of 1 to {MAX_BYTES} bytes.")
        with self._editing() as entries, _keyring(f"store {name}") as keyring:
            old = entries.get(name, {})
            try:
                # An account of its own keeps two STOCKADE_HOMEs from overwriting each other.
                account = f"{name}-{secrets.token_hex(4)}"
                keyring.set_password(_SERVICE, account, value)
                # The value is read back, because keyring's null back end accepts it and keeps nothing.
                kept = keyring.get_password(_SERVICE, account) == value
            except keyring.errors.NoKeyringError:
                kept = False
            entries[name] = {"keyring": account} if kept else {"file": value}
        with suppress(StockadeError):
            _discard(name, old)
        return "keyring" if kept else "file"

    def remove(self, name: str) -> bool:
        with self._editing() as entries:
            entry = entries.pop(name, {})
            _discard(name, entry)
        return bool(entry)

    def _read(self) -> _Entries:
        try:
            with self.path.open("rb") as file:
                if sys.platform != "win32" and os.fstat(file.fileno()).st_mode & 0o077:
                    raise UsageError(f"Other users can reach {self.path}. Run chmod 600 on it.")
                stored = json.load(file)
            if stored["version"] > _VERSION:
                raise NewerFormat(self.path)
            entries: _Entries = stored["secrets"]
            for entry in entries.values():
                ((place, text),) = entry.items()
                if place not in ("keyring", "file") or not isinstance(text, str):
                    raise ValueError(place)
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise UsageError(f"Cannot read {self.path}: {error.strerror}.") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            fix = "Repair it, or delete it and run `stockade secret set` again."
            raise UsageError(f"{self.path} is damaged. {fix}") from None
        return entries

    @contextmanager
    def _editing(self) -> Iterator[_Entries]:
        try:
            with locked(private_folder(self.path.parent) / "secrets.lock"):
                entries = self._read()
                yield entries
                descriptor, draft = tempfile.mkstemp(prefix=f".{self.path.name}.", dir=self.path.parent)
                try:
                    with open(descriptor, "w", encoding="utf-8") as file:
                        json.dump({"version": _VERSION, "secrets": entries}, file, indent=2)
                        file.flush()
                        os.fsync(descriptor)
                    os.replace(draft, self.path)
                finally:
                    Path(draft).unlink(missing_ok=True)
        except OSError as error:
            raise StockadeError(
                f"Cannot write {self.path}: {error.strerror}. It is unchanged. {write_remedy(error)}"
            ) from None


def _discard(name: str, entry: dict[Place, str]) -> None:
    if account := entry.get("keyring"):
        with _keyring(f"remove {name}") as keyring, suppress(keyring.errors.PasswordDeleteError):
            keyring.delete_password(_SERVICE, account)


@contextmanager
def _keyring(purpose: str) -> Iterator[Any]:
    try:
        yield import_module("keyring")  # which is slow to import, and often not needed
    except Exception as error:  # back ends raise their platforms' own errors
        raise StockadeError(
            f"The keyring would not {purpose} ({type(error).__name__}). "
            "Unlock it and try again, or put the secret in the environment."
        ) from None
