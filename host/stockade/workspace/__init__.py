"""The project's files, and what in them is kept from tools and extensions."""

from stockade.workspace.files import FileError, Files
from stockade.workspace.reach import Reach
from stockade.workspace.workspace import Workspace

__all__ = ["FileError", "Files", "Reach", "Workspace"]
