"""Runs an extension with no real grant, in a workspace and home that are thrown away, to see what it does."""

import json
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from stockade.base.errors import UsageError
from stockade.base.events import Event, Notice
from stockade.base.settings import RunnerName
from stockade.boundary.launch.attempts import Attempts
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths, private_folder
from stockade.extensions.extension import Extension
from stockade.host import Options, open_workbench
from stockade.installing import decoy, footprint
from stockade.installing.footprint import Footprint
from stockade.packages import resources
from stockade.packages.building import prepare_runtime
from stockade.packages.fetcher import Fetcher
from stockade.packages.manifest import RESOURCES_NEED
from stockade.packages.runtimes.mcp import own_packages
from stockade.packages.source import Source
from stockade.policy.capabilities import BASIC, Capability, Grants
from stockade.policy.declarations import EVENTS
from stockade.policy.grants import may_hold, requested_by
from stockade_protocol import pb

# With no page to draw in, it allows nothing. An adapter lists components only where it is held.
_COMPONENTS = Capability.parse("components")
# "empty": it starts in an empty workspace that it cannot see. "start": it starts in a decoy project, with
# decoy variables. "work": it is also given work to do there.
Depth = Literal["empty", "start", "work"]


@dataclass(frozen=True)
class Trial:
    tools: dict[str, str] = field(default_factory=dict)  # each with its description
    schemas: dict[str, str] = field(default_factory=dict)  # of the tools, which the model reads too
    commands: dict[str, str] = field(default_factory=dict)
    hooks: list[str] = field(default_factory=list)
    resources: list[str] = field(default_factory=list)
    components: list[pb.WebComponent] = field(default_factory=list)
    refused: Grants = field(default_factory=Grants)
    footprint: Footprint = field(default_factory=Footprint)  # of a trial in which it did work
    guard: bool = False
    error: str = ""  # why it did not start


class _Everything(Grants):
    def allows(self, capability: Capability | str) -> bool:
        return True


async def try_out(
    source: Source,
    fetcher: Fetcher,
    runner: RunnerName | None = None,
    *,
    depth: Depth = "empty",
    readable: Grants = Grants(),  # noqa: B008
    variables: Mapping[str, str] | None = None,
) -> Trial:
    """Its session and storage are thrown away too, so the basic capabilities reveal nothing.

    `readable` and `variables` are paths and values that the user has agreed to give it.
    """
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
    harmless += [] if depth == "empty" else await _decoy_grant(source, fetcher)
    held = Grants(c for c in (*harmless, *readable) if not fetcher.ceiling.forbids(c))
    made_up = dict.fromkeys(footprint.wanted_by_manifest(manifest), "stockade-placeholder-for-a-trial")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        workspace, own = private_folder(root / "workspace"), Paths(paths.config, root / "state", paths.cache)
        options = Options(workspace=workspace, only=[(source, held)], runner=runner, front_end="call")
        if depth != "empty":
            decoy.furnish(workspace)
            options = replace(
                options,
                model=decoy.MODEL,
                autonomy="autonomous",
                accept_unprotected_workspace=True,  # Nothing in the decoy needs protecting.
                trial_variables=made_up | dict(variables or {}),
            )
        model = None if depth == "empty" else decoy.DecoyModel()
        async with open_workbench(
            options, paths=own, secrets=Secrets(paths), listener=listen, model=model, preload=False
        ) as workbench:
            started, extension = True, workbench.extensions.all[0]
            trial, notes = _registered(extension), [extension.attempts]
            if depth == "work" and not trial.error:
                # A process that is started again has new notes.
                with workbench.env.events.listening(lambda *_: notes.append(extension.attempts)):
                    untried = await decoy.exercise(workbench, extension)
            else:
                untried = []
        hosts = _hosts(own.audit)
        wanted = _grantable([*extension.wants, *(each.capability for each in extension.refusals)]) | hosts
        trial = replace(trial, resources=brought, refused=Grants(c for c in wanted if c.host != decoy.HOST))
        if depth != "work":
            return trial
        kept = list(filter(None, dict.fromkeys(notes)))
        return replace(trial, footprint=await _footprint(extension, fetcher, root, kept, hosts, untried))


async def _decoy_grant(source: Source, fetcher: Fetcher) -> list[Capability]:
    """As much of the decoy as it could ever be granted, where the runner can tell what it does there."""
    runner = await fetcher.runner_for(source.code)
    if not runner.has("notes") or source.manifest.needs_image:
        return []
    may_write = not runner.unprotected or fetcher.ceiling.allow_unprotected_workspace
    for capability in map(Capability, [*["workspace:write"] * may_write, "workspace:read"]):
        asked = not source.manifest.declared or requested_by(source.manifest).allows(capability)
        if asked and not fetcher.ceiling.forbids(capability):
            return [capability]
    return []


async def _footprint(
    extension: Extension,
    fetcher: Fetcher,
    root: Path,
    notes: list[Attempts],
    hosts: Grants,
    untried: list[str],
) -> Footprint:
    source, attempts = extension.source, [attempt for each in notes for attempt in each.since()]
    read, changed, programs = footprint.paths_in(
        attempts,
        workspace=extension.workspace_root,
        home=extension.home,
        ours=[root, fetcher.paths.cache, Path(sys.base_prefix)],
    )
    code = [source.code]
    if source.manifest.runtime == "mcp":
        code += own_packages(await prepare_runtime(source.manifest, source.code, fetcher))
    gaps = [f"There was no time for {', '.join(untried)}."] * bool(untried)
    if not notes and not extension.error:
        gaps.append(f"The {extension.runner} runner does not show which files and programs it used.")
    if any(each.kind == "full" for each in attempts):
        gaps.append("It reached for so many paths that the later ones were not noted.")
    named = [
        str(c).removeprefix("net:") if c.host != decoy.HOST else "an address that it is given" for c in hosts
    ]
    variables = footprint.named_in_code(code) | footprint.wanted_by_manifest(source.manifest)
    return Footprint(read, changed, programs, list(dict.fromkeys(named)), sorted(variables), gaps)


def unused(source: Source, trial: Trial) -> Grants:
    """The sensitive capabilities that it requests, and that nothing in the trial called for."""
    seen = _seen(trial)
    return Grants(c for c in requested_by(source.manifest).sensitive if not _covered(c, seen))


def _covered(asked: Capability, seen: Grants) -> bool:
    """Reading does not call for a grant to write. A host calls for a wildcard over it, or a secret for it."""
    return seen.allows(asked) or any(asked.covers(each) for each in seen.of_kind("net"))


def _seen(trial: Trial) -> Grants:
    wanted = {*trial.refused, *trial.footprint.grants(), *(RESOURCES_NEED if trial.resources else ())}
    return Grants(wanted | ({_COMPONENTS} if trial.components else set()))


def smallest_grant(source: Source, trial: Trial) -> Grants:
    """The sensitive capabilities that it cannot start without, and those that it was seen to want."""
    manifest = source.manifest
    seen, needed = _seen(trial), manifest.capabilities
    more = {c for c in seen if may_hold(manifest, c) and not needed.allows(c)}
    if Capability("workspace:write") in more:
        more.discard(Capability("workspace:read"))
    return Grants(needed | more).sensitive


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
