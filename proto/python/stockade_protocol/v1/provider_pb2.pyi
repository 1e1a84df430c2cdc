from stockade_protocol.v1 import content_pb2 as _content_pb2
from stockade_protocol.v1 import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ProviderToolRequest(_message.Message):
    __slots__ = ("name", "input", "id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    input: _content_pb2.Json
    id: str
    def __init__(self, name: _Optional[str] = ..., input: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., id: _Optional[str] = ...) -> None: ...

class ToolDecision(_message.Message):
    __slots__ = ("approved", "reason")
    APPROVED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    approved: bool
    reason: str
    def __init__(self, approved: _Optional[bool] = ..., reason: _Optional[str] = ...) -> None: ...

class ProviderSpec(_message.Message):
    __slots__ = ("name", "models", "authorities")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    AUTHORITIES_FIELD_NUMBER: _ClassVar[int]
    name: str
    models: _containers.RepeatedCompositeFieldContainer[_content_pb2.ModelInfo]
    authorities: _containers.RepeatedCompositeFieldContainer[HostAuthority]
    def __init__(self, name: _Optional[str] = ..., models: _Optional[_Iterable[_Union[_content_pb2.ModelInfo, _Mapping]]] = ..., authorities: _Optional[_Iterable[_Union[HostAuthority, _Mapping]]] = ...) -> None: ...

class HostAuthority(_message.Message):
    __slots__ = ("host", "pem")
    HOST_FIELD_NUMBER: _ClassVar[int]
    PEM_FIELD_NUMBER: _ClassVar[int]
    host: str
    pem: str
    def __init__(self, host: _Optional[str] = ..., pem: _Optional[str] = ...) -> None: ...

class ProviderRequest(_message.Message):
    __slots__ = ("model", "system", "messages", "tools", "tools_callable", "settings", "output_schema", "stream", "options", "cache", "conversation", "state", "seen")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    TOOLS_CALLABLE_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SCHEMA_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    CACHE_FIELD_NUMBER: _ClassVar[int]
    CONVERSATION_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    model: str
    system: str
    messages: _content_pb2.History
    tools: _containers.RepeatedCompositeFieldContainer[_content_pb2.ToolSpec]
    tools_callable: bool
    settings: _content_pb2.ModelCallSettings
    output_schema: _content_pb2.Json
    stream: bool
    options: _content_pb2.Json
    cache: bool
    conversation: str
    state: _content_pb2.Json
    seen: int
    def __init__(self, model: _Optional[str] = ..., system: _Optional[str] = ..., messages: _Optional[_Union[_content_pb2.History, _Mapping]] = ..., tools: _Optional[_Iterable[_Union[_content_pb2.ToolSpec, _Mapping]]] = ..., tools_callable: _Optional[bool] = ..., settings: _Optional[_Union[_content_pb2.ModelCallSettings, _Mapping]] = ..., output_schema: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., stream: _Optional[bool] = ..., options: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., cache: _Optional[bool] = ..., conversation: _Optional[str] = ..., state: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., seen: _Optional[int] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("text", "reasoning", "reasoning_data", "tool_call", "tool_result", "usage", "stop_reason", "metadata", "state")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    REASONING_DATA_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALL_FIELD_NUMBER: _ClassVar[int]
    TOOL_RESULT_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    STOP_REASON_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    text: str
    reasoning: str
    reasoning_data: _content_pb2.Json
    tool_call: _content_pb2.ToolCall
    tool_result: ProviderToolResult
    usage: _content_pb2.Usage
    stop_reason: _content_pb2.StopReason
    metadata: _content_pb2.Json
    state: _content_pb2.Json
    def __init__(self, text: _Optional[str] = ..., reasoning: _Optional[str] = ..., reasoning_data: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., tool_call: _Optional[_Union[_content_pb2.ToolCall, _Mapping]] = ..., tool_result: _Optional[_Union[ProviderToolResult, _Mapping]] = ..., usage: _Optional[_Union[_content_pb2.Usage, _Mapping]] = ..., stop_reason: _Optional[_Union[_content_pb2.StopReason, str]] = ..., metadata: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., state: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...

class ProviderToolResult(_message.Message):
    __slots__ = ("tool_call_id", "content", "details", "is_error")
    TOOL_CALL_ID_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    IS_ERROR_FIELD_NUMBER: _ClassVar[int]
    tool_call_id: str
    content: _containers.RepeatedCompositeFieldContainer[_content_pb2.Content]
    details: _content_pb2.Json
    is_error: bool
    def __init__(self, tool_call_id: _Optional[str] = ..., content: _Optional[_Iterable[_Union[_content_pb2.Content, _Mapping]]] = ..., details: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., is_error: _Optional[bool] = ...) -> None: ...

class ProviderFailure(_message.Message):
    __slots__ = ("message", "retryable", "retry_after_seconds", "context_overflow")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RETRYABLE_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_OVERFLOW_FIELD_NUMBER: _ClassVar[int]
    message: str
    retryable: bool
    retry_after_seconds: float
    context_overflow: bool
    def __init__(self, message: _Optional[str] = ..., retryable: _Optional[bool] = ..., retry_after_seconds: _Optional[float] = ..., context_overflow: _Optional[bool] = ...) -> None: ...
