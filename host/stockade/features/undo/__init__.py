"""Records what each prompt does to the workspace, so that the user can review it and take it back."""

from stockade.features.undo.feature import Undo
from stockade.features.undo.recorder import Recorder

__all__ = ["Recorder", "Undo"]
