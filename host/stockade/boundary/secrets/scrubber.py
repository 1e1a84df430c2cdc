"""Replaces secrets, in the spellings that programs commonly give them, in text, bytes and streams."""

import base64
import hashlib
import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, AnyStr, Generic
from urllib.parse import quote, quote_plus

from google.protobuf.message import Message

REDACTED = "[redacted]"

_TOKEN = r"[A-Za-z0-9+/=_.~%\\\x00-]*"
_LINE = r"[^\r\n]*"
_SHORTEST_ENCODING = 8
# The closing quote is optional so that an unterminated string is not scanned again from each quote in it.
# An atomic group would take memory for each escape. No round of this repeat can fail half way, so the defect
# that possessive repeats have before Python 3.11.5 does not touch it.
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)
_ESCAPED_ASCII = re.compile(rb"\\u00[2-7]")
_JSON_FIELDS = {"stockade.v1.Json.text", "stockade.v1.ToolCall.arguments"}


class Scrubber:
    """Replaces known secrets in text, bytes and messages.

    Only a whole secret matches. If a part did, an extension could find a secret by trying one part after
    another.
    """

    def __init__(self, replacements: Mapping[str, str]) -> None:
        """Takes each secret and what stands in for it."""
        self._text = {form: new for secret, new in replacements.items() for form in _spellings(secret)}
        self._bytes = {_encode(form): _encode(new) for form, new in self._text.items()}
        # The size is rounded up, so that the amount held back does not give away a secret's length.
        self._window = -(-max(map(len, self._bytes), default=0) // 256) * 256
        self._word = _TOKEN if all(re.fullmatch(_TOKEN, form) for form in self._text) else _LINE
        self._shortest = min(map(len, self._text), default=0)

    def text(self, text: str) -> str:
        if not self._text or len(text) < self._shortest:
            return text
        return _replace(text, _matches(text, self._text))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each piece that `text` would replace."""
        return [(start, end) for start, end, _ in _matches(text, self._text)]

    def data(self, data: bytes) -> bytes:
        return _replace(data, _matches(data, self._bytes))

    def cut(self, data: bytes) -> tuple[bytes, list[tuple[int, str]]]:
        """The data without its secrets, and the offset and hash of each, from which `mend` restores it."""
        found = _matches(data, self._bytes)
        gaps = [(start, hashlib.sha256(data[start:end]).hexdigest()) for start, end, _ in found]
        return _replace(data, ((start, end, b"") for start, end, _ in found)), gaps

    def mend(self, data: bytes, gaps: Iterable[tuple[int, str]]) -> bytes | None:
        """Undoes `cut`. Gives None if one of the secrets is no longer known."""
        mended = bytearray(data)
        for start, digest in gaps:
            forms = (form for form in self._bytes if hashlib.sha256(form).hexdigest() == digest)
            if (secret := next(forms, None)) is None:
                return None
            mended[start:start] = secret
        return bytes(mended)

    def json(self, text: str) -> str:
        """Scrubs JSON text, however its strings are escaped, and keeps it valid."""
        text = _JSON_STRING.sub(self._json_string, text)
        scrubbed = self.text(text)
        # What is left lay outside any one string, where a replacement would break the syntax.
        return text if scrubbed == text else json.dumps(scrubbed)

    def message(self, message: Message) -> None:
        """Scrubs every field, in place."""
        if not self._text or not self._suspect(message.SerializePartialToString()):
            return
        message.DiscardUnknownFields()
        for field, value in message.ListFields():
            is_json = field.full_name in _JSON_FIELDS
            if field.message_type and field.message_type.GetOptions().map_entry:
                self._map(value)
            elif isinstance(value, Message):
                self.message(value)
            elif isinstance(value, str | bytes):
                setattr(message, field.name, self.json(str(value)) if is_json else self._scalar(value))
            elif field.message_type:
                for item in value:
                    self.message(item)
            elif field.type in (field.TYPE_STRING, field.TYPE_BYTES):
                value[:] = [self._scalar(item) for item in value]

    def text_stream(self) -> "ScrubStream[str]":
        return ScrubStream(self._text, self._window, re.compile(self._word))

    def byte_stream(self) -> "ScrubStream[bytes]":
        return ScrubStream(self._bytes, self._window, re.compile(self._word.encode()))

    def _suspect(self, data: bytes) -> bool:
        return any(form in data for form in self._bytes) or bool(_ESCAPED_ASCII.search(data))

    def _scalar(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        return self.data(value) if isinstance(value, bytes) else value

    def _map(self, entries: Any) -> None:
        for key in list(entries):
            value, new_key = entries[key], self._scalar(key)
            if isinstance(value, Message):
                self.message(value)
                if new_key != key:
                    entries[new_key].CopyFrom(value)
            else:
                entries[new_key] = self._scalar(value)
            if new_key != key:
                del entries[key]

    def _json_string(self, found: re.Match[str]) -> str:
        literal = found[0]
        if len(literal) < self._shortest:
            return literal
        try:
            value = json.loads(literal)
        except ValueError:
            return self.text(literal)
        scrubbed = self.text(value)
        return literal if scrubbed == value else json.dumps(scrubbed)


class ScrubStream(Generic[AnyStr]):
    """Scrubs a stream whose chunks may split a secret.

    It holds back the unfinished word at the end of a chunk, whatever that word is. Holding back only
    what looks like the start of a secret would let a reader guess one, a character at a time.
    """

    def __init__(self, forms: Mapping[AnyStr, AnyStr], window: int, word: re.Pattern[AnyStr]) -> None:
        self._forms: Mapping[AnyStr, AnyStr] = forms
        self._window = window
        self._word: re.Pattern[AnyStr] = word
        self._held: AnyStr = word.pattern[:0]

    def feed(self, chunk: AnyStr) -> AnyStr:
        """Returns what is now safe to pass on."""
        if not self._forms:
            return chunk
        data = self._held + chunk
        unfinished = self._word.match(data[: -self._window - 1 : -1])
        cut = len(data) - (unfinished.end() if unfinished else 0)
        matches = _matches(data, self._forms)
        while matches and matches[-1][1] > cut:
            cut = min(cut, matches.pop()[0])
        self._held = data[cut:]
        return _replace(data[:cut], matches)

    def flush(self) -> AnyStr:
        """Returns the rest, at the end of the stream."""
        rest, self._held = self._held, self._held[:0]
        return _replace(rest, _matches(rest, self._forms))


def _matches(data: AnyStr, forms: Mapping[AnyStr, AnyStr]) -> list[tuple[int, int, AnyStr]]:
    """Gives the start, end and replacement of each match, in order. Overlapping matches are merged."""
    found = []
    for form in forms:
        if form in data:
            start = 0
            while (start := data.find(form, start)) >= 0:
                found.append((start, start + len(form), forms[form]))
                start += len(form)
    merged: list[tuple[int, int, AnyStr]] = []
    for start, end, new in sorted(found):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
        else:
            merged.append((start, end, new))
    return merged


def _replace(data: AnyStr, matches: Iterable[tuple[int, int, AnyStr]]) -> AnyStr:
    parts: list[AnyStr] = []
    done = 0
    for start, end, new in matches:
        parts += (data[done:start], new)
        done = end
    parts.append(data[done:])
    return data[:0].join(parts)


def _spellings(secret: str) -> set[str]:
    """Gives the forms to look for. None holds a line break, so a stream can always pass on whole lines."""
    lines = re.split("[\r\n]+", secret)
    if len(lines) > 1:
        # Each line counts as a secret, except short ones and PEM's header lines, which other text shares.
        lines = [line.strip() for line in lines if len(line.strip()) >= 8 and not line.startswith("-----")]
    encoded = {form for form in _encodings(secret) if len(form) >= _SHORTEST_ENCODING}
    return {form for form in encoded.union(lines) if form and "\n" not in form and "\r" not in form}


def _encodings(secret: str) -> Iterator[str]:
    raw = _encode(secret)
    for ascii_only in (True, False):
        escaped = json.dumps(secret, ensure_ascii=ascii_only)[1:-1]
        for form in (escaped, escaped.replace("/", "\\/")):
            yield form
            yield json.dumps(form, ensure_ascii=False)[1:-1]  # JSON inside a JSON string
    for form in (quote(raw, safe=""), quote(raw), quote_plus(raw)):
        yield form
        yield re.sub("%..", lambda found: found[0].lower(), form)
    yield html.escape(secret)
    yield "\0".join(secret)  # UTF-16, in either byte order
    yield raw.hex()
    yield raw.hex().upper()
    for offset in range(3):
        # Inside longer base64, the characters at each end also depend on the neighbouring bytes.
        digits = base64.b64encode(bytes(offset) + raw).decode()
        form = digits[-(-offset * 4 // 3) : (offset + len(raw)) * 4 // 3]
        yield form
        yield form.replace("+", "-").replace("/", "_")


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
