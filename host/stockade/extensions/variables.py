"""Values that are kept for one extension's `env:` grants, such as a database's password."""

from collections.abc import Iterable
from pathlib import Path

from stockade.boundary.secrets.vault import Vault


class Variables:
    """One extension's stored variables. They are kept apart from secrets, which no grant hands over."""

    def __init__(self, folder: Path) -> None:
        """`folder` is the extension's own, of which the sandbox sees only `home`."""
        self._vault = Vault(folder / "variables.json")

    def keep(self, name: str, value: str) -> None:
        self._vault.set(name, value)

    def values(self, names: Iterable[str]) -> dict[str, str]:
        """The stored value of each of these names that has one."""
        return {name: value for name in names if (value := self._vault.get(name))}

    def forget(self) -> None:
        for name in self._vault.places():
            self._vault.remove(name)
