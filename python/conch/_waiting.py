"""Keeps Ctrl-C working. Python hears it only on the main thread and only outside C code, so that
thread hands long calls to another and waits."""

import os
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Generic, TypeVar

from ._errors import UnavailableError

T = TypeVar("T")
_Inbox = SimpleQueue[Callable[[], Callable[[], None]]]

_idle: list[_Inbox] = []
os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: _Inbox) -> None:
    while True:
        announce = inbox.get()()
        _idle.append(inbox)  # first, so that the caller's next job finds this thread
        announce()
        del announce


class Job(Generic[T]):
    """Calls `work` on a spare thread."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work, self._process = work, os.getpid()
        self._done = threading.Event()
        self._error: BaseException | None = None
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=_serve, args=[inbox], name="conch-call", daemon=True).start()
        inbox.put(self._run)

    def _run(self) -> Callable[[], None]:
        try:
            self._result = self._work()
        except BaseException as error:
            self._error = error
        del self._work
        return self._done.set

    def check_owner(self) -> None:
        if self._process != os.getpid() and not self._done.is_set():
            raise UnavailableError("this call stayed with the process that was forked")

    def wait(self) -> None:
        self.check_owner()
        self._done.wait()

    def result(self) -> T:
        self.wait()
        if self._error:
            raise self._error
        return self._result


def interruptibly(
    work: Callable[[], T], cancel: Callable[[], None] | None = None, *, abandon: bool = False
) -> T:
    """An interruption cancels the work, and waits for its end unless told to abandon it."""
    if threading.current_thread() is not threading.main_thread() or sys.is_finalizing():
        return work()
    job = Job(work)
    try:
        job.wait()
    except BaseException:
        if cancel:
            cancel()
        if not abandon:
            job.wait()
        raise
    return job.result()
