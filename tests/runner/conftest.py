from support.runners import runner, runner_name  # noqa: F401
