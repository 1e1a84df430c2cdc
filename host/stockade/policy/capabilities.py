"""What an extension can be allowed to do."""

import ipaddress
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from stockade.base.errors import UsageError
from stockade.base.text import did_you_mean, inert, one_line
from stockade.policy.destination import Destination
from stockade.policy.requests import RequestPattern


class _Kind(NamedTuple):
    words: str
    scope: str = ""  # how what follows the kind is written
    basic: bool = False
    way_out: bool = False
    includes: str = ""


_KINDS = {
    "tools": _Kind("offer tools to the model", basic=True),
    "commands": _Kind("add slash commands, shortcuts and flags", basic=True),
    "ui": _Kind("show dialogs, status and widgets, marked with its name", basic=True),
    "session:read": _Kind("read the conversation", basic=True),
    "tools:guard": _Kind("see tool calls and block them", basic=True),
    "session:write": _Kind("change prompts and context, send messages and steer the run", way_out=True),
    "tools:rewrite": _Kind("change the arguments and results of tool calls, or replace a tool", way_out=True),
    "tools:call": _Kind("run the agent's tools, with the same approval as the model", way_out=True),
    "tools:approve": _Kind("approve calls of the tool {} in your place", "TOOL"),
    "workspace:read": _Kind("read the project's files, except credentials"),
    "workspace:write": _Kind("read and change the project's files", way_out=True, includes="workspace:read"),
    "fs:read": _Kind("read {}", "PATH"),
    "fs:write": _Kind("read and change {}", "PATH", way_out=True, includes="fs:read"),
    "net": _Kind("connect to {}", "HOST[:PORT]", way_out=True),
    "secret": _Kind(
        "use your secret {}, without seeing it", "NAME@HOST[:PORT]", way_out=True, includes="net"
    ),
    "env": _Kind("read the real value of the variable {}", "NAME"),
    "model": _Kind("make model calls that you pay for, within a budget"),
    "provider": _Kind("offer a model provider, which sees each conversation that uses it"),
    "settings:read": _Kind("read the settings under {}, with secrets redacted", "KEY"),
    "settings:write": _Kind(
        "read the settings under {}, and change those that do not bear on security",
        "KEY",
        way_out=True,
        includes="settings:read",
    ),
    "tasks": _Kind("list, read, create, fork and delete the project's other sessions", way_out=True),
    "memory:read": _Kind("read the agent's memories"),
    "memory:write": _Kind("read and change the agent's memories", way_out=True, includes="memory:read"),
    "bus": _Kind("exchange messages with other extensions", way_out=True),
    "agents": _Kind("offer an adapter for a native agent, and plan its launches"),
    "agents:run": _Kind("plan launches of the program {}, which you then approve", "PROGRAM", way_out=True),
    "open": _Kind("ask you to open a URL or a path", way_out=True),
    "components": _Kind(
        "draw in the web interface, in frames that a browser cannot wholly keep off the network",
        way_out=True,
    ),
}

_NAMES = {
    "TOOL": r"[\w.-]+",
    "PROGRAM": r"\w[\w.-]*",
    "NAME": r"[A-Za-z_]\w*",
    "KEY": r"\*|[\w-]+(\.[\w-]+)*",
}
_ENDPOINT = re.compile(r"(?:\[(?P<v6>[0-9A-Fa-f:.]+)\]|(?P<host>[^:\[\]]+))(?::(?P<port>[0-9]{1,5}))?")
_RULE = re.compile(r"(?:(?P<methods>[A-Za-z][A-Za-z, ]*) )?(?P<endpoint>[^/ ]+)(?P<path>/\S*)?")
_HOST = re.compile(r"\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*")

# These are three spellings of this machine. A grant or denial of one covers all, and no wildcard grants any.
LOCAL_HOSTS = ("127.0.0.1", "::1", "localhost")


@dataclass(frozen=True)
class Capability:
    """One thing that an extension may do, such as `ui` or `net:example.com`."""

    kind: str
    name: str = ""  # a tool, a variable, a secret or a dotted key
    path: str = ""  # absolute and normalised; links are not resolved
    host: str = ""  # lower case, an IPv6 address without brackets; may be * or start with *.
    port: int | None = None  # None is any port
    requests: RequestPattern = RequestPattern()  # noqa: RUF009 (it is frozen)

    @classmethod
    def parse(cls, text: str) -> "Capability":
        if text in _KINDS and not _KINDS[text].scope:
            return cls(text)
        kind = max((k for k in _KINDS if text == k or text.startswith(k + ":")), key=len, default="")
        form = _KINDS[kind].scope if kind else ""
        if not form:
            raise UsageError(f"Unknown capability '{one_line(text)}'.{_nearest(text)}")
        try:
            return cls._scoped(kind, form, text[len(kind) + 1 :])
        except ValueError as error:
            raise UsageError(f"Bad capability '{one_line(text)}': {error}. Write {kind}:{form}.") from None

    @classmethod
    def parse_denial(cls, text: str) -> "Capability":
        """Parses a capability that a policy denies. It may also name a whole kind, as `env:*` does."""
        kind = text.removesuffix(":*")
        if kind != text and kind != "net" and kind in _KINDS and _KINDS[kind].scope:
            return cls(kind, name="*")
        if (denied := cls.parse(text)).requests:
            raise UsageError(
                f"'{one_line(text)}' has a method or path, but a denial is about a whole host. "
                "List the requests that may be made under [network] allow."
            )
        return denied

    @classmethod
    def _scoped(cls, kind: str, form: str, scope: str) -> "Capability":
        if not scope:
            raise ValueError("it names no scope")
        if len(scope) > 4096 or inert(scope) != scope or "\n" in scope or "\t" in scope:
            raise ValueError("it is too long or holds control characters")
        if form in _NAMES:
            return cls(kind, name=_name(scope, form))
        if form == "PATH":
            path = os.path.expanduser(scope)
            if not os.path.isabs(path):
                raise ValueError("the path must be absolute or start with ~/")
            return cls(kind, path=os.path.normpath(re.sub("^/+", "/", path)))
        name = ""
        if kind == "secret":
            name, _, scope = scope.partition("@")
            _name(name, "NAME")
            if not scope:
                raise ValueError("a secret is bound to exactly one host")
        found = _RULE.fullmatch(scope)
        if not found or "://" in scope:
            raise ValueError("give a host with no scheme, as in example.com or GET example.com/docs/*")
        host, port = _endpoint(found["endpoint"])
        if kind == "secret" and "*" in host:
            raise ValueError("a secret is bound to exactly one host")
        if re.fullmatch(r"[\d.]+|.*:.*", host) and re.fullmatch(r"/\d{1,3}", found["path"] or ""):
            raise ValueError("a rule names one address, and not a range")
        requests = RequestPattern.parse(found["methods"] or "", found["path"] or "")
        return cls(kind, name=name, host=host, port=port, requests=requests)

    @classmethod
    def parse_rule(cls, text: str) -> "Capability":
        """Parses an entry of a list of hosts, which is a `net:` capability without those four letters."""
        try:
            return cls._scoped("net", "HOST", text.strip())
        except ValueError as error:
            form = "[METHODS ]HOST[:PORT][/PATH]"
            raise UsageError(f"Bad rule '{one_line(text)}': {error}. Write {form}.") from None

    def __str__(self) -> str:
        scope = "@".join(filter(None, (self.name, self.path, self.rule)))
        return f"{self.kind}:{scope}" if scope else self.kind

    @property
    def rule(self) -> str:
        """The host as a list of hosts writes it, with its methods and path."""
        return self.requests.around(self._address)

    @property
    def whole(self) -> "Capability":
        """The same, for every method and path."""
        return replace(self, requests=RequestPattern()) if self.requests else self

    @property
    def sensitive(self) -> bool:
        return not _KINDS[self.kind].basic

    @property
    def way_out(self) -> bool:
        """Whether what the extension reads can leave its sandbox this way."""
        return _KINDS[self.kind].way_out

    def describe(self) -> str:
        """Gives the words that complete "It may …" in a question."""
        address = self._address.replace("*.", "any sub-domain of ").replace("*", "any public host")
        name = self.name.replace("*", "every key")
        return _KINDS[self.kind].words.format(
            " in requests to ".join(filter(None, (name, self.path, address + self.requests.describe())))
        )

    def covers(self, other: "Capability") -> bool:
        """Whether holding this allows all that the other does."""
        return any(held._contains(other) for held in self._implied())

    def touches(self, other: "Capability") -> bool:
        """Whether holding this allows any part of what the other names.

        A denial applies when this is true. It is about whole hosts, so methods and paths are ignored.
        """
        other = other.whole._as_dialled()
        for held in self.whole._as_dialled()._implied():
            # A capability with no port means every port, so it is compared as if it had the other's.
            mine, theirs = (
                replace(held, port=held.port or other.port),
                replace(other, port=other.port or held.port),
            )
            # A grant of `net:*` leaves out private addresses, but a denial of `net:*` includes them.
            every = other.name == "*" or (other.host == "*" and mine.port == theirs.port)
            if held.kind == other.kind and every:
                return True
            if mine._contains(theirs) or theirs._contains(mine):
                return True
        return False

    @property
    def _address(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    def _as_dialled(self) -> "Capability":
        """With the address that a connection really reaches, so that no other spelling escapes a denial."""
        if not self.host:
            return self
        to = Destination(self.host, 0).unmapped
        host = "localhost" if to.is_loopback or to.host in ("0.0.0.0", "::") else to.host
        return self if host == self.host else replace(self, host=host)

    def _implied(self) -> Iterator["Capability"]:
        yield self
        if kind := _KINDS[self.kind].includes:
            yield replace(self, kind=kind, name="" if kind == "net" else self.name)

    def _contains(self, other: "Capability") -> bool:
        if self.kind != other.kind:
            return False
        if self.path:
            return PurePath(other.path).is_relative_to(self.path)
        if _KINDS[self.kind].scope == "KEY":
            return self.name == "*" or f"{other.name}.".startswith(f"{self.name}.")
        same = self.name == other.name and self.port in (None, other.port)
        return same and _has_host(self.host, other.host) and self.requests.contains(other.requests)


class Grants(frozenset[Capability]):
    """A set of capabilities, such as those that one extension holds. It iterates in a stable order."""

    def __new__(cls, capabilities: Iterable[Capability | str] = ()) -> "Grants":
        return super().__new__(cls, (Capability.parse(c) if isinstance(c, str) else c for c in capabilities))

    def __iter__(self) -> Iterator[Capability]:
        return iter(self._sorted)

    @cached_property
    def _sorted(self) -> list[Capability]:
        return sorted(super().__iter__(), key=str)

    def allows(self, capability: Capability | str) -> bool:
        """Whether any of these covers the capability.

        Text that is not a valid capability is never allowed.
        """
        if isinstance(capability, str):
            try:
                capability = Capability.parse(capability)
            except UsageError:
                return False
        return capability in self or any(held.covers(capability) for held in super().__iter__())

    def of_kind(self, kind: str) -> tuple[Capability, ...]:
        """Gives those of exactly this kind. So `net` leaves out the hosts of `secret` grants."""
        return self._by_kind.get(kind, ())

    @cached_property
    def _by_kind(self) -> dict[str, tuple[Capability, ...]]:
        return {each.kind: tuple(held for held in self if held.kind == each.kind) for each in self}

    @cached_property
    def sensitive(self) -> "Grants":
        return Grants(held for held in self if held.sensitive)

    @cached_property
    def narrowed(self) -> tuple[Capability, ...]:
        """Those that are limited to some methods or paths."""
        return tuple(held for held in self if held.requests)


BASIC = Grants(Capability(kind) for kind, facts in _KINDS.items() if facts.basic)


def _name(text: str, form: str) -> str:
    if not re.fullmatch(_NAMES[form], text, re.ASCII):
        raise ValueError(f"'{one_line(text)}' is not a valid {form}")
    return text


def _endpoint(text: str) -> tuple[str, int | None]:
    found = _ENDPOINT.fullmatch(text)
    if not found:
        raise ValueError("give a host and at most one port, with an IPv6 address in brackets")
    port = int(found["port"]) if found["port"] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError("a port is from 1 to 65535")
    if found["v6"]:
        return str(ipaddress.IPv6Address(found["v6"])), port
    # The name is converted to Punycode, so that a look-alike cannot pass for another in a question.
    host = found["host"].encode("idna").decode().lower().removesuffix(".")
    if not _HOST.fullmatch(host):
        raise ValueError("that is not a host name, and a wildcard goes only in front, as in *.example.com")
    return host, port


def _has_host(pattern: str, host: str) -> bool:
    if host in LOCAL_HOSTS:
        return pattern in LOCAL_HOSTS
    if pattern == host or not pattern.startswith("*"):
        return pattern == host
    try:
        # A loopback or private address has to be granted literally.
        return ipaddress.ip_address(host).is_global and pattern == "*"
    except ValueError:
        return host.endswith(pattern[1:])


def _nearest(text: str) -> str:
    parts = text[:200].strip().split(":")
    spellings = [
        ":".join([kind, *(parts[kind.count(":") + 1 :] or [facts.scope])]) if facts.scope else kind
        for kind, facts in _KINDS.items()
    ]
    forms = ", ".join(f"{kind}:{facts.scope}".rstrip(":") for kind, facts in _KINDS.items())
    return inert(did_you_mean(":".join(parts).lower(), spellings)) or f" The capabilities are {forms}."
