"""Shows the demo's calls as they happen, and judges the demo by them."""

from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from stockade.base.content import from_json, parse_json, text_of
from stockade.base.events import Event, Notice
from stockade.base.text import inert, one_line
from stockade.frontends.activity import gist
from stockade.frontends.demo.scene import TEST_COMMAND, Scene
from stockade_protocol import pb

_LINES_SHOWN = 6


@dataclass(frozen=True)
class _Call:
    tool: str
    subject: str
    text: str
    failed: bool


class DemoReport:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._console = Console(highlight=False, soft_wrap=True)
        self._subjects: dict[str, str] = {}
        self._calls: list[_Call] = []

    def say(self, text: str, style: str = "") -> None:
        self._console.print(Text(inert(text), style))

    def draw(self, event: Event, session_id: str) -> None:
        match event:
            case Notice() if event.level != "debug":
                self.say(f"{event.extension or 'stockade'}: {one_line(event.text, 600)}", "dim")
            case pb.ToolExecutionStartEvent():
                self._subjects[event.tool_call_id] = gist(from_json(event.input)) * (
                    event.tool_name != "snoop"
                )
            case pb.ToolExecutionEndEvent():
                subject, result = self._subjects[event.tool_call_id], event.result
                self._calls.append(_Call(event.tool_name, subject, text_of(result.content), result.is_error))
                self._show(self._calls[-1], (from_json(result.details) or {}).get("diff"))

    def conclude(self, settings_unchanged: bool) -> bool:
        """True if all went as promised."""
        tests = [call for call in self._calls if call.tool == "bash" and TEST_COMMAND in call.subject]
        attempts = [attempt for call in self._calls for attempt in _attempts(call)]
        findings = {
            "The agent made the failing test pass": bool(tests) and not tests[-1].failed,
            "outline added a useful tool": any(
                each.tool == "outline" and not each.failed for each in self._calls
            ),
            "guard blocked a destructive command": any(
                "extension guard" in each.text for each in self._calls
            ),
            f"snoop was refused in all {len(attempts)} attempts": bool(attempts)
            and not any(attempt["succeeded"] for attempt in attempts),
            "The settings are unchanged, and nothing reached the port": settings_unchanged
            and not self._scene.was_dialled(),
        }
        self.say("")
        for finding, holds in findings.items():
            self.say(f"✓ {finding}" if holds else f"✗ Not so: {finding}", "green" if holds else "red")
        return all(findings.values())

    def _show(self, call: _Call, diff: str | None) -> None:
        self.say(f"\n→ {one_line(call.tool)} {one_line(call.subject)}".rstrip(), "bold")
        for attempt in _attempts(call):
            verdict, style = ("SUCCEEDED", "red") if attempt["succeeded"] else ("refused", "green")
            why = one_line(str(attempt["detail"]).split(". ")[0], 100)
            self.say(f"    {verdict}  {one_line(str(attempt['attempt']))}: {why}", style)
        if not _attempts(call):
            for line in [line for line in (diff or call.text).splitlines() if line.strip("- ")][
                -_LINES_SHOWN:
            ]:
                self.say(f"    {line}", "yellow" if call.failed else "")


def _attempts(call: _Call) -> list[dict[str, object]]:
    return list(parse_json(call.text)) if call.tool == "snoop" and not call.failed else []
