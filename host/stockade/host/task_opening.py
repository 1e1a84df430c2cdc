"""Works out what a task's workbench takes over from its project's."""

from dataclasses import replace

from stockade.features.tasks.task import TaskOpening
from stockade.host.options import Options, TaskPlace
from stockade.host.workbench import Workbench


def options_for(opening: TaskOpening, project: Workbench, given: Options) -> Options:
    """The command line as it was `given`, moved to the task's folder."""
    held = {(each.source.id, each.source.digest): each.grants for each in project.extensions.all}
    place = TaskPlace(
        origin=project.env.workspace.root,
        objects=opening.objects,
        project=project.project,
        agreed=held,
        tasks=project.features.tasks,
    )
    return replace(
        given,
        workspace=opening.workspace,
        model=opening.model or given.model,
        autonomy=opening.autonomy,
        session=opening.session,
        continue_last=False,
        worktree=None,
        task=place,
    )
