"""The name of a file that is being written, and errors that name their file."""

import contextlib
import os
from collections.abc import Iterator

from ._errors import Error, InvalidError, NotFoundError


def partial_path(destination: str, mark: str) -> str:
    folder, name = os.path.split(destination)
    return os.path.join(folder, f".{name}.{mark}.partial")


def destination_of(partial: str) -> str:
    folder, name = os.path.split(partial)
    return os.path.join(folder, name[1:].rsplit(".", 2)[0])


@contextlib.contextmanager
def blaming(path: str) -> Iterator[None]:
    """A damaged file can make its library raise anything."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Error as error:
        raise type(error)(f"{path}: {error}") from None
    except FileNotFoundError:
        raise NotFoundError(f"{path}: no such file or folder") from None
    except Exception as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else repr(error)
        raise InvalidError(f"{path}: {cause}") from error
