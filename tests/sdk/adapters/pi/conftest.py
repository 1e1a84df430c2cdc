from support.pi import pi_runtime, shared_node_runtime  # noqa: F401
