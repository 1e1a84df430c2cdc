"""The pickers that an editor shows for a session: its mode, model and thinking level."""

from collections.abc import Mapping
from typing import get_args

from stockade.base.errors import UsageError
from stockade.base.settings import Thinking
from stockade.base.text import one_line
from stockade.frontends.acp.updates import DEFAULT_MODE
from stockade.frontends.stdio import Record
from stockade.host import Workbench
from stockade_protocol import pb


async def config_options(workbench: Workbench) -> list[Record]:
    """The mode is among them, because an editor that shows these ignores the older list of modes."""
    selection = workbench.agent.selection
    modes = {DEFAULT_MODE: ""} | {name: mode.description for name, mode in workbench.env.modes().items()}
    models = await workbench.features.model_menu.entries(workbench.agent)
    return [
        _picker("mode", "mode", selection.mode or DEFAULT_MODE, modes),
        *([_picker("model", "model", selection.model, models)] if selection.model else []),
        _picker("thinking", "thought_level", selection.thinking, dict.fromkeys(get_args(Thinking), "")),
    ]


async def choose(workbench: Workbench, picker: str, value: str) -> None:
    agent = workbench.agent
    if picker == "model":
        workbench.ceiling.check_model(value)
        await workbench.env.models.info(value)  # refuses an unknown provider
        workbench.features.model_menu.remember(value, agent.selection.model)
        await agent.select(pb.Selection(model=value))
    elif picker == "thinking":
        await agent.select(pb.Selection(thinking=value))
    elif picker == "mode":
        await agent.select(pb.Selection(mode="" if value == DEFAULT_MODE else value))
    else:
        raise UsageError(f"There is no option {one_line(picker, 40)}. There are: mode, model, thinking.")


def _picker(name: str, category: str, current: str, values: Mapping[str, str]) -> Record:
    options = [
        {"value": value, "name": one_line(value), "description": one_line(about) or None}
        for value, about in values.items()
    ]
    return {
        "id": name,
        "name": name.capitalize(),
        "category": category,
        "type": "select",
        "currentValue": current,
        "options": options,
    }
