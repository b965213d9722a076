"""conch's exceptions. Each is also the built-in one that a caller would think of."""

import importlib
from types import ModuleType


class Error(Exception):
    """The base of them all."""

    __module__ = "conch"


class InvalidError(Error, ValueError):
    """An input, an option or a file is not as it must be."""

    __module__ = "conch"


class NotFoundError(Error, FileNotFoundError):
    """There is no such file, model or version."""

    __module__ = "conch"


class UnavailableError(Error, ConnectionError):
    """A server, a device or a library cannot be reached."""

    __module__ = "conch"


class DeadlineError(Error, TimeoutError):
    """A call took longer than its timeout."""

    __module__ = "conch"


_BY_CODE = {
    3: InvalidError,
    4: DeadlineError,
    5: NotFoundError,
    12: InvalidError,
    14: UnavailableError,
}


def from_code(code: int, message: str) -> Error:
    return _BY_CODE.get(code, Error)(message)


def need(module: str, extra: str) -> ModuleType:
    """Imports an optional package, or says how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module}: pip install 'conch-inference[{extra}]'", name=module
        ) from error
