from support.policy import policy  # noqa: F401
from support.registries import registry  # noqa: F401
