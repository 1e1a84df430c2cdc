"""Cuts a request down to what one model takes, and notes for the user whatever is left out."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stockade.base.content import from_json, text_block
from stockade.base.text import one_line
from stockade.models.history import Json
from stockade.models.interface import Request
from stockade.models.routes import Route
from stockade_protocol import pb

_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh")
# What each level stands for, with a model that is given a number of tokens to think in.
BUDGETS = {"none": 0, "minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576}
_MOST_TOOLS = dict.fromkeys(("openai", "azure", "groq", "deepseek", "xai"), 128) | {"gemini": 512}
_SAMPLING = ("temperature", "top_p", "top_k")
_PENALTIES = ("presence_penalty", "frequency_penalty")
_OPENAI_REASONER = re.compile(r"o\d|gpt-[5-9]")


@dataclass
class Fitted:
    """A request as one model can take it."""

    system: str
    messages: Sequence[pb.Message]
    # Each has a name, a description and parameters.
    tools: list[Json]
    tools_callable: bool
    stream: bool
    # The call's settings that were given, by our names.
    settings: dict[str, Any]
    schema: Json | None = None
    # Empty leaves it to the model.
    thinking: str = ""
    # The tokens that an older Claude may think in.
    budget: int = 0
    notices: list[str] = field(default_factory=list)

    def renamed(self, names: Mapping[str, str]) -> Json:
        """The settings that are among `names`, under the provider's name for each."""
        return {theirs: self.settings[ours] for ours, theirs in names.items() if ours in self.settings}

    def leave_out_thinking(self, reason: str) -> None:
        self.notices.append(f"The thinking level {self.thinking} was left out, because {reason}.")
        self.thinking, self.budget = "", 0


def fit_request(request: Request, route: Route, takes_schema: Callable[[Json], bool]) -> Fitted:
    settings = {described.name: value for described, value in request.settings.ListFields()}
    if "stop_sequences" in settings:
        settings["stop_sequences"] = list(settings["stop_sequences"])
    if "max_output_tokens" in settings and route.listing.max_output_tokens:
        settings["max_output_tokens"] = min(settings["max_output_tokens"], route.listing.max_output_tokens)
    tools = [_tool(spec) for spec in request.tools]
    system = request.system if request.system.strip() else ""
    call = Fitted(system, request.messages, tools, request.tools_callable, request.stream, settings)
    _fit_tools(call, route)
    _fit_thinking(call, route, request.settings.thinking)
    for name in _refused_settings(call, route):
        settings.pop(name, None)
    if (schema := request.output_schema) is not None:
        if takes_schema(schema):
            call.schema = schema
        else:
            asked = f"Reply with only a JSON document that fits this JSON Schema:\n{json.dumps(schema)}"
            call.messages = [*call.messages, pb.Message(role=pb.ROLE_USER, content=[text_block(asked)])]
    return call


def _tool(spec: pb.ToolSpec) -> Json:
    schema = {"type": "object", "properties": {}} | (from_json(spec.input_schema) or {})
    return {"name": spec.name, "description": spec.description, "parameters": schema}


def _fit_tools(call: Fitted, route: Route) -> None:
    """The built-in tools come first in the list, so they are the ones that stay."""
    most = _MOST_TOOLS.get(route.provider, len(call.tools))
    if extra := [tool["name"] for tool in call.tools[most:]]:
        call.notices.append(
            f"The provider takes {most} tools at most, so these {len(extra)} were left out: "
            f"{one_line(', '.join(extra), 300)}. Disable extensions that you do not need."
        )
        del call.tools[most:]


def _fit_thinking(call: Fitted, route: Route, wanted: str) -> None:
    if wanted not in _LEVELS:
        return
    levels = route.listing.thinking_levels
    if levels is None:
        # An unlisted model is taken to be like its maker's latest. Any other server is left to decide.
        levels = ("low", "medium", "high") if route.adaptive or route.provider == "gemini" else _LEVELS
    call.thinking = wanted
    if not levels:
        if wanted != "none" or route.listing.reasoning:
            call.leave_out_thinking("this model does not take one")
        call.thinking = ""
    elif wanted not in levels:
        # Somebody who asks for a little thinking does not get none.
        choices = [level for level in levels if level != "none"] or levels
        call.thinking = min(choices, key=lambda level: abs(_LEVELS.index(level) - _LEVELS.index(wanted)))
        call.notices.append(f"This model has no thinking level {wanted}, so {call.thinking} is used.")
    if (route.claude or route.client == "anthropic") and not route.adaptive and call.thinking:
        call.budget = BUDGETS[call.thinking]
        if call.budget >= call.settings.get("max_output_tokens", route.listing.max_output_tokens or 2**32):
            call.leave_out_thinking("it would not fit in the limit on the reply's length")


def _refused_settings(call: Fitted, route: Route) -> Sequence[str]:
    thinks = call.thinking not in ("", "none")
    if (
        route.provider in ("openai", "azure")
        and _OPENAI_REASONER.match(route.name)
        and call.thinking != "none"
    ):
        return (*_SAMPLING, *_PENALTIES, "stop_sequences")
    if route.provider == "xai" and route.listing.reasoning is not False:
        return (*_PENALTIES, "stop_sequences")
    if not route.listing.sampling or (route.claude and thinks):
        return _SAMPLING
    return ("top_p",) if route.claude and "temperature" in call.settings else ()
