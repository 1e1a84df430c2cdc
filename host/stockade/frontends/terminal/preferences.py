"""`/settings`: changes the everyday settings from a list, and opens the file for the rest."""

from functools import reduce
from typing import get_args

import anyio

from stockade.base.questions import Choice, Question
from stockade.base.settings import Autonomy, ProjectTrust, Thinking
from stockade.config.load import load_settings, save_setting
from stockade.config.paths import private_folder
from stockade.frontends.terminal import outside
from stockade.frontends.terminal.desk import Desk
from stockade.host import Workbench

_FILE = "file"
_SWITCH = ("true", "false")
_ABOUT = {
    "model": "the model of a new session",
    "thinking": "how hard it thinks",
    "theme": "the colours",
    "approval.autonomy": "how much runs without a question",
    "compaction.automatic": "sum up a conversation that is nearly full",
    "memory.enabled": "let the agent keep notes between sessions",
    "default_project_trust": "whether a new project's .stockade loads",
}
# For these settings, the command that applies a value to the session that is open.
_COMMANDS = {"model": "model", "thinking": "thinking", "theme": "theme", "approval.autonomy": "autonomy"}


async def show(desk: Desk, workbench: Workbench) -> None:
    """Offers the list again after each change, until the user dismisses it."""
    paths, key = workbench.paths, ""
    while True:
        saved = load_settings(paths)
        now = {name: _written(reduce(getattr, name.split("."), saved)) for name in _ABOUT}
        rows = [Choice(name, f"{name:<23}{now[name]:<12} {about}") for name, about in _ABOUT.items()]
        choices = (*rows, Choice(_FILE, "Open the file in your editor, for all other settings"))
        question = Question(
            kind="select", title="Settings", notes=(str(paths.settings),), choices=choices, chosen=key
        )
        if not (answer := await desk.ask(question)):
            return
        if (key := answer.choice) == _FILE:
            return await _edit_file(desk, workbench)
        values = await _values(desk, workbench, key)
        question = Question(kind="select", title=f"Choose {key}", choices=values, chosen=now[key])
        if answer := await desk.ask(question):
            await _change(desk, workbench, key, answer.choice)


async def _values(desk: Desk, workbench: Workbench, key: str) -> tuple[Choice, ...]:
    if key == "model":
        models = await workbench.features.model_menu.entries(workbench.agent)
        return tuple(Choice(name, f"{name}  {about}") for name, about in models.items())
    words = {
        "thinking": get_args(Thinking),
        "theme": tuple(desk.looks()),
        "approval.autonomy": get_args(Autonomy),
        "default_project_trust": get_args(ProjectTrust),
    }
    return tuple(Choice(word, word) for word in words.get(key, _SWITCH))


async def _change(desk: Desk, workbench: Workbench, key: str, word: str) -> None:
    # The command goes first, since it refuses what the team's policy forbids.
    if command := _COMMANDS.get(key):
        await workbench.features.commands.run_built_in(workbench.agent, command, word)
    value = word if command or word not in _SWITCH else word == "true"
    await anyio.to_thread.run_sync(save_setting, workbench.paths, key, value)
    if key == "model":
        workbench.env.default_model = word
    desk.say(f"Saved {key} = {word}." + ("" if command else " It applies from the next start."))


async def _edit_file(desk: Desk, workbench: Workbench) -> None:
    private_folder(workbench.paths.config)
    with desk.screen.lent():
        await outside.edit_file(workbench.paths.settings)
    load_settings(workbench.paths)  # raises an error that names the mistake, if there is one
    desk.say("The settings are in order. They apply from the next start.")


def _written(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value or "(not set)")
