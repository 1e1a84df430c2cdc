"""A session's list of things to do, which the model, the user and extensions share."""

from collections.abc import Iterable, Sequence

from pydantic import BaseModel, Field

from stockade.agent.agent import Agent
from stockade.agent.environment import Command, Feature
from stockade.base.errors import UsageError
from stockade.base.events import Notice
from stockade.base.text import did_you_mean, one_line, well_formed
from stockade.base.tool import Call, Tool
from stockade.sessions.database import Database
from stockade.tools.native import declare
from stockade_protocol import pb

_MAX_ITEMS = 200
_MAX_CHARACTERS = 1000


class TodoItem(BaseModel):
    name: str
    completed: bool = False


class TodoArguments(BaseModel):
    todos: list[TodoItem] | None = Field(
        default=None, description="The whole new list. Omit it to read the list."
    )


class Todos(Feature):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._tool = declare(
            "todo",
            TodoArguments,
            self._run,
            description="Read or replace the todo list, which the user sees too. For work of several steps.",
            snippet="Keep a todo list",
            approval="always",
        )

    def of(self, session_id: str) -> list[pb.Todo]:
        query = "SELECT name, completed FROM todos WHERE session_id = ? ORDER BY position"
        return [pb.Todo(**row) for row in self._database.query(query, session_id)]

    def replace(self, session_id: str, todos: Sequence[pb.Todo]) -> list[pb.Todo]:
        if len(todos) > _MAX_ITEMS:
            raise UsageError(f"A todo list holds at most {_MAX_ITEMS} items. Remove some.")
        names = [todo.name for todo in todos]
        for name in names:
            if not name.strip() or len(name) > _MAX_CHARACTERS:
                raise UsageError(f"A todo needs a name of 1 to {_MAX_CHARACTERS} characters.")
            if names.count(name) > 1:
                raise UsageError(f"There is already a todo named {one_line(name)}. Give each its own name.")
        with self._database.transaction():
            self._database.query("DELETE FROM todos WHERE session_id = ?", session_id)
            for todo in todos:
                self._database.query(
                    "INSERT INTO todos (session_id, name, completed) VALUES (?, ?, ?)",
                    *(session_id, todo.name, todo.completed),
                )
        return list(todos)

    def tools(self, agent: Agent) -> Sequence[Tool]:
        return [self._tool]

    def commands(self) -> Sequence[Command]:
        return [Command(pb.CommandSpec(name="todos", description="Show the todo list"), self._show)]

    async def reset(self, agent: Agent) -> None:
        self.replace(agent.session.id, [])

    async def copy(self, from_session_id: str, to_session_id: str) -> None:
        self.replace(to_session_id, self.of(from_session_id))

    async def _run(self, arguments: TodoArguments, call: Call) -> str:
        if arguments.todos is not None:
            todos = [
                pb.Todo(name=well_formed(each.name), completed=each.completed) for each in arguments.todos
            ]
            self.replace(call.session_id, todos)
        return _drawn(self.of(call.session_id))

    async def _show(self, agent: Agent, arguments: str) -> None:
        agent.publish(Notice(_drawn(self.of(agent.session.id))))


def named(name: str, todos: Sequence[pb.Todo]) -> pb.Todo:
    for todo in todos:
        if todo.name == name:
            return todo
    hint = did_you_mean(name[:200], (todo.name[:200] for todo in todos))
    raise UsageError(f"There is no todo named {one_line(name)}.{hint}")


def _drawn(todos: Iterable[pb.Todo]) -> str:
    lines = (f"[{'x' if todo.completed else ' '}] {one_line(todo.name, _MAX_CHARACTERS)}" for todo in todos)
    return "\n".join(lines) or "The todo list is empty."
