from stockade_protocol.v1 import content_pb2 as _content_pb2
from stockade_protocol.v1 import options_pb2 as _options_pb2
from stockade_protocol.v1 import session_pb2 as _session_pb2
from stockade_protocol.v1 import values_pb2 as _values_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class MemoryType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    MEMORY_TYPE_UNSPECIFIED: _ClassVar[MemoryType]
    MEMORY_TYPE_TASK: _ClassVar[MemoryType]
    MEMORY_TYPE_USER_PREFERENCE: _ClassVar[MemoryType]
    MEMORY_TYPE_CODE_PATTERN: _ClassVar[MemoryType]
MEMORY_TYPE_UNSPECIFIED: MemoryType
MEMORY_TYPE_TASK: MemoryType
MEMORY_TYPE_USER_PREFERENCE: MemoryType
MEMORY_TYPE_CODE_PATTERN: MemoryType

class ContextFiles(_message.Message):
    __slots__ = ("files",)
    FILES_FIELD_NUMBER: _ClassVar[int]
    files: _containers.RepeatedCompositeFieldContainer[_session_pb2.ContextFile]
    def __init__(self, files: _Optional[_Iterable[_Union[_session_pb2.ContextFile, _Mapping]]] = ...) -> None: ...

class ListFilesRequest(_message.Message):
    __slots__ = ("pattern", "include_ignored", "addable")
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_IGNORED_FIELD_NUMBER: _ClassVar[int]
    ADDABLE_FIELD_NUMBER: _ClassVar[int]
    pattern: str
    include_ignored: bool
    addable: bool
    def __init__(self, pattern: _Optional[str] = ..., include_ignored: _Optional[bool] = ..., addable: _Optional[bool] = ...) -> None: ...

class RepoMapRequest(_message.Message):
    __slots__ = ("max_tokens",)
    MAX_TOKENS_FIELD_NUMBER: _ClassVar[int]
    max_tokens: int
    def __init__(self, max_tokens: _Optional[int] = ...) -> None: ...

class ChangedFile(_message.Message):
    __slots__ = ("path", "additions", "deletions", "untracked", "conflicted")
    PATH_FIELD_NUMBER: _ClassVar[int]
    ADDITIONS_FIELD_NUMBER: _ClassVar[int]
    DELETIONS_FIELD_NUMBER: _ClassVar[int]
    UNTRACKED_FIELD_NUMBER: _ClassVar[int]
    CONFLICTED_FIELD_NUMBER: _ClassVar[int]
    path: str
    additions: int
    deletions: int
    untracked: bool
    conflicted: bool
    def __init__(self, path: _Optional[str] = ..., additions: _Optional[int] = ..., deletions: _Optional[int] = ..., untracked: _Optional[bool] = ..., conflicted: _Optional[bool] = ...) -> None: ...

class ChangedFiles(_message.Message):
    __slots__ = ("files",)
    FILES_FIELD_NUMBER: _ClassVar[int]
    files: _containers.RepeatedCompositeFieldContainer[ChangedFile]
    def __init__(self, files: _Optional[_Iterable[_Union[ChangedFile, _Mapping]]] = ...) -> None: ...

class DiffRequest(_message.Message):
    __slots__ = ("path", "commit", "previous_path")
    PATH_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_PATH_FIELD_NUMBER: _ClassVar[int]
    path: str
    commit: str
    previous_path: str
    def __init__(self, path: _Optional[str] = ..., commit: _Optional[str] = ..., previous_path: _Optional[str] = ...) -> None: ...

class CommitRequest(_message.Message):
    __slots__ = ("message", "amend")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    AMEND_FIELD_NUMBER: _ClassVar[int]
    message: str
    amend: bool
    def __init__(self, message: _Optional[str] = ..., amend: _Optional[bool] = ...) -> None: ...

class Memory(_message.Message):
    __slots__ = ("id", "content", "type", "scope", "session_id", "created")
    ID_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    id: str
    content: str
    type: MemoryType
    scope: str
    session_id: str
    created: float
    def __init__(self, id: _Optional[str] = ..., content: _Optional[str] = ..., type: _Optional[_Union[MemoryType, str]] = ..., scope: _Optional[str] = ..., session_id: _Optional[str] = ..., created: _Optional[float] = ...) -> None: ...

class OptionalMemory(_message.Message):
    __slots__ = ("memory",)
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    memory: Memory
    def __init__(self, memory: _Optional[_Union[Memory, _Mapping]] = ...) -> None: ...

class Memories(_message.Message):
    __slots__ = ("memories",)
    MEMORIES_FIELD_NUMBER: _ClassVar[int]
    memories: _containers.RepeatedCompositeFieldContainer[Memory]
    def __init__(self, memories: _Optional[_Iterable[_Union[Memory, _Mapping]]] = ...) -> None: ...

class StoreMemoryRequest(_message.Message):
    __slots__ = ("content", "type", "scope")
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    content: str
    type: MemoryType
    scope: str
    def __init__(self, content: _Optional[str] = ..., type: _Optional[_Union[MemoryType, str]] = ..., scope: _Optional[str] = ...) -> None: ...

class SearchMemoryRequest(_message.Message):
    __slots__ = ("query", "scope", "limit")
    QUERY_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    query: str
    scope: str
    limit: int
    def __init__(self, query: _Optional[str] = ..., scope: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class MemoryMatches(_message.Message):
    __slots__ = ("memories", "by_meaning")
    MEMORIES_FIELD_NUMBER: _ClassVar[int]
    BY_MEANING_FIELD_NUMBER: _ClassVar[int]
    memories: _containers.RepeatedCompositeFieldContainer[Memory]
    by_meaning: bool
    def __init__(self, memories: _Optional[_Iterable[_Union[Memory, _Mapping]]] = ..., by_meaning: _Optional[bool] = ...) -> None: ...

class ListMemoryRequest(_message.Message):
    __slots__ = ("scope",)
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    scope: str
    def __init__(self, scope: _Optional[str] = ...) -> None: ...

class UpdateMemoryRequest(_message.Message):
    __slots__ = ("id", "content")
    ID_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    id: str
    content: str
    def __init__(self, id: _Optional[str] = ..., content: _Optional[str] = ...) -> None: ...
