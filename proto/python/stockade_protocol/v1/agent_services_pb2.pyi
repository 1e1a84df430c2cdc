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

class AgentState(_message.Message):
    __slots__ = ("idle", "queued", "selection", "context_tokens", "context_limit", "usage", "autonomy")
    IDLE_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    SELECTION_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_LIMIT_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    AUTONOMY_FIELD_NUMBER: _ClassVar[int]
    idle: bool
    queued: int
    selection: _session_pb2.Selection
    context_tokens: int
    context_limit: int
    usage: _content_pb2.Usage
    autonomy: str
    def __init__(self, idle: _Optional[bool] = ..., queued: _Optional[int] = ..., selection: _Optional[_Union[_session_pb2.Selection, _Mapping]] = ..., context_tokens: _Optional[int] = ..., context_limit: _Optional[int] = ..., usage: _Optional[_Union[_content_pb2.Usage, _Mapping]] = ..., autonomy: _Optional[str] = ...) -> None: ...

class SystemPromptInfo(_message.Message):
    __slots__ = ("text", "tool_names", "rule_files", "skills")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAMES_FIELD_NUMBER: _ClassVar[int]
    RULE_FILES_FIELD_NUMBER: _ClassVar[int]
    SKILLS_FIELD_NUMBER: _ClassVar[int]
    text: str
    tool_names: _containers.RepeatedScalarFieldContainer[str]
    rule_files: _containers.RepeatedCompositeFieldContainer[_session_pb2.RuleFile]
    skills: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, text: _Optional[str] = ..., tool_names: _Optional[_Iterable[str]] = ..., rule_files: _Optional[_Iterable[_Union[_session_pb2.RuleFile, _Mapping]]] = ..., skills: _Optional[_Iterable[str]] = ...) -> None: ...

class SendRequest(_message.Message):
    __slots__ = ("text", "images", "delivery", "custom_type", "details", "literal")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    DELIVERY_FIELD_NUMBER: _ClassVar[int]
    CUSTOM_TYPE_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    LITERAL_FIELD_NUMBER: _ClassVar[int]
    text: str
    images: _containers.RepeatedCompositeFieldContainer[_content_pb2.Image]
    delivery: _session_pb2.Delivery
    custom_type: str
    details: _content_pb2.Json
    literal: bool
    def __init__(self, text: _Optional[str] = ..., images: _Optional[_Iterable[_Union[_content_pb2.Image, _Mapping]]] = ..., delivery: _Optional[_Union[_session_pb2.Delivery, str]] = ..., custom_type: _Optional[str] = ..., details: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., literal: _Optional[bool] = ...) -> None: ...

class QueuedMessages(_message.Message):
    __slots__ = ("messages",)
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    messages: _containers.RepeatedCompositeFieldContainer[_session_pb2.QueuedMessage]
    def __init__(self, messages: _Optional[_Iterable[_Union[_session_pb2.QueuedMessage, _Mapping]]] = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ("prompt", "images", "mode")
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    prompt: str
    images: _containers.RepeatedCompositeFieldContainer[_content_pb2.Image]
    mode: str
    def __init__(self, prompt: _Optional[str] = ..., images: _Optional[_Iterable[_Union[_content_pb2.Image, _Mapping]]] = ..., mode: _Optional[str] = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ("text", "stop_reason", "session_id", "usage")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    STOP_REASON_FIELD_NUMBER: _ClassVar[int]
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    text: str
    stop_reason: _content_pb2.StopReason
    session_id: str
    usage: _content_pb2.Usage
    def __init__(self, text: _Optional[str] = ..., stop_reason: _Optional[_Union[_content_pb2.StopReason, str]] = ..., session_id: _Optional[str] = ..., usage: _Optional[_Union[_content_pb2.Usage, _Mapping]] = ...) -> None: ...

class RunCommandRequest(_message.Message):
    __slots__ = ("name", "arguments")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    arguments: str
    def __init__(self, name: _Optional[str] = ..., arguments: _Optional[str] = ...) -> None: ...

class RunSubagentRequest(_message.Message):
    __slots__ = ("prompt", "profile_name", "profile")
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    PROFILE_NAME_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    prompt: str
    profile_name: str
    profile: _session_pb2.Profile
    def __init__(self, prompt: _Optional[str] = ..., profile_name: _Optional[str] = ..., profile: _Optional[_Union[_session_pb2.Profile, _Mapping]] = ...) -> None: ...

class RedoRequest(_message.Message):
    __slots__ = ("prompt", "mode")
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    prompt: str
    mode: str
    def __init__(self, prompt: _Optional[str] = ..., mode: _Optional[str] = ...) -> None: ...

class ModelInfos(_message.Message):
    __slots__ = ("models",)
    MODELS_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[_content_pb2.ModelInfo]
    def __init__(self, models: _Optional[_Iterable[_Union[_content_pb2.ModelInfo, _Mapping]]] = ...) -> None: ...

class Provider(_message.Message):
    __slots__ = ("id", "base_url")
    ID_FIELD_NUMBER: _ClassVar[int]
    BASE_URL_FIELD_NUMBER: _ClassVar[int]
    id: str
    base_url: str
    def __init__(self, id: _Optional[str] = ..., base_url: _Optional[str] = ...) -> None: ...

class ProviderList(_message.Message):
    __slots__ = ("providers",)
    PROVIDERS_FIELD_NUMBER: _ClassVar[int]
    providers: _containers.RepeatedCompositeFieldContainer[Provider]
    def __init__(self, providers: _Optional[_Iterable[_Union[Provider, _Mapping]]] = ...) -> None: ...

class GenerateRequest(_message.Message):
    __slots__ = ("prompt", "system", "model", "schema", "settings", "messages", "tools")
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    prompt: str
    system: str
    model: str
    schema: _content_pb2.Json
    settings: _content_pb2.ModelCallSettings
    messages: _containers.RepeatedCompositeFieldContainer[_content_pb2.Message]
    tools: _containers.RepeatedCompositeFieldContainer[_content_pb2.ToolSpec]
    def __init__(self, prompt: _Optional[str] = ..., system: _Optional[str] = ..., model: _Optional[str] = ..., schema: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., settings: _Optional[_Union[_content_pb2.ModelCallSettings, _Mapping]] = ..., messages: _Optional[_Iterable[_Union[_content_pb2.Message, _Mapping]]] = ..., tools: _Optional[_Iterable[_Union[_content_pb2.ToolSpec, _Mapping]]] = ...) -> None: ...

class GenerateFromContextRequest(_message.Message):
    __slots__ = ("prompt", "schema", "settings")
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    prompt: str
    schema: _content_pb2.Json
    settings: _content_pb2.ModelCallSettings
    def __init__(self, prompt: _Optional[str] = ..., schema: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., settings: _Optional[_Union[_content_pb2.ModelCallSettings, _Mapping]] = ...) -> None: ...

class Generation(_message.Message):
    __slots__ = ("text", "object", "usage", "stop_reason", "message")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    STOP_REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    text: str
    object: _content_pb2.Json
    usage: _content_pb2.Usage
    stop_reason: _content_pb2.StopReason
    message: _content_pb2.Message
    def __init__(self, text: _Optional[str] = ..., object: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., usage: _Optional[_Union[_content_pb2.Usage, _Mapping]] = ..., stop_reason: _Optional[_Union[_content_pb2.StopReason, str]] = ..., message: _Optional[_Union[_content_pb2.Message, _Mapping]] = ...) -> None: ...

class ToolInfo(_message.Message):
    __slots__ = ("spec", "extension", "active", "callable")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    EXTENSION_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_FIELD_NUMBER: _ClassVar[int]
    CALLABLE_FIELD_NUMBER: _ClassVar[int]
    spec: _content_pb2.ToolSpec
    extension: str
    active: bool
    callable: bool
    def __init__(self, spec: _Optional[_Union[_content_pb2.ToolSpec, _Mapping]] = ..., extension: _Optional[str] = ..., active: _Optional[bool] = ..., callable: _Optional[bool] = ...) -> None: ...

class ToolInfos(_message.Message):
    __slots__ = ("tools",)
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    tools: _containers.RepeatedCompositeFieldContainer[ToolInfo]
    def __init__(self, tools: _Optional[_Iterable[_Union[ToolInfo, _Mapping]]] = ...) -> None: ...

class CallRequest(_message.Message):
    __slots__ = ("name", "input")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    name: str
    input: _content_pb2.Json
    def __init__(self, name: _Optional[str] = ..., input: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...
