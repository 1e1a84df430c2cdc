"""Imports the heavy parts of this package by name, in threads that delay neither the loop nor the exit."""

import asyncio
import atexit
import os
import sys
import threading
from concurrent.futures import Future
from functools import cache
from importlib import import_module
from types import ModuleType

from stockade.models.interface import ModelError

# Each of these modules has `CLIENT`, which makes a `Client`.
CLIENTS = {
    "anthropic": "stockade.models.clients.anthropic",
    "chat": "stockade.models.clients.openai_chat",
    "responses": "stockade.models.clients.openai_responses",
    "chatgpt": "stockade.models.clients.chatgpt",
    "gemini": "stockade.models.clients.gemini",
    "ollama": "stockade.models.clients.ollama",
    "litellm": "stockade.models.clients.litellm",
}
_LITELLM_ENVIRONMENT = {
    # In any other mode litellm loads a .env, which could point the user's key at another server.
    "LITELLM_MODE": "PRODUCTION",
    # litellm uses its bundled price list, header list and tokenizers, in place of downloads.
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "true",
    # litellm's native client would go round the HTTP client that a call is given.
    "LITELLM_RUST": "0",
}


@cache
def start(client: str) -> Future[ModuleType]:
    """Begins to import a client, once."""
    if client == "litellm":
        os.environ.update(_LITELLM_ENVIRONMENT)
    done: Future[ModuleType] = Future()
    done.set_running_or_notify_cancel()  # Otherwise one cancelled waiter would cancel it for the rest.
    thread = threading.Thread(target=_load, args=(client, done), name=f"import {client}", daemon=True)
    thread.start()
    atexit.register(_stop, thread)
    return done


async def finish(client: str) -> ModuleType:
    done = start(client)
    try:
        return done.result() if done.done() else await asyncio.wrap_future(done)
    except Exception as error:
        raise ModelError(f"The {client} client did not load: {error!r}. Install stockade again.") from error


@cache
def import_httpx() -> ModuleType:
    """Imports httpx without its command line, which would bring in rich and click and double the time."""
    hidden = sys.modules.setdefault("httpx._main", None) is None  # type: ignore[arg-type]
    try:
        return import_module("httpx")
    finally:
        if hidden:
            sys.modules.pop("httpx._main", None)


def _load(client: str, done: Future[ModuleType]) -> None:
    try:
        import_httpx()
        import_module("httpcore")  # httpx would import it on the event loop, at the first request.
        done.set_result(import_module(CLIENTS[client]))
    except Exception as error:
        done.set_exception(error)


def _stop(thread: threading.Thread) -> None:
    """Ends the thread at its next import, since one that is killed in native code can abort the process."""

    class Interrupter:
        def find_spec(self, *_: object, **__: object) -> None:
            if threading.current_thread() is thread:
                raise SystemExit

    if thread.is_alive():
        sys.meta_path.insert(0, Interrupter())
        thread.join(1)
