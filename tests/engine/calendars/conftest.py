from support.fixtures import keys, stage, yahoo_cache  # noqa: F401
