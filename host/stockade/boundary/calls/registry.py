"""What one extension has registered."""

import re
from collections.abc import Iterator
from typing import Any

from stockade.base.content import from_json
from stockade.base.text import did_you_mean
from stockade.boundary.calls.offers import check_provider
from stockade.boundary.calls.schema import vet_schema
from stockade.boundary.calls.web_components import check_component
from stockade.policy import declarations
from stockade.policy.capabilities import Grants
from stockade_protocol import pb

_MAX_REGISTRATIONS = 1000
_MAX_BYTES = 256 * 1024
# What every provider accepts as a tool's name. Commands may also hold colons and dots.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_COMMAND = re.compile(r"[A-Za-z0-9][A-Za-z0-9_:.-]{0,63}")
_NAMES = {"command": _COMMAND, "provider": re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")}


class Registry:
    """The tools, hooks, commands and other things that one process has registered, by id."""

    def __init__(self) -> None:
        self._all: dict[int, pb.Registration] = {}
        # These two indexes are filled at registration, because every event and tool call consults them.
        self._kinds: dict[str, dict[int, tuple[Any, list[str]]]] = {}
        self._hooks: dict[str, dict[int, frozenset[str]]] = {}

    def __iter__(self) -> Iterator[pb.Registration]:
        return iter(self._all.values())

    def put(self, registration: pb.Registration) -> None:
        """Adds or replaces a registration, or removes it if it has no kind. Raises ValueError if invalid."""
        if kind := registration.WhichOneof("kind"):
            if registration.id not in self._all and len(self._all) >= _MAX_REGISTRATIONS:
                raise ValueError(f"an extension can have {_MAX_REGISTRATIONS} registrations at most")
            _check(registration, kind)
        if kind == "component":
            others = [each.component for each in self if each.HasField(kind) and each.id != registration.id]
            check_component(registration.component, others)
        if old := self._all.pop(registration.id, None):
            del self._kinds[old.WhichOneof("kind") or ""][registration.id]
            self._hooks.get(old.hook.event, {}).pop(registration.id, None)
        if kind:
            self._all[registration.id] = registration
            offer = getattr(registration, kind), declarations.needed(registration)
            self._kinds.setdefault(kind, {})[registration.id] = offer
        if kind == "hook":
            hook = registration.hook
            self._hooks.setdefault(hook.event, {})[registration.id] = frozenset(hook.tool_names)

    def hooks(self, event: str, tool_name: str = "") -> list[int]:
        hooks = self._hooks.get(event)
        return [hook for hook, tools in hooks.items() if not tools or tool_name in tools] if hooks else []

    def granted(self, kind: str, grants: Grants) -> Iterator[tuple[int, Any]]:
        """The registrations of one kind that the grants allow now, each with its id."""
        for number, (spec, needed) in self._kinds.get(kind, {}).items():
            if all(map(grants.allows, needed)):
                yield number, spec

    @property
    def tools_only(self) -> bool:
        return bool(self._all) and all(each.HasField("tool") for each in self)

    @property
    def guards(self) -> bool:
        return any(hooks and declarations.EVENTS[event].fails_closed for event, hooks in self._hooks.items())


def needed_for(registration: pb.Registration, grants: Grants) -> str | None:
    """The capability that this registration lacks, if it lacks one."""
    if not registration.HasField("hook"):
        return declarations.lacking(registration, grants.allows)
    seen_with = declarations.EVENTS[registration.hook.event].seen_with
    for capability in seen_with:
        kind, templated, _ = capability.partition(":{")
        if (
            any(str(held).startswith(f"{kind}:") for held in grants)
            if templated
            else grants.allows(capability)
        ):
            return None
    return seen_with[0] if seen_with else None


def _check(registration: pb.Registration, kind: str) -> None:
    if registration.ByteSize() > _MAX_BYTES:
        raise ValueError(f"a {kind} can take {_MAX_BYTES // 1024} KB at most to describe")
    spec = getattr(registration, kind)
    if hasattr(spec, "name") and not _NAMES.get(kind, _NAME).fullmatch(spec.name):
        raise ValueError(f"{spec.name!r} cannot name a {kind}. Use up to 64 letters, digits, _ and -.")
    if kind == "hook":
        if spec.event not in declarations.EVENTS:
            raise ValueError(
                f"there is no event {spec.event!r}.{did_you_mean(spec.event, declarations.EVENTS)}"
            )
        if spec.tool_names and not declarations.EVENTS[spec.event].names_tool:
            raise ValueError(f"{spec.event} names no tool, so it cannot be filtered by tool")
    if kind == "tool":
        if spec.exposure not in pb.Exposure.values():
            raise ValueError(f"the tool {spec.name} has an exposure that this version of stockade lacks")
        try:
            vet_schema(from_json(spec.input_schema))
        except ValueError as error:
            raise ValueError(f"the schema of the tool {spec.name} is invalid: {error}") from None
    if kind == "provider":
        check_provider(spec)
    if hasattr(spec, "behaviour") and spec.behaviour.max_autonomy not in ("", "manual", "guided"):
        raise ValueError(f"max_autonomy of the {kind} {spec.name} must be manual or guided")
