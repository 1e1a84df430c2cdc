"""The runner that confines each launch in a container on a Docker engine."""

from stockade_runner.docker.runner import DockerRunner

__all__ = ["DockerRunner"]
