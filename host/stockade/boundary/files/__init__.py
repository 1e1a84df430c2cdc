"""The project's files, and what in them is kept from tools and extensions."""

from stockade.boundary.files.files import FileError, Files
from stockade.boundary.files.reach import Reach
from stockade.boundary.files.workspace import Workspace

__all__ = ["FileError", "Files", "Reach", "Workspace"]
