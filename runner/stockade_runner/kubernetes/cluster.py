"""Talks to the API server through the official client, and translates its errors into the runner's.

Objects are plain dictionaries, as in a manifest. The client's typed classes would add a second to each start.
"""

import codecs
import json
import logging
import os
import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from logging.handlers import BufferingHandler
from typing import Any, TypeVar
from urllib.parse import urlencode

import anyio.to_thread

from stockade_runner.interface import RunnerError

T = TypeVar("T")
Object = dict[str, Any]

_TIMEOUT_SECONDS = 30
_PATCH = "application/merge-patch+json"


class ClusterError(RunnerError):
    """The cluster could not be reached, or refused a request."""

    def __init__(self, reason: str, fix: str, status: int = 0) -> None:
        super().__init__(f"{reason}. {fix}".strip())
        self.reason, self.fix, self.status = reason, fix, status


class Cluster:
    """One namespace of a cluster. The connection is opened on first use.

    A `patient` one repeats a request for about five minutes while the API server is down or overloaded. The
    server may already have carried out a request that is repeated, so the caller must allow for that.
    """

    def __init__(self, namespace: str, context: str | None = None, *, patient: bool = False) -> None:
        self.namespace, self._context, self._patient = namespace, context, patient
        self._client: Any = None
        self._connecting = threading.Lock()

    async def version(self) -> str:
        return str((await self._json("GET", "/version"))["gitVersion"])

    async def create(self, kind: str, body: Object) -> Object:
        return await self._json("POST", self._path(kind), body)

    async def get(self, kind: str, name: str) -> Object | None:
        with tolerating(404):
            return await self._json("GET", self._path(kind, name))
        return None

    async def find(self, kind: str, *, labels: str = "", fields: str = "") -> list[Object]:
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        return list((await self._json("GET", f"{self._path(kind)}?{query}"))["items"])

    async def patch(self, kind: str, name: str, changes: Object) -> None:
        await self._json("PATCH", self._path(kind, name), changes)

    async def delete(self, kind: str, name: str) -> None:
        """Deletes the object, if it exists, and all that it owns."""
        with tolerating(404):
            await self._json("DELETE", self._path(kind, name), {"propagationPolicy": "Background"})

    async def log(self, pod: str, *, follow: bool) -> AsyncIterator[str]:
        path = f"{self._path('pods', pod)}/log?follow={str(follow).lower()}"
        response = await self._call(lambda: self._request("GET", path, wait=follow))
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        try:
            chunks = response.stream()
            while data := await self._call(lambda: next(chunks, b"")):
                yield decoder.decode(data)
        finally:
            # This wakes a thread that still waits for more, which would keep the process from ending.
            with suppress(OSError, ValueError, RuntimeError):
                response.shutdown()

    async def execute(self, pod: str, container: str, command: Sequence[str]) -> socket.socket:
        """Runs a command in a container, and returns the WebSocket connection that carries its streams."""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), "true")
        query = urlencode({"container": container, "command": command, **streams}, doseq=True)

        def connect() -> socket.socket:
            from kubernetes.stream import ws_client

            # The API server passes version 4 on to the node as it is, but translates version 5.
            protocol = {"sec-websocket-protocol": "v4.channel.k8s.io"}
            url, headers = self._authorised(f"{self._path('pods', pod)}/exec?{query}", protocol)
            opened = ws_client.create_websocket(self._client.configuration, f"ws{url[4:]}", headers)
            connection: socket.socket = opened.sock
            return connection

        return await self._call(connect)

    def _path(self, kind: str, name: str = "") -> str:
        group = "apis/batch/v1" if kind == "jobs" else "api/v1"
        return f"/{group}/namespaces/{self.namespace}/{kind}/{name}".rstrip("/")

    async def _json(self, method: str, path: str, body: Object | None = None) -> Object:
        return dict(await self._call(lambda: json.loads(self._request(method, path, body).data)))

    async def _call(self, work: Callable[[], T]) -> T:
        def run() -> T:
            with self._connecting, _failed_login():
                self._client = self._client or _connect(self._context, self._patient)
            with _translated(self._client.configuration.host):
                return work()

        return await anyio.to_thread.run_sync(run, abandon_on_cancel=True)

    def _request(self, method: str, path: str, body: Object | None = None, *, wait: bool = False) -> Any:
        kind = {"Content-Type": _PATCH if method == "PATCH" else "application/json"}
        url, headers = self._authorised(path, kind)
        timeout = (_TIMEOUT_SECONDS, None if wait else _TIMEOUT_SECONDS)
        response = self._client.call_api(method, url, headers, body, None, timeout).response
        if response.status >= 300:
            raise _refusal(response.status, response.data)
        return response

    def _authorised(self, path: str, headers: dict[str, str]) -> tuple[str, dict[str, str]]:
        """Returns the URL, and the headers with a token that the client has renewed if it had expired."""
        with _failed_login():
            _, url, headers, _, _ = self._client.param_serialize(
                "GET", path, header_params=headers, auth_settings=["BearerToken"]
            )
        return url, headers


@contextmanager
def tolerating(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ClusterError as error:
        if error.status not in statuses:
            raise


def _connect(context: str | None, patient: bool) -> Any:
    """Returns a client for the cluster that kubectl would use."""
    if not find_spec("kubernetes"):
        raise ClusterError(
            "the Kubernetes client is not installed", "Install the extra stockade[kubernetes]."
        )
    import yaml
    from kubernetes import client, config
    from urllib3 import Retry

    files = os.environ.get("KUBECONFIG") or "~/.kube/config"
    through_outage = Retry(
        total=15,
        allowed_methods=None,
        status_forcelist=(429, 500, 502, 503, 504),
        backoff_factor=0.5,
        backoff_max=30,
        raise_on_status=False,
    )
    settings = client.Configuration(retries=through_outage if patient else 1)
    try:
        has_file = any(os.path.exists(os.path.expanduser(file)) for file in files.split(os.pathsep))
        if has_file or "KUBERNETES_SERVICE_HOST" not in os.environ:
            # The client writes a key that is in the file to a temporary one. No sandbox sees ~/.kube.
            keys = os.path.expanduser("~/.kube/cache/stockade")
            config.load_kube_config(files, context, settings, persist_config=False, temp_file_path=keys)
        else:
            config.load_incluster_config(settings)
    except (config.ConfigException, yaml.YAMLError, OSError, ValueError, TypeError, AttributeError) as error:
        # A syntax error quotes its line, which may hold a token.
        why = "it is not valid YAML" if isinstance(error, yaml.YAMLError) else str(error).rstrip(".")
        fix = "Set KUBECONFIG, or the setting kubernetes.context, to one that works with kubectl."
        raise ClusterError(f"{files} names no cluster to use ({why})", fix) from None
    return client.ApiClient(settings)


@contextmanager
def _failed_login() -> Iterator[None]:
    """Raises if a kubeconfig's login program fails. The client only logs that, and goes on with no token."""
    handler, thread, root = BufferingHandler(100), threading.get_ident(), logging.getLogger()
    handler.addFilter(lambda record: record.thread == thread and record.levelno >= logging.ERROR)
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)
    for record in handler.buffer:
        said = record.getMessage().strip()[-300:]
        raise ClusterError(f"the kubeconfig's login failed ({said})", "Log in so that kubectl works.")


@contextmanager
def _translated(address: str) -> Iterator[None]:
    from kubernetes.client.exceptions import ApiException
    from urllib3.exceptions import HTTPError
    from websocket import WebSocketBadStatusException, WebSocketException

    try:
        yield
    except WebSocketBadStatusException as error:
        raise _refusal(error.status_code, error.resp_body or b"") from None
    except (ApiException, HTTPError, WebSocketException, OSError, json.JSONDecodeError) as error:
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        fix = "Check that kubectl reaches it, or set kubernetes.context."
        raise ClusterError(f"no Kubernetes cluster answers at {address} ({cause})", fix) from None


def _refusal(status: int, body: bytes) -> ClusterError:
    try:
        said = str(json.loads(body)["message"])
    except (ValueError, LookupError, TypeError):
        said = body[:300].decode(errors="replace").strip() or f"status {status}"
    fix = ""
    if status == 401:
        fix = "Log in to the cluster again."
    elif status in (403, 404):
        fix = "Ask the cluster's administrator to apply stockade's manifests, and to bind you to their roles."
    return ClusterError(f"the cluster refused a request ({said})", fix, status)
