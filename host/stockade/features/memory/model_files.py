"""Finds the embedding model: in the user's folder, in the cache, or on Hugging Face."""

import hashlib
import os
import re
import secrets
from collections.abc import Callable
from pathlib import Path

import anyio
import httpx

from stockade.base.errors import StockadeError, UsageError
from stockade.base.settings import NetworkSettings
from stockade.config.paths import private_folder
from stockade.models.connections import Connections

_TOKENIZER = "tokenizer.json"
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_MAX_BYTES = 2 << 30
# The default model runs in the host, so it is held to a revision and to the SHA-256 of each file.
_PINNED = {
    "Xenova/all-MiniLM-L6-v2": (
        "751bff37182d3f1213fa05d7196b954e230abad9",
        {
            _TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
            _WEIGHTS[0]: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
        },
    )
}


class _Routed(httpx.AsyncBaseTransport):
    """A download is redirected to another host, which may need another proxy."""

    def __init__(self, settings: NetworkSettings) -> None:
        self._connections = Connections(settings)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        return await self._connections.to(request.url).handle_async_request(request)

    async def aclose(self) -> None:
        await self._connections.aclose()


async def model_files(
    model: str, cache: Path, network: NetworkSettings, progress: Callable[[str], None]
) -> tuple[Path, Path]:
    """The weights and the tokenizer. A folder is an absolute path, so that the workspace cannot supply it."""
    folder = Path(os.path.expanduser(model))
    if not folder.is_absolute():
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model):
            raise UsageError(f"memory.model is {model}. Give OWNER/NAME, or a folder's absolute path.")
        folder = cache / "models" / "v1" / model
        if not _found(folder):
            await _download(model, folder, network, progress)
    if not (found := _found(folder)):
        raise UsageError(f"memory.model is {model}, which lacks {_TOKENIZER} or {_WEIGHTS[1]}.")
    return found


def _found(folder: Path) -> tuple[Path, Path] | None:
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    return (weights, folder / _TOKENIZER) if weights and (folder / _TOKENIZER).is_file() else None


async def _download(
    model: str, folder: Path, network: NetworkSettings, progress: Callable[[str], None]
) -> None:
    revision, digests = _PINNED.get(model, ("main", {}))
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")

    async def fetch(name: str) -> bool:
        partial = private_folder((folder / name).parent) / f".{secrets.token_hex(8)}.part"
        try:
            async with client.stream("GET", f"{hub}/{model}/resolve/{revision}/{name}") as response:
                if response.status_code == 404 and not digests:
                    return False
                response.raise_for_status()
                digest = await _save(response, partial, lambda done: progress(f"Downloading {model}: {done}"))
            if digests.get(name, digest) != digest:
                raise StockadeError(f"The download of {model}/{name} does not have the expected SHA-256.")
            partial.replace(folder / name)
        finally:
            partial.unlink(missing_ok=True)
        return True

    progress(f"Memory needs the embedding model {model}. It is downloaded once, into {folder}.")
    try:
        async with httpx.AsyncClient(
            transport=_Routed(network), follow_redirects=True, timeout=120
        ) as client:
            if await fetch(_TOKENIZER):
                for name in _WEIGHTS:
                    if await fetch(name):
                        break
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        status = isinstance(error, httpx.HTTPStatusError) and f"HTTP {error.response.status_code}"
        raise StockadeError(
            f"Cannot download {model} ({status or type(error).__name__}). "
            "Check the network settings, or set memory.model to a folder that holds it."
        ) from None


async def _save(response: httpx.Response, file: Path, progress: Callable[[str], None]) -> str:
    total = int(response.headers.get("content-length", 0))
    digest, size, told = hashlib.sha256(), 0, 0
    async with await anyio.open_file(file, "wb") as opened:
        async for chunk in response.aiter_bytes(1 << 20):
            if (size := size + len(chunk)) > _MAX_BYTES:
                raise StockadeError(
                    f"The embedding model is over {_MAX_BYTES >> 30} GB. Choose a smaller one."
                )
            digest.update(chunk)
            await opened.write(chunk)
            if size - told >= max(total // 5, 4 << 20):
                told = size
                progress(f"{size >> 20}{f' of {total >> 20}' if total else ''} MB")
    return digest.hexdigest()
