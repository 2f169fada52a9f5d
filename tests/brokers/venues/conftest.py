from support.fixtures import keys, stage  # noqa: F401
