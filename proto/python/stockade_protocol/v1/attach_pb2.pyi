from stockade_protocol.v1 import content_pb2 as _content_pb2
from stockade_protocol.v1 import events_pb2 as _events_pb2
from stockade_protocol.v1 import options_pb2 as _options_pb2
from stockade_protocol.v1 import provider_pb2 as _provider_pb2
from stockade_protocol.v1 import session_pb2 as _session_pb2
from stockade_protocol.v1 import web_services_pb2 as _web_services_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AttachRequest(_message.Message):
    __slots__ = ("hello", "registration", "ready", "reply", "progress", "streamed")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    REGISTRATION_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    REPLY_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    STREAMED_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    registration: Registration
    ready: _content_pb2.Empty
    reply: Reply
    progress: Progress
    streamed: Streamed
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., registration: _Optional[_Union[Registration, _Mapping]] = ..., ready: _Optional[_Union[_content_pb2.Empty, _Mapping]] = ..., reply: _Optional[_Union[Reply, _Mapping]] = ..., progress: _Optional[_Union[Progress, _Mapping]] = ..., streamed: _Optional[_Union[Streamed, _Mapping]] = ...) -> None: ...

class AttachResponse(_message.Message):
    __slots__ = ("welcome", "registered", "invocation", "cancel", "shutdown")
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    REGISTERED_FIELD_NUMBER: _ClassVar[int]
    INVOCATION_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    SHUTDOWN_FIELD_NUMBER: _ClassVar[int]
    welcome: Welcome
    registered: Registered
    invocation: Invocation
    cancel: Cancel
    shutdown: _content_pb2.Empty
    def __init__(self, welcome: _Optional[_Union[Welcome, _Mapping]] = ..., registered: _Optional[_Union[Registered, _Mapping]] = ..., invocation: _Optional[_Union[Invocation, _Mapping]] = ..., cancel: _Optional[_Union[Cancel, _Mapping]] = ..., shutdown: _Optional[_Union[_content_pb2.Empty, _Mapping]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol", "sdk")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    SDK_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    sdk: str
    def __init__(self, protocol: _Optional[int] = ..., sdk: _Optional[str] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ("protocol", "name", "capabilities", "max_message_bytes", "workspace", "front_end", "has_ui")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    FRONT_END_FIELD_NUMBER: _ClassVar[int]
    HAS_UI_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    name: str
    capabilities: _containers.RepeatedScalarFieldContainer[str]
    max_message_bytes: int
    workspace: str
    front_end: str
    has_ui: bool
    def __init__(self, protocol: _Optional[int] = ..., name: _Optional[str] = ..., capabilities: _Optional[_Iterable[str]] = ..., max_message_bytes: _Optional[int] = ..., workspace: _Optional[str] = ..., front_end: _Optional[str] = ..., has_ui: _Optional[bool] = ...) -> None: ...

class Registration(_message.Message):
    __slots__ = ("id", "tool", "hook", "command", "shortcut", "flag", "mode", "profile", "renderer", "bus", "provider", "component")
    ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    HOOK_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    SHORTCUT_FIELD_NUMBER: _ClassVar[int]
    FLAG_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    RENDERER_FIELD_NUMBER: _ClassVar[int]
    BUS_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    COMPONENT_FIELD_NUMBER: _ClassVar[int]
    id: int
    tool: _content_pb2.ToolSpec
    hook: Subscription
    command: CommandSpec
    shortcut: ShortcutSpec
    flag: FlagSpec
    mode: _session_pb2.Mode
    profile: _session_pb2.Profile
    renderer: RendererSpec
    bus: BusSubscription
    provider: _provider_pb2.ProviderSpec
    component: _web_services_pb2.WebComponent
    def __init__(self, id: _Optional[int] = ..., tool: _Optional[_Union[_content_pb2.ToolSpec, _Mapping]] = ..., hook: _Optional[_Union[Subscription, _Mapping]] = ..., command: _Optional[_Union[CommandSpec, _Mapping]] = ..., shortcut: _Optional[_Union[ShortcutSpec, _Mapping]] = ..., flag: _Optional[_Union[FlagSpec, _Mapping]] = ..., mode: _Optional[_Union[_session_pb2.Mode, _Mapping]] = ..., profile: _Optional[_Union[_session_pb2.Profile, _Mapping]] = ..., renderer: _Optional[_Union[RendererSpec, _Mapping]] = ..., bus: _Optional[_Union[BusSubscription, _Mapping]] = ..., provider: _Optional[_Union[_provider_pb2.ProviderSpec, _Mapping]] = ..., component: _Optional[_Union[_web_services_pb2.WebComponent, _Mapping]] = ...) -> None: ...

class Registered(_message.Message):
    __slots__ = ("id", "failure")
    ID_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    id: int
    failure: Failure
    def __init__(self, id: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class Subscription(_message.Message):
    __slots__ = ("event", "tool_names")
    EVENT_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAMES_FIELD_NUMBER: _ClassVar[int]
    event: str
    tool_names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, event: _Optional[str] = ..., tool_names: _Optional[_Iterable[str]] = ...) -> None: ...

class CommandSpec(_message.Message):
    __slots__ = ("name", "description", "arguments", "completes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    COMPLETES_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    arguments: _containers.RepeatedCompositeFieldContainer[CommandArgument]
    completes: bool
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., arguments: _Optional[_Iterable[_Union[CommandArgument, _Mapping]]] = ..., completes: _Optional[bool] = ...) -> None: ...

class CommandArgument(_message.Message):
    __slots__ = ("description", "required", "options")
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    REQUIRED_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    description: str
    required: bool
    options: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, description: _Optional[str] = ..., required: _Optional[bool] = ..., options: _Optional[_Iterable[str]] = ...) -> None: ...

class ShortcutSpec(_message.Message):
    __slots__ = ("key", "description")
    KEY_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    key: str
    description: str
    def __init__(self, key: _Optional[str] = ..., description: _Optional[str] = ...) -> None: ...

class FlagSpec(_message.Message):
    __slots__ = ("name", "description", "takes_value", "default_value")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    TAKES_VALUE_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    takes_value: bool
    default_value: _content_pb2.Json
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., takes_value: _Optional[bool] = ..., default_value: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...

class RendererSpec(_message.Message):
    __slots__ = ("custom_type", "tool_name")
    CUSTOM_TYPE_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAME_FIELD_NUMBER: _ClassVar[int]
    custom_type: str
    tool_name: str
    def __init__(self, custom_type: _Optional[str] = ..., tool_name: _Optional[str] = ...) -> None: ...

class BusSubscription(_message.Message):
    __slots__ = ("channel",)
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    channel: str
    def __init__(self, channel: _Optional[str] = ...) -> None: ...

class Invocation(_message.Message):
    __slots__ = ("id", "registration_id", "session", "tool", "event", "command", "completion", "shortcut", "render", "bus", "generate", "component_data", "component_action")
    ID_FIELD_NUMBER: _ClassVar[int]
    REGISTRATION_ID_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    COMPLETION_FIELD_NUMBER: _ClassVar[int]
    SHORTCUT_FIELD_NUMBER: _ClassVar[int]
    RENDER_FIELD_NUMBER: _ClassVar[int]
    BUS_FIELD_NUMBER: _ClassVar[int]
    GENERATE_FIELD_NUMBER: _ClassVar[int]
    COMPONENT_DATA_FIELD_NUMBER: _ClassVar[int]
    COMPONENT_ACTION_FIELD_NUMBER: _ClassVar[int]
    id: int
    registration_id: int
    session: str
    tool: ToolInvocation
    event: _events_pb2.Event
    command: CommandInvocation
    completion: CommandInvocation
    shortcut: _content_pb2.Empty
    render: RenderInvocation
    bus: BusMessage
    generate: _provider_pb2.ProviderRequest
    component_data: _content_pb2.Empty
    component_action: _web_services_pb2.ComponentAction
    def __init__(self, id: _Optional[int] = ..., registration_id: _Optional[int] = ..., session: _Optional[str] = ..., tool: _Optional[_Union[ToolInvocation, _Mapping]] = ..., event: _Optional[_Union[_events_pb2.Event, _Mapping]] = ..., command: _Optional[_Union[CommandInvocation, _Mapping]] = ..., completion: _Optional[_Union[CommandInvocation, _Mapping]] = ..., shortcut: _Optional[_Union[_content_pb2.Empty, _Mapping]] = ..., render: _Optional[_Union[RenderInvocation, _Mapping]] = ..., bus: _Optional[_Union[BusMessage, _Mapping]] = ..., generate: _Optional[_Union[_provider_pb2.ProviderRequest, _Mapping]] = ..., component_data: _Optional[_Union[_content_pb2.Empty, _Mapping]] = ..., component_action: _Optional[_Union[_web_services_pb2.ComponentAction, _Mapping]] = ...) -> None: ...

class ToolInvocation(_message.Message):
    __slots__ = ("tool_call_id", "input")
    TOOL_CALL_ID_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    tool_call_id: str
    input: _content_pb2.Json
    def __init__(self, tool_call_id: _Optional[str] = ..., input: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...

class CommandInvocation(_message.Message):
    __slots__ = ("arguments", "words")
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    arguments: str
    words: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, arguments: _Optional[str] = ..., words: _Optional[_Iterable[str]] = ...) -> None: ...

class RenderInvocation(_message.Message):
    __slots__ = ("width", "expanded", "entry", "input", "result")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    EXPANDED_FIELD_NUMBER: _ClassVar[int]
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    width: int
    expanded: bool
    entry: _session_pb2.Entry
    input: _content_pb2.Json
    result: _content_pb2.ToolResult
    def __init__(self, width: _Optional[int] = ..., expanded: _Optional[bool] = ..., entry: _Optional[_Union[_session_pb2.Entry, _Mapping]] = ..., input: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., result: _Optional[_Union[_content_pb2.ToolResult, _Mapping]] = ...) -> None: ...

class BusMessage(_message.Message):
    __slots__ = ("channel", "data", "sender")
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    SENDER_FIELD_NUMBER: _ClassVar[int]
    channel: str
    data: _content_pb2.Json
    sender: str
    def __init__(self, channel: _Optional[str] = ..., data: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., sender: _Optional[str] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("id", "failure", "tool", "event", "completion", "render", "provider_failure", "component")
    ID_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    COMPLETION_FIELD_NUMBER: _ClassVar[int]
    RENDER_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FAILURE_FIELD_NUMBER: _ClassVar[int]
    COMPONENT_FIELD_NUMBER: _ClassVar[int]
    id: int
    failure: Failure
    tool: _content_pb2.ToolResult
    event: _events_pb2.EventResult
    completion: Completions
    render: Rendered
    provider_failure: _provider_pb2.ProviderFailure
    component: _content_pb2.Json
    def __init__(self, id: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., tool: _Optional[_Union[_content_pb2.ToolResult, _Mapping]] = ..., event: _Optional[_Union[_events_pb2.EventResult, _Mapping]] = ..., completion: _Optional[_Union[Completions, _Mapping]] = ..., render: _Optional[_Union[Rendered, _Mapping]] = ..., provider_failure: _Optional[_Union[_provider_pb2.ProviderFailure, _Mapping]] = ..., component: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("message", "capability")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CAPABILITY_FIELD_NUMBER: _ClassVar[int]
    message: str
    capability: str
    def __init__(self, message: _Optional[str] = ..., capability: _Optional[str] = ...) -> None: ...

class Completions(_message.Message):
    __slots__ = ("items",)
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Completion]
    def __init__(self, items: _Optional[_Iterable[_Union[Completion, _Mapping]]] = ...) -> None: ...

class Completion(_message.Message):
    __slots__ = ("value", "description")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    value: str
    description: str
    def __init__(self, value: _Optional[str] = ..., description: _Optional[str] = ...) -> None: ...

class Rendered(_message.Message):
    __slots__ = ("lines",)
    LINES_FIELD_NUMBER: _ClassVar[int]
    lines: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, lines: _Optional[_Iterable[str]] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("id", "text")
    ID_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    id: int
    text: str
    def __init__(self, id: _Optional[int] = ..., text: _Optional[str] = ...) -> None: ...

class Streamed(_message.Message):
    __slots__ = ("id", "chunk")
    ID_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    id: int
    chunk: _provider_pb2.Chunk
    def __init__(self, id: _Optional[int] = ..., chunk: _Optional[_Union[_provider_pb2.Chunk, _Mapping]] = ...) -> None: ...

class Cancel(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: int
    def __init__(self, id: _Optional[int] = ...) -> None: ...
