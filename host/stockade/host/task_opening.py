"""Works out what a further workbench takes over from its project's."""

from dataclasses import replace
from pathlib import Path

from stockade.features.tasks.task import TaskOpening
from stockade.host.options import Options, TaskPlace
from stockade.host.workbench import Workbench


def options_for(opening: TaskOpening, project: Workbench, given: Options) -> Options:
    """The command line as it was `given`, moved to the task's folder."""
    return replace(
        given,
        workspace=opening.workspace,
        model=opening.model or given.model,
        autonomy=opening.autonomy,
        session=opening.session,
        continue_last=False,
        worktree=None,
        task=_place(project, opening.objects),
    )


def options_beside(project: Workbench, session: str | None) -> Options:
    """The project's own options, for another session in the same folder."""
    return replace(project.options, session=session, continue_last=False, task=_place(project, None))


def _place(project: Workbench, objects: Path | None) -> TaskPlace:
    return TaskPlace(
        origin=project.env.workspace.root,
        objects=objects,
        project=project.project,
        siblings=project.loader.siblings,
        tasks=project.features.tasks,
    )
