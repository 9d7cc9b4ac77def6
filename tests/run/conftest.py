from tests.run.components import mine  # noqa: F401
