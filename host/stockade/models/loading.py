"""Imports litellm, which takes seconds, in a thread that never delays the loop or the exit."""

import asyncio
import atexit
import gc
import os
import sys
import threading
from concurrent.futures import Future
from functools import cache
from importlib import import_module

from stockade.models.interface import ModelError

_ENVIRONMENT = {
    # In any other mode litellm loads a .env, which could point the user's key at another server.
    "LITELLM_MODE": "PRODUCTION",
    # Bundled price list, header list and tokenizers, in place of downloads.
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "true",
    # Its native client would go round our transport.
    "LITELLM_RUST": "0",
}


@cache
def start() -> Future[None]:
    os.environ.update(_ENVIRONMENT)
    done: Future[None] = Future()
    done.set_running_or_notify_cancel()  # So that one cancelled waiter cannot cancel it for the rest.
    thread = threading.Thread(target=_load, args=(done,), name="import litellm", daemon=True)
    thread.start()
    atexit.register(_stop, thread)
    return done


async def finish() -> None:
    """After this, importing `stockade.models.backend` costs nothing."""
    done = start()
    try:
        if not done.done():
            await asyncio.wrap_future(done)
        done.result()
    except Exception as error:
        raise ModelError(f"litellm did not load: {error!r}. Install stockade again.") from error


def _load(done: Future[None]) -> None:
    # The import makes a great many lasting objects, which the collector would walk again and again.
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000, *thresholds[1:])
    try:
        import_module("stockade.models.backend")
        gc.freeze()
        done.set_result(None)
    except Exception as error:
        done.set_exception(error)
    finally:
        gc.set_threshold(*thresholds)


def _stop(thread: threading.Thread) -> None:
    """Ends the thread at its next import: one that is killed inside native code can abort the process."""

    class Interrupter:
        def find_spec(self, *_: object, **__: object) -> None:
            if threading.current_thread() is thread:
                raise SystemExit

    if thread.is_alive():
        sys.meta_path.insert(0, Interrupter())
        thread.join(1)
