"""The ways to fill the editor other than typing: the history, another editor, and images."""

import anyio

from stockade.base.questions import Choice, Question
from stockade.frontends.terminal import outside
from stockade.frontends.terminal.desk import Desk
from stockade.host import Workbench


class Drafting:
    """Helps the user to write the next prompt at one desk."""

    def __init__(self, desk: Desk, workbench: Workbench) -> None:
        self._desk, self._workbench = desk, workbench

    async def search_history(self) -> None:
        """Puts the chosen prompt at the cursor, so that what is already written stays."""
        desk, earlier = self._desk, self._workbench.features.commands.history.recent()
        if not earlier:
            return desk.say("This project has no history yet.")
        choices = tuple(Choice(str(at), " ".join(text.split())) for at, text in enumerate(earlier))
        if answer := await desk.ask(Question(kind="select", title="Search the history", choices=choices)):
            desk.editor.write(earlier[int(answer.choice)])
            desk.edited()
            desk.menu.dismiss()

    async def edit_outside(self) -> None:
        desk, editor = self._desk, self._desk.editor
        text, users_own = editor.whole_text, editor.users_own
        with desk.screen.lent():
            text = await outside.edit_text(text, self._workbench.paths)
        editor.put(text, users_own)
        desk.edited()

    async def attach_clipboard(self) -> None:
        image = await anyio.to_thread.run_sync(outside.clipboard_image, abandon_on_cancel=True)
        self._desk.images.append(image)

    def attach_dropped(self, pasted: str) -> bool:
        """Attaches the image if `pasted` is the path of one. In a command, a path stays a path."""
        if self._desk.editor.text.startswith(("!", "/")):
            return False
        if image := outside.dropped_image(pasted, self._workbench.env.workspace.exposure):
            self._desk.images.append(image)
        return bool(image)
