from support.policy import policy  # noqa: F401
from support.sign_in import browser  # noqa: F401
