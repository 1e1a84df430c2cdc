"""`stockade --mode rpc`: commands on standard input, responses and events on standard output."""

import logging
import math
from contextvars import ContextVar

import anyio

from stockade.base.errors import StockadeError, UsageError
from stockade.base.events import USER_SHELL, Event
from stockade.frontends.json_events import JsonEvents
from stockade.frontends.json_shapes import present
from stockade.frontends.rpc import commands
from stockade.frontends.rpc.asker import RpcAsker
from stockade.frontends.stdio import Record, Wire, encoded, is_id
from stockade.host import Options, Workbench, open_workbench
from stockade_protocol import pb

_MAX_WAITING = 1000
_serving: ContextVar[Record] = ContextVar("serving")


def run(options: Options) -> int:
    wire = Wire()
    return wire.run(lambda: _Server(wire).serve(options))


class _Server:
    """Commands begin in the order sent. Answers and aborts wait for nothing, not even for the host."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._asker = RpcAsker(wire.send)
        self._events = JsonEvents(wire.send, lambda: wire.behind)
        self._workbench: Workbench | None = None
        self._accept, self._waiting = anyio.create_memory_object_stream[Record](math.inf)
        self._unanswered = 0

    async def serve(self, options: Options) -> int:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._read)
            try:
                async with open_workbench(options, asker=self._asker, listener=self._draw) as workbench:
                    self._workbench = workbench
                    self._events.attach(workbench)
                    tasks.start_soon(self._quit_when_asked, workbench)
                    await self._work(workbench)
            except StockadeError as error:
                self._wire.send({"type": "error", "error": str(error), "exitStatus": error.exit_status})
                raise
            tasks.cancel_scope.cancel()
        return 0

    async def _read(self) -> None:
        async for record in self._wire.records():
            if isinstance(record, ValueError):
                self._respond({"type": "parse"}, error=str(record))
                continue
            try:
                self._take(record)
            except StockadeError as error:
                self._respond(record, error=str(error))
        self._end_input()

    def _take(self, record: Record) -> None:
        if self._asker.take(record):
            return
        if record.get("type") == "abort" and self._workbench and "task" not in record:
            self._workbench.interrupt()
        if self._unanswered >= _MAX_WAITING:
            raise UsageError(f"{_MAX_WAITING} commands are waiting already. Wait for their responses.")
        try:
            self._accept.send_nowait(record)
        except anyio.ClosedResourceError:
            raise StockadeError("An extension has asked the host to shut down.") from None
        self._unanswered += 1

    def _end_input(self) -> None:
        self._asker.close()
        self._accept.close()

    async def _quit_when_asked(self, workbench: Workbench) -> None:
        await workbench.features.lifetime.shutdown_requested.wait()
        await workbench.agent.wait_idle()
        self._end_input()

    async def _work(self, workbench: Workbench) -> None:
        async with anyio.create_task_group() as lengthy:
            with self._waiting:
                async for record in self._waiting:
                    if commands.is_lengthy(record):
                        lengthy.start_soon(self._execute, workbench, record)
                        await anyio.lowlevel.checkpoint()  # so that it has begun before the next
                    else:
                        await self._execute(workbench, record)
            workbench.features.commands.interrupt()
            lengthy.cancel_scope.cancel()

    async def _execute(self, workbench: Workbench, record: Record) -> None:
        _serving.set(record)
        try:
            self._respond(record, data=await commands.execute(workbench, record))
        except StockadeError as error:
            self._respond(record, error=str(error))
        except Exception as error:
            logging.getLogger("stockade").debug("a command failed", exc_info=True)
            self._respond(record, error=f"It failed with {type(error).__name__}, a defect in stockade.")
        except anyio.get_cancelled_exc_class():
            self._respond(record, error="It was stopped, because the host is ending.")
            raise
        finally:
            self._unanswered -= 1
        self._events.report_queue()

    def _respond(self, record: Record, data: commands.Data = None, error: str = "") -> None:
        name = record["type"] if isinstance(record.get("type"), str) else "parse"
        response = {**_id_of(record), "type": "response", "command": name, "success": not error}
        if isinstance(data, str):
            self._wire.write(f'{encoded(response)[:-1]},"data":{data}}}\n')
        else:
            self._wire.send(response | present(error=error, data=data))

    def _draw(self, event: Event, session_id: str) -> None:
        if getattr(event, "tool_name", "") != USER_SHELL or _serving.get({}).get("type") != "bash":
            self._events(event, session_id)
        elif isinstance(event, pb.ToolExecutionUpdateEvent):
            self._wire.send({"type": "bash_execution_update", **_id_of(_serving.get()), "delta": event.text})


def _id_of(record: Record) -> Record:
    return {"id": record["id"]} if is_id(record.get("id")) else {}
