"""What a JSX component may ask for when it is registered."""

import re

from stockade.base.text import did_you_mean
from stockade_protocol import pb

PLACEMENTS = (
    "app-floating",
    "header-left",
    "header-right",
    "project-floating",
    "task-floating",
    "task-input-above",
    "task-input-toolbar-left",
    "task-input-toolbar-right",
    "task-message",
    "task-message-above",
    "task-message-bar",
    "task-message-bar-menu",
    "task-message-below",
    "task-messages-bottom",
    "task-messages-top",
    "task-sidebar-item-badges",
    "task-state-actions",
    "task-state-actions-all",
    "task-status-bar-left",
    "task-status-bar-right",
    "task-top-bar-left",
    "task-top-bar-right",
    "task-usage-info-bottom",
    "tasks-sidebar-actions-left",
    "tasks-sidebar-actions-right",
    "tasks-sidebar-bottom",
    "tasks-sidebar-header",
    "welcome-page",
)
MAX_COMPONENTS = 64
MAX_LIBRARIES = 16
_ID = re.compile(r"[\w:.-]{1,200}")
# A library is an npm name and a version range. An address, path, alias or option must not reach npm.
_LIBRARY = re.compile(r"(?P<name>(@\w[\w.-]*/)?\w[\w.-]*)(@[\w^~<>=*][\w.^~<>=*|+ -]*)?", re.ASCII)


def package_of(library: str) -> str:
    if len(library) > 200 or not (found := _LIBRARY.fullmatch(library)):
        raise ValueError(f"{library[:200]!r} is not a library. Write an npm name, such as recharts@^3.")
    return found["name"]


def check_component(spec: pb.WebComponent, others: list[pb.WebComponent]) -> None:
    """Raises ValueError if the component is invalid, or conflicts with the extension's other components."""
    if not _ID.fullmatch(spec.id):
        raise ValueError(f"{spec.id[:200]!r} cannot be a component's id. Use letters, digits, _ and -.")
    if any(each.id == spec.id for each in others):
        raise ValueError(f"two components have the id {spec.id}. Rename one of them.")
    if spec.placement not in (known := (*PLACEMENTS, "settings")):
        hint = did_you_mean(spec.placement[:64], known) or " docs/components.md lists them."
        raise ValueError(f"the component {spec.id}: there is no placement {spec.placement[:64]!r}.{hint}")
    if spec.placement == "task-message" and not spec.HasField("message_filter"):
        raise ValueError(f"the component {spec.id} needs a message filter, to say which messages it replaces")
    keys = {key for each in (spec, *others) for key in each.libraries}
    if len(others) >= MAX_COMPONENTS or len(keys) > MAX_LIBRARIES:
        raise ValueError(f"an extension can have {MAX_COMPONENTS} components and {MAX_LIBRARIES} libraries")
    for key, library in spec.libraries.items():
        package_of(library)
        if any(key in each.libraries and each.libraries[key] != library for each in others):
            raise ValueError(f"two components give the key {key[:64]!r} to different libraries")
