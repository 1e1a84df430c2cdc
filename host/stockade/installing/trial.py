"""Starts an extension with no sensitive capability, in an empty workspace, to see what it does."""

import json
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from stockade.base.errors import UsageError
from stockade.base.events import Event, Notice
from stockade.base.settings import RunnerName
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths, private_folder
from stockade.extensions.extension import Extension
from stockade.host import Options, open_workbench
from stockade.packages import resources
from stockade.packages.fetcher import Fetcher
from stockade.packages.manifest import RESOURCES_NEED
from stockade.packages.source import Source
from stockade.policy.capabilities import BASIC, Capability, Grants
from stockade.policy.declarations import EVENTS
from stockade.policy.grants import may_hold
from stockade_protocol import pb

# With no page to draw in, it allows nothing. An adapter lists components only where it is held.
_COMPONENTS = Capability.parse("components")


@dataclass(frozen=True)
class Trial:
    tools: dict[str, str] = field(default_factory=dict)  # each with its description
    schemas: dict[str, str] = field(default_factory=dict)  # of the tools, which the model reads too
    commands: dict[str, str] = field(default_factory=dict)
    hooks: list[str] = field(default_factory=list)
    resources: list[str] = field(default_factory=list)
    components: list[pb.WebComponent] = field(default_factory=list)
    refused: Grants = field(default_factory=Grants)
    guard: bool = False
    error: str = ""  # why it did not start


class _Everything(Grants):
    def allows(self, capability: Capability | str) -> bool:
        return True


async def try_out(source: Source, fetcher: Fetcher, runner: RunnerName | None = None) -> Trial:
    """It gets a home, storage and session that are thrown away, so the basic capabilities reveal nothing."""
    manifest, paths = source.manifest, fetcher.paths
    brought = [
        each
        for kind in resources.KINDS[1:]
        for each in resources.find(source.code, kind, getattr(manifest.resources, kind))
    ]
    if manifest.runtime == "none":
        return Trial(resources=brought)

    def listen(event: Event, session_id: str) -> None:
        if isinstance(event, Notice) and event.level == "info" and not started:
            fetcher.progress(f"[{manifest.name}] {event.text}")

    started = False
    harmless = [*BASIC, *[_COMPONENTS] * may_hold(manifest, _COMPONENTS)]
    basic = Grants(c for c in harmless if not fetcher.ceiling.forbids(c))
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        workspace, own = private_folder(root / "workspace"), Paths(paths.config, root / "state", paths.cache)
        options = Options(workspace=workspace, only=[(source, basic)], runner=runner, front_end="call")
        async with open_workbench(
            options, paths=own, secrets=Secrets(paths), listener=listen, preload=False
        ) as workbench:
            started, extension = True, workbench.extensions.all[0]
            trial = _registered(extension)
        refused = Grants(_grantable([each.capability for each in extension.refusals]) | _hosts(own.audit))
    return replace(trial, resources=brought, refused=refused)


def smallest_grant(source: Source, trial: Trial) -> Grants:
    """The sensitive capabilities that it cannot start without, and those that it was seen to want."""
    manifest = source.manifest
    wanted = {*trial.refused, *(RESOURCES_NEED if trial.resources else ())}
    wanted |= {_COMPONENTS} if trial.components else set()
    needed = manifest.capabilities
    return Grants(needed | {c for c in wanted if may_hold(manifest, c) and not needed.allows(c)}).sensitive


def _registered(extension: Extension) -> Trial:
    registry, everything = extension.registry, _Everything()
    tools = [spec for _, spec in registry.granted("tool", everything)]
    hooks = sorted({spec.event for _, spec in registry.granted("hook", everything)})
    return Trial(
        tools={spec.name: spec.description for spec in tools},
        schemas={spec.name: spec.input_schema.text for spec in tools},
        commands={spec.name: spec.description for _, spec in registry.granted("command", everything)},
        hooks=hooks,
        components=[spec for _, spec in registry.granted("component", everything)],
        guard=extension.known_guard or any(EVENTS[hook].fails_closed for hook in hooks),
        error=str(extension.error or ""),
    )


def _hosts(audit: Path) -> Grants:
    """The proxy tells its refusals to the audit log alone."""
    records = map(json.loads, audit.read_text().splitlines() if audit.exists() else ())
    denied = [each for each in records if (each["action"], each["decision"]) == ("net", "deny")]
    return _grantable([f"net:{each['subject']}" for each in denied])


def _grantable(texts: list[str]) -> Grants:
    found = set()
    for text in texts:
        try:
            found.add(Capability.parse(text))
        except UsageError:
            continue
    return Grants(found)
