"""Reviews a task, and then merges, keeps or discards it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import anyio

from stockade.agent.agent import Agent
from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.events import Notice
from stockade.base.questions import Choice, Question
from stockade.base.text import one_line, well_formed
from stockade.features.git.head import branch_of
from stockade.features.tasks.checkout import listed
from stockade.features.tasks.records import KEPT_DAYS, TaskRecord
from stockade.features.tasks.task import Bench, checkout_of

if TYPE_CHECKING:
    from stockade.features.tasks.running import Tasks


class MergeConflict(StockadeError):
    """The task and the branch changed the same lines. The project is as it was."""


@dataclass(frozen=True)
class TaskReview:
    """A task's work at one moment, with its uncommitted changes. A merge takes exactly this commit."""

    commit: str
    summary: str
    diff: str


class Finishing:
    """Every way in which a task's work reaches the project, or is given up.

    Each method that ends in a change gives a sentence that says what happened.
    """

    def __init__(self, tasks: "Tasks") -> None:
        self._tasks = tasks

    async def review(self, name: str) -> TaskReview:
        """The diff is made in the project, so nothing in the task can make it differ from what is merged."""
        async with self._held(name) as (record, bench):
            _, commit = await self._bring_over(record, bench)
        return await self._described(self._tasks.project, commit)

    async def merge(self, name: str, reviewed: str = "") -> str:
        """Merges into the branch that is checked out, and ends the task.

        `reviewed` is the commit of a review. If the task's files have changed since, nothing is merged.
        """
        self._refuse_occupied(name)
        project = self._tasks.project
        async with self._held(name) as (record, bench):
            _require_idle(name, bench)
            _, commit = await self._bring_over(record, bench)
            await self._refuse_changed(name, reviewed, commit)
            await self._merge_into(project, name, bench, commit)
        said = f"Merged the task {name} into {branch_of(project.env.workspace.root)}."
        return await self._apart(partial(self._remove, record, said, merged=True))

    async def keep(self, name: str) -> str:
        """Closes the task with its folder as it is, and puts its work on a branch of the project."""
        self._refuse_occupied(name)
        async with self._held(name) as (record, bench):
            bench.agents.lead.interrupt()
            await bench.agents.lead.wait_idle()
            try:
                _, commit = await self._bring_over(record, bench)
                branch = await checkout_of(self._tasks.project).publish(
                    record.branch, commit, record.published
                )
                record.published = commit if branch == record.branch else record.published
                self._tasks.records.save(record)
                where = f"Its work is on the branch {branch}."
            except StockadeError as error:
                where = f"Its work is only in {self._tasks.records.folder_of(name)}. {error}"

        async def close() -> str:
            await self._tasks.close(name)
            return f"Kept the task {name}. {where} `stockade --worktree {name}` or /task {name} carries on."

        return await self._apart(close)

    async def discard(self, name: str) -> str:
        self._refuse_occupied(name)
        record = self._tasks.records.get(name)
        return await self._apart(partial(self._remove, record, f"Discarded the task {name}.", merged=False))

    async def ask(self, name: str, agent: Agent) -> None:
        """Shows the diff to the user of that agent's session, and does what they choose."""
        project = self._tasks.project
        self._tasks.records.get(name)
        try:
            review = await self.review(name)
        except StockadeError as error:
            # A task that cannot be merged can still be kept or discarded.
            review = TaskReview("", str(error), "")
        merging = [Choice("merge", f"Merge into {branch_of(project.env.workspace.root)}")] * bool(review.diff)
        choices = (
            *merging,
            Choice("keep", f"Keep it for later, on the branch stockade/{name}"),
            Choice("discard", f"Discard it (its folder stays for {KEPT_DAYS} days)"),
            Choice("no", "Leave it open"),
        )
        answer = await agent.env.asker.ask(_question(f"Finish the task {name}?", review, choices))
        if answer and answer.choice == "merge":
            await self.merge(name, review.commit)
        elif answer and answer.choice in ("keep", "discard"):
            await (self.keep if answer.choice == "keep" else self.discard)(name)

    async def offer(self, name: str, target: Bench, by: str, *, commits: bool, uncommitted: bool) -> None:
        """Brings a task's work into another working tree for an extension, if the user agrees to the diff.

        Without `commits`, only the uncommitted changes are taken, and they stay uncommitted.
        """
        async with self._held(name) as (record, bench):
            head, commit = await self._bring_over(record, bench, uncommitted)
        review = await self._described(target, commit, since="" if commits else head)
        if not review.diff:
            return
        root, choices = target.env.workspace.root, (Choice("once", "Yes"), Choice("no", "No"))
        title = f"{'Merge' if commits else 'Apply'} the work of {name} in {root.name} ({branch_of(root)})?"
        answer = await target.env.asker.ask(
            _question(title, review, choices, f"Asked by the extension {by}.")
        )
        agreed = bool(answer and answer.choice == "once")
        target.env.audit.record("task", "allow" if agreed else "deny", actor=by, subject=name, commit=commit)
        if not agreed:
            raise Refused(f"The user did not agree to take the work of {name}.")
        if not commits:
            await checkout_of(target).apply(head, commit)
        elif await checkout_of(target).merge(commit, f"Merge the task {name}"):
            raise MergeConflict(f"The work of {name} conflicts with what is there, so nothing was changed.")

    async def leave(self, name: str, by: str, merge: bool) -> None:
        """Gives a task's session back to the project for an extension. Unmerged, the task is kept."""
        self._refuse_occupied(name)
        async with self._held(name) as (record, bench):
            _require_idle(name, bench)
        if merge:
            await self.offer(name, self._tasks.project, by, commits=True, uncommitted=True)
        record.sessions.remove(bench.agents.lead.session.id)
        self._tasks.records.save(record)
        if merge:
            await self._apart(partial(self._remove, record, f"Merged the task {name}.", merged=True))
        else:
            await self.keep(name)

    @asynccontextmanager
    async def _held(self, name: str) -> AsyncIterator[tuple[TaskRecord, Bench]]:
        """Opens the task if it was kept, since only its own sandbox may run git in it."""
        if name not in self._tasks.open:
            self._tasks.records.get(name)
        bench = await self._tasks.enter(name)
        task = self._tasks.open[name]
        assert task.record
        async with task.finishing:
            if not task.bench:
                raise UsageError(f"The task {name} has just been closed.")
            yield task.record, bench

    async def _bring_over(
        self, record: TaskRecord, bench: Bench, uncommitted: bool = True
    ) -> tuple[str, str]:
        """Copies the task's work into the project's objects. Gives the task's HEAD and the work's commit."""
        task, info = checkout_of(bench), bench.agents.lead.session.info
        subject = bench.env.secrets.scrub(one_line(info.name or info.opening or record.name, 70))
        head, commit = await task.snapshot(subject)
        commit = commit if uncommitted else head
        if not (bundle := await task.bundle(commit, record.base)):
            return head, commit
        folder = self._tasks.records.folder_of(record.name)
        return head, await checkout_of(self._tasks.project).fetch(record.name, bundle, folder)

    async def _described(self, target: Bench, commit: str, since: str = "") -> TaskReview:
        summary, diff = await checkout_of(target).diff(commit, since)
        return TaskReview(commit, summary, target.env.secrets.scrub(well_formed(diff)))

    async def _refuse_changed(self, name: str, reviewed: str, commit: str) -> None:
        if reviewed and not reviewed.isalnum():
            raise UsageError("The reviewed commit must be the one that a review gave.")
        if reviewed and (await checkout_of(self._tasks.project).diff(commit, reviewed))[1]:
            raise UsageError(f"The task {name} has changed since you reviewed it. Review it again.")

    async def _merge_into(self, project: Bench, name: str, bench: Bench, commit: str) -> None:
        # A git that is stopped half way would leave the user's files between two commits.
        with anyio.CancelScope(shield=True):
            theirs = await checkout_of(project).merge(commit, f"Merge the task {name}")
            conflicted = await checkout_of(bench).catch_up(commit, theirs) if theirs else []
        if not theirs:
            return project.env.audit.record("task", "merge", actor="user", subject=name, commit=commit)
        if not conflicted:
            raise MergeConflict(f"The task {name} now has your branch's new commits too. Finish it again.")
        said = (
            f"The task {name} conflicts with your branch in {listed(conflicted)}. Your project is as it was. "
            "The conflict is now marked in the task's own files: ask its agent to resolve it and stage the "
            "result, and then finish the task again."
        )
        bench.agents.lead.publish(Notice(f"A merge is under way, with conflicts in {listed(conflicted)}."))
        raise MergeConflict(said)

    async def _remove(self, record: TaskRecord, said: str, merged: bool) -> str:
        tasks, name = self._tasks, record.name
        await tasks.close(name)
        claim = tasks.records.claim(name)
        try:
            aside = await anyio.to_thread.run_sync(tasks.records.remove, name)
            with suppress(StockadeError):  # A ref that is left behind harms nothing.
                await checkout_of(tasks.project).forget(
                    name, record.branch if merged and record.published else ""
                )
        finally:
            claim.release()
        return f"{said} For {KEPT_DAYS} days its whole folder is in {aside}."

    async def _apart(self, work: Callable[[], Awaitable[str]]) -> str:
        """Runs in the project's workbench, because closing a task cancels whatever was started from it."""
        outcome: list[str | StockadeError] = []
        done = anyio.Event()

        async def run() -> None:
            try:
                outcome.append(said := await work())
                self._tasks.tell(said)
            except StockadeError as error:
                outcome.append(error)
            finally:
                done.set()

        self._tasks.project.env.tasks.start_soon(run)
        await done.wait()
        if isinstance(result := outcome[0], StockadeError):
            raise result
        return result

    def _refuse_occupied(self, name: str) -> None:
        if name == self._tasks.occupied:
            raise UsageError(f"This stockade runs in {name}. Leave it, and run `stockade task` to finish it.")


def _require_idle(name: str, bench: Bench) -> None:
    if not bench.agents.lead.idle:
        raise UsageError(f"The task {name} is still working. Wait for it, or interrupt it.")


def _question(title: str, review: TaskReview, choices: tuple[Choice, ...], *notes: str) -> Question:
    notes = (review.summary or "It has changed nothing.", *notes)
    return Question(
        kind="confirm", title=title, subject=review.diff, syntax="diff", notes=notes, choices=choices
    )
