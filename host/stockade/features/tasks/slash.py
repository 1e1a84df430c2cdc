"""The user's commands for tasks."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from stockade.agent.agent import Agent
from stockade.agent.environment import Command
from stockade.base.errors import UsageError
from stockade.base.events import Notice
from stockade.base.questions import Choice, Question
from stockade.features.tasks.records import MAIN
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.features.tasks.running import Tasks

_ENDINGS = ("merge", "keep", "discard")


def commands(tasks: "Tasks") -> list[Command]:
    async def names(agent: Agent, typed: str) -> Sequence[pb.Completion]:
        found = (each for each in tasks.all() if each.name.startswith(typed))
        return [pb.Completion(value=each.name, description=each.state) for each in found]

    def spec(name: str, description: str, *arguments: str) -> pb.CommandSpec:
        described = [pb.CommandArgument(description=each) for each in arguments]
        return pb.CommandSpec(name=name, description=description, arguments=described)

    task = spec("task", "Start a task in a worktree of its own, or go to it", "name", "prompt")
    finish = spec("finish", "Review a task, then merge, keep or discard it", "name", "|".join(_ENDINGS))
    return [
        Command(task, partial(_task, tasks), names),
        Command(spec("tasks", "List the tasks, and go to one"), partial(_list, tasks)),
        Command(finish, partial(_finish, tasks), names),
    ]


async def _task(tasks: "Tasks", agent: Agent, arguments: str) -> None:
    """With a prompt, the task works on it while the user stays where they are."""
    if not arguments:
        return await _list(tasks, agent, "")
    name, prompt = [*arguments.split(maxsplit=1), ""][:2]
    if name == MAIN and not prompt and tasks.display:
        return tasks.display.show(MAIN)
    is_new = not tasks.records.find(name)
    bench = await tasks.enter(name, like=agent, show=not prompt)
    if is_new:
        folder = bench.env.workspace.root
        said = f"The task {name} starts from your last commit, in {folder}. /finish merges or discards it."
        (bench.agents.lead if tasks.display and not prompt else agent).publish(Notice(said))
    if prompt:
        await bench.features.commands.enter(bench.agents.lead, prompt, literal=True)


async def _list(tasks: "Tasks", agent: Agent, arguments: str) -> None:
    if not (found := tasks.all()):
        raise UsageError("There are no tasks. Start one with /task NAME, or /task NAME PROMPT.")
    width = max(len(MAIN), *(len(each.name) for each in found))
    choices = [Choice(each.name, f"{each.name:<{width}}  {each.state}") for each in found]
    if not tasks.display:
        return agent.publish(Notice("\n".join(each.label for each in choices)))
    here = tasks.holding(agent)
    question = Question(
        kind="select",
        title="Go to which task?",
        choices=(Choice(MAIN, f"{MAIN:<{width}}  the project's own folder"), *choices),
        chosen=here.name if here else MAIN,
    )
    if answer := await agent.env.asker.ask(question):
        await _task(tasks, agent, answer.choice)


async def _finish(tasks: "Tasks", agent: Agent, arguments: str) -> None:
    words, here = arguments.split(), tasks.holding(agent)
    ending = words.pop() if words and words[-1] in _ENDINGS and (here or len(words) > 1) else ""
    name = words.pop() if words else here.name if here else ""
    if words or not name:
        raise UsageError(
            f"Write it as: /finish NAME, or /finish NAME {'|'.join(_ENDINGS)}. /tasks lists them."
        )
    finishing = tasks.finishing
    if ending:
        await {"merge": finishing.merge, "keep": finishing.keep, "discard": finishing.discard}[ending](name)
    elif agent.env.asker.interactive:
        await finishing.ask(name, agent)
    else:
        agent.publish(Notice((await finishing.review(name)).diff or f"The task {name} has changed nothing."))
