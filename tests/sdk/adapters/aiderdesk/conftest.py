from support.node import shared_node_runtime  # noqa: F401
