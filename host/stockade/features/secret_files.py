"""The /secrets command, with which the user reveals a secret file or binds one of its values to a host."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import anyio

from stockade.agent.agent import Agent
from stockade.agent.environment import Command, Environment
from stockade.base.errors import Refused, UsageError
from stockade.base.events import Notice
from stockade.base.questions import Answer, Choice, Question
from stockade.base.text import did_you_mean, one_line
from stockade.boundary.files.protection import Protection
from stockade.boundary.launch.shell import Shell
from stockade.config.load import update_setting
from stockade.config.paths import Paths
from stockade.policy import env_files
from stockade.policy.bound_values import BoundValue
from stockade.policy.ceiling import Ceiling
from stockade_protocol import pb

_MOST_CHOICES = 20
_CANCEL = Choice("no", "Cancel")


class SecretFiles:
    """Asks what to open or close, stores the answer in the user's settings, and applies it at once."""

    def __init__(self, env: Environment, shell: Shell, paths: Paths, ceiling: Ceiling) -> None:
        self._env, self._shell, self._paths, self._ceiling = env, shell, paths, ceiling
        self._root, self._openings = env.workspace.root, env.workspace.openings

    def command(self) -> Command:
        about = "Reveal a secret file to the sandbox, or bind one of its values to a host"
        spec = pb.CommandSpec(
            name="secrets", description=about, arguments=[pb.CommandArgument(description="file")]
        )
        return Command(spec, self._run, self._complete)

    async def _complete(self, agent: Agent, typed: str) -> Sequence[pb.Completion]:
        names = self._names(await self._survey())
        return [pb.Completion(value=name) for name in names if typed in name and name.isprintable()]

    async def _run(self, agent: Agent, name: str) -> None:
        protection = await self._survey()
        names = self._names(protection)
        if not self._env.asker.interactive or not (names or name):
            listed = ", ".join(map(one_line, names)) or "none"
            return agent.publish(Notice(f"Your secret files here: {listed}."))
        if not name:
            choices = [Choice(str(at), one_line(each)) for at, each in enumerate(names[:_MOST_CHOICES])]
            if not (
                answer := await self._ask("Which file?", "", ["/secrets FILE takes any of them."], choices)
            ):
                return None
            name = names[int(answer.choice)]
        if (name := os.path.normpath(name)) not in names:
            raise UsageError(f"{one_line(name)} is not one of your secret files.{did_you_mean(name, names)}")
        path = self._openings.path_of(name)
        if path in self._openings.revealed:
            done = await self._offer_to_hide(name, path)
        else:
            done = await self._offer_to_open(name, path, protection.stand_ins.get(path, ""))
        if done:
            self._env.workspace.surveyor.forget()
            await self._shell.live.update()
            agent.publish(Notice(done))
        return None

    async def _offer_to_hide(self, name: str, path: Path) -> str | None:
        if not await self._ask("This file is revealed.", name, [], [Choice("hide", "Hide it again")]):
            return None
        self._store("reveal", name, add=False)
        self._openings.revealed -= {path}
        return f"{one_line(name)} is protected again."

    async def _offer_to_open(self, name: str, path: Path, stand_in: str) -> str | None:
        shown = env_files.assignments(stand_in) or {}
        withheld = [key for key, value in shown.items() if value.startswith(env_files.PLACEHOLDER)]
        bound = [each for each in self._openings.bound if self._openings.path_of(each.file) == path]
        choices = [Choice("bind", "Bind one of its values to a host")] if withheld else []
        choices += [Choice(str(at), f"Unbind {one_line(str(each))}") for at, each in enumerate(bound)]
        choices.append(Choice("reveal", "Reveal the whole file"))
        notes = [
            "A revealed file can be read, changed and sent to any allowed host by commands, by the model "
            "and by extensions that may read the workspace."
        ]
        if not (answer := await self._ask("Open this file in this project?", name, notes, choices)):
            return None
        if answer.choice == "bind":
            return await self._offer_to_bind(name, withheld)
        if answer.choice == "reveal":
            self._store("reveal", name, add=True)
            self._openings.revealed |= {path}
            return f"{one_line(name)} is revealed in this project. /secrets hides it again."
        ended = bound[int(answer.choice)]
        self._store("bind", str(ended), add=False)
        self._openings.bound = tuple(each for each in self._openings.bound if each != ended)
        return f"{ended.secret.name} is no longer sent to {ended.secret.host}."

    async def _offer_to_bind(self, name: str, keys: list[str]) -> str | None:
        notes = [
            "Choose the value, then type the host, such as api.example.com or GET api.example.com/v1/*.",
            "Commands can then reach that host and do there whatever the key allows, but never see the key.",
        ]
        choices = [Choice(f"value {key}", key, takes_text=True) for key in keys]
        if not (answer := await self._ask("Bind which value?", name, notes, choices)):
            return None
        host = answer.text.strip()
        if "*" not in host and " " not in host:  # A pasted URL means its host, and a rule is kept whole.
            host = host.removeprefix("https://").partition("/")[0]
        bound = BoundValue.parse(f"{name}:{answer.choice.removeprefix('value ')}@{host}")
        if reason := self._ceiling.forbids(bound.secret):
            raise Refused(reason)
        await self._shell.read_requests()
        self._store("bind", str(bound), add=True)
        self._openings.bound = tuple(dict.fromkeys((*self._openings.bound, bound)))
        return f"{bound.secret.name} now works in requests to {host}. Restart any server that needs it."

    async def _ask(
        self, title: str, subject: str, notes: Iterable[str], choices: Sequence[Choice]
    ) -> Answer | None:
        """Gives None unless the user took one of these choices."""
        question = Question(
            kind="protected", title=title, subject=subject, notes=tuple(notes), choices=(*choices, _CANCEL)
        )
        answer = await self._env.asker.ask(question)
        return answer if answer and any(answer.choice == each.id for each in choices) else None

    def _store(self, key: str, entry: str, *, add: bool) -> None:
        """Changes the project's list in the user's settings, however the entry is spelt there."""
        meaning = BoundValue.parse if key == "bind" else self._openings.path_of

        def change(old: Iterable[str] | None) -> list[str] | None:
            return [*(each for each in old or () if meaning(each) != meaning(entry)), *[entry] * add] or None

        update_setting(self._paths, ("projects", str(self._root), key), change)
        self._env.audit.record(key, "allow" if add else "deny", actor="user", subject=entry)

    async def _survey(self) -> Protection:
        return await anyio.to_thread.run_sync(self._env.workspace.surveyor.survey, [self._root])

    def _names(self, protection: Protection) -> list[str]:
        paths = protection.revealable | self._openings.revealed
        return sorted(str(path.relative_to(self._root)) for path in paths if path.is_relative_to(self._root))
