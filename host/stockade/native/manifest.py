"""An adapter that is a JSON file, in uuldana's format."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from stockade.base.content import parse_json
from stockade.base.errors import Refused, UsageError
from stockade.base.text import one_line
from stockade.config import toml_file
from stockade.native.adapter import (
    SHIMS,
    Carried,
    Detection,
    PlannedCommand,
    Signs,
    Start,
    Stop,
    ask_version,
    locate,
)
from stockade.native.policy import AgentPolicy, AgentRequest, choose

ID = r"^[a-z0-9][a-z0-9_.-]{0,63}$"


def _executable(name: str) -> str:
    if name.lower().endswith(SHIMS):
        raise ValueError(f"{one_line(name)} is a script shim. Name the native executable.")
    if "/" in name and not os.path.isabs(os.path.expanduser(name)):
        raise ValueError("give a name to look for on PATH, or an absolute path.")
    return name


Argument = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Arguments = list[Argument]


class Mode(AgentPolicy):
    args: Arguments = Field(default=[])
    note: str = ""


class AgentManifest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1]
    id: str = Field(pattern=ID)
    name: str = ""
    executables: list[Annotated[Argument, AfterValidator(_executable)]] = Field(min_length=1)
    version_args: Arguments = ["--version"]
    version_contains: str = ""
    modes: list[Mode] = Field(min_length=1)
    # These replace `modes` in the sandbox, where an agent cannot start a sandbox of its own.
    confined_modes: list[Mode] = []
    leading_args: Arguments = []
    # These let the agent read the folder that holds a handoff.
    folder_args: Arguments = []
    prompt_args: Arguments | None = None
    resume_args: Arguments | None = None
    continue_args: Arguments | None = None
    session_id_args: Arguments | None = None
    interrupts: int = Field(default=1, ge=1, le=3)
    grace_seconds: int = Field(default=5, ge=1, le=300)
    limit_phrases: list[Annotated[str, Field(pattern=r"\S", max_length=500)]] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for modes in (self.modes, self.confined_modes):
            for number, (before, mode) in enumerate(itertools.pairwise(modes), 2):
                if before.within(mode) and not mode.within(before):
                    raise ValueError(
                        f"mode {number} allows more than the one before it. List the loosest first."
                    )
        for key, needed in [
            ("prompt_args", "{prompt}"),
            ("resume_args", "{session}"),
            ("session_id_args", "{session}"),
        ]:
            if getattr(self, key) is not None and needed not in "\0".join(getattr(self, key)):
                raise ValueError(f"{key} must hold {needed}.")
        return self


class ManifestAdapter:
    extension = ""

    def __init__(self, file: Path) -> None:
        """Raises UsageError, whose text starts with the file's name."""
        try:
            data = parse_json(toml_file.read_text(file, str(file)).removeprefix("\ufeff"))
        except ValueError as error:
            raise UsageError(f"{file}: it is not JSON: {error}") from None
        if not isinstance(data, dict):
            raise UsageError(f"{file}: it must hold one JSON object")
        manifest = self._manifest = toml_file.validate(data, AgentManifest, str(file))
        self.id, self.name = manifest.id, manifest.name or manifest.id
        self.limit_phrases: Sequence[str] = manifest.limit_phrases
        self._ways = {
            "prompt": manifest.prompt_args,
            "chosen": manifest.session_id_args,
            "resume": manifest.resume_args,
            "continue": manifest.continue_args,
        }
        self.supports: dict[str, bool | None] = {way: each is not None for way, each in self._ways.items()}

    async def detect(self) -> Detection:
        manifest = self._manifest
        if not (program := locate(manifest.executables)):
            return Detection(None, problem=f"{' or '.join(manifest.executables)} is not on PATH")
        try:
            version = await ask_version(program, manifest.version_args)
        except UsageError as error:
            return Detection(None, problem=str(error))
        if manifest.version_contains.casefold() not in version.casefold():
            return Detection(
                None, problem=f"the version that {program} prints lacks {manifest.version_contains!r}"
            )
        return Detection(program, version.partition("\n")[0])

    async def plan(self, request: AgentRequest, start: Start) -> PlannedCommand:
        manifest = self._manifest
        modes = (manifest.confined_modes if request.confined else None) or manifest.modes
        if not (mode := choose(modes, request)):
            offered = "".join(f"\n  {each}" for each in modes)
            confine = (
                "" if request.confined else ", or leave out --unconfined so that the sandbox enforces it"
            )
            raise Refused(
                f"{self.name} has no mode that stays inside {request}. Ask for more{confine}. "
                f"Its modes are:{offered}"
            )
        session = start.filled(self._ways.get(start.session) or ())
        folder = [each.replace("{folder}", start.folder) for each in manifest.folder_args if start.folder]
        prompt = start.filled(() if start.prompt is None else manifest.prompt_args or ())
        return PlannedCommand(
            [*manifest.leading_args, *session, *folder, *mode.args, *prompt], mode, mode.note
        )

    async def decode(self, text: str) -> Signs:
        return Signs()

    async def stop(self) -> Stop:
        return Stop(self._manifest.interrupts, self._manifest.grace_seconds)

    async def capture(self, session_id: str) -> str:
        return ""

    async def carry(self, session_id: str) -> Carried | None:
        return None
