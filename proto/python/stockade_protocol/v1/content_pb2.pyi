from stockade_protocol.v1 import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Role(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ROLE_UNSPECIFIED: _ClassVar[Role]
    ROLE_USER: _ClassVar[Role]
    ROLE_ASSISTANT: _ClassVar[Role]
    ROLE_TOOL: _ClassVar[Role]

class StopReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STOP_REASON_UNSPECIFIED: _ClassVar[StopReason]
    STOP_REASON_STOP: _ClassVar[StopReason]
    STOP_REASON_TOOL_USE: _ClassVar[StopReason]
    STOP_REASON_LENGTH: _ClassVar[StopReason]
    STOP_REASON_ERROR: _ClassVar[StopReason]
    STOP_REASON_ABORTED: _ClassVar[StopReason]

class Exposure(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EXPOSURE_UNSPECIFIED: _ClassVar[Exposure]
    EXPOSURE_MODEL_ONLY: _ClassVar[Exposure]
    EXPOSURE_CODEMODE: _ClassVar[Exposure]
    EXPOSURE_DEFERRED: _ClassVar[Exposure]
    EXPOSURE_HIDDEN: _ClassVar[Exposure]
ROLE_UNSPECIFIED: Role
ROLE_USER: Role
ROLE_ASSISTANT: Role
ROLE_TOOL: Role
STOP_REASON_UNSPECIFIED: StopReason
STOP_REASON_STOP: StopReason
STOP_REASON_TOOL_USE: StopReason
STOP_REASON_LENGTH: StopReason
STOP_REASON_ERROR: StopReason
STOP_REASON_ABORTED: StopReason
EXPOSURE_UNSPECIFIED: Exposure
EXPOSURE_MODEL_ONLY: Exposure
EXPOSURE_CODEMODE: Exposure
EXPOSURE_DEFERRED: Exposure
EXPOSURE_HIDDEN: Exposure

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Json(_message.Message):
    __slots__ = ("text",)
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...

class Image(_message.Message):
    __slots__ = ("mime_type", "data")
    MIME_TYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    mime_type: str
    data: bytes
    def __init__(self, mime_type: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...

class Reasoning(_message.Message):
    __slots__ = ("text", "provider_data")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_DATA_FIELD_NUMBER: _ClassVar[int]
    text: str
    provider_data: Json
    def __init__(self, text: _Optional[str] = ..., provider_data: _Optional[_Union[Json, _Mapping]] = ...) -> None: ...

class ToolCall(_message.Message):
    __slots__ = ("id", "name", "arguments", "provider_data", "provider_executed")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_DATA_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_EXECUTED_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    arguments: str
    provider_data: Json
    provider_executed: bool
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., arguments: _Optional[str] = ..., provider_data: _Optional[_Union[Json, _Mapping]] = ..., provider_executed: _Optional[bool] = ...) -> None: ...

class Content(_message.Message):
    __slots__ = ("text", "image", "reasoning", "tool_call")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALL_FIELD_NUMBER: _ClassVar[int]
    text: str
    image: Image
    reasoning: Reasoning
    tool_call: ToolCall
    def __init__(self, text: _Optional[str] = ..., image: _Optional[_Union[Image, _Mapping]] = ..., reasoning: _Optional[_Union[Reasoning, _Mapping]] = ..., tool_call: _Optional[_Union[ToolCall, _Mapping]] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens", "cost")
    INPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    CACHE_READ_TOKENS_FIELD_NUMBER: _ClassVar[int]
    CACHE_WRITE_TOKENS_FIELD_NUMBER: _ClassVar[int]
    REASONING_TOKENS_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    cost: float
    def __init__(self, input_tokens: _Optional[int] = ..., output_tokens: _Optional[int] = ..., cache_read_tokens: _Optional[int] = ..., cache_write_tokens: _Optional[int] = ..., reasoning_tokens: _Optional[int] = ..., cost: _Optional[float] = ...) -> None: ...

class Message(_message.Message):
    __slots__ = ("id", "role", "content", "extension", "custom_type", "details", "tool_call_id", "tool_name", "is_error", "model", "usage", "stop_reason", "error")
    ID_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    EXTENSION_FIELD_NUMBER: _ClassVar[int]
    CUSTOM_TYPE_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALL_ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAME_FIELD_NUMBER: _ClassVar[int]
    IS_ERROR_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    STOP_REASON_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    id: str
    role: Role
    content: _containers.RepeatedCompositeFieldContainer[Content]
    extension: str
    custom_type: str
    details: Json
    tool_call_id: str
    tool_name: str
    is_error: bool
    model: str
    usage: Usage
    stop_reason: StopReason
    error: str
    def __init__(self, id: _Optional[str] = ..., role: _Optional[_Union[Role, str]] = ..., content: _Optional[_Iterable[_Union[Content, _Mapping]]] = ..., extension: _Optional[str] = ..., custom_type: _Optional[str] = ..., details: _Optional[_Union[Json, _Mapping]] = ..., tool_call_id: _Optional[str] = ..., tool_name: _Optional[str] = ..., is_error: _Optional[bool] = ..., model: _Optional[str] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ..., stop_reason: _Optional[_Union[StopReason, str]] = ..., error: _Optional[str] = ...) -> None: ...

class History(_message.Message):
    __slots__ = ("keep", "append")
    KEEP_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    keep: int
    append: _containers.RepeatedCompositeFieldContainer[Message]
    def __init__(self, keep: _Optional[int] = ..., append: _Optional[_Iterable[_Union[Message, _Mapping]]] = ...) -> None: ...

class Delta(_message.Message):
    __slots__ = ("text", "reasoning")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    text: str
    reasoning: str
    def __init__(self, text: _Optional[str] = ..., reasoning: _Optional[str] = ...) -> None: ...

class ToolSpec(_message.Message):
    __slots__ = ("name", "description", "input_schema", "prompt_snippet", "prompt_guidelines", "sequential", "override", "modes", "profiles", "exposure", "inactive", "output_schema")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    INPUT_SCHEMA_FIELD_NUMBER: _ClassVar[int]
    PROMPT_SNIPPET_FIELD_NUMBER: _ClassVar[int]
    PROMPT_GUIDELINES_FIELD_NUMBER: _ClassVar[int]
    SEQUENTIAL_FIELD_NUMBER: _ClassVar[int]
    OVERRIDE_FIELD_NUMBER: _ClassVar[int]
    MODES_FIELD_NUMBER: _ClassVar[int]
    PROFILES_FIELD_NUMBER: _ClassVar[int]
    EXPOSURE_FIELD_NUMBER: _ClassVar[int]
    INACTIVE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SCHEMA_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    input_schema: Json
    prompt_snippet: str
    prompt_guidelines: _containers.RepeatedScalarFieldContainer[str]
    sequential: bool
    override: bool
    modes: _containers.RepeatedScalarFieldContainer[str]
    profiles: _containers.RepeatedScalarFieldContainer[str]
    exposure: Exposure
    inactive: bool
    output_schema: Json
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., input_schema: _Optional[_Union[Json, _Mapping]] = ..., prompt_snippet: _Optional[str] = ..., prompt_guidelines: _Optional[_Iterable[str]] = ..., sequential: _Optional[bool] = ..., override: _Optional[bool] = ..., modes: _Optional[_Iterable[str]] = ..., profiles: _Optional[_Iterable[str]] = ..., exposure: _Optional[_Union[Exposure, str]] = ..., inactive: _Optional[bool] = ..., output_schema: _Optional[_Union[Json, _Mapping]] = ...) -> None: ...

class ToolResult(_message.Message):
    __slots__ = ("content", "details", "is_error", "terminate", "structured")
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    IS_ERROR_FIELD_NUMBER: _ClassVar[int]
    TERMINATE_FIELD_NUMBER: _ClassVar[int]
    STRUCTURED_FIELD_NUMBER: _ClassVar[int]
    content: _containers.RepeatedCompositeFieldContainer[Content]
    details: Json
    is_error: bool
    terminate: bool
    structured: Json
    def __init__(self, content: _Optional[_Iterable[_Union[Content, _Mapping]]] = ..., details: _Optional[_Union[Json, _Mapping]] = ..., is_error: _Optional[bool] = ..., terminate: _Optional[bool] = ..., structured: _Optional[_Union[Json, _Mapping]] = ...) -> None: ...

class ModelInfo(_message.Message):
    __slots__ = ("id", "context_tokens", "max_output_tokens", "input_cost", "output_cost", "images", "reasoning", "cache_read_cost", "cache_write_cost", "require_streaming", "disable_streaming")
    ID_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    INPUT_COST_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_COST_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    CACHE_READ_COST_FIELD_NUMBER: _ClassVar[int]
    CACHE_WRITE_COST_FIELD_NUMBER: _ClassVar[int]
    REQUIRE_STREAMING_FIELD_NUMBER: _ClassVar[int]
    DISABLE_STREAMING_FIELD_NUMBER: _ClassVar[int]
    id: str
    context_tokens: int
    max_output_tokens: int
    input_cost: float
    output_cost: float
    images: bool
    reasoning: bool
    cache_read_cost: float
    cache_write_cost: float
    require_streaming: bool
    disable_streaming: bool
    def __init__(self, id: _Optional[str] = ..., context_tokens: _Optional[int] = ..., max_output_tokens: _Optional[int] = ..., input_cost: _Optional[float] = ..., output_cost: _Optional[float] = ..., images: _Optional[bool] = ..., reasoning: _Optional[bool] = ..., cache_read_cost: _Optional[float] = ..., cache_write_cost: _Optional[float] = ..., require_streaming: _Optional[bool] = ..., disable_streaming: _Optional[bool] = ...) -> None: ...

class ModelCallSettings(_message.Message):
    __slots__ = ("max_output_tokens", "temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "stop_sequences", "seed", "thinking", "max_retries", "step_seconds", "chunk_seconds", "total_seconds", "tool_seconds", "seconds_by_tool")
    class SecondsByToolEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    MAX_OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
    TOP_P_FIELD_NUMBER: _ClassVar[int]
    TOP_K_FIELD_NUMBER: _ClassVar[int]
    PRESENCE_PENALTY_FIELD_NUMBER: _ClassVar[int]
    FREQUENCY_PENALTY_FIELD_NUMBER: _ClassVar[int]
    STOP_SEQUENCES_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    THINKING_FIELD_NUMBER: _ClassVar[int]
    MAX_RETRIES_FIELD_NUMBER: _ClassVar[int]
    STEP_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CHUNK_SECONDS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    TOOL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_BY_TOOL_FIELD_NUMBER: _ClassVar[int]
    max_output_tokens: int
    temperature: float
    top_p: float
    top_k: int
    presence_penalty: float
    frequency_penalty: float
    stop_sequences: _containers.RepeatedScalarFieldContainer[str]
    seed: int
    thinking: str
    max_retries: int
    step_seconds: float
    chunk_seconds: float
    total_seconds: float
    tool_seconds: float
    seconds_by_tool: _containers.ScalarMap[str, float]
    def __init__(self, max_output_tokens: _Optional[int] = ..., temperature: _Optional[float] = ..., top_p: _Optional[float] = ..., top_k: _Optional[int] = ..., presence_penalty: _Optional[float] = ..., frequency_penalty: _Optional[float] = ..., stop_sequences: _Optional[_Iterable[str]] = ..., seed: _Optional[int] = ..., thinking: _Optional[str] = ..., max_retries: _Optional[int] = ..., step_seconds: _Optional[float] = ..., chunk_seconds: _Optional[float] = ..., total_seconds: _Optional[float] = ..., tool_seconds: _Optional[float] = ..., seconds_by_tool: _Optional[_Mapping[str, float]] = ...) -> None: ...
