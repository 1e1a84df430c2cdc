"""An adapter that is an extension. It only returns plans, and the host checks each."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from google.protobuf.message import Message

from stockade.base.errors import Refused, UsageError
from stockade.base.text import one_line
from stockade.config import toml_file
from stockade.extensions.extension import Extension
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
from stockade.native.manifest import ID
from stockade.native.policy import AgentPolicy, AgentRequest
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.host import Workbench

# While the major version is 0, an adapter's must be the same.
CONTRACT = "0.2"
_MAX_ARGUMENTS = 100
_FIDELITIES = {
    "transcript": "a full transcript, says the extension {}",
    "summary": "a summary, says the extension {}",
}


async def ask(host: "Workbench", extension: Extension, event: Message) -> pb.EventResult:
    """Empty if it gives no answer."""
    others = {each.name for each in host.extensions.all} - {extension.name}
    return (await host.extensions.emit(event, host.agent.handle, skip=others)).result


class ExtensionAdapter:
    def __init__(self, host: "Workbench", extension: Extension, described: pb.NativeDescribeChange) -> None:
        """Raises UsageError, whose text starts with the extension's name."""
        self._host, self._extension, self._program = host, extension, described.program
        self.id, self.name, self.extension = (
            described.id,
            one_line(described.name or described.id, 60),
            extension.name,
        )
        self.limit_phrases: Sequence[str] = [
            each[:500] for each in described.limit_phrases[:50] if each.strip()
        ]
        if described.contract != CONTRACT:
            problem = f"its contract is {one_line(described.contract)!r}, and the host's is {CONTRACT!r}"
        elif not re.fullmatch(ID, self.id):
            problem = f"{one_line(self.id)!r} is not an id. Use lower-case letters, digits, -, _ and ."
        elif not re.fullmatch(r"\w[\w.-]*", self._program, re.ASCII) or self._program.lower().endswith(SHIMS):
            problem = f"{one_line(self._program)!r} is not the plain name of a native executable"
        else:
            fields = {
                "prompt": "prompt",
                "chosen": "session_id",
                "resume": "resume",
                "continue": "continue_latest",
            }
            self.supports: dict[str, bool | None] = {
                way: getattr(described, name) if described.HasField(name) else None
                for way, name in fields.items()
            }
            return
        raise UsageError(f"{extension.name}: {problem}")

    async def detect(self) -> Detection:
        self._extension.require(f"agents:run:{self._program}")
        if not (program := locate([self._program])):
            return Detection(None, problem=f"{self._program} is not on PATH")
        try:
            # Fixed, because nobody is asked before this runs.
            output = await ask_version(program, ["--version"])
        except UsageError as error:
            return Detection(None, problem=str(error))
        judged = (await self._ask(pb.NativeDetectEvent(output=output))).native_detect
        if judged.problem:
            return Detection(None, problem=f"{self.extension} says: {one_line(judged.problem)}")
        return Detection(program, one_line(judged.version, 60))

    async def plan(self, request: AgentRequest, start: Start) -> PlannedCommand:
        wanted = pb.NativePolicy(**request.model_dump(include=set(AgentPolicy.model_fields)))
        if request.strictest:
            wanted.approval = "ask_every_action"
        mapping = (await self._ask(pb.NativeMapEvent(requested=wanted, confined=request.confined))).native_map
        if not mapping.HasField("effective"):
            raise Refused(f"{self.extension} did not say what {self.name} would do under {request}.")
        axes = {axis: getattr(mapping.effective, axis) for axis in AgentPolicy.model_fields}
        declared = toml_file.validate(axes, AgentPolicy, f"The mapping of {self.extension}")
        if not request.admits(declared):
            raise Refused(f"{self.extension} maps the request to {declared}, which is not inside {request}.")
        event = pb.NativePlanEvent(
            session=start.session, has_prompt=start.prompt is not None, mode_args=mapping.args
        )
        planned = (await self._ask(event)).native_plan
        if problem := _fault(planned, list(mapping.args), self._program, start):
            raise Refused(f"The plan of {self.extension} was refused: {problem}.")
        return PlannedCommand(start.filled(planned.args), declared, one_line(mapping.note))

    async def decode(self, text: str) -> Signs:
        seen = (await self._ask(pb.NativeOutputEvent(text=text))).native_output
        return Signs(seen.limit_reached, one_line(seen.session_id))

    async def stop(self) -> Stop:
        plan, usual = (await self._ask(pb.NativeStopEvent())).native_stop, Stop()
        return Stop(
            min(plan.interrupts, 3) or usual.interrupts, min(plan.grace_seconds, 300) or usual.grace_seconds
        )

    async def capture(self, session_id: str) -> str:
        return one_line(
            (await self._ask(pb.NativeCaptureEvent(session_id=session_id))).native_capture.session_id
        )

    async def carry(self, session_id: str) -> Carried | None:
        given = (await self._ask(pb.NativeHandoffEvent(session_id=session_id))).native_handoff
        fidelity = _FIDELITIES.get(given.fidelity, "unknown; it comes from the extension {}")
        return Carried(given.text, fidelity.format(self.extension)) if given.text else None

    async def _ask(self, event: Message) -> pb.EventResult:
        return await ask(self._host, self._extension, event)


def _fault(planned: pb.NativePlanChange, mode: list[str], program: str, start: Start) -> str | None:
    arguments = list(planned.args)
    text = " ".join(arguments)
    if planned.program != program:
        return f"it must run {program}, the program that it described"
    if len(arguments) > _MAX_ARGUMENTS or len(text) > 4096 or not text.isprintable():
        return "its arguments are too long to review, or hold control characters"
    if not any(arguments[at : at + len(mode)] == mode for at in range(len(arguments) + 1)):
        return "it leaves out the arguments of the mode that it mapped"
    if ("{prompt}" in text) != (start.prompt is not None) or ("{session}" in text) != bool(start.session_id):
        return "it must hold {prompt} and {session} exactly when they are given"
    return None
