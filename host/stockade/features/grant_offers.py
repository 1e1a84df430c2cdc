"""An extension with no manifest cannot ask for a grant, so a refusal asks on its behalf."""

from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskStatus

from stockade.agent.environment import Environment, Feature
from stockade.base.cause import Cause, caused_by
from stockade.base.content import text_of
from stockade.base.errors import StockadeError, UsageError
from stockade.base.events import Event, Notice
from stockade.boundary.consent.grant_store import GrantStore
from stockade.extensions.controls import ExtensionControls
from stockade.extensions.extension import Extension
from stockade.extensions.loaded import Loaded
from stockade.extensions.loading import Loader
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.ceiling import Ceiling
from stockade_protocol import pb

# For each extension in one run. Past this, or after a no, the command is printed instead.
_QUESTIONS = 5
_WHY = "It has no manifest, and was just refused this. If you allow it, try again."


@dataclass
class _Case:
    questions_left: int
    seen: set[str] = field(default_factory=set)
    waiting: list[str] = field(default_factory=list)


class GrantOffers(Feature):
    def __init__(
        self,
        env: Environment,
        extensions: Loaded,
        loader: Loader,
        controls: ExtensionControls,
        store: GrantStore,
        ceiling: Ceiling,
        *,
        offers: bool,
        asks: bool,
    ) -> None:
        """With `offers` and without `asks`, the command that grants is printed in place of a question."""
        self._env, self._extensions, self._loader, self._controls = env, extensions, loader, controls
        self._store, self._ceiling, self._offers, self._asks = store, ceiling, offers, asks
        self._cases: dict[str, _Case] = {}
        # By the remedy in it: a notice that is due, unless an error shows the user that remedy first.
        self._unsaid: dict[str, str] = {}
        self._tools_running: set[str] = set()
        self._shown: list[str] = []

    async def start(self) -> None:
        await self._env.tasks.start(self._listen)
        self._loader.on_want = self._consider
        self._shown += map(str, self._loader.failed.values())
        for extension in self._extensions.all:
            self._consider(extension)

    def remedies_applied(self) -> list[str]:
        """The remedy of each refusal whose capability is now held. A notice that gives one is out of date."""
        every = self._extensions.all
        return [each.remedy(want) for each in every for want in each.wants if each.allows(want)]

    def _consider(self, extension: Extension) -> None:
        if extension.source.manifest.declared or not self._offers:
            return
        case = self._cases.setdefault(extension.source.id, _Case(_QUESTIONS * self._asks))
        fresh = [each for each in extension.wants if each not in case.seen]
        case.seen.update(fresh)
        case.waiting += fresh
        if fresh and not extension.asking:
            extension.asking = anyio.Event()
            self._env.tasks.start_soon(self._attend, extension, case, extension.asking)

    async def _attend(self, extension: Extension, case: _Case, answered: anyio.Event) -> None:
        declined = self._loader.siblings.declined
        try:
            with caused_by(Cause()):
                while case.waiting:
                    wanted, case.waiting = self._grantable(extension, case.waiting), []
                    if wanted and case.questions_left and extension.source.id not in declined:
                        case.questions_left -= 1
                        if not await self._controls.ask_grant(extension.name, wanted, _WHY):
                            declined.add(extension.source.id)
                    elif wanted:
                        self._tell(extension, wanted)
        except StockadeError as error:
            self._env.notify(f"Nothing was granted to {extension.name}. {error}")
        finally:
            extension.asking = None
            answered.set()

    def _grantable(self, extension: Extension, texts: list[str]) -> Grants:
        denied, found = self._store.get(extension.source.id).deny, []
        for text in texts:
            try:
                capability = Capability.parse(text)
            except UsageError:
                continue
            if reason := self._ceiling.forbids(capability):
                self._env.notify(f"{extension.name} was refused {capability}. {reason}")
            elif not extension.allows(text) and not any(map(capability.touches, denied)):
                found.append(capability)
        return Grants(found)

    def _tell(self, extension: Extension, wanted: Grants) -> None:
        for capability in map(str, wanted):
            remedy = extension.remedy(capability)
            if not any(remedy in text for text in self._shown):
                self._unsaid[remedy] = f"{extension.name} was refused {capability}. {remedy}"
        self._flush()

    async def _listen(self, task_status: TaskStatus[None]) -> None:
        with self._env.events.listening(self._heard):
            task_status.started()
            try:
                await anyio.sleep_forever()
            finally:
                self._tools_running.clear()
                self._flush()

    def _heard(self, event: Event, session_id: str) -> None:
        if isinstance(event, pb.ToolExecutionStartEvent):
            self._tools_running.add(event.tool_call_id)
        elif isinstance(event, pb.ToolExecutionEndEvent):
            self._tools_running.discard(event.tool_call_id)
            if event.result.is_error:
                self._saw(text_of(event.result.content))
            self._flush()
        elif isinstance(event, Notice) and event.level != "debug":
            self._saw(event.text)

    def _saw(self, text: str) -> None:
        if "stockade ext grant" in text:
            self._shown = [*self._shown[-20:], text]
            self._unsaid = {remedy: due for remedy, due in self._unsaid.items() if remedy not in text}

    def _flush(self) -> None:
        """Waits for the running tools, whose errors may say it."""
        while self._unsaid and not self._tools_running:
            self._env.notify(self._unsaid.pop(next(iter(self._unsaid))))
