"""Native agents: other makers' command-line agents, run under a policy."""
