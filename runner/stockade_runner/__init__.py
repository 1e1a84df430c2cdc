"""Starts, confines and ends process trees."""

from stockade_runner.interface import (
    Ability,
    Exit,
    Finding,
    LaunchRefused,
    Process,
    Report,
    Runner,
    RunnerError,
    Sandbox,
)
from stockade_runner.launch import Image, Launch, Limits, Notes, Platform
from stockade_runner.loading import load
from stockade_runner.scratch import scratch_folder

__all__ = [
    "Ability",
    "Exit",
    "Finding",
    "Image",
    "Launch",
    "LaunchRefused",
    "Limits",
    "Notes",
    "Platform",
    "Process",
    "Report",
    "Runner",
    "RunnerError",
    "Sandbox",
    "load",
    "scratch_folder",
]
