"""Starts every sandbox. The rest of the host takes the runner's plain data types from here."""

from stockade_runner import Ability, Exit, Image, Launch, Limits, Notes, Platform, Process, Report

__all__ = ["Ability", "Exit", "Image", "Launch", "Limits", "Notes", "Platform", "Process", "Report"]
