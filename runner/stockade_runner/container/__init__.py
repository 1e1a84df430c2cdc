"""What the docker and kubernetes runners share: a container's first process, and the host's link to it.

An image must be Linux on x86-64 or ARM64, with Python 3.9 or later as `python3` on its PATH, ctypes
included: the container's first process is written in it. Nothing else in the image is relied on.
"""
