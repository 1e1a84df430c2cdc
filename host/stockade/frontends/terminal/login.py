"""The terminal's /login and /logout, which add keys to the sign-ins that every front end has."""

import anyio

from stockade.base.errors import UsageError
from stockade.base.questions import Choice, Question
from stockade.config.load import save_setting
from stockade.frontends.terminal.decision import KeyEntry
from stockade.frontends.terminal.desk import Desk
from stockade.host import Workbench
from stockade.policy.model_providers import WELL_KNOWN, find_key
from stockade_protocol import pb

_OTHER, _SIGN_IN = "other", "sign in:"
_PLACES = {
    "keyring": "the system's keyring",
    "file": "a file that only you can read, since there is no keyring",
}


async def guide(desk: Desk, workbench: Workbench, named: str = "") -> None:
    login = workbench.features.login
    if named:
        return await login.sign_in(workbench.agent, named)
    sign_ins = [Choice(_SIGN_IN + each.id, f"{'browser':<12}{each.label}") for each in login.choices()]
    choices = [Choice(name, f"{name:<12}{provider.default_model}") for name, provider in WELL_KNOWN.items()]
    question = Question(
        kind="select",
        title="Choose a model provider",
        notes=("To look round with no key, quit and run `stockade demo`.",),
        choices=(
            *choices,
            *sign_ins,
            Choice(_OTHER, f"{_OTHER:<12}a local model, or any that litellm knows"),
        ),
    )
    if not (answer := await desk.ask(question)):
        return
    if answer.choice.startswith(_SIGN_IN):
        return await login.sign_in(workbench.agent, answer.choice.removeprefix(_SIGN_IN))
    model = await (
        _name_a_model(desk, workbench)
        if answer.choice == _OTHER
        else _store_key(desk, workbench, answer.choice)
    )
    if model:
        await anyio.to_thread.run_sync(save_setting, workbench.paths, "model", model)
        workbench.env.default_model = model
        await workbench.agent.select(pb.Selection(model=model))
        desk.say(f"The model is now {model}. /model changes it.")


async def forget(desk: Desk, workbench: Workbench, named: str = "") -> None:
    secrets, login = workbench.env.secrets, workbench.features.login
    if named:
        return await login.sign_out(named)
    stored = await anyio.to_thread.run_sync(secrets.names)
    choices = [Choice(name, f"{name}, in {_PLACES[place]}") for name, place in stored.items()]
    choices += [Choice(_SIGN_IN + each.id, each.label) for each in await login.signed_in()]
    if not choices:
        raise UsageError("No key is stored. If one is set in the environment, unset it in your shell.")
    answer = await desk.ask(Question(kind="select", title="Remove which key?", choices=tuple(choices)))
    if answer and answer.choice.startswith(_SIGN_IN):
        await login.sign_out(answer.choice.removeprefix(_SIGN_IN))
    elif answer:
        await anyio.to_thread.run_sync(secrets.remove, name := answer.choice)
        desk.say(f"Removed {name}.")
        if secrets.environ.get(name):
            desk.say(f"{name} is also set in the environment, so it is still in use.", "warning")


async def _store_key(desk: Desk, workbench: Workbench, name: str) -> str | None:
    provider = WELL_KNOWN[name]
    variable = provider.variables[0]
    note = f"It is stored as {variable}. No extension or tool can read it."
    if not (answer := await desk.show(KeyEntry(f"Paste your {name} API key", note))):
        return None
    find_key([variable], lambda _: answer.text)  # refuses what cannot be a key
    place = await anyio.to_thread.run_sync(workbench.env.secrets.set, variable, answer.text)
    desk.say(f"Stored {variable} in {_PLACES[place]}.")
    if workbench.env.secrets.environ.get(variable):
        desk.say(f"{variable} is also set in the environment, which wins.", "warning")
    current = workbench.agent.selection.model
    return current if current.startswith(f"{name}/") else f"{name}/{provider.default_model}"


async def _name_a_model(desk: Desk, workbench: Workbench) -> str | None:
    note = "As PROVIDER/NAME, such as ollama_chat/qwen3. `stockade secret set` stores a key for it."
    answer = await desk.ask(Question(kind="input", title="Name the model", notes=(note,)))
    if not answer or not (model := answer.text.strip()):
        return None
    await workbench.env.models.info(model)  # refuses an unknown provider
    return model
