from stockade_protocol.v1 import content_pb2 as _content_pb2
from stockade_protocol.v1 import options_pb2 as _options_pb2
from stockade_protocol.v1 import values_pb2 as _values_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class WebComponent(_message.Message):
    __slots__ = ("id", "placement", "jsx", "title", "load_data", "no_data_cache", "message_filter", "libraries")
    class LibrariesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    JSX_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    LOAD_DATA_FIELD_NUMBER: _ClassVar[int]
    NO_DATA_CACHE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FILTER_FIELD_NUMBER: _ClassVar[int]
    LIBRARIES_FIELD_NUMBER: _ClassVar[int]
    id: str
    placement: str
    jsx: str
    title: str
    load_data: bool
    no_data_cache: bool
    message_filter: MessageFilter
    libraries: _containers.ScalarMap[str, str]
    def __init__(self, id: _Optional[str] = ..., placement: _Optional[str] = ..., jsx: _Optional[str] = ..., title: _Optional[str] = ..., load_data: _Optional[bool] = ..., no_data_cache: _Optional[bool] = ..., message_filter: _Optional[_Union[MessageFilter, _Mapping]] = ..., libraries: _Optional[_Mapping[str, str]] = ...) -> None: ...

class MessageFilter(_message.Message):
    __slots__ = ("types", "server_name", "tool_name")
    TYPES_FIELD_NUMBER: _ClassVar[int]
    SERVER_NAME_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAME_FIELD_NUMBER: _ClassVar[int]
    types: _containers.RepeatedScalarFieldContainer[str]
    server_name: str
    tool_name: str
    def __init__(self, types: _Optional[_Iterable[str]] = ..., server_name: _Optional[str] = ..., tool_name: _Optional[str] = ...) -> None: ...

class RefreshDataRequest(_message.Message):
    __slots__ = ("component_id",)
    COMPONENT_ID_FIELD_NUMBER: _ClassVar[int]
    component_id: str
    def __init__(self, component_id: _Optional[str] = ...) -> None: ...

class ComponentAction(_message.Message):
    __slots__ = ("name", "args")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    name: str
    args: _content_pb2.Json
    def __init__(self, name: _Optional[str] = ..., args: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...
