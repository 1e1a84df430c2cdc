"""Runs the host behind the screen, and does there what the user asks."""

import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

import anyio

from stockade.agent import usage
from stockade.agent.agent import Agent
from stockade.agent.environment import Command
from stockade.agent.prompts import Prompt
from stockade.base.content import is_users, text_of
from stockade.base.errors import Refused, StockadeError, UsageError, leaves
from stockade.base.questions import Choice, Question
from stockade.base.settings import Thinking
from stockade.base.text import did_you_mean, inert, one_line
from stockade.boundary.files.files import View
from stockade.config.load import save_setting
from stockade.features.tasks.task import Seat
from stockade.frontends.terminal import inspector, login, preferences
from stockade.frontends.terminal.completion import matching_files, mention
from stockade.frontends.terminal.desk import Desk, Job
from stockade.frontends.terminal.desks import Desks
from stockade.frontends.terminal.drafting import Drafting
from stockade.frontends.terminal.keys import HELP, chord
from stockade.frontends.terminal.rendering import Rendering
from stockade.host import Options, Workbench, open_workbench
from stockade.tools.listing import files_under, name_of
from stockade.tools.patterns import Deadline
from stockade_protocol import pb

_LISTING_SECONDS, _LISTING_KEPT_SECONDS = 3, 10


async def serve(desk: Desk, given: Mapping[str, Any]) -> None:
    """Runs the project's workbench, until the user leaves or an extension ends the host."""
    options = Options(**given, front_end="tui")
    # With --worktree the project is opened as always, and the task beside it.
    own = (
        options
        if options.worktree is None
        else replace(options, worktree=None, session=None, continue_last=False)
    )

    def attach(workbench: Workbench) -> None:
        workbench.features.tasks.display = _TaskDesks(desk.screen.desks)
        desk.attach(workbench)

    with desk.lifetime, desk.jobs:
        async with open_workbench(own, asker=desk, listener=desk.listen, attach=attach) as workbench:
            if options.worktree is not None:
                await _begin_in_task(desk, workbench, options.worktree, options.session)
            await _work_at(desk, workbench)


async def _begin_in_task(main: Desk, project: Workbench, name: str, session: str | None) -> None:
    """What the user typed or sent while the project opened was meant for the task, so it moves there."""
    desks = main.screen.desks
    seat = _TaskDesks(desks).seat(name)
    desks.show(name)
    main.hand_draft_to(desks.current)
    with suppress(anyio.WouldBlock, anyio.EndOfStream):
        while True:
            desks.current.do(main.jobs.receive_nowait())
    await project.features.tasks.enter(name, session=session, seat=seat)


async def _work_at(desk: Desk, workbench: Workbench) -> None:
    """Does the desk's jobs until it is closed."""
    hosted = desk.hosted = Hosted(desk, workbench)

    async def close_on_request() -> None:
        await workbench.features.lifetime.shutdown_requested.wait()
        (desk.leave if desk is desk.screen.desks.main else desk.close)()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(close_on_request)
        tasks.start_soon(hosted.run, Hosted.find_runner)
        tasks.start_soon(hosted.run, Hosted.welcome)
        async for job in desk.jobs:
            tasks.start_soon(hosted.run, job)
        tasks.cancel_scope.cancel()


@dataclass(frozen=True)
class _TaskDesks:
    """Gives each task a desk of its own."""

    desks: Desks

    def seat(self, name: str) -> Seat:
        desk = self.desks.add(name)

        def vacate() -> None:
            desk.close()
            desk.jobs.close()
            self.desks.remove(desk)

        serve = partial(_work_at, desk)
        return Seat(asker=desk, listener=desk.listen, attach=desk.attach, serve=serve, vacate=vacate)

    def show(self, name: str) -> None:
        self.desks.show(name)


class Hosted:
    """Does in one workbench what the user asks for at its desk, and adds the terminal's own commands."""

    def __init__(self, desk: Desk, workbench: Workbench) -> None:
        self._desk, self._workbench = desk, workbench
        self.commands = workbench.features.commands
        self.drafting: Drafting = Drafting(desk, workbench)
        self._rendering = Rendering(desk, workbench, self.commands.renderers)
        self._completing = anyio.CancelScope()
        self._files: tuple[float, list[str]] | None = None
        self._listing, self._logging_in = anyio.Lock(), anyio.Lock()
        own: list[tuple[str, str, Callable[[Agent, str], Awaitable[None]]]] = [
            ("extensions", "Show, grant, revoke, restart and disable extensions", lambda *_: self.inspect()),
            ("theme", "Choose the colours", self._theme),
            ("login", "Sign in, or store a key", lambda _, name: login.guide(desk, workbench, name.strip())),
            (
                "logout",
                "Sign out, or remove a key",
                lambda _, name: login.forget(desk, workbench, name.strip()),
            ),
            ("settings", "Change the settings", lambda *_: preferences.show(desk, workbench)),
            ("hotkeys", "List the keys", self._hotkeys),
            ("copy", "Copy the last answer", self._copy),
            ("quit", "Leave stockade", self._quit),
        ]
        for name, description, run in own:
            self.commands.add(Command(pb.CommandSpec(name=name, description=description), run))

    async def run(self, job: Job) -> None:
        try:
            await job(self)
        except* Exception as group:
            # One command's defect must not end the run that is under way.
            error = leaves(group)[0]
            text = str(error) if isinstance(error, StockadeError) else f"That failed unexpectedly: {error!r}"
            self._desk.say(self._workbench.env.secrets.scrub(text), "error")
        self._desk.redraw()

    async def welcome(self) -> None:
        theme = self._workbench.env.settings.theme
        if not self._desk.theme_chosen and not self._desk.set_theme(theme):
            hint = did_you_mean(theme, self._desk.looks())
            self._desk.say(f"There is no theme named {one_line(theme)}.{hint} /theme lists them.", "warning")
        # A draft would lose its keys to the list.
        if not self._desk.editor.text:
            await self._have_model()

    async def find_runner(self) -> None:
        """Shows in the footer the runner that `bash` gets."""
        facts = self._desk.facts
        try:
            runner = await self._workbench.shell.runner()
        except Refused as error:
            facts.runner = ("no runner", "error")
            raise Refused(f"The agent cannot run commands here. {error}") from None
        protects = not runner.unprotected
        facts.runner = (runner.name, "success") if protects else (f"{runner.name}, unprotected", "warning")

    def follow_screen(self) -> None:
        """Starts to fetch whatever the last frame lacked."""
        self._rendering.follow()
        if (facts := self._desk.facts).model != (model := self._workbench.agent.selection.model):
            facts.model, facts.limit = model, 0
            self._desk.do(Hosted._find_limit)

    async def enter(
        self, text: str, delivery: pb.Delivery = pb.DELIVERY_UNSPECIFIED, literal: bool = False
    ) -> None:
        desk, is_command = self._desk, text.startswith(("!", "/"))
        images, desk.images = ([], desk.images) if is_command else (desk.images, [])
        try:
            if not is_command and not await self._have_model():
                raise UsageError("There is no model to send that to. /login or /model chooses one.")
            with self._running():
                await self._workbench.enter(text, images, delivery, literal=literal)
        except StockadeError:
            desk.images[:0] = images
            if not desk.editor.text and not is_command:
                desk.editor.put(text, users_own=not literal)
                desk.edited()
            raise

    async def prompt(self, text: str) -> None:
        """From an extension's editor, so it goes nowhere near the commands."""
        agent = self._workbench.agent
        delivery = pb.DELIVERY_FOLLOW_UP if agent.idle else pb.DELIVERY_STEER
        if text.strip() and (message := await agent.compose(text, delivery=delivery)):
            agent.submit(Prompt(message, delivery))

    async def run_built_in(self, name: str, arguments: str = "") -> None:
        """Runs one of the host's commands for a key, so it does not enter the history."""
        with self._running():
            await self.commands.run_built_in(self._workbench.agent, name, arguments)

    async def cycle_model(self, step: int) -> None:
        agent = self._workbench.agent
        if not (model := await self._workbench.features.model_menu.beside(agent, step)):
            raise UsageError("This key steps through the models that you have used. Choose one with ctrl+l.")
        self._workbench.ceiling.check_model(model)
        self._workbench.features.model_menu.remember(agent.selection.model)
        await agent.select(pb.Selection(model=model))

    async def switch_autonomy(self) -> None:
        asking = self._workbench.agent.autonomy == "manual"
        await self.run_built_in("autonomy", "autonomous" if asking else "manual")

    async def cycle_thinking(self) -> None:
        agent, levels = self._workbench.agent, get_args(Thinking)
        level = levels[(levels.index(agent.selection.thinking) + 1) % len(levels)]
        self._desk.hint = f"thinking: {level}"
        await agent.select(pb.Selection(thinking=level))

    def interrupt(self) -> None:
        self._workbench.interrupt()

    def take_back(self) -> None:
        for prompt in (queue := self._workbench.agent.queue):
            if prompt.message and is_users(prompt.message):
                queue.withdraw(prompt)

    def has_shortcut(self, key: str) -> bool:
        return any(chord(each.key) == chord(key) for each in self.commands.shortcuts.list())

    async def shortcut(self, key: str) -> None:
        for each in self.commands.shortcuts.list():
            if chord(each.key) == chord(key):
                with self._running():
                    await self.commands.shortcuts.invoke(self._workbench.agent, each.key)

    async def inspect(self) -> None:
        await inspector.show(self._desk, self._workbench)

    async def complete(self) -> None:
        menu = self._desk.menu
        self._completing.cancel()
        asked, word = (menu.text, menu.cursor), mention(menu.before)
        with anyio.CancelScope() as self._completing:
            if word is not None:
                paths = await self._paths()
                items = await anyio.to_thread.run_sync(
                    matching_files, paths, word[1:], abandon_on_cancel=True
                )
            else:
                items = await self.commands.complete(self._workbench.agent, menu.text)
            if asked == (menu.text, menu.cursor):
                menu.offer("", len(word or menu.text), items)

    async def _paths(self) -> list[str]:
        root = self._workbench.env.workspace.root

        def list_files(view: View) -> list[str]:
            found: list[str] = []
            with suppress(TimeoutError):  # a part of a huge workspace is better than none
                found.extend(
                    name_of(path, root) for path in files_under(view, root, Deadline(_LISTING_SECONDS))
                )
            return found

        # The next key cancels this completion, but needs the same list.
        with anyio.CancelScope(shield=True), suppress(StockadeError):
            async with self._listing:
                if not self._files or time.monotonic() > self._files[0]:
                    paths = await self._workbench.env.workspace.files.use(list_files)
                    self._files = (time.monotonic() + _LISTING_KEPT_SECONDS, paths)
        return self._files[1] if self._files else []

    async def _have_model(self) -> bool:
        async with self._logging_in:
            if not self._workbench.agent.selection.model:
                await login.guide(self._desk, self._workbench)
        return bool(self._workbench.agent.selection.model)

    async def _find_limit(self) -> None:
        agent, facts = self._workbench.agent, self._desk.facts
        model, limit = agent.selection.model, await usage.context_limit(agent)
        if model == facts.model:
            facts.limit = limit

    async def _theme(self, agent: Agent, name: str) -> None:
        known = self._desk.looks()
        if not name:
            choices = tuple(Choice(each, each) for each in known)
            if not (
                answer := await self._desk.ask(
                    Question(
                        kind="select", title="Choose the theme", choices=choices, chosen=self._desk.look.name
                    )
                )
            ):
                return
            name = answer.choice
        if not self._desk.set_theme(name):
            hint = did_you_mean(name, known) or f" There are: {', '.join(known)}."
            raise UsageError(f"There is no theme named {one_line(name)}.{hint}")
        await anyio.to_thread.run_sync(partial(save_setting, self._workbench.paths, "theme", name))

    async def _copy(self, agent: Agent, arguments: str) -> None:
        answers = (
            text_of(m.content) for m in reversed(agent.session.messages) if m.role == pb.ROLE_ASSISTANT
        )
        if not (text := next(filter(None, answers), "")):
            raise UsageError("There is no answer to copy yet.")
        self._desk.screen.copy_to_clipboard(inert(text))
        self._desk.say("Sent the last answer to the terminal's clipboard.")

    async def _hotkeys(self, agent: Agent, arguments: str) -> None:
        self._desk.say(HELP)

    async def _quit(self, agent: Agent, arguments: str) -> None:
        self._desk.leave()

    @contextmanager
    def _running(self) -> Iterator[None]:
        self._desk.running += 1
        try:
            yield
        finally:
            self._desk.running -= 1
