from stockade_protocol.v1 import content_pb2 as _content_pb2
from stockade_protocol.v1 import native_pb2 as _native_pb2
from stockade_protocol.v1 import options_pb2 as _options_pb2
from stockade_protocol.v1 import session_pb2 as _session_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Event(_message.Message):
    __slots__ = ("tool_call", "tool_approval", "tool_result", "tool_execution_start", "tool_execution_update", "tool_execution_end", "toolset", "input", "prompt_template", "rule_files", "before_agent_start", "agent_start", "agent_end", "agent_settled", "turn_start", "turn_end", "message_start", "message_update", "message_end", "context", "interrupt", "before_provider_headers", "before_provider_request", "after_provider_response", "model_retry", "model_select", "thinking_level_select", "mode_select", "profile_update", "project_trust", "project_start", "project_stop", "resources_discover", "session_start", "session_shutdown", "session_create", "session_update", "session_before_delete", "session_before_switch", "session_before_fork", "session_before_compact", "session_compact", "session_before_tree", "session_tree", "entry_added", "session_compact_failed", "user_bash", "command", "files_add", "files_drop", "subagent_start", "subagent_end", "question_asked", "question_answered", "before_commit", "after_commit", "dialog", "native_describe", "native_detect", "native_map", "native_plan", "native_output", "native_stop", "native_capture", "native_handoff")
    TOOL_CALL_FIELD_NUMBER: _ClassVar[int]
    TOOL_APPROVAL_FIELD_NUMBER: _ClassVar[int]
    TOOL_RESULT_FIELD_NUMBER: _ClassVar[int]
    TOOL_EXECUTION_START_FIELD_NUMBER: _ClassVar[int]
    TOOL_EXECUTION_UPDATE_FIELD_NUMBER: _ClassVar[int]
    TOOL_EXECUTION_END_FIELD_NUMBER: _ClassVar[int]
    TOOLSET_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    PROMPT_TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    RULE_FILES_FIELD_NUMBER: _ClassVar[int]
    BEFORE_AGENT_START_FIELD_NUMBER: _ClassVar[int]
    AGENT_START_FIELD_NUMBER: _ClassVar[int]
    AGENT_END_FIELD_NUMBER: _ClassVar[int]
    AGENT_SETTLED_FIELD_NUMBER: _ClassVar[int]
    TURN_START_FIELD_NUMBER: _ClassVar[int]
    TURN_END_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_START_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_UPDATE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_END_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    INTERRUPT_FIELD_NUMBER: _ClassVar[int]
    BEFORE_PROVIDER_HEADERS_FIELD_NUMBER: _ClassVar[int]
    BEFORE_PROVIDER_REQUEST_FIELD_NUMBER: _ClassVar[int]
    AFTER_PROVIDER_RESPONSE_FIELD_NUMBER: _ClassVar[int]
    MODEL_RETRY_FIELD_NUMBER: _ClassVar[int]
    MODEL_SELECT_FIELD_NUMBER: _ClassVar[int]
    THINKING_LEVEL_SELECT_FIELD_NUMBER: _ClassVar[int]
    MODE_SELECT_FIELD_NUMBER: _ClassVar[int]
    PROFILE_UPDATE_FIELD_NUMBER: _ClassVar[int]
    PROJECT_TRUST_FIELD_NUMBER: _ClassVar[int]
    PROJECT_START_FIELD_NUMBER: _ClassVar[int]
    PROJECT_STOP_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_DISCOVER_FIELD_NUMBER: _ClassVar[int]
    SESSION_START_FIELD_NUMBER: _ClassVar[int]
    SESSION_SHUTDOWN_FIELD_NUMBER: _ClassVar[int]
    SESSION_CREATE_FIELD_NUMBER: _ClassVar[int]
    SESSION_UPDATE_FIELD_NUMBER: _ClassVar[int]
    SESSION_BEFORE_DELETE_FIELD_NUMBER: _ClassVar[int]
    SESSION_BEFORE_SWITCH_FIELD_NUMBER: _ClassVar[int]
    SESSION_BEFORE_FORK_FIELD_NUMBER: _ClassVar[int]
    SESSION_BEFORE_COMPACT_FIELD_NUMBER: _ClassVar[int]
    SESSION_COMPACT_FIELD_NUMBER: _ClassVar[int]
    SESSION_BEFORE_TREE_FIELD_NUMBER: _ClassVar[int]
    SESSION_TREE_FIELD_NUMBER: _ClassVar[int]
    ENTRY_ADDED_FIELD_NUMBER: _ClassVar[int]
    SESSION_COMPACT_FAILED_FIELD_NUMBER: _ClassVar[int]
    USER_BASH_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    FILES_ADD_FIELD_NUMBER: _ClassVar[int]
    FILES_DROP_FIELD_NUMBER: _ClassVar[int]
    SUBAGENT_START_FIELD_NUMBER: _ClassVar[int]
    SUBAGENT_END_FIELD_NUMBER: _ClassVar[int]
    QUESTION_ASKED_FIELD_NUMBER: _ClassVar[int]
    QUESTION_ANSWERED_FIELD_NUMBER: _ClassVar[int]
    BEFORE_COMMIT_FIELD_NUMBER: _ClassVar[int]
    AFTER_COMMIT_FIELD_NUMBER: _ClassVar[int]
    DIALOG_FIELD_NUMBER: _ClassVar[int]
    NATIVE_DESCRIBE_FIELD_NUMBER: _ClassVar[int]
    NATIVE_DETECT_FIELD_NUMBER: _ClassVar[int]
    NATIVE_MAP_FIELD_NUMBER: _ClassVar[int]
    NATIVE_PLAN_FIELD_NUMBER: _ClassVar[int]
    NATIVE_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    NATIVE_STOP_FIELD_NUMBER: _ClassVar[int]
    NATIVE_CAPTURE_FIELD_NUMBER: _ClassVar[int]
    NATIVE_HANDOFF_FIELD_NUMBER: _ClassVar[int]
    tool_call: ToolCallEvent
    tool_approval: ToolApprovalEvent
    tool_result: ToolResultEvent
    tool_execution_start: ToolExecutionStartEvent
    tool_execution_update: ToolExecutionUpdateEvent
    tool_execution_end: ToolExecutionEndEvent
    toolset: ToolsetEvent
    input: InputEvent
    prompt_template: PromptTemplateEvent
    rule_files: RuleFilesEvent
    before_agent_start: BeforeAgentStartEvent
    agent_start: AgentStartEvent
    agent_end: AgentEndEvent
    agent_settled: AgentSettledEvent
    turn_start: TurnStartEvent
    turn_end: TurnEndEvent
    message_start: MessageStartEvent
    message_update: MessageUpdateEvent
    message_end: MessageEndEvent
    context: ContextEvent
    interrupt: InterruptEvent
    before_provider_headers: BeforeProviderHeadersEvent
    before_provider_request: BeforeProviderRequestEvent
    after_provider_response: AfterProviderResponseEvent
    model_retry: ModelRetryEvent
    model_select: ModelSelectEvent
    thinking_level_select: ThinkingLevelSelectEvent
    mode_select: ModeSelectEvent
    profile_update: ProfileUpdateEvent
    project_trust: ProjectTrustEvent
    project_start: ProjectStartEvent
    project_stop: ProjectStopEvent
    resources_discover: ResourcesDiscoverEvent
    session_start: SessionStartEvent
    session_shutdown: SessionShutdownEvent
    session_create: SessionCreateEvent
    session_update: SessionUpdateEvent
    session_before_delete: SessionBeforeDeleteEvent
    session_before_switch: SessionBeforeSwitchEvent
    session_before_fork: SessionBeforeForkEvent
    session_before_compact: SessionBeforeCompactEvent
    session_compact: SessionCompactEvent
    session_before_tree: SessionBeforeTreeEvent
    session_tree: SessionTreeEvent
    entry_added: EntryAddedEvent
    session_compact_failed: SessionCompactFailedEvent
    user_bash: UserBashEvent
    command: CommandEvent
    files_add: FilesAddEvent
    files_drop: FilesDropEvent
    subagent_start: SubagentStartEvent
    subagent_end: SubagentEndEvent
    question_asked: QuestionAskedEvent
    question_answered: QuestionAnsweredEvent
    before_commit: BeforeCommitEvent
    after_commit: AfterCommitEvent
    dialog: DialogEvent
    native_describe: _native_pb2.NativeDescribeEvent
    native_detect: _native_pb2.NativeDetectEvent
    native_map: _native_pb2.NativeMapEvent
    native_plan: _native_pb2.NativePlanEvent
    native_output: _native_pb2.NativeOutputEvent
    native_stop: _native_pb2.NativeStopEvent
    native_capture: _native_pb2.NativeCaptureEvent
    native_handoff: _native_pb2.NativeHandoffEvent
    def __init__(self, tool_call: _Optional[_Union[ToolCallEvent, _Mapping]] = ..., tool_approval: _Optional[_Union[ToolApprovalEvent, _Mapping]] = ..., tool_result: _Optional[_Union[ToolResultEvent, _Mapping]] = ..., tool_execution_start: _Optional[_Union[ToolExecutionStartEvent, _Mapping]] = ..., tool_execution_update: _Optional[_Union[ToolExecutionUpdateEvent, _Mapping]] = ..., tool_execution_end: _Optional[_Union[ToolExecutionEndEvent, _Mapping]] = ..., toolset: _Optional[_Union[ToolsetEvent, _Mapping]] = ..., input: _Optional[_Union[InputEvent, _Mapping]] = ..., prompt_template: _Optional[_Union[PromptTemplateEvent, _Mapping]] = ..., rule_files: _Optional[_Union[RuleFilesEvent, _Mapping]] = ..., before_agent_start: _Optional[_Union[BeforeAgentStartEvent, _Mapping]] = ..., agent_start: _Optional[_Union[AgentStartEvent, _Mapping]] = ..., agent_end: _Optional[_Union[AgentEndEvent, _Mapping]] = ..., agent_settled: _Optional[_Union[AgentSettledEvent, _Mapping]] = ..., turn_start: _Optional[_Union[TurnStartEvent, _Mapping]] = ..., turn_end: _Optional[_Union[TurnEndEvent, _Mapping]] = ..., message_start: _Optional[_Union[MessageStartEvent, _Mapping]] = ..., message_update: _Optional[_Union[MessageUpdateEvent, _Mapping]] = ..., message_end: _Optional[_Union[MessageEndEvent, _Mapping]] = ..., context: _Optional[_Union[ContextEvent, _Mapping]] = ..., interrupt: _Optional[_Union[InterruptEvent, _Mapping]] = ..., before_provider_headers: _Optional[_Union[BeforeProviderHeadersEvent, _Mapping]] = ..., before_provider_request: _Optional[_Union[BeforeProviderRequestEvent, _Mapping]] = ..., after_provider_response: _Optional[_Union[AfterProviderResponseEvent, _Mapping]] = ..., model_retry: _Optional[_Union[ModelRetryEvent, _Mapping]] = ..., model_select: _Optional[_Union[ModelSelectEvent, _Mapping]] = ..., thinking_level_select: _Optional[_Union[ThinkingLevelSelectEvent, _Mapping]] = ..., mode_select: _Optional[_Union[ModeSelectEvent, _Mapping]] = ..., profile_update: _Optional[_Union[ProfileUpdateEvent, _Mapping]] = ..., project_trust: _Optional[_Union[ProjectTrustEvent, _Mapping]] = ..., project_start: _Optional[_Union[ProjectStartEvent, _Mapping]] = ..., project_stop: _Optional[_Union[ProjectStopEvent, _Mapping]] = ..., resources_discover: _Optional[_Union[ResourcesDiscoverEvent, _Mapping]] = ..., session_start: _Optional[_Union[SessionStartEvent, _Mapping]] = ..., session_shutdown: _Optional[_Union[SessionShutdownEvent, _Mapping]] = ..., session_create: _Optional[_Union[SessionCreateEvent, _Mapping]] = ..., session_update: _Optional[_Union[SessionUpdateEvent, _Mapping]] = ..., session_before_delete: _Optional[_Union[SessionBeforeDeleteEvent, _Mapping]] = ..., session_before_switch: _Optional[_Union[SessionBeforeSwitchEvent, _Mapping]] = ..., session_before_fork: _Optional[_Union[SessionBeforeForkEvent, _Mapping]] = ..., session_before_compact: _Optional[_Union[SessionBeforeCompactEvent, _Mapping]] = ..., session_compact: _Optional[_Union[SessionCompactEvent, _Mapping]] = ..., session_before_tree: _Optional[_Union[SessionBeforeTreeEvent, _Mapping]] = ..., session_tree: _Optional[_Union[SessionTreeEvent, _Mapping]] = ..., entry_added: _Optional[_Union[EntryAddedEvent, _Mapping]] = ..., session_compact_failed: _Optional[_Union[SessionCompactFailedEvent, _Mapping]] = ..., user_bash: _Optional[_Union[UserBashEvent, _Mapping]] = ..., command: _Optional[_Union[CommandEvent, _Mapping]] = ..., files_add: _Optional[_Union[FilesAddEvent, _Mapping]] = ..., files_drop: _Optional[_Union[FilesDropEvent, _Mapping]] = ..., subagent_start: _Optional[_Union[SubagentStartEvent, _Mapping]] = ..., subagent_end: _Optional[_Union[SubagentEndEvent, _Mapping]] = ..., question_asked: _Optional[_Union[QuestionAskedEvent, _Mapping]] = ..., question_answered: _Optional[_Union[QuestionAnsweredEvent, _Mapping]] = ..., before_commit: _Optional[_Union[BeforeCommitEvent, _Mapping]] = ..., after_commit: _Optional[_Union[AfterCommitEvent, _Mapping]] = ..., dialog: _Optional[_Union[DialogEvent, _Mapping]] = ..., native_describe: _Optional[_Union[_native_pb2.NativeDescribeEvent, _Mapping]] = ..., native_detect: _Optional[_Union[_native_pb2.NativeDetectEvent, _Mapping]] = ..., native_map: _Optional[_Union[_native_pb2.NativeMapEvent, _Mapping]] = ..., native_plan: _Optional[_Union[_native_pb2.NativePlanEvent, _Mapping]] = ..., native_output: _Optional[_Union[_native_pb2.NativeOutputEvent, _Mapping]] = ..., native_stop: _Optional[_Union[_native_pb2.NativeStopEvent, _Mapping]] = ..., native_capture: _Optional[_Union[_native_pb2.NativeCaptureEvent, _Mapping]] = ..., native_handoff: _Optional[_Union[_native_pb2.NativeHandoffEvent, _Mapping]] = ...) -> None: ...

class EventResult(_message.Message):
    __slots__ = ("tool_call", "tool_approval", "tool_result", "toolset", "input", "prompt_template", "rule_files", "before_agent_start", "turn_end", "message_end", "context", "before_provider_headers", "before_provider_request", "profile_update", "project_trust", "resources_discover", "session_create", "session_update", "session_before_delete", "session_before_switch", "session_before_fork", "session_before_compact", "session_before_tree", "user_bash", "command", "files_add", "files_drop", "subagent_start", "subagent_end", "question_asked", "question_answered", "before_commit", "native_describe", "native_detect", "native_map", "native_plan", "native_output", "native_stop", "native_capture", "native_handoff")
    TOOL_CALL_FIELD_NUMBER: _ClassVar[int]
    TOOL_APPROVAL_FIELD_NUMBER: _ClassVar[int]
    TOOL_RESULT_FIELD_NUMBER: _ClassVar[int]
    TOOLSET_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    PROMPT_TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    RULE_FILES_FIELD_NUMBER: _ClassVar[int]
    BEFORE_AGENT_START_FIELD_NUMBER: _ClassVar[int]
    TURN_END_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_END_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    BEFORE_PROVIDER_HEADERS_FIELD_NUMBER: _ClassVar[int]
    BEFORE_PROVIDER_REQUEST_FIELD_NUMBER: _ClassVar[int]
    PROFILE_UPDATE_FIELD_NUMBER: _ClassVar[int]
    PROJECT_TRUST_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_DISCOVER_FIELD_NUMBER: _ClassVar[int]
    SESSION_CREATE_FIELD_NUMBER: _ClassVar[int]
    SESSION_UPDATE_FIELD_NUMBER: _ClassVar[int]
    SESSION_BEFORE_DELETE_FIELD_NUMBER: _ClassVar[int]
    SESSION_BEFORE_SWITCH_FIELD_NUMBER: _ClassVar[int]
    SESSION_BEFORE_FORK_FIELD_NUMBER: _ClassVar[int]
    SESSION_BEFORE_COMPACT_FIELD_NUMBER: _ClassVar[int]
    SESSION_BEFORE_TREE_FIELD_NUMBER: _ClassVar[int]
    USER_BASH_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    FILES_ADD_FIELD_NUMBER: _ClassVar[int]
    FILES_DROP_FIELD_NUMBER: _ClassVar[int]
    SUBAGENT_START_FIELD_NUMBER: _ClassVar[int]
    SUBAGENT_END_FIELD_NUMBER: _ClassVar[int]
    QUESTION_ASKED_FIELD_NUMBER: _ClassVar[int]
    QUESTION_ANSWERED_FIELD_NUMBER: _ClassVar[int]
    BEFORE_COMMIT_FIELD_NUMBER: _ClassVar[int]
    NATIVE_DESCRIBE_FIELD_NUMBER: _ClassVar[int]
    NATIVE_DETECT_FIELD_NUMBER: _ClassVar[int]
    NATIVE_MAP_FIELD_NUMBER: _ClassVar[int]
    NATIVE_PLAN_FIELD_NUMBER: _ClassVar[int]
    NATIVE_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    NATIVE_STOP_FIELD_NUMBER: _ClassVar[int]
    NATIVE_CAPTURE_FIELD_NUMBER: _ClassVar[int]
    NATIVE_HANDOFF_FIELD_NUMBER: _ClassVar[int]
    tool_call: ToolCallChange
    tool_approval: ToolApprovalChange
    tool_result: ToolResultChange
    toolset: ToolsetChange
    input: InputChange
    prompt_template: PromptTemplateChange
    rule_files: RuleFilesChange
    before_agent_start: BeforeAgentStartChange
    turn_end: TurnEndChange
    message_end: MessageEndChange
    context: ContextChange
    before_provider_headers: BeforeProviderHeadersChange
    before_provider_request: BeforeProviderRequestChange
    profile_update: ProfileUpdateChange
    project_trust: Veto
    resources_discover: ResourcesDiscoverChange
    session_create: SessionNameChange
    session_update: SessionNameChange
    session_before_delete: Veto
    session_before_switch: Veto
    session_before_fork: Veto
    session_before_compact: SummaryChange
    session_before_tree: SummaryChange
    user_bash: UserBashChange
    command: CommandChange
    files_add: FilesChange
    files_drop: FilesChange
    subagent_start: SubagentStartChange
    subagent_end: SubagentEndChange
    question_asked: QuestionAskedChange
    question_answered: QuestionAnsweredChange
    before_commit: BeforeCommitChange
    native_describe: _native_pb2.NativeDescribeChange
    native_detect: _native_pb2.NativeDetectChange
    native_map: _native_pb2.NativeMapChange
    native_plan: _native_pb2.NativePlanChange
    native_output: _native_pb2.NativeOutputChange
    native_stop: _native_pb2.NativeStopChange
    native_capture: _native_pb2.NativeCaptureChange
    native_handoff: _native_pb2.NativeHandoffChange
    def __init__(self, tool_call: _Optional[_Union[ToolCallChange, _Mapping]] = ..., tool_approval: _Optional[_Union[ToolApprovalChange, _Mapping]] = ..., tool_result: _Optional[_Union[ToolResultChange, _Mapping]] = ..., toolset: _Optional[_Union[ToolsetChange, _Mapping]] = ..., input: _Optional[_Union[InputChange, _Mapping]] = ..., prompt_template: _Optional[_Union[PromptTemplateChange, _Mapping]] = ..., rule_files: _Optional[_Union[RuleFilesChange, _Mapping]] = ..., before_agent_start: _Optional[_Union[BeforeAgentStartChange, _Mapping]] = ..., turn_end: _Optional[_Union[TurnEndChange, _Mapping]] = ..., message_end: _Optional[_Union[MessageEndChange, _Mapping]] = ..., context: _Optional[_Union[ContextChange, _Mapping]] = ..., before_provider_headers: _Optional[_Union[BeforeProviderHeadersChange, _Mapping]] = ..., before_provider_request: _Optional[_Union[BeforeProviderRequestChange, _Mapping]] = ..., profile_update: _Optional[_Union[ProfileUpdateChange, _Mapping]] = ..., project_trust: _Optional[_Union[Veto, _Mapping]] = ..., resources_discover: _Optional[_Union[ResourcesDiscoverChange, _Mapping]] = ..., session_create: _Optional[_Union[SessionNameChange, _Mapping]] = ..., session_update: _Optional[_Union[SessionNameChange, _Mapping]] = ..., session_before_delete: _Optional[_Union[Veto, _Mapping]] = ..., session_before_switch: _Optional[_Union[Veto, _Mapping]] = ..., session_before_fork: _Optional[_Union[Veto, _Mapping]] = ..., session_before_compact: _Optional[_Union[SummaryChange, _Mapping]] = ..., session_before_tree: _Optional[_Union[SummaryChange, _Mapping]] = ..., user_bash: _Optional[_Union[UserBashChange, _Mapping]] = ..., command: _Optional[_Union[CommandChange, _Mapping]] = ..., files_add: _Optional[_Union[FilesChange, _Mapping]] = ..., files_drop: _Optional[_Union[FilesChange, _Mapping]] = ..., subagent_start: _Optional[_Union[SubagentStartChange, _Mapping]] = ..., subagent_end: _Optional[_Union[SubagentEndChange, _Mapping]] = ..., question_asked: _Optional[_Union[QuestionAskedChange, _Mapping]] = ..., question_answered: _Optional[_Union[QuestionAnsweredChange, _Mapping]] = ..., before_commit: _Optional[_Union[BeforeCommitChange, _Mapping]] = ..., native_describe: _Optional[_Union[_native_pb2.NativeDescribeChange, _Mapping]] = ..., native_detect: _Optional[_Union[_native_pb2.NativeDetectChange, _Mapping]] = ..., native_map: _Optional[_Union[_native_pb2.NativeMapChange, _Mapping]] = ..., native_plan: _Optional[_Union[_native_pb2.NativePlanChange, _Mapping]] = ..., native_output: _Optional[_Union[_native_pb2.NativeOutputChange, _Mapping]] = ..., native_stop: _Optional[_Union[_native_pb2.NativeStopChange, _Mapping]] = ..., native_capture: _Optional[_Union[_native_pb2.NativeCaptureChange, _Mapping]] = ..., native_handoff: _Optional[_Union[_native_pb2.NativeHandoffChange, _Mapping]] = ...) -> None: ...

class Veto(_message.Message):
    __slots__ = ("block",)
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    block: str
    def __init__(self, block: _Optional[str] = ...) -> None: ...

class ToolCallEvent(_message.Message):
    __slots__ = ("tool_call_id", "tool_name", "input", "caller")
    TOOL_CALL_ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    tool_call_id: str
    tool_name: str
    input: _content_pb2.Json
    caller: str
    def __init__(self, tool_call_id: _Optional[str] = ..., tool_name: _Optional[str] = ..., input: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., caller: _Optional[str] = ...) -> None: ...

class ToolCallChange(_message.Message):
    __slots__ = ("block", "input", "result")
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    block: str
    input: _content_pb2.Json
    result: _content_pb2.ToolResult
    def __init__(self, block: _Optional[str] = ..., input: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., result: _Optional[_Union[_content_pb2.ToolResult, _Mapping]] = ...) -> None: ...

class ToolApprovalEvent(_message.Message):
    __slots__ = ("tool_call_id", "tool_name", "input")
    TOOL_CALL_ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    tool_call_id: str
    tool_name: str
    input: _content_pb2.Json
    def __init__(self, tool_call_id: _Optional[str] = ..., tool_name: _Optional[str] = ..., input: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...

class ToolApprovalChange(_message.Message):
    __slots__ = ("block", "approve")
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    APPROVE_FIELD_NUMBER: _ClassVar[int]
    block: str
    approve: bool
    def __init__(self, block: _Optional[str] = ..., approve: _Optional[bool] = ...) -> None: ...

class ToolResultEvent(_message.Message):
    __slots__ = ("tool_call_id", "tool_name", "input", "content", "details", "is_error", "structured")
    TOOL_CALL_ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    IS_ERROR_FIELD_NUMBER: _ClassVar[int]
    STRUCTURED_FIELD_NUMBER: _ClassVar[int]
    tool_call_id: str
    tool_name: str
    input: _content_pb2.Json
    content: _containers.RepeatedCompositeFieldContainer[_content_pb2.Content]
    details: _content_pb2.Json
    is_error: bool
    structured: _content_pb2.Json
    def __init__(self, tool_call_id: _Optional[str] = ..., tool_name: _Optional[str] = ..., input: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., content: _Optional[_Iterable[_Union[_content_pb2.Content, _Mapping]]] = ..., details: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., is_error: _Optional[bool] = ..., structured: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...

class ToolResultChange(_message.Message):
    __slots__ = ("block", "content", "details", "is_error")
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    IS_ERROR_FIELD_NUMBER: _ClassVar[int]
    block: str
    content: _containers.RepeatedCompositeFieldContainer[_content_pb2.Content]
    details: _content_pb2.Json
    is_error: bool
    def __init__(self, block: _Optional[str] = ..., content: _Optional[_Iterable[_Union[_content_pb2.Content, _Mapping]]] = ..., details: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., is_error: _Optional[bool] = ...) -> None: ...

class ToolExecutionStartEvent(_message.Message):
    __slots__ = ("tool_call_id", "tool_name", "input")
    TOOL_CALL_ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    tool_call_id: str
    tool_name: str
    input: _content_pb2.Json
    def __init__(self, tool_call_id: _Optional[str] = ..., tool_name: _Optional[str] = ..., input: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...

class ToolExecutionUpdateEvent(_message.Message):
    __slots__ = ("tool_call_id", "tool_name", "text")
    TOOL_CALL_ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAME_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    tool_call_id: str
    tool_name: str
    text: str
    def __init__(self, tool_call_id: _Optional[str] = ..., tool_name: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class ToolExecutionEndEvent(_message.Message):
    __slots__ = ("tool_call_id", "tool_name", "result")
    TOOL_CALL_ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAME_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    tool_call_id: str
    tool_name: str
    result: _content_pb2.ToolResult
    def __init__(self, tool_call_id: _Optional[str] = ..., tool_name: _Optional[str] = ..., result: _Optional[_Union[_content_pb2.ToolResult, _Mapping]] = ...) -> None: ...

class ToolsetEvent(_message.Message):
    __slots__ = ("tool_names", "mode", "profile")
    TOOL_NAMES_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    tool_names: _containers.RepeatedScalarFieldContainer[str]
    mode: str
    profile: str
    def __init__(self, tool_names: _Optional[_Iterable[str]] = ..., mode: _Optional[str] = ..., profile: _Optional[str] = ...) -> None: ...

class ToolsetChange(_message.Message):
    __slots__ = ("remove", "descriptions")
    class DescriptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    REMOVE_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTIONS_FIELD_NUMBER: _ClassVar[int]
    remove: _containers.RepeatedScalarFieldContainer[str]
    descriptions: _containers.ScalarMap[str, str]
    def __init__(self, remove: _Optional[_Iterable[str]] = ..., descriptions: _Optional[_Mapping[str, str]] = ...) -> None: ...

class InputEvent(_message.Message):
    __slots__ = ("text", "images", "sender", "delivery")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    SENDER_FIELD_NUMBER: _ClassVar[int]
    DELIVERY_FIELD_NUMBER: _ClassVar[int]
    text: str
    images: _containers.RepeatedCompositeFieldContainer[_content_pb2.Image]
    sender: str
    delivery: _session_pb2.Delivery
    def __init__(self, text: _Optional[str] = ..., images: _Optional[_Iterable[_Union[_content_pb2.Image, _Mapping]]] = ..., sender: _Optional[str] = ..., delivery: _Optional[_Union[_session_pb2.Delivery, str]] = ...) -> None: ...

class InputChange(_message.Message):
    __slots__ = ("block", "text", "images", "handled")
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    HANDLED_FIELD_NUMBER: _ClassVar[int]
    block: str
    text: str
    images: _containers.RepeatedCompositeFieldContainer[_content_pb2.Image]
    handled: bool
    def __init__(self, block: _Optional[str] = ..., text: _Optional[str] = ..., images: _Optional[_Iterable[_Union[_content_pb2.Image, _Mapping]]] = ..., handled: _Optional[bool] = ...) -> None: ...

class PromptTemplateEvent(_message.Message):
    __slots__ = ("name", "prompt")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    name: str
    prompt: str
    def __init__(self, name: _Optional[str] = ..., prompt: _Optional[str] = ...) -> None: ...

class PromptTemplateChange(_message.Message):
    __slots__ = ("prompt",)
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    prompt: str
    def __init__(self, prompt: _Optional[str] = ...) -> None: ...

class RuleFilesEvent(_message.Message):
    __slots__ = ("files",)
    FILES_FIELD_NUMBER: _ClassVar[int]
    files: _containers.RepeatedCompositeFieldContainer[_session_pb2.RuleFile]
    def __init__(self, files: _Optional[_Iterable[_Union[_session_pb2.RuleFile, _Mapping]]] = ...) -> None: ...

class RuleFilesChange(_message.Message):
    __slots__ = ("files", "remove")
    FILES_FIELD_NUMBER: _ClassVar[int]
    REMOVE_FIELD_NUMBER: _ClassVar[int]
    files: _containers.RepeatedCompositeFieldContainer[_session_pb2.RuleFile]
    remove: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, files: _Optional[_Iterable[_Union[_session_pb2.RuleFile, _Mapping]]] = ..., remove: _Optional[_Iterable[str]] = ...) -> None: ...

class BeforeAgentStartEvent(_message.Message):
    __slots__ = ("prompt", "images", "system_prompt", "selection", "settings", "custom_type", "details")
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_PROMPT_FIELD_NUMBER: _ClassVar[int]
    SELECTION_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    CUSTOM_TYPE_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    prompt: str
    images: _containers.RepeatedCompositeFieldContainer[_content_pb2.Image]
    system_prompt: str
    selection: _session_pb2.Selection
    settings: _content_pb2.ModelCallSettings
    custom_type: str
    details: _content_pb2.Json
    def __init__(self, prompt: _Optional[str] = ..., images: _Optional[_Iterable[_Union[_content_pb2.Image, _Mapping]]] = ..., system_prompt: _Optional[str] = ..., selection: _Optional[_Union[_session_pb2.Selection, _Mapping]] = ..., settings: _Optional[_Union[_content_pb2.ModelCallSettings, _Mapping]] = ..., custom_type: _Optional[str] = ..., details: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...

class BeforeAgentStartChange(_message.Message):
    __slots__ = ("block", "prompt", "system_prompt", "settings", "messages", "model")
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_PROMPT_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    block: str
    prompt: str
    system_prompt: str
    settings: _content_pb2.ModelCallSettings
    messages: _containers.RepeatedCompositeFieldContainer[_content_pb2.Message]
    model: str
    def __init__(self, block: _Optional[str] = ..., prompt: _Optional[str] = ..., system_prompt: _Optional[str] = ..., settings: _Optional[_Union[_content_pb2.ModelCallSettings, _Mapping]] = ..., messages: _Optional[_Iterable[_Union[_content_pb2.Message, _Mapping]]] = ..., model: _Optional[str] = ...) -> None: ...

class AgentStartEvent(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class AgentEndEvent(_message.Message):
    __slots__ = ("messages", "stop_reason")
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    STOP_REASON_FIELD_NUMBER: _ClassVar[int]
    messages: _containers.RepeatedCompositeFieldContainer[_content_pb2.Message]
    stop_reason: _content_pb2.StopReason
    def __init__(self, messages: _Optional[_Iterable[_Union[_content_pb2.Message, _Mapping]]] = ..., stop_reason: _Optional[_Union[_content_pb2.StopReason, str]] = ...) -> None: ...

class AgentSettledEvent(_message.Message):
    __slots__ = ("stop_reason",)
    STOP_REASON_FIELD_NUMBER: _ClassVar[int]
    stop_reason: _content_pb2.StopReason
    def __init__(self, stop_reason: _Optional[_Union[_content_pb2.StopReason, str]] = ...) -> None: ...

class TurnStartEvent(_message.Message):
    __slots__ = ("turn_index",)
    TURN_INDEX_FIELD_NUMBER: _ClassVar[int]
    turn_index: int
    def __init__(self, turn_index: _Optional[int] = ...) -> None: ...

class TurnEndEvent(_message.Message):
    __slots__ = ("turn_index", "message", "tool_results")
    TURN_INDEX_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    TOOL_RESULTS_FIELD_NUMBER: _ClassVar[int]
    turn_index: int
    message: _content_pb2.Message
    tool_results: _containers.RepeatedCompositeFieldContainer[_content_pb2.Message]
    def __init__(self, turn_index: _Optional[int] = ..., message: _Optional[_Union[_content_pb2.Message, _Mapping]] = ..., tool_results: _Optional[_Iterable[_Union[_content_pb2.Message, _Mapping]]] = ...) -> None: ...

class TurnEndChange(_message.Message):
    __slots__ = ("stop",)
    STOP_FIELD_NUMBER: _ClassVar[int]
    stop: bool
    def __init__(self, stop: _Optional[bool] = ...) -> None: ...

class MessageStartEvent(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: _content_pb2.Message
    def __init__(self, message: _Optional[_Union[_content_pb2.Message, _Mapping]] = ...) -> None: ...

class MessageUpdateEvent(_message.Message):
    __slots__ = ("delta",)
    DELTA_FIELD_NUMBER: _ClassVar[int]
    delta: _content_pb2.Delta
    def __init__(self, delta: _Optional[_Union[_content_pb2.Delta, _Mapping]] = ...) -> None: ...

class MessageEndEvent(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: _content_pb2.Message
    def __init__(self, message: _Optional[_Union[_content_pb2.Message, _Mapping]] = ...) -> None: ...

class MessageEndChange(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: _content_pb2.Message
    def __init__(self, message: _Optional[_Union[_content_pb2.Message, _Mapping]] = ...) -> None: ...

class ContextEvent(_message.Message):
    __slots__ = ("messages", "system_prompt")
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_PROMPT_FIELD_NUMBER: _ClassVar[int]
    messages: _content_pb2.History
    system_prompt: str
    def __init__(self, messages: _Optional[_Union[_content_pb2.History, _Mapping]] = ..., system_prompt: _Optional[str] = ...) -> None: ...

class ContextChange(_message.Message):
    __slots__ = ("messages", "system_prompt")
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_PROMPT_FIELD_NUMBER: _ClassVar[int]
    messages: _content_pb2.History
    system_prompt: str
    def __init__(self, messages: _Optional[_Union[_content_pb2.History, _Mapping]] = ..., system_prompt: _Optional[str] = ...) -> None: ...

class InterruptEvent(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BeforeProviderHeadersEvent(_message.Message):
    __slots__ = ("headers",)
    class HeadersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    headers: _containers.ScalarMap[str, str]
    def __init__(self, headers: _Optional[_Mapping[str, str]] = ...) -> None: ...

class BeforeProviderHeadersChange(_message.Message):
    __slots__ = ("headers",)
    class HeadersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    headers: _containers.ScalarMap[str, str]
    def __init__(self, headers: _Optional[_Mapping[str, str]] = ...) -> None: ...

class BeforeProviderRequestEvent(_message.Message):
    __slots__ = ("payload",)
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    payload: _content_pb2.Json
    def __init__(self, payload: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...

class BeforeProviderRequestChange(_message.Message):
    __slots__ = ("payload",)
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    payload: _content_pb2.Json
    def __init__(self, payload: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...

class AfterProviderResponseEvent(_message.Message):
    __slots__ = ("status", "headers")
    class HeadersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    STATUS_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    status: int
    headers: _containers.ScalarMap[str, str]
    def __init__(self, status: _Optional[int] = ..., headers: _Optional[_Mapping[str, str]] = ...) -> None: ...

class ModelRetryEvent(_message.Message):
    __slots__ = ("attempt", "seconds", "reason")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    seconds: float
    reason: str
    def __init__(self, attempt: _Optional[int] = ..., seconds: _Optional[float] = ..., reason: _Optional[str] = ...) -> None: ...

class ModelSelectEvent(_message.Message):
    __slots__ = ("model", "previous")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_FIELD_NUMBER: _ClassVar[int]
    model: str
    previous: str
    def __init__(self, model: _Optional[str] = ..., previous: _Optional[str] = ...) -> None: ...

class ThinkingLevelSelectEvent(_message.Message):
    __slots__ = ("level", "previous")
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_FIELD_NUMBER: _ClassVar[int]
    level: str
    previous: str
    def __init__(self, level: _Optional[str] = ..., previous: _Optional[str] = ...) -> None: ...

class ModeSelectEvent(_message.Message):
    __slots__ = ("mode", "profile")
    MODE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    mode: str
    profile: str
    def __init__(self, mode: _Optional[str] = ..., profile: _Optional[str] = ...) -> None: ...

class ProfileUpdateEvent(_message.Message):
    __slots__ = ("profile",)
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    profile: _session_pb2.Profile
    def __init__(self, profile: _Optional[_Union[_session_pb2.Profile, _Mapping]] = ...) -> None: ...

class ProfileUpdateChange(_message.Message):
    __slots__ = ("profile",)
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    profile: _session_pb2.Profile
    def __init__(self, profile: _Optional[_Union[_session_pb2.Profile, _Mapping]] = ...) -> None: ...

class ProjectTrustEvent(_message.Message):
    __slots__ = ("workspace",)
    WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    workspace: str
    def __init__(self, workspace: _Optional[str] = ...) -> None: ...

class ProjectStartEvent(_message.Message):
    __slots__ = ("workspace",)
    WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    workspace: str
    def __init__(self, workspace: _Optional[str] = ...) -> None: ...

class ProjectStopEvent(_message.Message):
    __slots__ = ("workspace",)
    WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    workspace: str
    def __init__(self, workspace: _Optional[str] = ...) -> None: ...

class ResourcesDiscoverEvent(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

class ResourcesDiscoverChange(_message.Message):
    __slots__ = ("skill_paths", "prompt_paths", "theme_paths")
    SKILL_PATHS_FIELD_NUMBER: _ClassVar[int]
    PROMPT_PATHS_FIELD_NUMBER: _ClassVar[int]
    THEME_PATHS_FIELD_NUMBER: _ClassVar[int]
    skill_paths: _containers.RepeatedScalarFieldContainer[str]
    prompt_paths: _containers.RepeatedScalarFieldContainer[str]
    theme_paths: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, skill_paths: _Optional[_Iterable[str]] = ..., prompt_paths: _Optional[_Iterable[str]] = ..., theme_paths: _Optional[_Iterable[str]] = ...) -> None: ...

class SessionStartEvent(_message.Message):
    __slots__ = ("reason", "previous_session_id")
    REASON_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    reason: str
    previous_session_id: str
    def __init__(self, reason: _Optional[str] = ..., previous_session_id: _Optional[str] = ...) -> None: ...

class SessionShutdownEvent(_message.Message):
    __slots__ = ("reason", "next_session_id")
    REASON_FIELD_NUMBER: _ClassVar[int]
    NEXT_SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    reason: str
    next_session_id: str
    def __init__(self, reason: _Optional[str] = ..., next_session_id: _Optional[str] = ...) -> None: ...

class SessionCreateEvent(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: _session_pb2.SessionInfo
    def __init__(self, session: _Optional[_Union[_session_pb2.SessionInfo, _Mapping]] = ...) -> None: ...

class SessionUpdateEvent(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: _session_pb2.SessionInfo
    def __init__(self, session: _Optional[_Union[_session_pb2.SessionInfo, _Mapping]] = ...) -> None: ...

class SessionNameChange(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class SessionBeforeDeleteEvent(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: _session_pb2.SessionInfo
    def __init__(self, session: _Optional[_Union[_session_pb2.SessionInfo, _Mapping]] = ...) -> None: ...

class SessionBeforeSwitchEvent(_message.Message):
    __slots__ = ("reason", "next_session_id")
    REASON_FIELD_NUMBER: _ClassVar[int]
    NEXT_SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    reason: str
    next_session_id: str
    def __init__(self, reason: _Optional[str] = ..., next_session_id: _Optional[str] = ...) -> None: ...

class SessionBeforeForkEvent(_message.Message):
    __slots__ = ("entry_id", "before")
    ENTRY_ID_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    entry_id: str
    before: bool
    def __init__(self, entry_id: _Optional[str] = ..., before: _Optional[bool] = ...) -> None: ...

class SessionBeforeCompactEvent(_message.Message):
    __slots__ = ("messages", "first_kept_id", "instructions", "reason", "tokens")
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    FIRST_KEPT_ID_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    messages: _content_pb2.History
    first_kept_id: str
    instructions: str
    reason: str
    tokens: int
    def __init__(self, messages: _Optional[_Union[_content_pb2.History, _Mapping]] = ..., first_kept_id: _Optional[str] = ..., instructions: _Optional[str] = ..., reason: _Optional[str] = ..., tokens: _Optional[int] = ...) -> None: ...

class SessionBeforeTreeEvent(_message.Message):
    __slots__ = ("target_id", "old_leaf_id", "entries", "summarize", "instructions")
    TARGET_ID_FIELD_NUMBER: _ClassVar[int]
    OLD_LEAF_ID_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    SUMMARIZE_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    target_id: str
    old_leaf_id: str
    entries: _containers.RepeatedCompositeFieldContainer[_session_pb2.Entry]
    summarize: bool
    instructions: str
    def __init__(self, target_id: _Optional[str] = ..., old_leaf_id: _Optional[str] = ..., entries: _Optional[_Iterable[_Union[_session_pb2.Entry, _Mapping]]] = ..., summarize: _Optional[bool] = ..., instructions: _Optional[str] = ...) -> None: ...

class SummaryChange(_message.Message):
    __slots__ = ("block", "instructions", "summary")
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    block: str
    instructions: str
    summary: _session_pb2.Summary
    def __init__(self, block: _Optional[str] = ..., instructions: _Optional[str] = ..., summary: _Optional[_Union[_session_pb2.Summary, _Mapping]] = ...) -> None: ...

class SessionCompactEvent(_message.Message):
    __slots__ = ("entry", "reason")
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    entry: _session_pb2.Entry
    reason: str
    def __init__(self, entry: _Optional[_Union[_session_pb2.Entry, _Mapping]] = ..., reason: _Optional[str] = ...) -> None: ...

class SessionCompactFailedEvent(_message.Message):
    __slots__ = ("reason", "error")
    REASON_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    reason: str
    error: str
    def __init__(self, reason: _Optional[str] = ..., error: _Optional[str] = ...) -> None: ...

class SessionTreeEvent(_message.Message):
    __slots__ = ("new_leaf_id", "old_leaf_id", "summary")
    NEW_LEAF_ID_FIELD_NUMBER: _ClassVar[int]
    OLD_LEAF_ID_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    new_leaf_id: str
    old_leaf_id: str
    summary: _session_pb2.Entry
    def __init__(self, new_leaf_id: _Optional[str] = ..., old_leaf_id: _Optional[str] = ..., summary: _Optional[_Union[_session_pb2.Entry, _Mapping]] = ...) -> None: ...

class EntryAddedEvent(_message.Message):
    __slots__ = ("entry",)
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    entry: _session_pb2.Entry
    def __init__(self, entry: _Optional[_Union[_session_pb2.Entry, _Mapping]] = ...) -> None: ...

class UserBashEvent(_message.Message):
    __slots__ = ("command", "private")
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    PRIVATE_FIELD_NUMBER: _ClassVar[int]
    command: str
    private: bool
    def __init__(self, command: _Optional[str] = ..., private: _Optional[bool] = ...) -> None: ...

class UserBashChange(_message.Message):
    __slots__ = ("block", "output", "exit_status")
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    EXIT_STATUS_FIELD_NUMBER: _ClassVar[int]
    block: str
    output: str
    exit_status: int
    def __init__(self, block: _Optional[str] = ..., output: _Optional[str] = ..., exit_status: _Optional[int] = ...) -> None: ...

class CommandEvent(_message.Message):
    __slots__ = ("name", "arguments")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    arguments: str
    def __init__(self, name: _Optional[str] = ..., arguments: _Optional[str] = ...) -> None: ...

class CommandChange(_message.Message):
    __slots__ = ("block", "arguments")
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    block: str
    arguments: str
    def __init__(self, block: _Optional[str] = ..., arguments: _Optional[str] = ...) -> None: ...

class FilesAddEvent(_message.Message):
    __slots__ = ("files",)
    FILES_FIELD_NUMBER: _ClassVar[int]
    files: _containers.RepeatedCompositeFieldContainer[_session_pb2.ContextFile]
    def __init__(self, files: _Optional[_Iterable[_Union[_session_pb2.ContextFile, _Mapping]]] = ...) -> None: ...

class FilesDropEvent(_message.Message):
    __slots__ = ("files",)
    FILES_FIELD_NUMBER: _ClassVar[int]
    files: _containers.RepeatedCompositeFieldContainer[_session_pb2.ContextFile]
    def __init__(self, files: _Optional[_Iterable[_Union[_session_pb2.ContextFile, _Mapping]]] = ...) -> None: ...

class FilesChange(_message.Message):
    __slots__ = ("block", "files")
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    block: str
    files: _containers.RepeatedCompositeFieldContainer[_session_pb2.ContextFile]
    def __init__(self, block: _Optional[str] = ..., files: _Optional[_Iterable[_Union[_session_pb2.ContextFile, _Mapping]]] = ...) -> None: ...

class SubagentStartEvent(_message.Message):
    __slots__ = ("profile", "prompt")
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    profile: _session_pb2.Profile
    prompt: str
    def __init__(self, profile: _Optional[_Union[_session_pb2.Profile, _Mapping]] = ..., prompt: _Optional[str] = ...) -> None: ...

class SubagentStartChange(_message.Message):
    __slots__ = ("block", "profile", "prompt")
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    block: str
    profile: _session_pb2.Profile
    prompt: str
    def __init__(self, block: _Optional[str] = ..., profile: _Optional[_Union[_session_pb2.Profile, _Mapping]] = ..., prompt: _Optional[str] = ...) -> None: ...

class SubagentEndEvent(_message.Message):
    __slots__ = ("profile", "session_id", "text")
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    profile: str
    session_id: str
    text: str
    def __init__(self, profile: _Optional[str] = ..., session_id: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class SubagentEndChange(_message.Message):
    __slots__ = ("text",)
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...

class QuestionAskedEvent(_message.Message):
    __slots__ = ("text", "options", "asker")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    ASKER_FIELD_NUMBER: _ClassVar[int]
    text: str
    options: _containers.RepeatedScalarFieldContainer[str]
    asker: str
    def __init__(self, text: _Optional[str] = ..., options: _Optional[_Iterable[str]] = ..., asker: _Optional[str] = ...) -> None: ...

class QuestionAskedChange(_message.Message):
    __slots__ = ("answer",)
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    answer: str
    def __init__(self, answer: _Optional[str] = ...) -> None: ...

class QuestionAnsweredEvent(_message.Message):
    __slots__ = ("text", "answer", "asker")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    ASKER_FIELD_NUMBER: _ClassVar[int]
    text: str
    answer: str
    asker: str
    def __init__(self, text: _Optional[str] = ..., answer: _Optional[str] = ..., asker: _Optional[str] = ...) -> None: ...

class QuestionAnsweredChange(_message.Message):
    __slots__ = ("answer",)
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    answer: str
    def __init__(self, answer: _Optional[str] = ...) -> None: ...

class DialogEvent(_message.Message):
    __slots__ = ("open", "kind", "title")
    OPEN_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    open: bool
    kind: str
    title: str
    def __init__(self, open: _Optional[bool] = ..., kind: _Optional[str] = ..., title: _Optional[str] = ...) -> None: ...

class BeforeCommitEvent(_message.Message):
    __slots__ = ("message", "amend")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    AMEND_FIELD_NUMBER: _ClassVar[int]
    message: str
    amend: bool
    def __init__(self, message: _Optional[str] = ..., amend: _Optional[bool] = ...) -> None: ...

class BeforeCommitChange(_message.Message):
    __slots__ = ("block", "message")
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    block: str
    message: str
    def __init__(self, block: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class AfterCommitEvent(_message.Message):
    __slots__ = ("message", "amend", "commit")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    AMEND_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    message: str
    amend: bool
    commit: str
    def __init__(self, message: _Optional[str] = ..., amend: _Optional[bool] = ..., commit: _Optional[str] = ...) -> None: ...
