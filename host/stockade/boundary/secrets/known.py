"""Every secret that this process knows of, and the rule that no grant hands over a key."""

import os
import re
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from google.protobuf.message import Message

from stockade.base.errors import Refused, StockadeError
from stockade.boundary.secrets.scrubber import REDACTED, Scrubber, ScrubStream
from stockade.boundary.secrets.vault import Place, Vault
from stockade.config.paths import Paths
from stockade.policy.provider_keys import PROVIDERS, is_provider_key
from stockade.policy.secret_text import credentials_in, is_trivial

if TYPE_CHECKING:
    from stockade.policy.capabilities import Grants

# The sandbox sets these itself, and the user's own proxy address may hold a password.
_RESERVED = re.compile(r"STOCKADE_.*|(?:HTTPS?|ALL|NO|FTP|GRPC)_PROXY|HOME|TMPDIR", re.IGNORECASE)


class Secrets:
    """Knows every secret of this process, scrubs them from text, and refuses grants that would reveal one.

    A host has one, because it must remember which secrets are bound to hosts and which values sandboxes got.
    """

    def __init__(self, paths: Paths, environ: Mapping[str, str] = os.environ) -> None:
        self.environ = environ
        self._vault = Vault(paths.state / "secrets.json")
        self._seen: set[str] = set()
        self._scrubber: Scrubber | None = None
        self._lock = threading.Lock()  # the audit log scrubs from other threads
        self._bound: set[str] = set()
        self._handed_out: dict[str, str] = {}

    def get(self, name: str) -> str | None:
        """Gives a secret from the environment or else the store, and scrubs its value from then on."""
        value = self._value(name)
        if value:
            self.remember(value)
        return value

    def set(self, name: str, value: str) -> Place:
        place = self._vault.set(name, value)
        self.remember(value)
        return place

    def remove(self, name: str) -> bool:
        """Removes a stored secret. Gives False if there was none."""
        return self._vault.remove(name)

    def names(self) -> dict[str, Place]:
        """The stored secrets, and where each is kept."""
        return self._vault.places()

    def remember(self, value: str) -> None:
        """Scrubs a secret that came from somewhere else, such as a setting."""
        with self._lock:
            if value not in self._seen:
                self._seen.add(value)
                self._scrubber = None

    def scrub(self, text: str) -> str:
        return self.scrubber.text(text)

    def scrub_message(self, message: Message) -> None:
        """Scrubs every field of the message, in place. JSON fields stay valid."""
        self.scrubber.message(message)

    def scrub_stream(self) -> ScrubStream[str]:
        return self.scrubber.text_stream()

    @property
    def scrubber(self) -> Scrubber:
        if current := self._scrubber:
            return current
        with self._lock:
            if self._scrubber is None:
                self._seen.update(credentials_in(self.environ), self._stored().values())
                self._scrubber = Scrubber({value: REDACTED for value in self._seen if not is_trivial(value)})
            return self._scrubber

    def check_grants(self, grants: "Grants") -> None:
        """Raises Refused if a grant would hand over a key. Call it for every extension before any starts."""
        for secret in grants.of_kind("secret"):
            self.bind(secret.name, secret.host, secret.port)
        for variable in grants.of_kind("env"):
            self._check_variable(variable.name, self.environ.get(variable.name))

    def bind(self, name: str, host: str, port: int | None) -> None:
        """Raises Refused unless this secret may be sent to that host."""
        refused = f"secret:{name}@{host}{f':{port}' if port else ''} is refused"
        if "*" in host:
            raise Refused(f"{refused}: a secret cannot be bound to a wildcard. Name each host.")
        if _RESERVED.fullmatch(name):
            raise Refused(f"{refused}: the sandbox sets {name} itself. Give the secret another name.")
        if keys := self.provider_keys(name):
            own = {endpoint for key in keys for endpoint in PROVIDERS[key].endpoints(self.environ)}
            if (host.strip("[]"), port or 443) not in own:
                places = ", ".join(sorted(h if p == 443 else f"{h}:{p}" for h, p in own))
                raise Refused(
                    f"{refused}: {_is(name, keys[0])} a model provider's key, which goes only to "
                    f"{places or 'its configured API base'}. Grant `model` to let an extension call models."
                )
        value = self.get(name)
        for variable, given in self._handed_out.items():
            if variable == name or _holds(given, value):
                raise Refused(
                    f"{refused}: a sandbox was already given its value, as {variable}. "
                    f"Revoke env:{variable} or take it out of sandbox.env, and start stockade again."
                )
        self._bound.add(name)

    def provider_keys(self, name: str, value: str | None = None) -> list[str]:
        """The providers' keys that this variable is, by its name or else by its value."""
        if is_provider_key(name):
            return [name.upper()]
        value = value or self._value(name)
        present = [*self._stored().items(), *self.environ.items()]
        return sorted({key.upper() for key, text in present if is_provider_key(key) and _holds(value, text)})

    def environment(self, names: Iterable[str], kept: Mapping[str, str] | None = None) -> dict[str, str]:
        """The values for `env:` grants or `sandbox.env`. One that is not set is left out.

        `kept` are one extension's own values. They come before the user's variables, under the same rules.
        """
        names, given = list(names), {**self.environ, **(kept or {})}
        for name in names:
            self._check_variable(name, given.get(name))
        for value in (kept or {}).values():
            self.remember(value)
        values = {name: given[name] for name in names if name in given}
        self._handed_out |= values
        return values

    def _check_variable(self, name: str, value: str | None) -> None:
        refused = f"env:{name} is refused"
        if _RESERVED.fullmatch(name):
            raise Refused(f"{refused}: the sandbox sets that variable itself. Take it out.")
        if keys := self.provider_keys(name, value):
            raise Refused(
                f"{refused}: {_is(name, keys[0])} a model provider's key, and no grant hands over a key. "
                "Grant `model` to let an extension call models."
            )
        stored = self._stored()
        for other in sorted(self._bound | self.names().keys()):
            if other == name or _holds(value, stored.get(other)) or _holds(value, self.environ.get(other)):
                kind = "bound" if other in self._bound else "stored"
                raise Refused(
                    f"{refused}: {_is(name, other)} a {kind} secret, "
                    f"and no grant hands over a key. Grant secret:{other}@HOST in its place."
                )

    def _value(self, name: str) -> str | None:
        return self.environ.get(name, "").strip() or self._vault.get(name)

    def _stored(self) -> dict[str, str]:
        values = {}
        for name in self.names():
            # A locked keyring is reported to whoever needs that secret, and stops nothing else.
            with suppress(StockadeError):
                values[name] = self._vault.get(name) or ""
        return values


def _holds(value: str | None, secret: str | None) -> bool:
    secret = (secret or "").strip()
    return bool(value) and not is_trivial(secret) and Scrubber({secret: ""}).text(value or "") != value


def _is(name: str, other: str) -> str:
    return "it is" if name.upper() == other.upper() else f"it holds {other},"
