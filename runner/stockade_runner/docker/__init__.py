"""The runner that confines each launch in a container.

An image must be Linux on x86-64 or ARM64, with Python 3.9 or later as `python3` on its PATH, ctypes
included: the container's first process is written in it. Nothing else in the image is relied on.
"""

from stockade_runner.docker.runner import DockerRunner

__all__ = ["DockerRunner"]
