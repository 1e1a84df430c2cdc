"""Answers every question that the host has for the team's policy."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, get_args

from stockade.base.errors import Refused
from stockade.base.settings import Autonomy, LimitSettings, RunnerName, Settings
from stockade.base.text import one_line
from stockade.policy import signatures
from stockade.policy.applicant import Applicant, GrantRequest
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.dependencies import Dependencies, Pins, check_dependencies, packages_in
from stockade.policy.destination import Destination
from stockade.policy.endpoints import Endpoint
from stockade.policy.grants import decide
from stockade.policy.network import RuleList
from stockade.policy.source_patterns import matches
from stockade.policy.spec import Spec
from stockade.policy.team import Layer, NativeAgents

_ASK = "Ask who maintains it."
_VOUCH = "Whoever maintains the policy can install it, and put the lock file at"


class VersionedRequest(GrantRequest, Protocol):
    @property
    def version(self) -> str: ...
    @property
    def pins(self) -> Pins: ...


class SourceCode(Applicant, Protocol):
    """What the policy needs to know of an extension's code."""

    @property
    def spec(self) -> Spec: ...
    @property
    def manifest(self) -> VersionedRequest: ...
    @property
    def content(self) -> str: ...
    def unsigned_content(self) -> str: ...
    def signatures(self, detached: Path) -> str: ...
    def pins_in(self, lock_file: Path) -> Pins | None: ...
    def locks_itself(self) -> bool: ...


@dataclass(frozen=True)
class Pinned:
    """An extension that every run fetches, grants and cannot do without."""

    source: str
    grants: Grants = Grants()  # noqa: RUF009


class Ceiling:
    """The most that the team's policy files allow. With no file, everything is allowed."""

    def __init__(self, layers: Sequence[Layer] = ()) -> None:
        self.layers = tuple(layers)
        self._policies = [layer.policy for layer in layers]

    @cached_property
    def pinned(self) -> Sequence[Pinned]:
        first: dict[str, Pinned] = {}
        for layer in self.layers:
            for each in layer.policy.required:
                grants = each.grants if layer.may_grant else Grants()
                first.setdefault(each.source.id, Pinned(str(each.source), grants))
        return list(first.values())

    @cached_property
    def denied(self) -> Grants:
        return Grants(each for policy in self._policies for each in policy.deny)

    @cached_property
    def network(self) -> Sequence[RuleList]:
        """Each policy file's list of the only destinations, if it has one."""
        lists = ((layer, layer.policy.network.allow) for layer in self.layers)
        return [RuleList(str(layer), Grants(rules), _ASK) for layer, rules in lists if rules is not None]

    @cached_property
    def runners(self) -> Sequence[str] | None:
        """The runners that every policy file allows, or None if no file limits them."""
        lists = [policy.runners for policy in self._policies if policy.runners is not None]
        return (
            [name for name in get_args(RunnerName) if all(name in each for each in lists)] if lists else None
        )

    @property
    def max_autonomy(self) -> Autonomy:
        levels = (policy.max_autonomy for policy in self._policies)
        return min(levels, key=get_args(Autonomy).index, default="autonomous")

    @property
    def native_agents(self) -> NativeAgents:
        levels = (policy.native_agents for policy in self._policies)
        return max(levels, key=get_args(NativeAgents).index, default="allowed")

    @property
    def allow_unprotected_workspace(self) -> bool:
        return all(policy.allow_unprotected_workspace for policy in self._policies)

    @property
    def limits_endpoints(self) -> bool:
        return any(policy.endpoints is not None for policy in self._policies)

    def judges_dependencies(self, source_id: str) -> bool:
        """Whether the extension's dependencies must be locked, so that the policy can be applied to them."""
        rules = (
            each.banned or each.sources is not None or each.signers is not None for each in self._policies
        )
        return any(rules) or self.requires(source_id)

    def requires(self, source_id: str) -> bool:
        return any(layer.required(source_id) for layer in self.layers)

    def limits_of(self, source_id: str, limits: LimitSettings) -> LimitSettings:
        """The limits of one extension. A user cannot cut the time that a required one has for a hook."""
        if not self.requires(source_id):
            return limits
        least = self.cap(Settings()).limits.hook_seconds
        return limits.model_copy(update={"hook_seconds": max(limits.hook_seconds, least)})

    def config_of(self, source_id: str) -> dict[str, Any] | None:
        """Gives the team's settings for a required extension. The user's could switch off a guard's rules."""
        return next((pin.config for layer in self.layers if (pin := layer.required(source_id))), None)

    def check_spec(self, spec: Spec) -> None:
        """Raises Refused for a source that may not be used. It is called before anything is fetched."""
        for layer in self.layers:
            _check_bans(layer, spec)
            allowed = layer.policy.sources
            if allowed is None or layer.required(spec.id) or any(each.allows(spec) for each in allowed):
                continue
            raise Refused(f"{layer} does not allow the source {spec}. It allows: {_listed(allowed)}.")

    def check_source(self, source: SourceCode) -> None:
        """Raises Refused for a banned version, hash or signature. It is called at install and each launch."""
        self.check_spec(source.spec)
        if not self.layers:
            return
        content = source.unsigned_content()
        for layer in self.layers:
            _check_bans(layer, source.spec, source.manifest.version)
            if hashes := [h for h in (content, source.content, source.digest) if h in layer.policy.banned]:
                raise Refused(f"{layer} bans the content of {source.spec}, {hashes[0]}. Use another version.")
            pin = layer.required(source.id)
            if pin and pin.hash not in ("", content, source.content):
                raise Refused(
                    f"{layer} pins {pin.source} to {pin.hash}, but its content is {content}. {_ASK}"
                )
            _check_signature(layer, source, content)
            if (pins := source.manifest.pins) and self.judges_dependencies(source.id):
                by_team = pins == source.pins_in(layer.lock_file)
                vouch = f"{_VOUCH} {layer.lock_file}."
                needs = Dependencies(list(packages_in(pins)), by_team, source.locks_itself(), vouch)
                check_dependencies(layer, source.spec, needs)
        self._check_not_blinded(source)

    def check_paths(self, name: str, grants: Grants, workspace: Path) -> None:
        """Raises Refused if a grant reaches a denied folder through a link, or as the workspace."""
        denied = [each for denial in self.denied for each in _as_path(denial, workspace)]
        for held in grants:
            if any(each.touches(denial) for each in _as_path(held, workspace) for denial in denied):
                raise Refused(f"The team's policy denies files that {held} would give {name}. Revoke it.")

    def cap(self, settings: Settings) -> Settings:
        """Lowers the settings to the policy. It is applied last, after the project and the command line."""
        if not self.layers:
            return settings
        limits = settings.limits.model_dump()
        for policy in self._policies:
            for key, most in policy.limits.model_dump(exclude_unset=True).items():
                limits[key] = min(limits[key], most)
        autonomy = min(settings.approval.autonomy, self.max_autonomy, key=get_args(Autonomy).index)
        sandbox = settings.sandbox
        # `sandbox.hosts` is left alone. The proxy applies the policy, and can then explain a refusal.
        reach = {
            "read": [each for each in sandbox.read if not self._forbids_path("fs:read", each)],
            "write": [each for each in sandbox.write if not self._forbids_path("fs:write", each)],
            "env": [each for each in sandbox.env if not self.forbids(Capability("env", name=each))],
        }
        hidden = (each for policy in self._policies for each in policy.sandbox.hidden)
        reach["hidden"] = list(dict.fromkeys([*sandbox.hidden, *hidden]))
        accepted = settings.accept_unprotected_workspace and self.allow_unprotected_workspace
        return settings.model_copy(
            update={
                "accept_unprotected_workspace": accepted,
                "approval": settings.approval.model_copy(update={"autonomy": autonomy}),
                "limits": settings.limits.model_copy(update=limits),
                "sandbox": sandbox.model_copy(update=reach),
            }
        )

    def overruled(self, settings: Settings) -> list[str]:
        """Lists the settings that somebody chose and that `cap` would change."""
        capped = self.cap(settings)
        keys = [
            f"{table}.{key}"
            for table in ("approval", "limits", "sandbox")
            for key in sorted(getattr(settings, table).model_fields_set - {"hidden"})
            if getattr(getattr(settings, table), key) != getattr(getattr(capped, table), key)
        ]
        accepted = settings.accept_unprotected_workspace
        return keys + ["accept_unprotected_workspace"] * (accepted != capped.accept_unprotected_workspace)

    def forbids(self, capability: Capability) -> str | None:
        """Gives the reason if the policy denies the capability to everybody."""
        return (
            f"The team's policy denies {capability}." if any(map(capability.touches, self.denied)) else None
        )

    def forbids_host(self, to: Destination) -> str | None:
        return self.forbids(Capability("net", host=to.host, port=to.port))

    def forbids_model(self, model: str) -> str | None:
        for layer in self.layers:
            allowed = layer.policy.models
            if allowed is not None and not any(matches(each, model) for each in allowed):
                return f"{layer} does not allow the model {one_line(model)}. It allows: {_listed(allowed)}."
        return None

    def check_model(self, model: str) -> None:
        if reason := self.forbids_model(model):
            raise Refused(reason)

    def check_endpoint(self, url: str) -> None:
        for layer in self.layers:
            allowed = layer.policy.endpoints
            if allowed is not None and not any(each.covers(Endpoint.of(url)) for each in allowed):
                raise Refused(
                    f"{layer} does not allow this model request to {Endpoint.of(url).origin}. It allows: "
                    f"{_listed(allowed)}. Check the provider's API_BASE variable, and your proxy."
                )

    def _forbids_path(self, kind: str, path: str) -> bool:
        wanted = Capability(kind, path=os.path.realpath(os.path.expanduser(path)))
        real = (each for denial in self.denied if denial.path for each in _as_path(denial, Path()))
        return bool(self.forbids(wanted)) or any(map(wanted.touches, real))

    def _check_not_blinded(self, source: SourceCode) -> None:
        """Refuses a second policy file that denies what the first file's required guard needs."""
        first, *later = self.layers
        if pin := first.required(source.id):
            held = decide(source.manifest, pin.grants, Grants(first.policy.deny)).granted
            for layer in later:
                if lost := [each for each in held if any(map(each.touches, layer.policy.deny))]:
                    raise Refused(
                        f"{first} requires {source.manifest.name} with {_listed(lost)}, which "
                        f"{layer.path} denies. Take that out of its deny."
                    )


def _check_bans(layer: Layer, spec: Spec, version: str = "") -> None:
    for ban in layer.policy.banned:
        if not isinstance(ban, str) and ban.bans(spec, version):
            raise Refused(f"{layer} bans {ban}, so {spec} cannot be used. {_ASK}")


def _check_signature(layer: Layer, source: SourceCode, content: str) -> None:
    if layer.policy.signers is None:
        return
    detached = layer.path.with_name("signatures") / f"{content.removeprefix('sha256:')}.sig"
    if problem := signatures.problem(source.signatures(detached), content, layer.policy.signers):
        raise Refused(
            f"{layer} requires a signature for {source.spec}, but {problem}. "
            f"Ask its author or your team to sign its hash, {content}."
        )


def _as_path(capability: Capability, workspace: Path) -> Iterator[Capability]:
    """Rewrites a capability about files as an `fs:` capability on the real folder."""
    scope, _, access = capability.kind.partition(":")
    if capability.path or scope == "workspace":
        yield Capability(f"fs:{access}", path=os.path.realpath(capability.path or workspace))


def _listed(things: Sequence[object]) -> str:
    return ", ".join(map(str, things)) or "none"
