"""The write and edit tools."""

import re
from dataclasses import dataclass

from pydantic import BaseModel, Field

from stockade.base.content import text_block, to_json
from stockade.base.text import one_line, well_formed
from stockade.base.tool import Call, Preview, Tool, ToolError
from stockade.boundary.files.descriptors import real
from stockade.boundary.files.files import FileError, FileMissing, Files, View
from stockade.boundary.secrets import REDACTED, Scrubber, Secrets
from stockade.tools.edits import apply_edits, changed_lines, diff, plain, rewrite
from stockade.tools.listing import name_of
from stockade.tools.markers import unplaced_marker
from stockade.tools.native import PathArgument, declare, expand_path
from stockade.tools.read import is_binary
from stockade.tools.seen import require_seen, saw_marker
from stockade_protocol import pb

# What a byte that is not UTF-8 is decoded to, so that it can be written back unchanged.
_FOREIGN_BYTE = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class _Original:
    """A file that is about to be changed, and the call that changes it."""

    view: View
    text: str | None  # None if there is no file
    call: Call
    scrubber: Scrubber

    @property
    def is_utf8(self) -> bool:
        return not _FOREIGN_BYTE.search(self.text or "")

    @property
    def is_binary(self) -> bool:
        return is_binary((self.text or "")[:8192].encode(errors="surrogateescape"))


class WriteArguments(BaseModel):
    path: PathArgument = Field(description="The file, relative to the workspace or absolute.")
    content: str = Field(description="The whole content of the file.")

    def new_text(self, old: _Original) -> str:
        content, history = well_formed(self.content), old.call.history
        if old.text is None:
            return content
        # A program may replace a file that it never read, but not write back what `read` could not show.
        if (old.is_binary or not old.is_utf8) and (history is not None or "\ufffd" in content):
            raise ToolError(
                f"{self.path} is not UTF-8 text, so writing it would lose bytes that read cannot show. "
                "Convert or remove it with bash first. Nothing was changed."
            )
        if history is not None:
            files = old.view.files
            target = real(files.absolute(self.path))

            def is_this_file(path: str) -> bool:
                try:
                    return real(files.absolute(expand_path(path))) == target
                except FileError:
                    return False

            require_seen(self.path, old.text, history, is_this_file, old.scrubber)
        return content if old.is_binary else rewrite(old.text, content, old.scrubber)

    def summary(self, before: str | None, after: str) -> str:
        kept = after == before and "\r\n" in after and plain(self.content) == self.content
        return f"Wrote {self.path}." + " It keeps its CRLF line ends; convert them with bash." * kept


class Replacement(BaseModel):
    oldText: str = Field(min_length=1, description="Text that appears exactly once in the file.")
    newText: str = Field(description="What takes its place.")


class EditArguments(BaseModel):
    path: PathArgument = Field(description="The file, relative to the workspace or absolute.")
    edits: list[Replacement] = Field(min_length=1, description="Replacements, which must not overlap.")

    def new_text(self, old: _Original) -> str:
        if old.text is None:
            hint = old.view.near_name(self.path) or " Use write to create it."
            raise ToolError(f"Cannot edit {self.path}: it does not exist.{hint}")
        edits = [(edit.oldText, well_formed(edit.newText)) for edit in self.edits]
        if old.is_binary or not (old.is_utf8 or all("".join(edit).isascii() for edit in edits)):
            raise ToolError(
                f"{self.path} is not UTF-8 text, so this edit would mix two encodings in it. "
                f"{'Convert' if old.is_binary else 'Keep oldText and newText to ASCII, or convert'} "
                "the file with iconv first. Nothing was changed."
            )
        after = apply_edits(old.text, edits, old.scrubber)
        if after == old.text:
            raise ToolError(f"These edits leave {self.path} as it is.")
        return after

    def summary(self, before: str | None, after: str) -> str:
        return f"Made {len(self.edits)} replacement{'s' * (len(self.edits) > 1)} in {self.path}."


@dataclass(frozen=True)
class _Writer:
    """Previews and makes the change that a call of write or edit asks for."""

    files: Files
    secrets: Secrets

    async def preview(self, arguments: WriteArguments | EditArguments, call: Call) -> Preview:
        planned = await self.files.use(lambda view: self._plan(view, arguments, call), abandon_on_cancel=True)
        return Preview(planned[2], "diff")

    async def must_ask(self, arguments: WriteArguments | EditArguments, call: Call) -> str | None:
        def runs_by_itself(view: View) -> bool:
            if runs := view.needs_approval(arguments.path):
                view.resolve_to_write(arguments.path)
            return runs

        if await self.files.use(runs_by_itself, abandon_on_cancel=True):
            return "Git, an editor or an agent runs what this file says, outside the sandbox."
        return None

    async def run(self, arguments: WriteArguments | EditArguments, call: Call) -> pb.ToolResult:
        result = pb.ToolResult()

        def change(view: View) -> bytes:
            nonlocal result
            before, after, changes = self._plan(view, arguments, call)
            # An edit elsewhere in the file moves the change, but it is still the one that was approved.
            if call.approved and changed_lines(call.approved.text) != changed_lines(changes):
                raise ToolError(
                    f"{arguments.path} changed while the user was being asked, so this is no longer what "
                    "they approved. Read it and try again. Nothing was changed."
                )
            summary = text_block(arguments.summary(before, after))
            result = pb.ToolResult(content=[summary], details=to_json({"diff": changes}))
            return after.encode(errors="surrogateescape")

        async with self.files.mutation(arguments.path):
            path, approved = arguments.path, call.approved is not None
            await self.files.use(lambda view: view.update(path, lambda: change(view), approved=approved))
        return result

    def _plan(
        self, view: View, arguments: WriteArguments | EditArguments, call: Call
    ) -> tuple[str | None, str, str]:
        """The old text, the new text, and their diff, which names the file that a link really leads to."""
        target, scrubber = view.resolve_to_write(arguments.path), self.secrets.scrubber
        try:
            before = view.read_to_change(arguments.path).decode(errors="surrogateescape")
        except FileMissing:
            before = None
        after = arguments.new_text(_Original(view, before, call, scrubber))
        # The file's own secrets are back by now, so a marker that is left may stand for another file's.
        if after.count(REDACTED) > (before or "").count(REDACTED) and (
            scrubber.spans(before or "")
            or (REDACTED not in (before or "") and saw_marker(call.history or ()))
        ):
            raise unplaced_marker()
        name = one_line(name_of(target, self.files.root), 4096)
        return before, after, well_formed(diff(name, before, after))


def write_tool(files: Files, secrets: Secrets) -> Tool:
    writer = _Writer(files, secrets)
    return declare(
        "write",
        WriteArguments,
        writer.run,
        description=(
            "Create a file, or replace all of one that you have read. Missing folders are made. "
            "An existing file keeps its line ends."
        ),
        snippet="Create or overwrite a file",
        guidelines=["Use write for new files and full rewrites, and edit for everything else."],
        approval="ask",
        preview=writer.preview,
        must_ask=writer.must_ask,
    )


def edit_tool(files: Files, secrets: Secrets) -> Tool:
    writer = _Writer(files, secrets)
    return declare(
        "edit",
        EditArguments,
        writer.run,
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
        preview=writer.preview,
        must_ask=writer.must_ask,
    )
