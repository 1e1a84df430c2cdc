"""The harness for test kits in other languages: a JSON object a line, each answered in turn."""

import json
import math
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

import anyio

from stockade.authoring.harness import Harness, HarnessSetup, open_harness
from stockade.authoring.lines import read_lines
from stockade.base.content import parse_json
from stockade.base.errors import StockadeError, UsageError

VERSION = 1


async def serve() -> int:
    """The end of input cancels the request in hand, so that nothing outlives a test that was killed."""
    send, requests = anyio.create_memory_object_stream[str](math.inf)
    working = anyio.CancelScope()

    async def read() -> None:
        with send:
            await read_lines(send.send_nowait)
        working.cancel()

    async with requests, anyio.create_task_group() as tasks:
        tasks.start_soon(read)
        try:
            await _converse(requests, working)
        except StockadeError as error:
            _write({"error": str(error)})
            return error.exit_status
        finally:
            tasks.cancel_scope.cancel()
    return 0


async def _converse(requests: AsyncIterator[str], working: anyio.CancelScope) -> None:
    match _parse(await anext(requests, "null")):
        case {"version": int(version), "start": dict(options)} if version == VERSION:
            setup = HarnessSetup.read(options)
        case _:
            raise UsageError(
                f'The first line must be {{"version": {VERSION}, "start": {{…}}}}. '
                "If a test kit sent it, run `stockade ext sdk` to renew the kit."
            )
    async with open_harness(setup) as harness:
        _write({"result": None, "seen": asdict(await harness.seen())})
        with working:
            async for line in requests:
                try:
                    answer = {"result": await _answer(harness, _parse(line))}
                except StockadeError as error:
                    answer = {"error": str(error)}
                _write({**answer, "seen": asdict(await harness.seen())})


async def _answer(harness: Harness, request: object) -> Any:
    match request:
        case {"call": str(tool), "input": dict(input)}:
            return asdict(await harness.call(tool, input))
        case {"prompt": str(text)}:
            return await harness.prompt(text)
        case {"log": str(until)}:
            return await harness.log(until)
    raise UsageError('A request is {"call": TOOL, "input": {…}}, {"prompt": TEXT} or {"log": TEXT}.')


def _parse(line: str) -> object:
    try:
        return parse_json(line)
    except ValueError as error:
        raise UsageError(f"Each line must be a JSON object: {error}.") from None


def _write(answer: dict[str, Any]) -> None:
    print(json.dumps(answer), flush=True)
