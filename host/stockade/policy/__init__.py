"""Decides what is allowed: capabilities, the team's ceiling, approval, and the shell and network rules.

Nothing here asks the user, writes a file or opens a connection. `boundary` enforces the decisions.
"""
