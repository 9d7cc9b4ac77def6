"""Libraries that come with one of lcx's extras."""

from importlib import import_module
from types import ModuleType

from lcx.core.errors import UserError


def library(name: str, extra: str = "hub") -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise UserError(f'This needs {name}, which comes with an extra: pip install "lcx[{extra}]"') from error
