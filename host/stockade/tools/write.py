"""The write and edit tools."""

from collections.abc import Callable

from pydantic import BaseModel, Field

from stockade.base.content import text_block, to_json
from stockade.base.text import one_line, well_formed
from stockade.base.tool import Call, Preview, Tool, ToolError
from stockade.boundary.files.files import FileMissing, Files, View
from stockade.boundary.secrets import Secrets
from stockade.tools.edits import apply_edits, diff
from stockade.tools.native import PathArgument, declare
from stockade_protocol import pb

# Takes the file's text, or None if there is no file, and gives its new text.
Change = Callable[[str | None], str]


class WriteArguments(BaseModel):
    path: PathArgument = Field(description="The file, relative to the workspace or absolute.")
    content: str = Field(description="The whole content of the file.")

    def change(self, before: str | None) -> str:
        return well_formed(self.content)


class Replacement(BaseModel):
    oldText: str = Field(min_length=1, description="Text that appears exactly once in the file.")
    newText: str = Field(description="What takes its place.")


class EditArguments(BaseModel):
    path: PathArgument = Field(description="The file, relative to the workspace or absolute.")
    edits: list[Replacement] = Field(min_length=1, description="Replacements, which must not overlap.")

    def change(self, before: str | None) -> str:
        if before is None:
            raise ToolError(f"Cannot edit {self.path}: it does not exist. Use write to create it.")
        after = apply_edits(before, [(edit.oldText, well_formed(edit.newText)) for edit in self.edits])
        if after == before:
            raise ToolError(f"These edits leave {self.path} as it is.")
        return after


def write_tool(files: Files, secrets: Secrets) -> Tool:
    async def run(arguments: WriteArguments, call: Call) -> pb.ToolResult:
        return await _commit(files, arguments.path, arguments.change, f"Wrote {arguments.path}.")

    return declare(
        "write",
        WriteArguments,
        run,
        description="Create a file, or replace all of one. Missing folders are made.",
        snippet="Create or overwrite a file",
        guidelines=["Use write for new files and full rewrites, and edit for everything else."],
        approval="ask",
        preview=lambda arguments: _preview(files, arguments.path, arguments.change),
    )


def edit_tool(files: Files, secrets: Secrets) -> Tool:
    async def run(arguments: EditArguments, call: Call) -> pb.ToolResult:
        count = len(arguments.edits)
        summary = f"Made {count} replacement{'s' * (count > 1)} in {arguments.path}."
        return await _commit(files, arguments.path, arguments.change, summary)

    return declare(
        "edit",
        EditArguments,
        run,
        description=(
            "Replace exact pieces of text in one file. Every oldText is matched against the file as it is "
            "before the call, and must appear exactly once. Either all replacements are made or none. "
            "The file's line ends are kept."
        ),
        snippet="Replace exact text in a file, in one place or several",
        guidelines=[
            "Put all changes to one file in one edit call, each oldText as short as it can be while unique."
        ],
        approval="ask",
        preview=lambda arguments: _preview(files, arguments.path, arguments.change),
    )


def _prepare(view: View, path: str, change: Change) -> tuple[bytes, str]:
    """The new content and its diff, which names the file that a link really leads to."""
    target = view.resolve_to_write(path)
    try:
        # Bytes that are not UTF-8 pass through unchanged.
        before = view.read(path).decode(errors="surrogateescape")
    except FileMissing:
        before = None
    after = change(before)
    name = target.relative_to(view.files.root) if target.is_relative_to(view.files.root) else target
    return after.encode(errors="surrogateescape"), well_formed(diff(one_line(str(name), 4096), before, after))


async def _preview(files: Files, path: str, change: Change) -> Preview:
    _, changes = await files.use(lambda view: _prepare(view, path, change), abandon_on_cancel=True)
    return Preview(changes, "diff")


async def _commit(files: Files, path: str, change: Change, summary: str) -> pb.ToolResult:
    def work(view: View) -> str:
        data, changes = _prepare(view, path, change)
        view.write(path, data)
        return changes

    async with files.mutation(path):
        changes = await files.use(work)
    return pb.ToolResult(content=[text_block(summary)], details=to_json({"diff": changes}))
