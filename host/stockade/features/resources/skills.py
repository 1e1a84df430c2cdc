"""Skills, in the Agent Skills format."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path

from pydantic import BaseModel, Field

from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.boundary.files.files import View
from stockade.features.resources import front_matter
from stockade.features.resources.reading import SKILL_FILE, Document, read_text, resolve

_MAX_DESCRIPTION = 1024


class SkillArguments(BaseModel):
    name: str = Field(description="The skill's name.")
    path: str = Field(default="", description="A file or folder of the skill's, relative to its own folder.")


@dataclass(frozen=True)
class Skill:
    name: str
    owner: str
    description: str
    body: str
    file: Path
    folder: Path | None  # holds its side files; a skill that is a lone file has none
    for_model: bool

    def invoked(self, arguments: str = "") -> str:
        note = "Read the files that it refers to with the skill tool.\n\n" if self.folder else ""
        return f'<skill name="{self.name}">\n{note}{self.body}\n</skill>\n\n{arguments}'.rstrip()

    def side_file(self, view: View, path: str) -> str:
        """A file's text, or the names in a folder. Blocks."""
        if not self.folder:
            raise UsageError(f"The skill {self.name} has no other files.")
        target = resolve(view, view.files.absolute(self.folder / path))
        if not target.is_relative_to(self.folder):
            raise UsageError(f"{one_line(path)} is outside the skill's folder. Give a path within it.")
        if not target.is_dir():
            return read_text(view, target)
        entries = (entry for entry in view.entries(target) if not entry.hidden)
        return "\n".join(entry.path.name + "/" * (entry.kind == "folder") for entry in entries)


def parse(document: Document) -> Skill:
    path = document.path
    keys, body = front_matter.split(document.text, path)
    if not (description := front_matter.text_at(keys, "description", path)):
        raise UsageError(
            f"{path} has no description. Add `description: when to use it` between two lines of ---."
        )
    hidden = front_matter.text_at(keys, "disable-model-invocation", path).lower()
    if hidden not in ("", "true", "false"):
        raise UsageError(f"{path}: disable-model-invocation must be true or false.")
    in_folder = path.name.lower() == SKILL_FILE.lower()
    name = front_matter.text_at(keys, "name", path) or (path.parent.name if in_folder else path.stem)
    return Skill(
        name=front_matter.checked_name(name, path),
        owner=document.owner,
        description=description[:_MAX_DESCRIPTION],
        body=body,
        file=path,
        folder=document.folder if in_folder else None,
        for_model=hidden != "true",
    )


def instructions(skills: Mapping[str, Skill]) -> str:
    listed = (
        f'<skill name="{name}">{escape(skill.description, quote=False)}</skill>'
        for name, skill in skills.items()
    )
    opening = "When a task fits one of these skills, load it with the skill tool and follow it."
    return "\n".join([opening, "<available_skills>", *listed, "</available_skills>"])
