from stockade_protocol.v1 import content_pb2 as _content_pb2
from stockade_protocol.v1 import options_pb2 as _options_pb2
from stockade_protocol.v1 import session_pb2 as _session_pb2
from stockade_protocol.v1 import values_pb2 as _values_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class LogRequest(_message.Message):
    __slots__ = ("message", "level")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    message: str
    level: _session_pb2.Level
    def __init__(self, message: _Optional[str] = ..., level: _Optional[_Union[_session_pb2.Level, str]] = ...) -> None: ...

class KeysRequest(_message.Message):
    __slots__ = ("prefix",)
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    def __init__(self, prefix: _Optional[str] = ...) -> None: ...

class HostInfo(_message.Message):
    __slots__ = ("version", "workspace", "project_trusted", "capabilities", "runner")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    PROJECT_TRUSTED_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    RUNNER_FIELD_NUMBER: _ClassVar[int]
    version: str
    workspace: str
    project_trusted: bool
    capabilities: _containers.RepeatedScalarFieldContainer[str]
    runner: str
    def __init__(self, version: _Optional[str] = ..., workspace: _Optional[str] = ..., project_trusted: _Optional[bool] = ..., capabilities: _Optional[_Iterable[str]] = ..., runner: _Optional[str] = ...) -> None: ...

class TruncateRequest(_message.Message):
    __slots__ = ("text", "max_lines", "max_kb", "max_tokens", "save", "suffix")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    MAX_LINES_FIELD_NUMBER: _ClassVar[int]
    MAX_KB_FIELD_NUMBER: _ClassVar[int]
    MAX_TOKENS_FIELD_NUMBER: _ClassVar[int]
    SAVE_FIELD_NUMBER: _ClassVar[int]
    SUFFIX_FIELD_NUMBER: _ClassVar[int]
    text: str
    max_lines: int
    max_kb: int
    max_tokens: int
    save: bool
    suffix: str
    def __init__(self, text: _Optional[str] = ..., max_lines: _Optional[int] = ..., max_kb: _Optional[int] = ..., max_tokens: _Optional[int] = ..., save: _Optional[bool] = ..., suffix: _Optional[str] = ...) -> None: ...

class OpenUrlRequest(_message.Message):
    __slots__ = ("url",)
    URL_FIELD_NUMBER: _ClassVar[int]
    url: str
    def __init__(self, url: _Optional[str] = ...) -> None: ...

class EmitRequest(_message.Message):
    __slots__ = ("channel", "data")
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    channel: str
    data: _content_pb2.Json
    def __init__(self, channel: _Optional[str] = ..., data: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...
