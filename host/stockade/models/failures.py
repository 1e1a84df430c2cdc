"""Turns whatever went wrong in an attempt into one of our errors."""

import json
import re
import ssl

import httpx

from stockade.base.errors import StockadeError
from stockade.base.text import one_line
from stockade.models.interface import ContextOverflow, ModelError
from stockade.models.retry import Transient, retry_after
from stockade.models.transport import Exchange

_OVERFLOW = re.compile(
    r"ContextWindowExceeded|context[ _](length|window|size|limit)|(prompt|input) is too long"
    r"|maximum prompt length|input token count.{0,40}exceeds",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient (balance|credits)", re.IGNORECASE)
_CUT = re.compile(r"before (a finish_reason|any terminal event)")
_LITELLM_WRAPPING = re.compile(
    r"^(litellm\.\w+: |\w+(Error|Exception)(: | - ))+|(Original exception:|Traceback \(most recent).*",
    re.DOTALL,
)


class CutShort(Exception):
    """The stream ended before the provider said why."""


def explain(error: Exception, exchange: Exchange, model: str, variable: str) -> Exception:
    """The error to raise. `variable` is the one that holds the model's key."""
    outcome = exchange.outcome

    def clean(text: str) -> str:
        for secret in exchange.secrets:
            text = text.replace(secret, "[redacted]")
        text = _LITELLM_WRAPPING.sub("", text)
        return one_line(text, 500).rstrip(".") or "no reason given"

    where = f"{model} at {outcome.address}" if outcome.address else model
    if isinstance(outcome.error, httpx.TransportError):
        return _network(outcome.error, clean(_root_cause(outcome.error)), where, exchange)
    if outcome.error or isinstance(error, StockadeError):
        return outcome.error or error  # Ours, or the watcher's.
    if isinstance(error, CutShort) or _CUT.search(str(error)):
        return _cut_short(where)
    if not outcome.responses:
        return ModelError(f"{where} could not be called: {clean(str(error))}.")

    response = outcome.responses[-1]
    # An error in the middle of a stream has the status that litellm reads into it.
    status = response.status_code if response.is_error else getattr(error, "status_code", None) or 500
    detail = clean(_message_in(outcome.error_body) if response.is_error else str(error))
    said = f"{where} answered {status}: {detail}." if response.is_error else f"{where} failed: {detail}."
    evidence = f"{type(error).__name__} {detail} {outcome.error_body[:2000]}"
    if status == 401:
        # Without the provider's words, which may quote part of the key.
        return ModelError(f"{where} did not accept the key (401). Check {variable}.")
    if status == 413 or (status != 429 and _OVERFLOW.search(evidence)):
        return ContextOverflow(f"{said} The conversation is too long: compact it, or start a new session.")
    if status == 402 or _NO_CREDIT.search(evidence):
        return ModelError(f"{said} Add credit to the account, or choose another model with --model.")
    if status in (408, 409, 429) or status >= 500:
        return Transient(said, retry_after(response.headers))
    if status == 403:
        return ModelError(f"{said} Check that {variable} may use this model.")
    if status == 404:
        return ModelError(
            f"{said} Check the model's name, and the provider's API_BASE variable if it is set."
        )
    return ModelError(said)


def _network(error: httpx.TransportError, cause: str, where: str, exchange: Exchange) -> ModelError:
    if isinstance(error, httpx.UnsupportedProtocol):
        return ModelError(
            f"Cannot reach {where}. The provider's API_BASE must start with http:// or https://."
        )
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return ModelError(
            f"The certificate of {where} is not trusted: {cause}. "
            "If your network inspects TLS, name its CA in network.ca_bundle or SSL_CERT_FILE."
        )
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        return Transient(f"Cannot reach {where}: {cause}. Check the address, the network and any proxy.")
    if isinstance(error, httpx.TimeoutException):
        return Transient(
            f"{where} was silent for {exchange.silence:g} s. "
            "For a slow model, raise limits.model_silence_seconds."
        )
    return _cut_short(where)


def _cut_short(where: str) -> ModelError:
    return Transient(f"The reply of {where} was cut short.")


def _root_cause(error: BaseException) -> str:
    """httpx often has no words of its own, while the operating system does."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ConnectionRefusedError):
            return "connection refused"
        if isinstance(cause, ssl.SSLCertVerificationError):
            return str(cause)
        cause = cause.__cause__ or cause.__context__
    return str(error) or type(error).__name__


def _message_in(body: str) -> str:
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return body
    while isinstance(value, dict | list) and value:
        value = value[0] if isinstance(value, list) else value.get("error") or value.get("message")
    return value if isinstance(value, str) else body
