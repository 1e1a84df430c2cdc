from google.protobuf import descriptor_pb2 as _descriptor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Merge(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    MERGE_UNSPECIFIED: _ClassVar[Merge]
    MERGE_STREAM: _ClassVar[Merge]
    MERGE_OBSERVE: _ClassVar[Merge]
    MERGE_CHAIN: _ClassVar[Merge]
    MERGE_FIRST: _ClassVar[Merge]
    MERGE_VETO: _ClassVar[Merge]
    MERGE_COLLECT: _ClassVar[Merge]

class Effect(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EFFECT_UNSPECIFIED: _ClassVar[Effect]
    EFFECT_APPEND: _ClassVar[Effect]
    EFFECT_SETTLE: _ClassVar[Effect]
    EFFECT_BLOCK: _ClassVar[Effect]
MERGE_UNSPECIFIED: Merge
MERGE_STREAM: Merge
MERGE_OBSERVE: Merge
MERGE_CHAIN: Merge
MERGE_FIRST: Merge
MERGE_VETO: Merge
MERGE_COLLECT: Merge
EFFECT_UNSPECIFIED: Effect
EFFECT_APPEND: Effect
EFFECT_SETTLE: Effect
EFFECT_BLOCK: Effect
ACCESS_FIELD_NUMBER: _ClassVar[int]
access: _descriptor.FieldDescriptor
EVENT_FIELD_NUMBER: _ClassVar[int]
event: _descriptor.FieldDescriptor
NEEDS_FIELD_NUMBER: _ClassVar[int]
needs: _descriptor.FieldDescriptor
EFFECT_FIELD_NUMBER: _ClassVar[int]
effect: _descriptor.FieldDescriptor

class Access(_message.Message):
    __slots__ = ("needs", "always", "waits")
    NEEDS_FIELD_NUMBER: _ClassVar[int]
    ALWAYS_FIELD_NUMBER: _ClassVar[int]
    WAITS_FIELD_NUMBER: _ClassVar[int]
    needs: _containers.RepeatedScalarFieldContainer[str]
    always: bool
    waits: bool
    def __init__(self, needs: _Optional[_Iterable[str]] = ..., always: _Optional[bool] = ..., waits: _Optional[bool] = ...) -> None: ...

class EventRule(_message.Message):
    __slots__ = ("seen_with", "merge", "fails_closed")
    SEEN_WITH_FIELD_NUMBER: _ClassVar[int]
    MERGE_FIELD_NUMBER: _ClassVar[int]
    FAILS_CLOSED_FIELD_NUMBER: _ClassVar[int]
    seen_with: _containers.RepeatedScalarFieldContainer[str]
    merge: Merge
    fails_closed: bool
    def __init__(self, seen_with: _Optional[_Iterable[str]] = ..., merge: _Optional[_Union[Merge, str]] = ..., fails_closed: _Optional[bool] = ...) -> None: ...
