"""Modes and profiles as Markdown files: the keys at the top, and the instructions below."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from stockade.base.content import parse_json
from stockade.base.errors import UsageError
from stockade.base.settings import Thinking
from stockade.config import toml_file
from stockade.features.resources import front_matter
from stockade.features.resources.reading import Document
from stockade_protocol import pb


def _listed(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _literal(value: object) -> object:
    """Front matter is all text. What is not a number or a truth stays so, and is refused as that."""
    try:
        return parse_json(str(value).lower())
    except ValueError:
        return value


def _pattern(text: str) -> str:
    # A pattern with a stray quote or space would match no tool, and so forbid nothing.
    if not re.fullmatch(r"[\w*?!\[\]-]+", text, re.ASCII):
        raise ValueError("write a tool's name or a pattern such as git_*, in plain ASCII.")
    return text


_Patterns = Annotated[list[Annotated[str, AfterValidator(_pattern)]], BeforeValidator(_listed)]
_Typed = BeforeValidator(_literal)


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = ""
    description: str = ""
    tools: _Patterns = []
    never: _Patterns = []
    ask: _Patterns = []
    max_autonomy: Literal["manual", "guided"] | None = None


class _ModeKeys(_Keys):
    label: str = ""
    icon: str = ""


class _ProfileKeys(_Keys):
    model: str = ""
    system_prompt: str = ""
    thinking: Thinking | None = None
    temperature: Annotated[float | None, _Typed, Field(ge=0, le=2)] = None
    max_output_tokens: Annotated[int | None, _Typed, Field(gt=0, lt=2**31)] = None
    max_turns: Annotated[int, _Typed, Field(ge=0, lt=2**31)] = 0
    subagent: Annotated[bool, _Typed] = False
    include_repo_map: Annotated[bool, _Typed] = False


K = TypeVar("K", bound=_Keys)


@dataclass(frozen=True)
class ModeFile:
    name: str
    owner: str
    mode: pb.Mode


@dataclass(frozen=True)
class ProfileFile:
    name: str
    owner: str
    profile: pb.Profile


def parse_mode(document: Document) -> ModeFile:
    keys, name, behaviour = _read(document, _ModeKeys)
    mode = pb.Mode(
        name=name, behaviour=behaviour, **keys.model_dump(include={"description", "label", "icon"})
    )
    return ModeFile(name, document.owner, mode)


def parse_profile(document: Document) -> ProfileFile:
    keys, name, behaviour = _read(document, _ProfileKeys)
    profile = pb.Profile(
        name=name,
        behaviour=behaviour,
        settings=pb.ModelCallSettings(
            **keys.model_dump(include={"thinking", "temperature", "max_output_tokens"})
        ),
        **keys.model_dump(include=set(pb.Profile.DESCRIPTOR.fields_by_name) - {"name"}),
    )
    return ProfileFile(name, document.owner, profile)


def _read(document: Document, model: type[K]) -> tuple[K, str, pb.Behaviour]:
    given, body = front_matter.split(document.text, document.path)
    if not given and not body:
        raise UsageError(f"{document.path} is empty. Write its keys or instructions, or remove it.")
    keys = toml_file.validate(given, model, str(document.path))
    behaviour = pb.Behaviour(
        instructions=body, **keys.model_dump(include={"tools", "never", "ask", "max_autonomy"})
    )
    return keys, front_matter.checked_name(keys.name or document.path.stem, document.path), behaviour
