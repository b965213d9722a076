"""`conch serve`, started and stopped from Python."""

import contextlib
import logging
import os
import re
import signal
import subprocess
import threading
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Self

from ._errors import Error, InvalidError, UnavailableError
from ._flags import PROGRAM, as_flags, several

_SERVICES = {"HTTPService": "http", "GRPCInferenceService": "grpc", "Metrics Service": "metrics"}
_STARTED = re.compile(rf"Started ({'|'.join(_SERVICES)}) at (\S+:\d+)")
# The server has a session of its own, so that interrupting a notebook's cell spares it. It still
# ends with Python, however that dies, because its standard input then closes.
_TIED_TO_PARENT = 'exec 3<&0; (read -r _ <&3; kill 0) >/dev/null 2>&1 & exec "$@" 3<&-'
_log = logging.getLogger("conch.server")


class Server:
    """Serves one or more repositories from another process, and returns once it is ready.

    Keywords are the flags of `conch serve`, such as `http_port=8000`. By default the ports are free
    ones on loopback. Its log goes to the logger "conch.server".
    """

    def __init__(
        self, repository: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], **flags: object
    ) -> None:
        if flags.keys() & {"log_file", "log_info"}:  # its log is how it tells its ports
            raise InvalidError("for the server's log, configure the logger 'conch.server'")
        flags = {f"{name}_port": 0 for name in _SERVICES.values()} | flags
        flags["model_repository"] = several(repository)
        self._secure = {
            key[:4] for key, value in flags.items() if "_use_ssl" in key and _is_on(value)
        }
        self._parent = os.getpid()
        self._addresses: dict[str, str] = {}
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _TIED_TO_PARENT, "sh", PROGRAM, "serve", *as_flags(flags)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        self._stop = weakref.finalize(self, _stop, self._process, self._parent)
        try:
            self._wait_for(
                {each for each in _SERVICES.values() if _is_on(flags.get(f"allow_{each}", 1))}
            )
        except BaseException:
            self._stop()
            raise
        threading.Thread(target=_pass_on, args=[self._process.stdout], daemon=True).start()

    def _wait_for(self, services: set[str]) -> None:
        last: deque[str] = deque(maxlen=20)
        for line in self._process.stdout or ():
            _log.info("%s", line.rstrip())
            last.append(line)
            if started := _STARTED.search(line):
                self._addresses[_SERVICES[started[1]]] = started[2]
                if services <= self._addresses.keys():
                    return
        raise Error(f"the server did not start:\n{''.join(last)}")

    def _check_owner(self) -> None:
        if os.getpid() != self._parent:
            raise UnavailableError("this server belongs to the process that was forked")

    def _url(self, service: str, scheme: str) -> str:
        self._check_owner()
        if service not in self._addresses:
            raise UnavailableError(f"the server has no {service} port")
        return f"{scheme}{'s' * (service in self._secure)}://{self._addresses[service]}"

    @property
    def grpc(self) -> str:
        """Such as "grpc://127.0.0.1:8001"."""
        return self._url("grpc", "grpc")

    @property
    def http(self) -> str:
        return self._url("http", "http")

    @property
    def metrics(self) -> str:
        return self._url("metrics", "http") + "/metrics"

    def stop(self) -> None:
        """Answers the requests in flight, and waits for the process to end."""
        self._check_owner()
        if status := self._stop():
            raise Error(f"the server ended with the status {status}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _is_on(switch: object) -> bool:
    """As the program reads it."""
    return bool(switch) and str(switch).lower() not in ("false", "off", "0")


def _pass_on(lines: Iterable[str]) -> None:
    with contextlib.closing(lines):  # type: ignore[type-var]
        for line in lines:
            _log.info("%s", line.rstrip())


def _stop(process: "subprocess.Popen[str]", parent: int) -> int:
    if os.getpid() != parent:
        return 0
    process.send_signal(signal.SIGTERM)
    status = process.wait()
    if process.stdin:
        process.stdin.close()
    return status
