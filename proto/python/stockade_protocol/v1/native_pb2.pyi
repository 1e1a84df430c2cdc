from stockade_protocol.v1 import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class NativeDescribeEvent(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class NativeDescribeChange(_message.Message):
    __slots__ = ("contract", "id", "name", "program", "prompt", "session_id", "resume", "continue_latest", "limit_phrases")
    CONTRACT_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    CONTINUE_LATEST_FIELD_NUMBER: _ClassVar[int]
    LIMIT_PHRASES_FIELD_NUMBER: _ClassVar[int]
    contract: str
    id: str
    name: str
    program: str
    prompt: bool
    session_id: bool
    resume: bool
    continue_latest: bool
    limit_phrases: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, contract: _Optional[str] = ..., id: _Optional[str] = ..., name: _Optional[str] = ..., program: _Optional[str] = ..., prompt: _Optional[bool] = ..., session_id: _Optional[bool] = ..., resume: _Optional[bool] = ..., continue_latest: _Optional[bool] = ..., limit_phrases: _Optional[_Iterable[str]] = ...) -> None: ...

class NativeDetectEvent(_message.Message):
    __slots__ = ("output",)
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    output: str
    def __init__(self, output: _Optional[str] = ...) -> None: ...

class NativeDetectChange(_message.Message):
    __slots__ = ("version", "problem")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    version: str
    problem: str
    def __init__(self, version: _Optional[str] = ..., problem: _Optional[str] = ...) -> None: ...

class NativePolicy(_message.Message):
    __slots__ = ("approval", "filesystem", "network")
    APPROVAL_FIELD_NUMBER: _ClassVar[int]
    FILESYSTEM_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    approval: str
    filesystem: str
    network: str
    def __init__(self, approval: _Optional[str] = ..., filesystem: _Optional[str] = ..., network: _Optional[str] = ...) -> None: ...

class NativeMapEvent(_message.Message):
    __slots__ = ("requested", "confined")
    REQUESTED_FIELD_NUMBER: _ClassVar[int]
    CONFINED_FIELD_NUMBER: _ClassVar[int]
    requested: NativePolicy
    confined: bool
    def __init__(self, requested: _Optional[_Union[NativePolicy, _Mapping]] = ..., confined: _Optional[bool] = ...) -> None: ...

class NativeMapChange(_message.Message):
    __slots__ = ("effective", "args", "note")
    EFFECTIVE_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    effective: NativePolicy
    args: _containers.RepeatedScalarFieldContainer[str]
    note: str
    def __init__(self, effective: _Optional[_Union[NativePolicy, _Mapping]] = ..., args: _Optional[_Iterable[str]] = ..., note: _Optional[str] = ...) -> None: ...

class NativePlanEvent(_message.Message):
    __slots__ = ("session", "has_prompt", "mode_args")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    HAS_PROMPT_FIELD_NUMBER: _ClassVar[int]
    MODE_ARGS_FIELD_NUMBER: _ClassVar[int]
    session: str
    has_prompt: bool
    mode_args: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, session: _Optional[str] = ..., has_prompt: _Optional[bool] = ..., mode_args: _Optional[_Iterable[str]] = ...) -> None: ...

class NativePlanChange(_message.Message):
    __slots__ = ("program", "args")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    program: str
    args: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, program: _Optional[str] = ..., args: _Optional[_Iterable[str]] = ...) -> None: ...

class NativeOutputEvent(_message.Message):
    __slots__ = ("text",)
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...

class NativeOutputChange(_message.Message):
    __slots__ = ("limit_reached", "session_id")
    LIMIT_REACHED_FIELD_NUMBER: _ClassVar[int]
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    limit_reached: bool
    session_id: str
    def __init__(self, limit_reached: _Optional[bool] = ..., session_id: _Optional[str] = ...) -> None: ...

class NativeStopEvent(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class NativeStopChange(_message.Message):
    __slots__ = ("interrupts", "grace_seconds")
    INTERRUPTS_FIELD_NUMBER: _ClassVar[int]
    GRACE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    interrupts: int
    grace_seconds: int
    def __init__(self, interrupts: _Optional[int] = ..., grace_seconds: _Optional[int] = ...) -> None: ...

class NativeCaptureEvent(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class NativeCaptureChange(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class NativeHandoffEvent(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class NativeHandoffChange(_message.Message):
    __slots__ = ("text", "fidelity")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FIDELITY_FIELD_NUMBER: _ClassVar[int]
    text: str
    fidelity: str
    def __init__(self, text: _Optional[str] = ..., fidelity: _Optional[str] = ...) -> None: ...
