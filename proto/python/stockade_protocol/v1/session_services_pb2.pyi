from stockade_protocol.v1 import attach_pb2 as _attach_pb2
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

class UpdateSessionRequest(_message.Message):
    __slots__ = ("name", "archived", "max_autonomy")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARCHIVED_FIELD_NUMBER: _ClassVar[int]
    MAX_AUTONOMY_FIELD_NUMBER: _ClassVar[int]
    name: str
    archived: bool
    max_autonomy: str
    def __init__(self, name: _Optional[str] = ..., archived: _Optional[bool] = ..., max_autonomy: _Optional[str] = ...) -> None: ...

class EnterWorktreeRequest(_message.Message):
    __slots__ = ("carry_changes",)
    CARRY_CHANGES_FIELD_NUMBER: _ClassVar[int]
    carry_changes: bool
    def __init__(self, carry_changes: _Optional[bool] = ...) -> None: ...

class LeaveWorktreeRequest(_message.Message):
    __slots__ = ("merge",)
    MERGE_FIELD_NUMBER: _ClassVar[int]
    merge: bool
    def __init__(self, merge: _Optional[bool] = ...) -> None: ...

class MergeWorktreeRequest(_message.Message):
    __slots__ = ("target", "commits", "uncommitted", "branch")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    COMMITS_FIELD_NUMBER: _ClassVar[int]
    UNCOMMITTED_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    target: str
    commits: bool
    uncommitted: bool
    branch: str
    def __init__(self, target: _Optional[str] = ..., commits: _Optional[bool] = ..., uncommitted: _Optional[bool] = ..., branch: _Optional[str] = ...) -> None: ...

class MessageList(_message.Message):
    __slots__ = ("messages",)
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    messages: _containers.RepeatedCompositeFieldContainer[_content_pb2.Message]
    def __init__(self, messages: _Optional[_Iterable[_Union[_content_pb2.Message, _Mapping]]] = ...) -> None: ...

class EntriesRequest(_message.Message):
    __slots__ = ("whole_tree",)
    WHOLE_TREE_FIELD_NUMBER: _ClassVar[int]
    whole_tree: bool
    def __init__(self, whole_tree: _Optional[bool] = ...) -> None: ...

class OwnEntriesRequest(_message.Message):
    __slots__ = ("custom_type",)
    CUSTOM_TYPE_FIELD_NUMBER: _ClassVar[int]
    custom_type: str
    def __init__(self, custom_type: _Optional[str] = ...) -> None: ...

class EntryList(_message.Message):
    __slots__ = ("entries",)
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[_session_pb2.Entry]
    def __init__(self, entries: _Optional[_Iterable[_Union[_session_pb2.Entry, _Mapping]]] = ...) -> None: ...

class SetLabelRequest(_message.Message):
    __slots__ = ("entry_id", "label")
    ENTRY_ID_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    entry_id: str
    label: str
    def __init__(self, entry_id: _Optional[str] = ..., label: _Optional[str] = ...) -> None: ...

class RemoveMessagesRequest(_message.Message):
    __slots__ = ("ids", "from_id", "last")
    IDS_FIELD_NUMBER: _ClassVar[int]
    FROM_ID_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    from_id: str
    last: bool
    def __init__(self, ids: _Optional[_Iterable[str]] = ..., from_id: _Optional[str] = ..., last: _Optional[bool] = ...) -> None: ...

class CompactRequest(_message.Message):
    __slots__ = ("instructions",)
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    instructions: str
    def __init__(self, instructions: _Optional[str] = ...) -> None: ...

class Compacted(_message.Message):
    __slots__ = ("tokens_before", "tokens_after")
    TOKENS_BEFORE_FIELD_NUMBER: _ClassVar[int]
    TOKENS_AFTER_FIELD_NUMBER: _ClassVar[int]
    tokens_before: int
    tokens_after: int
    def __init__(self, tokens_before: _Optional[int] = ..., tokens_after: _Optional[int] = ...) -> None: ...

class HandoffRequest(_message.Message):
    __slots__ = ("focus", "run")
    FOCUS_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    focus: str
    run: bool
    def __init__(self, focus: _Optional[str] = ..., run: _Optional[bool] = ...) -> None: ...

class ForkRequest(_message.Message):
    __slots__ = ("entry_id", "before")
    ENTRY_ID_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    entry_id: str
    before: bool
    def __init__(self, entry_id: _Optional[str] = ..., before: _Optional[bool] = ...) -> None: ...

class NavigateRequest(_message.Message):
    __slots__ = ("entry_id", "summarize", "instructions", "label")
    ENTRY_ID_FIELD_NUMBER: _ClassVar[int]
    SUMMARIZE_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    entry_id: str
    summarize: bool
    instructions: str
    label: str
    def __init__(self, entry_id: _Optional[str] = ..., summarize: _Optional[bool] = ..., instructions: _Optional[str] = ..., label: _Optional[str] = ...) -> None: ...

class Switched(_message.Message):
    __slots__ = ("session", "blocked")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_FIELD_NUMBER: _ClassVar[int]
    session: str
    blocked: str
    def __init__(self, session: _Optional[str] = ..., blocked: _Optional[str] = ...) -> None: ...

class Todo(_message.Message):
    __slots__ = ("name", "completed")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COMPLETED_FIELD_NUMBER: _ClassVar[int]
    name: str
    completed: bool
    def __init__(self, name: _Optional[str] = ..., completed: _Optional[bool] = ...) -> None: ...

class Todos(_message.Message):
    __slots__ = ("todos",)
    TODOS_FIELD_NUMBER: _ClassVar[int]
    todos: _containers.RepeatedCompositeFieldContainer[Todo]
    def __init__(self, todos: _Optional[_Iterable[_Union[Todo, _Mapping]]] = ...) -> None: ...

class SetTodosRequest(_message.Message):
    __slots__ = ("todos",)
    TODOS_FIELD_NUMBER: _ClassVar[int]
    todos: _containers.RepeatedCompositeFieldContainer[Todo]
    def __init__(self, todos: _Optional[_Iterable[_Union[Todo, _Mapping]]] = ...) -> None: ...

class UpdateTodoRequest(_message.Message):
    __slots__ = ("name", "new_name", "completed")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NEW_NAME_FIELD_NUMBER: _ClassVar[int]
    COMPLETED_FIELD_NUMBER: _ClassVar[int]
    name: str
    new_name: str
    completed: bool
    def __init__(self, name: _Optional[str] = ..., new_name: _Optional[str] = ..., completed: _Optional[bool] = ...) -> None: ...

class SessionInfos(_message.Message):
    __slots__ = ("sessions",)
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    sessions: _containers.RepeatedCompositeFieldContainer[_session_pb2.SessionInfo]
    def __init__(self, sessions: _Optional[_Iterable[_Union[_session_pb2.SessionInfo, _Mapping]]] = ...) -> None: ...

class CreateSessionRequest(_message.Message):
    __slots__ = ("name", "parent_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARENT_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    parent_id: str
    def __init__(self, name: _Optional[str] = ..., parent_id: _Optional[str] = ...) -> None: ...

class ForkSessionRequest(_message.Message):
    __slots__ = ("session_id", "entry_id")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    ENTRY_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    entry_id: str
    def __init__(self, session_id: _Optional[str] = ..., entry_id: _Optional[str] = ...) -> None: ...

class Texts(_message.Message):
    __slots__ = ("texts",)
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    texts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, texts: _Optional[_Iterable[str]] = ...) -> None: ...

class CommandInfo(_message.Message):
    __slots__ = ("spec", "kind", "extension")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    EXTENSION_FIELD_NUMBER: _ClassVar[int]
    spec: _attach_pb2.CommandSpec
    kind: str
    extension: str
    def __init__(self, spec: _Optional[_Union[_attach_pb2.CommandSpec, _Mapping]] = ..., kind: _Optional[str] = ..., extension: _Optional[str] = ...) -> None: ...

class CommandInfos(_message.Message):
    __slots__ = ("commands",)
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    commands: _containers.RepeatedCompositeFieldContainer[CommandInfo]
    def __init__(self, commands: _Optional[_Iterable[_Union[CommandInfo, _Mapping]]] = ...) -> None: ...

class ModeList(_message.Message):
    __slots__ = ("modes",)
    MODES_FIELD_NUMBER: _ClassVar[int]
    modes: _containers.RepeatedCompositeFieldContainer[_session_pb2.Mode]
    def __init__(self, modes: _Optional[_Iterable[_Union[_session_pb2.Mode, _Mapping]]] = ...) -> None: ...

class ProfileList(_message.Message):
    __slots__ = ("profiles",)
    PROFILES_FIELD_NUMBER: _ClassVar[int]
    profiles: _containers.RepeatedCompositeFieldContainer[_session_pb2.Profile]
    def __init__(self, profiles: _Optional[_Iterable[_Union[_session_pb2.Profile, _Mapping]]] = ...) -> None: ...
