from support.databases import postgres, redis  # noqa: F401
