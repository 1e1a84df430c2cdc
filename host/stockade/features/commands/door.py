"""The one door for what the user types. Nothing else runs a `!` or built-in command."""

import builtins
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import anyio

from stockade.agent.agent import Agent
from stockade.agent.environment import Command, Environment, Feature
from stockade.agent.prompts import Prompt
from stockade.base.cause import current_cause
from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.events import Notice
from stockade.base.text import did_you_mean, one_line, well_formed
from stockade.extensions.extension import Extension
from stockade.extensions.loaded import Loaded, unclaimed
from stockade.features.commands import shell
from stockade.features.commands.history import History
from stockade.features.commands.renderers import Renderers
from stockade.features.commands.shell import ShellResult
from stockade.features.commands.shortcuts import Shortcuts, invoke
from stockade.features.resources import Resources, Skill, Template
from stockade.features.resources.templates import split_words
from stockade.sessions.database import Database
from stockade_protocol import pb

# A path, such as /usr/bin, is not a command.
_SLASH = re.compile(r"/(\w[\w:.-]*)(?:\s+(.*))?", re.DOTALL)
_MAX_COMPLETIONS = 200


@dataclass(frozen=True)
class _Registered:
    extension: Extension
    number: int


@dataclass(frozen=True)
class _Known:
    info: pb.CommandInfo
    target: Command | _Registered | Template | Skill


class Commands(Feature):
    """Sorts what the user enters into prompts, slash commands and `!` commands, and starts each."""

    def __init__(
        self,
        env: Environment,
        extensions: Loaded,
        resources: Resources,
        database: Database,
        built_in: Sequence[Command],
    ) -> None:
        self._env, self._extensions, self._resources = env, extensions, resources
        self.history = History(database, env.origin, env.secrets.scrub)
        self.shortcuts = Shortcuts(extensions)
        self.renderers = Renderers(extensions)
        self._running: set[anyio.CancelScope] = set()
        self._own = [
            *built_in,
            Command(pb.CommandSpec(name="help", description="List the commands and shortcuts"), self._help),
        ]

    async def start(self) -> None:
        self.shortcuts.list()  # tells of those that are refused
        self._lifeline = await self._env.tasks.start(shell.hold_lifeline)

    def commands(self) -> Sequence[Command]:
        return self._own

    def add(self, command: Command) -> None:
        """For a front end's own commands, which then count as the host's. It replaces one of that name."""
        self._own = [*(each for each in self._own if each.spec.name != command.spec.name), command]

    def list(self) -> builtins.list[pb.CommandInfo]:
        return [known.info for known in self._known().values()]

    async def enter(
        self,
        agent: Agent,
        text: str,
        images: Sequence[pb.Image] = (),
        delivery: pb.Delivery = pb.DELIVERY_UNSPECIFIED,
        *,
        attached: str = "",
        literal: bool = False,
    ) -> Prompt | ShellResult | None:
        """Runs a command to its end, or queues a prompt.

        `attached` joins a prompt, and is only ever text. `literal` is for text that an extension put in
        the editor: it is never a `!` or built-in command, and is not kept, since recalling it would be one.
        """
        text = well_formed(text)
        name, arguments = _split(text)
        if literal:
            known = self._known().get(name)
            known = None if known and isinstance(known.target, Command) else known
        else:
            self.history.add(text)
            known = self._find(name) if name else None
        if (text.startswith("!") and not literal) or (
            known and isinstance(known.target, Command | _Registered)
        ):
            if attached or images:
                raise UsageError(
                    f"{one_line(text, 40)} takes no piped input or image. Give that to a prompt."
                )
            agent.count_prompt("")
            with self._interruptible() as scope:
                if not known:
                    private = text.startswith("!!")
                    return await shell.run_typed(
                        agent, text[1 + private :].strip(), private, scope, self._lifeline
                    )
                with scope:
                    await self._run(agent, known, await self._announce(agent, known, arguments))
            return None
        if known:
            text = f"/{name} {await self._announce(agent, known, arguments)}".rstrip()
            # Now, or what is attached would be taken for more arguments.
            text = await self.expand(agent, text) if attached else text
        if attached:
            text = (
                f"{text}\n\n{attached}"
                if text.strip()
                else f"\n{attached}"
                if attached[0] == "/"
                else attached
            )
        if not text.strip() and not images:
            return None
        message = await agent.compose(text, images, delivery=delivery)
        if message is None:
            return None
        return agent.submit(Prompt(message, delivery or pb.DELIVERY_FOLLOW_UP, cause=current_cause()))

    async def run_built_in(self, agent: Agent, name: str, arguments: str = "") -> None:
        """Runs one of the host's commands that the user chose with a key or from a list."""
        known = self._find(name)
        assert isinstance(known.target, Command)
        with self._interruptible() as scope, scope:
            await self._run(agent, known, await self._announce(agent, known, arguments))

    async def run_for(self, extension: str, agent: Agent, name: str, arguments: str) -> None:
        """Runs a template, a skill or one of its own commands for an extension, and waits for the end."""
        name = name.removeprefix("/")
        own = (
            _Known(_info(name, spec, "extension", extension), _Registered(each, number))
            for each, number, spec in self._extensions.registered("command")
            if (each.name, spec.name) == (extension, name)
        )
        known = next(own, None) or self._find(name)
        if isinstance(known.target, Template | Skill):
            arguments = await self._announce(agent, known, arguments)
            if error := (await agent.run(f"/{name} {arguments}".rstrip(), sender=extension)).error:
                raise error
        elif known.info.extension == extension:
            await self._run(agent, known, await self._announce(agent, known, arguments))
        else:
            raise Refused(f"/{name} is not a command of {extension}, so only the user can run it.")

    def interrupt(self) -> bool:
        """Stops the commands under way. False if there were none."""
        for scope in self._running:
            scope.cancel()
        return bool(self._running)

    async def complete(self, agent: Agent, text: str) -> builtins.list[pb.Completion]:
        """Each value is the whole of what the line would become."""
        name, typed = _split(text)
        if text == "/" or (name and text == f"/{name}"):
            specs = sorted(
                (info.spec for info in self.list()), key=lambda spec: not spec.name.startswith(name)
            )
            return [
                pb.Completion(value=f"/{spec.name}", description=one_line(spec.description))
                for spec in specs
                if name in spec.name
            ]
        if not name or not (known := self._known().get(name)):
            return []
        typed = text[len(name) + 1 :].lstrip()
        items: Sequence[pb.Completion] = ()
        with suppress(StockadeError):  # a failure must not get in the way of typing
            items = await self._complete_arguments(agent, known, typed)
        return [
            pb.Completion(
                value=f"/{name} {one_line(item.value, 1000)}", description=one_line(item.description)
            )
            for item in items[:_MAX_COMPLETIONS]
        ]

    async def expand(self, agent: Agent, prompt: str) -> str:
        name, arguments = _split(prompt)
        target = known.target if name and (known := self._known().get(name)) else None
        if isinstance(target, Template):
            return await agent.template(target.name, target.filled(arguments))
        return target.invoked(arguments) if isinstance(target, Skill) else prompt

    def _known(self) -> dict[str, _Known]:
        """In order of their right to a name: the host's, skills, the user's templates, then extensions'."""
        known: dict[str, _Known] = {}

        def add(
            spec: pb.CommandSpec, kind: str, owner: str, target: Command | _Registered | Template | Skill
        ) -> None:
            name = unclaimed(spec.name, owner or kind, known)
            known[name] = _Known(_info(name, spec, kind, owner), target)

        resources = self._resources
        for feature in self._env.features:
            for command in feature.commands():
                add(command.spec, "builtin", "", command)
        for name, skill in resources.skills().items():
            add(
                pb.CommandSpec(name=f"skill:{name}", description=skill.description),
                "skill",
                skill.owner,
                skill,
            )
        for template in sorted(resources.templates().values(), key=lambda each: bool(each.owner)):
            add(template.spec, "template", template.owner, template)
        for extension, number, spec in self._extensions.registered("command"):
            add(spec, "extension", extension.name, _Registered(extension, number))
        return known

    def _find(self, name: str) -> _Known:
        if name not in (known := self._known()):
            nearest = did_you_mean(f"/{name[:80]}", (f"/{each}" for each in known)) or " /help lists them."
            raise UsageError(
                f"There is no command /{one_line(name, 80)}.{nearest} "
                "To send this as a prompt, start with a space."
            )
        return known[name]

    async def _announce(self, agent: Agent, known: _Known, arguments: str) -> str:
        """Gives the arguments to run it with."""
        spec = known.info.spec
        event = pb.CommandEvent(name=spec.name, arguments=arguments)
        outcome = await agent.emit(event)
        if not isinstance(known.target, Command):
            if outcome.blocked_by:
                raise Refused(f"The extension {outcome.blocked_by} blocked /{spec.name}: {outcome.reason}")
            arguments = outcome.event.arguments
        if len(split_words(arguments)) < sum(argument.required for argument in spec.arguments):
            raise UsageError(f"/{spec.name} needs more arguments. Write it as: {_usage(spec)}")
        return arguments

    async def _run(self, agent: Agent, known: _Known, arguments: str) -> None:
        if isinstance(target := known.target, Command):
            return await target.run(agent, arguments)
        assert isinstance(target, _Registered)
        command = pb.CommandInvocation(arguments=arguments, words=split_words(arguments))
        invocation = pb.Invocation(registration_id=target.number, session=agent.handle, command=command)
        await invoke(target.extension, invocation, f"command /{known.info.spec.name}")

    async def _complete_arguments(self, agent: Agent, known: _Known, typed: str) -> Sequence[pb.Completion]:
        target, spec = known.target, known.info.spec
        if isinstance(target, Command) and target.complete:
            return await target.complete(agent, typed)
        if isinstance(target, _Registered) and spec.completes:
            so_far = pb.CommandInvocation(arguments=typed, words=split_words(typed))
            invocation = pb.Invocation(registration_id=target.number, session=agent.handle, completion=so_far)
            return (await target.extension.invoke(invocation)).completion.items
        before, space, last = typed.rpartition(" ")
        return [
            pb.Completion(value=f"{before}{space}{option}", description=argument.description)
            for argument in spec.arguments[len(split_words(before)) :][:1]
            for option in argument.options
            if option.startswith(last)
        ]

    async def _help(self, agent: Agent, arguments: str) -> None:
        rows = [(_usage(info.spec), info.spec.description, info.extension) for info in self.list()]
        rows += [
            ("!COMMAND", "Run a shell command, unconfined, and show the model", ""),
            ("!!COMMAND", "The same, hidden from the model and extensions", ""),
            *((each.key, each.description, each.extension) for each in self.shortcuts.list()),
        ]
        lines = (
            f"{use:<28}  {f'[{owner}] ' if owner else ''}{one_line(about, 100)}" for use, about, owner in rows
        )
        agent.publish(Notice("\n".join(["Commands:", *lines])))

    @contextmanager
    def _interruptible(self) -> Iterator[anyio.CancelScope]:
        self._running.add(scope := anyio.CancelScope())
        try:
            yield scope
        finally:
            self._running.remove(scope)


def _split(text: str) -> tuple[str, str]:
    """A slash command's name and arguments, or two empty texts."""
    found = _SLASH.fullmatch(text)
    return (found[1], (found[2] or "").strip()) if found else ("", "")


def _info(name: str, spec: pb.CommandSpec, kind: str, owner: str) -> pb.CommandInfo:
    info = pb.CommandInfo(spec=spec, kind=kind, extension=owner)
    info.spec.name = name
    return info


def _usage(spec: pb.CommandSpec) -> str:
    hints = (f"<{each.description}>" if each.required else f"[{each.description}]" for each in spec.arguments)
    return one_line(" ".join([f"/{spec.name}", *hints]))
