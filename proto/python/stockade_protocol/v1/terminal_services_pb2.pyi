from stockade_protocol.v1 import attach_pb2 as _attach_pb2
from stockade_protocol.v1 import options_pb2 as _options_pb2
from stockade_protocol.v1 import values_pb2 as _values_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Place(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PLACE_UNSPECIFIED: _ClassVar[Place]
    PLACE_PANEL: _ClassVar[Place]
    PLACE_OVERLAY: _ClassVar[Place]
    PLACE_HEADER: _ClassVar[Place]
    PLACE_FOOTER: _ClassVar[Place]
    PLACE_ABOVE: _ClassVar[Place]
    PLACE_BELOW: _ClassVar[Place]
PLACE_UNSPECIFIED: Place
PLACE_PANEL: Place
PLACE_OVERLAY: Place
PLACE_HEADER: Place
PLACE_FOOTER: Place
PLACE_ABOVE: Place
PLACE_BELOW: Place

class WatchRequest(_message.Message):
    __slots__ = ("revision",)
    REVISION_FIELD_NUMBER: _ClassVar[int]
    revision: int
    def __init__(self, revision: _Optional[int] = ...) -> None: ...

class TerminalState(_message.Message):
    __slots__ = ("available", "revision", "width", "height", "theme", "themes", "dark", "colors", "expanded")
    class ColorsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    THEME_FIELD_NUMBER: _ClassVar[int]
    THEMES_FIELD_NUMBER: _ClassVar[int]
    DARK_FIELD_NUMBER: _ClassVar[int]
    COLORS_FIELD_NUMBER: _ClassVar[int]
    EXPANDED_FIELD_NUMBER: _ClassVar[int]
    available: bool
    revision: int
    width: int
    height: int
    theme: str
    themes: _containers.RepeatedScalarFieldContainer[str]
    dark: bool
    colors: _containers.ScalarMap[str, str]
    expanded: bool
    def __init__(self, available: _Optional[bool] = ..., revision: _Optional[int] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., theme: _Optional[str] = ..., themes: _Optional[_Iterable[str]] = ..., dark: _Optional[bool] = ..., colors: _Optional[_Mapping[str, str]] = ..., expanded: _Optional[bool] = ...) -> None: ...

class OpenComponentRequest(_message.Message):
    __slots__ = ("key", "place", "passive", "anchor", "width", "height")
    KEY_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    PASSIVE_FIELD_NUMBER: _ClassVar[int]
    ANCHOR_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    key: str
    place: Place
    passive: bool
    anchor: str
    width: int
    height: int
    def __init__(self, key: _Optional[str] = ..., place: _Optional[_Union[Place, str]] = ..., passive: _Optional[bool] = ..., anchor: _Optional[str] = ..., width: _Optional[int] = ..., height: _Optional[int] = ...) -> None: ...

class DrawRequest(_message.Message):
    __slots__ = ("key", "lines")
    KEY_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    key: str
    lines: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, key: _Optional[str] = ..., lines: _Optional[_Iterable[str]] = ...) -> None: ...

class ComponentEvents(_message.Message):
    __slots__ = ("events",)
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[ComponentEvent]
    def __init__(self, events: _Optional[_Iterable[_Union[ComponentEvent, _Mapping]]] = ...) -> None: ...

class ComponentEvent(_message.Message):
    __slots__ = ("kind", "width", "height", "key", "text", "data")
    KIND_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    kind: str
    width: int
    height: int
    key: str
    text: str
    data: str
    def __init__(self, kind: _Optional[str] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., key: _Optional[str] = ..., text: _Optional[str] = ..., data: _Optional[str] = ...) -> None: ...

class WorkingIndicator(_message.Message):
    __slots__ = ("message", "frames", "interval_ms", "hidden", "reasoning_label")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_MS_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_FIELD_NUMBER: _ClassVar[int]
    REASONING_LABEL_FIELD_NUMBER: _ClassVar[int]
    message: str
    frames: _containers.RepeatedScalarFieldContainer[str]
    interval_ms: int
    hidden: bool
    reasoning_label: str
    def __init__(self, message: _Optional[str] = ..., frames: _Optional[_Iterable[str]] = ..., interval_ms: _Optional[int] = ..., hidden: _Optional[bool] = ..., reasoning_label: _Optional[str] = ...) -> None: ...

class EditorState(_message.Message):
    __slots__ = ("available", "revision", "text", "cursor")
    AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    available: bool
    revision: int
    text: str
    cursor: int
    def __init__(self, available: _Optional[bool] = ..., revision: _Optional[int] = ..., text: _Optional[str] = ..., cursor: _Optional[int] = ...) -> None: ...

class SetEditorTextRequest(_message.Message):
    __slots__ = ("text", "insert")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    INSERT_FIELD_NUMBER: _ClassVar[int]
    text: str
    insert: bool
    def __init__(self, text: _Optional[str] = ..., insert: _Optional[bool] = ...) -> None: ...

class SuggestRequest(_message.Message):
    __slots__ = ("revision", "prefix", "items")
    REVISION_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    revision: int
    prefix: str
    items: _containers.RepeatedCompositeFieldContainer[_attach_pb2.Completion]
    def __init__(self, revision: _Optional[int] = ..., prefix: _Optional[str] = ..., items: _Optional[_Iterable[_Union[_attach_pb2.Completion, _Mapping]]] = ...) -> None: ...
