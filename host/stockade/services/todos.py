from collections.abc import Sequence

from stockade.features.todos import named
from stockade.services.caller import Caller
from stockade_protocol import pb


async def list_(request: pb.Empty, caller: Caller) -> pb.Todos:
    return pb.Todos(todos=_current(caller))


async def add(request: pb.Name, caller: Caller) -> pb.Todos:
    return _saved(caller, [*_current(caller), pb.Todo(name=request.name)])


async def update(request: pb.UpdateTodoRequest, caller: Caller) -> pb.Todos:
    todos = _current(caller)
    todo = _named(request.name, todos, caller)
    if request.HasField("new_name"):
        todo.name = request.new_name
    if request.HasField("completed"):
        todo.completed = request.completed
    return _saved(caller, todos)


async def delete(request: pb.Name, caller: Caller) -> pb.Todos:
    todos = _current(caller)
    todos.remove(_named(request.name, todos, caller))
    return _saved(caller, todos)


async def set_(request: pb.SetTodosRequest, caller: Caller) -> pb.Todos:
    return _saved(caller, request.todos)


def _named(name: str, todos: Sequence[pb.Todo], caller: Caller) -> pb.Todo:
    # The error offers the nearest name, which is the session's content.
    readable = caller.extension.allows("session:read")
    return named(name, [todo for todo in todos if readable or todo.name == name])


def _current(caller: Caller) -> list[pb.Todo]:
    return caller.features.todos.of(caller.agent.session.id)


def _saved(caller: Caller, todos: Sequence[pb.Todo]) -> pb.Todos:
    return pb.Todos(todos=caller.features.todos.replace(caller.agent.session.id, todos))
