"""Keeps the conversation within the model's context window."""

from collections.abc import Sequence
from typing import Literal

from stockade.agent import summary, usage
from stockade.agent.agent import Agent
from stockade.agent.environment import Command, Feature
from stockade.base.errors import StockadeError, UsageError
from stockade.base.events import Notice
from stockade.base.hooks import Outcome
from stockade.base.text import well_formed
from stockade.features.budget import Budget
from stockade.features.sessions import Blocked
from stockade.models import ContextOverflow
from stockade.sessions import conversation
from stockade.sessions.shortening import shorter_results
from stockade_protocol import pb

Reason = Literal["manual", "threshold", "overflow"]
# The reserve and what is kept each take this share of a small window at most.
_LARGEST_SHARE = 4


class Compaction(Feature):
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._under_way: set[Agent] = set()

    def commands(self) -> Sequence[Command]:
        spec = pb.CommandSpec(
            name="compact",
            description="Replace older messages with a summary",
            arguments=[pb.CommandArgument(description="what to keep; or --smart, to shorten old results")],
        )
        return [Command(spec, self._command)]

    async def before_turn(self, agent: Agent) -> None:
        settings = agent.env.settings.compaction
        if settings.automatic and (limit := await usage.context_limit(agent)):
            reserve = min(settings.reserve_tokens, limit // _LARGEST_SHARE)
            if usage.context_tokens(agent.session) > limit - reserve:
                await self._automatically(agent, "threshold")

    async def recover(self, agent: Agent, error: StockadeError) -> bool:
        wanted = isinstance(error, ContextOverflow) and agent.env.settings.compaction.automatic
        return wanted and await self._automatically(agent, "overflow")

    async def compact(
        self, agent: Agent, instructions: str = "", by: str = "", reason: Reason = "manual"
    ) -> pb.Compacted:
        """May overlap a run: what arrives meanwhile is kept, and so are calls that have yet to end."""
        if agent in self._under_way:
            raise UsageError("This session is already being compacted.")
        self._under_way.add(agent)
        try:
            return await self._compact(agent, instructions, by, reason)
        except BaseException as error:
            failed = isinstance(error, Exception) and not isinstance(error, Blocked)
            why = well_formed(str(error)) if failed else ""
            agent.publish(pb.SessionCompactFailedEvent(reason=reason, error=agent.env.secrets.scrub(why)))
            raise
        finally:
            self._under_way.remove(agent)

    def smart_compact(self, agent: Agent, by: str = "") -> pb.Compacted:
        before = usage.estimate(agent.session.messages)
        if stand_ins := shorter_results(agent.session.messages):
            agent.record(pb.Entry(edit=pb.ContextEdit(replace=stand_ins), extension=by))
        return pb.Compacted(tokens_before=before, tokens_after=usage.estimate(agent.session.messages))

    async def _command(self, agent: Agent, arguments: str) -> None:
        smart = arguments.strip() == "--smart"
        done = self.smart_compact(agent) if smart else await self.compact(agent, arguments.strip())
        agent.publish(Notice(_report(done)))

    async def _automatically(self, agent: Agent, reason: Reason) -> bool:
        if agent in self._under_way or not await self._cut(agent, reason):
            return False
        try:
            agent.publish(Notice("The context is nearly full, so the conversation is being compacted."))
            agent.publish(Notice(_report(await self.compact(agent, reason=reason))))
        except StockadeError as error:
            agent.publish(Notice(f"Could not compact the conversation. {error}", "warning"))
            return False
        return True

    async def _cut(self, agent: Agent, reason: Reason) -> int:
        limit, keep = await usage.context_limit(agent), agent.env.settings.compaction.keep_tokens
        return _cut(agent.session.messages, min(keep, limit // _LARGEST_SHARE) if limit else keep, reason)

    async def _compact(self, agent: Agent, instructions: str, by: str, reason: Reason) -> pb.Compacted:
        session = agent.session
        if not (cut := await self._cut(agent, reason)):
            raise UsageError("There is nothing to compact yet.")
        messages, tokens = list(session.messages), usage.context_tokens(session)
        starts = {messages[at].id: at for at in _starts(messages) if at < len(messages)}

        def check(outcome: Outcome[pb.SessionBeforeCompactEvent]) -> None:
            change = outcome.result.session_before_compact
            if change.HasField("summary"):
                summary.supplied(change.summary)
                if change.summary.first_kept_id and change.summary.first_kept_id not in starts:
                    raise ValueError("first_kept_id must name a message that is not a tool's result")

        event = pb.SessionBeforeCompactEvent(
            first_kept_id=_id_at(messages, cut), instructions=instructions, reason=reason, tokens=tokens
        )
        outcome = await agent.emit(event, history=messages, check=check)
        if outcome.blocked_by:
            raise Blocked("compaction", outcome)
        change = outcome.result.session_before_compact
        if change.HasField("summary"):
            by = [name for name, each in outcome.changes if each.session_before_compact.HasField("summary")][
                -1
            ]
            written, cut = summary.supplied(change.summary), starts.get(change.summary.first_kept_id, cut)
        else:
            models, instructions = self._budget.models_for(agent, by), outcome.event.instructions
            written = await summary.write(agent, models, "compaction", messages[:cut], instructions)
        if [each.id for each in session.messages[:cut]] != [each.id for each in messages[:cut]]:
            raise StockadeError("The conversation was changed while it was being summarised. Try again.")
        written.compaction, written.first_kept_id = True, _id_at(session.messages, cut)
        entry = agent.record(pb.Entry(summary=written, extension=by))
        done = pb.Compacted(tokens_before=tokens, tokens_after=usage.context_tokens(session))
        await agent.emit(pb.SessionCompactEvent(entry=entry, reason=reason))
        return done


def _starts(messages: Sequence[pb.Message]) -> list[int]:
    """Where the kept part can begin: never between a call and its result, nor after a call that is open."""
    starts = [at for at, message in enumerate(messages) if message.role != pb.ROLE_TOOL]
    if not conversation.unanswered(messages):
        return [*starts, len(messages)]
    calling = max(at for at in starts if messages[at].role == pb.ROLE_ASSISTANT)
    return [at for at in starts if at <= calling]


def _cut(messages: Sequence[pb.Message], keep_tokens: int, reason: Reason) -> int:
    """How many messages to summarise."""
    starts = _starts(messages)
    last = starts[-1]
    if reason != "manual" and last == len(messages) > 0 and messages[-1].role == pb.ROLE_USER:
        last -= 1  # the prompt that the model is about to answer
    cut, kept = last, usage.estimate(messages[last:])
    for start in reversed([at for at in starts if at < last]):
        if (kept := kept + usage.estimate(messages[start:cut])) > keep_tokens:
            break
        cut = start

    def worthwhile(count: int) -> bool:
        return any(message.custom_type != "summary" for message in messages[:count])

    if not worthwhile(cut) and reason != "threshold":
        cut = last
    return cut if worthwhile(cut) else 0


def _id_at(messages: Sequence[pb.Message], index: int) -> str:
    return messages[index].id if index < len(messages) else ""


def _report(done: pb.Compacted) -> str:
    return f"Compacted the conversation from about {done.tokens_before:,} tokens to {done.tokens_after:,}."
