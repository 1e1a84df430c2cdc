"""Turns whatever went wrong in an attempt into one of our errors."""

import json
import re
import ssl

import httpx

from stockade.base.errors import StockadeError
from stockade.base.text import one_line
from stockade.models.history import Withheld
from stockade.models.interface import ContextOverflow, ModelError
from stockade.models.retry import Transient, retry_after
from stockade.models.transport import Exchange

_OVERFLOW = re.compile(
    r"ContextWindowExceeded|context[ _](length|window|size|limit)|(prompt|input) (is )?too long"
    r"|(maximum|max)( allowed)? (prompt |input )length|prompt exceeds max length|request_too_large"
    r"|input token count.{0,40}exceeds|token count of \d+ exceeds|too many (input )?tokens"
    r"|reduce the length of the messages|exceeded model token limit|token limit exceeded"
    r"|range of input length",
    re.IGNORECASE,
)
# Bedrock says "too many tokens" when it means too many in a minute.
_THROTTLED = re.compile(r"rate.?limit|throttl|too many requests", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient (balance|credits)", re.IGNORECASE)
_REFUSED: dict[Withheld, re.Pattern[str]] = {
    "thinking": re.compile(
        r"invalid.{0,5}signature.{0,10}thinking|thinking.{0,80}cannot be modified|invalid_encrypted_content"
        r"|(corrupted|invalid) thought.signature|thought.signature is not valid",
        re.IGNORECASE,
    ),
    "images": re.compile(
        r"image(s| inputs?|_url)? (is|are) (not|only) supported|(not support|that support) (image|vision)"
        r"|could not process image|(invalid|unsupported) image|not a multimodal model|variant .image_url"
        r"|too many images|too much media|image count",
        re.IGNORECASE,
    ),
}
# The statuses that errors in the middle of a stream would have had, by the names that providers give them.
_STATUSES = {"invalid_request_error": 400, "invalid_prompt": 400, "rate_limit_error": 429}
_GEMINI_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
_CUT = re.compile(r"before (a finish_reason|any terminal event)")
_LITELLM_WRAPPING = re.compile(
    r"^(litellm\.\w+: |\w+(Error|Exception)(: | - ))+|(Original exception:|Traceback \(most recent).*",
    re.DOTALL,
)


class CutShort(Exception):
    """The stream ended before the provider said why."""


class Reported(Exception):
    """The provider sent an error in place of a reply, or in the middle of one."""

    def __init__(self, error: object) -> None:
        super().__init__(json.dumps(error))
        fields = error if isinstance(error, dict) else {}
        code = fields.get("code")
        named = _STATUSES.get(str(code)) or _STATUSES.get(str(fields.get("type")), 500)
        self.status_code = code if isinstance(code, int) and 400 <= code < 600 else named


class PartRefused(ModelError):
    """The provider refused the thinking or the images in the history, and may take the request without."""

    def __init__(self, message: str, part: Withheld) -> None:
        super().__init__(message)
        self.part = part


def explain(error: Exception, exchange: Exchange, model: str, variable: str) -> Exception:
    """The error to raise. `variable` is the one that holds the model's key."""
    traffic = exchange.traffic

    def clean(text: str) -> str:
        for secret in exchange.secrets:
            text = text.replace(secret, "[redacted]")
        text = _LITELLM_WRAPPING.sub("", text)
        return one_line(text, 500).rstrip(".") or "no reason given"

    where = f"{model} at {traffic.address}" if traffic.address else model
    if isinstance(traffic.error, httpx.TransportError):
        return _network(traffic.error, clean(_root_cause(traffic.error)), where, exchange)
    if traffic.error or isinstance(error, StockadeError):
        return traffic.error or error  # The error is ours, or the watcher's.
    if isinstance(error, CutShort) or _CUT.search(str(error)):
        return _cut_short(where)
    response = traffic.responses[-1] if traffic.responses else None
    if response is None:
        return ModelError(f"{where} could not be called: {clean(str(error))}.")
    if response.is_error:
        status, body = response.status_code, traffic.error_body
        said = f"{where} answered {status}: {clean(_message_in(body))}."
    elif status := getattr(error, "status_code", 0):
        body = str(error)
        said = f"{where} failed: {clean(_message_in(body))}."
    else:
        return ModelError(
            f"{where} sent an answer that is not in the provider's format: {clean(str(error))}. "
            "Check the provider's API_BASE variable."
        )

    evidence = f"{type(error).__name__} {body[:4000]}"
    if status == 401 or "API_KEY_INVALID" in evidence:
        # The provider's words are left out, since they may quote part of the key.
        return ModelError(f"{where} did not accept the key ({status}). Check {variable}.")
    if status == 413 or (status != 429 and _OVERFLOW.search(evidence) and not _THROTTLED.search(evidence)):
        return ContextOverflow(f"{said} The conversation is too long: compact it, or start a new session.")
    if status == 402 or _NO_CREDIT.search(evidence):
        return ModelError(f"{said} Add credit to the account, or choose another model with --model.")
    for part, wording in _REFUSED.items():
        if wording.search(evidence):
            return PartRefused(said, part)
    if status in (408, 409, 429) or status >= 500:
        delay = _GEMINI_DELAY.search(body)
        return Transient(said, float(delay[1]) if delay else retry_after(response.headers))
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
    """The sentence in an error's JSON. OpenRouter's says little, so the upstream provider's is added."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return body
    upstream = None
    while isinstance(value, dict | list) and value:
        if isinstance(value, list):
            value = value[0]
            continue
        if isinstance(metadata := value.get("metadata"), dict):
            upstream = metadata.get("raw")
        inner = value.get("error")
        value = inner if isinstance(inner, dict) else value.get("message") or inner or value.get("detail")
    if not isinstance(value, str):
        return body
    if upstream:
        return f"{value}: {_message_in(upstream if isinstance(upstream, str) else json.dumps(upstream))}"
    return value
