"""The trusted process between the host and a sandbox.

The host has threads, so it cannot safely run Python between fork and exec, and it may be killed
before it can clean up. Each sandbox therefore has a supervisor, which forks a keeper for each launch:

    host ── supervisor ── keeper ── the confined tree

A tree is all the processes of one launch. To follow a launch, read `main.py`, then `keeper.py`, and then
`namespaces.py` or `landlock.py`.

This package runs in an interpreter of its own, with the standard library only. It imports nothing
from outside itself, and nothing slow.
"""
