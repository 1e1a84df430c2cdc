"""Tells, a line at a time, what the agent is doing."""

from typing import Any, TextIO

from stockade.base.content import from_json, text_of
from stockade.base.events import Event, Notice
from stockade.base.text import inert, one_line
from stockade_protocol import pb


def notices(out: TextIO, event: Event, session_id: str = "") -> None:
    if isinstance(event, Notice) and event.level != "debug":
        first, *rest = inert(event.text).split("\n")
        # Every line carries the extension's name, so that none can pass for the host's.
        mark = f"[{event.extension}] " if event.extension else ""
        print(
            f"{mark or 'stockade: '}{first}", *(mark + line for line in rest), sep="\n", file=out, flush=True
        )


def activity(out: TextIO, event: Event, session_id: str = "") -> None:
    match event:
        case pb.ToolExecutionStartEvent():
            line = f"→ {one_line(event.tool_name, 64)} {one_line(gist(from_json(event.input)), 120)}"
        case pb.ToolExecutionEndEvent() if event.result.is_error:
            line = f"  ✗ {one_line(event.tool_name, 64)}: {one_line(_last_words(event), 600)}"
        case pb.ModelRetryEvent():
            line = f"stockade: {one_line(event.reason, 300)} Trying again in {event.seconds:.0f} s."
        case _:
            return notices(out, event)
    print(line, file=out, flush=True)


def gist(arguments: Any) -> str:
    """The argument that says most about a call."""
    if not isinstance(arguments, dict):
        return ""
    main = next((arguments[key] for key in ("command", "pattern", "path") if key in arguments), None)
    return " ".join(f"{key}={value}" for key, value in arguments.items()) if main is None else str(main)


def describe_usage(usage: pb.Usage) -> str:
    cached = f" ({usage.cache_read_tokens:,} cached)" if usage.cache_read_tokens else ""
    cost = f", ${usage.cost:.4f}" if usage.HasField("cost") else ""
    return f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out{cost}"


def _last_words(event: pb.ToolExecutionEndEvent) -> str:
    """A command's output can be long, and ends with what matters."""
    text = text_of(event.result.content).strip()
    return text.rpartition("\n")[2] if event.result.HasField("details") else text
