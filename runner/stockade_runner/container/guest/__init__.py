"""The guest: the first process of a container, which starts the launch and talks to the host.

The host sends these modules to the container as text, so they may use only Python 3.9's standard library.
"""
