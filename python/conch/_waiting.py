"""Calls on other threads. Python hears Ctrl-C only on the main thread and only outside C code, so
that thread hands long calls to another and waits."""

import os
import sys
import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from ._errors import UnavailableError

T = TypeVar("T")


class Job(Generic[T]):
    """Work for another thread."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work, self._process = work, os.getpid()
        self._error: BaseException | None = None
        # Not an Event: that is written in Python, so Ctrl-C can leave it locked.
        self._is_done, self._pending = False, threading.Lock()
        self._pending.acquire()

    def run(self) -> None:
        try:
            self._result = self._work()
        except BaseException as error:
            self._error = error
        del self._work

    def announce(self) -> None:
        self._is_done = True
        self._pending.release()

    @property
    def is_stranded(self) -> bool:
        """Neither a forked child nor a Python that is exiting has the other threads."""
        return not self._is_done and (self._process != os.getpid() or sys.is_finalizing())

    def wait(self) -> None:
        if not self._is_done and not self.is_stranded:
            with self._pending:
                pass

    def result(self) -> T:
        self.wait()
        if not self._is_done:
            raise UnavailableError(
                "Python is exiting"
                if self._process == os.getpid()
                else "this call stayed with the process that was forked"
            )
        if self._error:
            raise self._error
        return self._result


def _start_thread(target: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=target, args=arguments, name="conch-call", daemon=True).start()


class Lane:
    """A thread for jobs that must run one at a time, in the order given. It ends with this."""

    def __init__(self) -> None:
        self._inbox: SimpleQueue[Job[Any] | None] = SimpleQueue()
        self._busy = threading.Lock()
        weakref.finalize(self, self._inbox.put, None).atexit = False
        if not sys.is_finalizing():
            _start_thread(self._serve, self._inbox, self._busy)

    @staticmethod
    def _serve(inbox: SimpleQueue[Job[Any] | None], busy: threading.Lock) -> None:
        while job := inbox.get():
            with busy:
                job.run()
            job.announce()
            del job

    def submit(self, work: Callable[[], T]) -> Job[T]:
        job = Job(work)
        if not sys.is_finalizing():
            self._inbox.put(job)
        elif not self._busy.locked():
            job.run()
            job.announce()
        return job


_idle: list[SimpleQueue[Job[Any]]] = []
os.register_at_fork(after_in_child=_idle.clear)


def _serve_as_spare(inbox: SimpleQueue[Job[Any]]) -> None:
    while job := inbox.get():
        job.run()
        _idle.append(inbox)  # first, so that the caller's next job finds this thread
        job.announce()
        del job


def interruptibly(
    work: Callable[[], T], cancel: Callable[[], None] | None = None, *, abandon: bool = False
) -> T:
    """An interruption cancels the work, and waits for its end unless told to abandon it."""
    if threading.current_thread() is not threading.main_thread() or sys.is_finalizing():
        return work()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        _start_thread(_serve_as_spare, inbox)
    job = Job(work)
    try:
        inbox.put(job)
        job.wait()
    except BaseException:
        if cancel:
            cancel()
        if not abandon:
            job.wait()
        raise
    return job.result()
