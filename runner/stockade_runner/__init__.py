"""Starts, confines and ends process trees."""

from stockade_runner.interface import (
    Exit,
    Finding,
    LaunchRefused,
    Process,
    Report,
    Runner,
    RunnerError,
    Sandbox,
)
from stockade_runner.launch import Image, Launch, Limits

__all__ = [
    "Exit",
    "Finding",
    "Image",
    "Launch",
    "LaunchRefused",
    "Limits",
    "Process",
    "Report",
    "Runner",
    "RunnerError",
    "Sandbox",
]
