"""`stockade`: the terminal interface."""

from typing import Any

import anyio

from stockade.frontends.interrupts import Interrupts
from stockade.frontends.terminal import hangup
from stockade.frontends.terminal.app import TerminalApp

__all__ = ["run"]


def run(**options: Any) -> int:
    """Takes the fields of `Options`, not the class: the host is imported only once the screen is up."""
    hangup.drop_output_after_hangup()
    interrupts = Interrupts()

    async def work() -> int:
        app = TerminalApp(options)
        interrupts.gently = app.desks.main.leave
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(hangup.signal_hangup)
            await app.run_async()
            tasks.cancel_scope.cancel()
        if app.failure:
            raise app.failure
        if (workbench := app.desks.main.workbench) and not interrupts.signal:
            if workbench.agent.session.messages:
                print(f"To continue: stockade --session {workbench.agent.session.id}")
            for task in workbench.features.tasks.all():
                print(f"To continue the task {task.name}: stockade --worktree {task.name}")
        return 0

    return interrupts.run(work)
