"""The features of one workbench, each under its name."""

from dataclasses import dataclass

from stockade.agent.environment import Feature
from stockade.features.attachments import Attachments
from stockade.features.budget import Budget
from stockade.features.code_mode import CodeMode
from stockade.features.commands import Commands
from stockade.features.compaction import Compaction
from stockade.features.components import Components
from stockade.features.context_files import ContextFiles
from stockade.features.dialogs import Dialogs
from stockade.features.file_turns import FileTurns
from stockade.features.flags import ExtensionFlags
from stockade.features.git import Git
from stockade.features.grant_offers import GrantOffers
from stockade.features.jobs import Jobs
from stockade.features.lifetime import Lifetime
from stockade.features.login import Login
from stockade.features.manual import Manual
from stockade.features.memory import Memory
from stockade.features.model_menu import ModelMenu
from stockade.features.model_setup import ModelSetup
from stockade.features.providers.catalogue import Providers
from stockade.features.repo_map import RepoMap
from stockade.features.resources import Resources
from stockade.features.sessions import Sessions
from stockade.features.subagents import Subagents
from stockade.features.surfaces import Surfaces
from stockade.features.tasks.running import Tasks
from stockade.features.terminal import Terminal
from stockade.features.todos import Todos
from stockade.features.tool_search import ToolSearch
from stockade.features.undo import Undo


@dataclass(frozen=True, kw_only=True)
class Features:
    """The services and the front ends reach a feature through this record."""

    attachments: Attachments
    budget: Budget
    code_mode: CodeMode
    commands: Commands
    compaction: Compaction
    components: Components
    context_files: ContextFiles
    dialogs: Dialogs
    file_turns: FileTurns
    flags: ExtensionFlags
    git: Git
    grant_offers: GrantOffers
    jobs: Jobs
    lifetime: Lifetime
    login: Login
    manual: Manual
    memory: Memory
    model_menu: ModelMenu
    model_setup: ModelSetup
    providers: Providers
    repo_map: RepoMap
    resources: Resources
    sessions: Sessions
    subagents: Subagents
    surfaces: Surfaces
    tasks: Tasks
    terminal: Terminal
    todos: Todos
    tool_search: ToolSearch
    undo: Undo

    def in_order(self) -> list[Feature]:
        """Lists the features as they are written above, which is the order in which a run calls them."""
        return list(vars(self).values())
