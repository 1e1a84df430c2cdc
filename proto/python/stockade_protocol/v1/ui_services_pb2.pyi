from stockade_protocol.v1 import content_pb2 as _content_pb2
from stockade_protocol.v1 import options_pb2 as _options_pb2
from stockade_protocol.v1 import session_pb2 as _session_pb2
from stockade_protocol.v1 import values_pb2 as _values_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SelectRequest(_message.Message):
    __slots__ = ("title", "options")
    TITLE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    title: str
    options: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, title: _Optional[str] = ..., options: _Optional[_Iterable[str]] = ...) -> None: ...

class ConfirmRequest(_message.Message):
    __slots__ = ("title", "message")
    TITLE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    title: str
    message: str
    def __init__(self, title: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class InputRequest(_message.Message):
    __slots__ = ("title", "text")
    TITLE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    title: str
    text: str
    def __init__(self, title: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class AskRequest(_message.Message):
    __slots__ = ("text", "options")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    text: str
    options: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, text: _Optional[str] = ..., options: _Optional[_Iterable[str]] = ...) -> None: ...

class NotifyRequest(_message.Message):
    __slots__ = ("message", "level")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    message: str
    level: _session_pb2.Level
    def __init__(self, message: _Optional[str] = ..., level: _Optional[_Union[_session_pb2.Level, str]] = ...) -> None: ...

class SetStatusRequest(_message.Message):
    __slots__ = ("key", "text")
    KEY_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    key: str
    text: str
    def __init__(self, key: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class SetWidgetRequest(_message.Message):
    __slots__ = ("key", "lines", "below")
    KEY_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    BELOW_FIELD_NUMBER: _ClassVar[int]
    key: str
    lines: _containers.RepeatedScalarFieldContainer[str]
    below: bool
    def __init__(self, key: _Optional[str] = ..., lines: _Optional[_Iterable[str]] = ..., below: _Optional[bool] = ...) -> None: ...
