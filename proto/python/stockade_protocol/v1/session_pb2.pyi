from stockade_protocol.v1 import content_pb2 as _content_pb2
from stockade_protocol.v1 import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Level(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LEVEL_UNSPECIFIED: _ClassVar[Level]
    LEVEL_DEBUG: _ClassVar[Level]
    LEVEL_INFO: _ClassVar[Level]
    LEVEL_WARNING: _ClassVar[Level]
    LEVEL_ERROR: _ClassVar[Level]

class Delivery(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DELIVERY_UNSPECIFIED: _ClassVar[Delivery]
    DELIVERY_STEER: _ClassVar[Delivery]
    DELIVERY_FOLLOW_UP: _ClassVar[Delivery]
    DELIVERY_NEXT_TURN: _ClassVar[Delivery]
LEVEL_UNSPECIFIED: Level
LEVEL_DEBUG: Level
LEVEL_INFO: Level
LEVEL_WARNING: Level
LEVEL_ERROR: Level
DELIVERY_UNSPECIFIED: Delivery
DELIVERY_STEER: Delivery
DELIVERY_FOLLOW_UP: Delivery
DELIVERY_NEXT_TURN: Delivery

class SessionInfo(_message.Message):
    __slots__ = ("id", "name", "parent_id", "subagent", "archived", "created", "updated", "leaf_id", "opening", "worktree")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARENT_ID_FIELD_NUMBER: _ClassVar[int]
    SUBAGENT_FIELD_NUMBER: _ClassVar[int]
    ARCHIVED_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    UPDATED_FIELD_NUMBER: _ClassVar[int]
    LEAF_ID_FIELD_NUMBER: _ClassVar[int]
    OPENING_FIELD_NUMBER: _ClassVar[int]
    WORKTREE_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    parent_id: str
    subagent: bool
    archived: bool
    created: float
    updated: float
    leaf_id: str
    opening: str
    worktree: str
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., parent_id: _Optional[str] = ..., subagent: _Optional[bool] = ..., archived: _Optional[bool] = ..., created: _Optional[float] = ..., updated: _Optional[float] = ..., leaf_id: _Optional[str] = ..., opening: _Optional[str] = ..., worktree: _Optional[str] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ("id", "parent_id", "created", "extension", "label", "message", "custom", "summary", "edit", "selection", "note", "chosen_mode", "chosen_profile", "usage")
    ID_FIELD_NUMBER: _ClassVar[int]
    PARENT_ID_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    EXTENSION_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CUSTOM_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    EDIT_FIELD_NUMBER: _ClassVar[int]
    SELECTION_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    CHOSEN_MODE_FIELD_NUMBER: _ClassVar[int]
    CHOSEN_PROFILE_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    id: str
    parent_id: str
    created: float
    extension: str
    label: str
    message: _content_pb2.Message
    custom: CustomEntry
    summary: Summary
    edit: ContextEdit
    selection: Selection
    note: Note
    chosen_mode: Mode
    chosen_profile: Profile
    usage: _content_pb2.Usage
    def __init__(self, id: _Optional[str] = ..., parent_id: _Optional[str] = ..., created: _Optional[float] = ..., extension: _Optional[str] = ..., label: _Optional[str] = ..., message: _Optional[_Union[_content_pb2.Message, _Mapping]] = ..., custom: _Optional[_Union[CustomEntry, _Mapping]] = ..., summary: _Optional[_Union[Summary, _Mapping]] = ..., edit: _Optional[_Union[ContextEdit, _Mapping]] = ..., selection: _Optional[_Union[Selection, _Mapping]] = ..., note: _Optional[_Union[Note, _Mapping]] = ..., chosen_mode: _Optional[_Union[Mode, _Mapping]] = ..., chosen_profile: _Optional[_Union[Profile, _Mapping]] = ..., usage: _Optional[_Union[_content_pb2.Usage, _Mapping]] = ...) -> None: ...

class CustomEntry(_message.Message):
    __slots__ = ("custom_type", "data")
    CUSTOM_TYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    custom_type: str
    data: _content_pb2.Json
    def __init__(self, custom_type: _Optional[str] = ..., data: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...

class Summary(_message.Message):
    __slots__ = ("text", "compaction", "first_kept_id", "details", "usage")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    COMPACTION_FIELD_NUMBER: _ClassVar[int]
    FIRST_KEPT_ID_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    text: str
    compaction: bool
    first_kept_id: str
    details: _content_pb2.Json
    usage: _content_pb2.Usage
    def __init__(self, text: _Optional[str] = ..., compaction: _Optional[bool] = ..., first_kept_id: _Optional[str] = ..., details: _Optional[_Union[_content_pb2.Json, _Mapping]] = ..., usage: _Optional[_Union[_content_pb2.Usage, _Mapping]] = ...) -> None: ...

class ContextEdit(_message.Message):
    __slots__ = ("clear", "remove_ids", "replace")
    CLEAR_FIELD_NUMBER: _ClassVar[int]
    REMOVE_IDS_FIELD_NUMBER: _ClassVar[int]
    REPLACE_FIELD_NUMBER: _ClassVar[int]
    clear: bool
    remove_ids: _containers.RepeatedScalarFieldContainer[str]
    replace: _containers.RepeatedCompositeFieldContainer[_content_pb2.Message]
    def __init__(self, clear: _Optional[bool] = ..., remove_ids: _Optional[_Iterable[str]] = ..., replace: _Optional[_Iterable[_Union[_content_pb2.Message, _Mapping]]] = ...) -> None: ...

class Selection(_message.Message):
    __slots__ = ("model", "thinking", "mode", "profile")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    THINKING_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    model: str
    thinking: str
    mode: str
    profile: str
    def __init__(self, model: _Optional[str] = ..., thinking: _Optional[str] = ..., mode: _Optional[str] = ..., profile: _Optional[str] = ...) -> None: ...

class Note(_message.Message):
    __slots__ = ("text", "level", "key", "loading", "tool_name", "input")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LOADING_FIELD_NUMBER: _ClassVar[int]
    TOOL_NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    text: str
    level: Level
    key: str
    loading: bool
    tool_name: str
    input: _content_pb2.Json
    def __init__(self, text: _Optional[str] = ..., level: _Optional[_Union[Level, str]] = ..., key: _Optional[str] = ..., loading: _Optional[bool] = ..., tool_name: _Optional[str] = ..., input: _Optional[_Union[_content_pb2.Json, _Mapping]] = ...) -> None: ...

class QueuedMessage(_message.Message):
    __slots__ = ("id", "message", "delivery")
    ID_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    DELIVERY_FIELD_NUMBER: _ClassVar[int]
    id: str
    message: _content_pb2.Message
    delivery: Delivery
    def __init__(self, id: _Optional[str] = ..., message: _Optional[_Union[_content_pb2.Message, _Mapping]] = ..., delivery: _Optional[_Union[Delivery, str]] = ...) -> None: ...

class ContextFile(_message.Message):
    __slots__ = ("path", "read_only")
    PATH_FIELD_NUMBER: _ClassVar[int]
    READ_ONLY_FIELD_NUMBER: _ClassVar[int]
    path: str
    read_only: bool
    def __init__(self, path: _Optional[str] = ..., read_only: _Optional[bool] = ...) -> None: ...

class RuleFile(_message.Message):
    __slots__ = ("path", "text")
    PATH_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    path: str
    text: str
    def __init__(self, path: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class Behaviour(_message.Message):
    __slots__ = ("instructions", "tools", "never", "ask", "max_autonomy")
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    NEVER_FIELD_NUMBER: _ClassVar[int]
    ASK_FIELD_NUMBER: _ClassVar[int]
    MAX_AUTONOMY_FIELD_NUMBER: _ClassVar[int]
    instructions: str
    tools: _containers.RepeatedScalarFieldContainer[str]
    never: _containers.RepeatedScalarFieldContainer[str]
    ask: _containers.RepeatedScalarFieldContainer[str]
    max_autonomy: str
    def __init__(self, instructions: _Optional[str] = ..., tools: _Optional[_Iterable[str]] = ..., never: _Optional[_Iterable[str]] = ..., ask: _Optional[_Iterable[str]] = ..., max_autonomy: _Optional[str] = ...) -> None: ...

class Mode(_message.Message):
    __slots__ = ("name", "label", "description", "icon", "behaviour")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    ICON_FIELD_NUMBER: _ClassVar[int]
    BEHAVIOUR_FIELD_NUMBER: _ClassVar[int]
    name: str
    label: str
    description: str
    icon: str
    behaviour: Behaviour
    def __init__(self, name: _Optional[str] = ..., label: _Optional[str] = ..., description: _Optional[str] = ..., icon: _Optional[str] = ..., behaviour: _Optional[_Union[Behaviour, _Mapping]] = ...) -> None: ...

class Profile(_message.Message):
    __slots__ = ("name", "description", "model", "system_prompt", "behaviour", "settings", "max_turns", "subagent", "include_repo_map")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_PROMPT_FIELD_NUMBER: _ClassVar[int]
    BEHAVIOUR_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    MAX_TURNS_FIELD_NUMBER: _ClassVar[int]
    SUBAGENT_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_REPO_MAP_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    model: str
    system_prompt: str
    behaviour: Behaviour
    settings: _content_pb2.ModelCallSettings
    max_turns: int
    subagent: bool
    include_repo_map: bool
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., model: _Optional[str] = ..., system_prompt: _Optional[str] = ..., behaviour: _Optional[_Union[Behaviour, _Mapping]] = ..., settings: _Optional[_Union[_content_pb2.ModelCallSettings, _Mapping]] = ..., max_turns: _Optional[int] = ..., subagent: _Optional[bool] = ..., include_repo_map: _Optional[bool] = ...) -> None: ...
