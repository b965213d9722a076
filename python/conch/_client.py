"""A model on servers."""

import ctypes
import logging
import math
from collections.abc import Iterable, Mapping
from typing import NoReturn

from ._errors import InvalidError
from ._flags import several
from ._library import StrPath, WarningHandler, c, c_string, check, text_of
from ._predictor import Predictor
from ._waiting import interruptibly

_log = logging.getLogger("conch")
_warn = WarningHandler(lambda _, message: _log.warning("%s", text_of(message)))


class Client(Predictor):
    """Calls `model` as `conch.Model` does, on the first of the servers that answers.

    servers: "grpc://HOST:PORT" or "http://HOST:PORT", or with TLS "grpcs://" or "https://".
    fallback: a repository, folder or file, to run in this process when none does.
    timeout: seconds for each attempt, of which a server gets `attempts`.
    roots, certificate, key: PEM files.

    What a call survived, such as a lost server, goes to the logger "conch".
    """

    __module__ = "conch"
    _is_remote = True

    def __init__(
        self,
        model: str,
        servers: str | Iterable[str] = (),
        *,
        fallback: StrPath | None = None,
        version: int | None = None,
        outputs: str | Iterable[str] | None = None,
        timeout: float | None = None,
        attempts: int = 3,
        headers: Mapping[str, str] | None = None,
        compression: str = "identity",
        shared_memory: bool = True,
        roots: StrPath | None = None,
        certificate: StrPath | None = None,
        key: StrPath | None = None,
    ) -> None:
        if not 0 < attempts < 2**31 or not 0 <= (timeout or 0) < math.inf:
            raise InvalidError("attempts must be positive, and so must a timeout")

        def fill(options: int) -> None:
            for url in several(servers):
                c.client_options_add_server(options, c_string(url))
            for name in several(outputs):
                c.client_options_add_output(options, c_string(name))
            for name, value in (headers or {}).items():
                c.client_options_add_header(options, c_string(name), c_string(value))
            if fallback is not None:
                c.client_options_set_fallback(options, c_string(fallback))
            if roots or certificate or key:
                files = (c_string(path) if path else None for path in (roots, certificate, key))
                c.client_options_set_tls(options, *files)
            if not shared_memory:
                c.client_options_set_shared_memory_threshold(options, -1)
            c.client_options_set_version(options, version or 0)
            c.client_options_set_timeout(options, timeout or 0)
            c.client_options_set_attempts(options, attempts)
            c.client_options_set_compression(options, c_string(compression))
            c.client_options_set_warning_handler(options, _warn, None)

        def connect() -> None:
            options, handle = c.client_options_create(), ctypes.c_void_p()
            try:
                fill(options)
                check(c.predictor_connect(options, c_string(model), ctypes.byref(handle)))
            finally:
                c.client_options_destroy(options)
            self._take(handle.value or 0)

        interruptibly(connect, abandon=True)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a client holds connections, so it cannot be pickled; make one where it is used"
        )
