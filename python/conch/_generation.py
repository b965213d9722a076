"""Language models in this process."""

import contextlib
import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from queue import SimpleQueue
from typing import Any, NamedTuple, Self

import numpy as np

from . import _dtypes
from ._errors import InvalidError, UnavailableError
from ._flags import as_text, several
from ._library import StreamHandler, StrPath, c, c_list, c_string, check, pass_on_warnings, text_of
from ._waiting import Job, interruptibly

Prompt = str | Sequence[int]
_CONTINUE, _CANCEL = 0, 2


class Reply(NamedTuple):
    text: str
    ids: list[int]
    scores: list[float] | None  # the logarithm of each id's probability
    finish_reason: str  # "stop", "length" or "cancel"


def _listed(settings: Mapping[str, object]) -> Any:
    return c_list(
        f"{key}={as_text(each)}" for key, value in settings.items() for each in several(value)
    )


class Generator:
    """`path` is a Hugging Face folder, a GGUF file or an ONNX file.

    Keywords here are options such as `weights="q8_0"` and `threads=4`, or the defaults of settings
    such as `max_new_tokens=64`, which each call takes too. Calls run one after another.
    """

    __module__ = "conch"

    def __init__(self, path: StrPath, **options: object) -> None:
        self._path, self._options = os.path.abspath(path), options
        self._chatting = False
        self._open()

    def _open(self) -> None:
        handle = ctypes.c_void_p()
        arguments = c_string(self._path), _listed(self._options), ctypes.byref(handle)
        interruptibly(lambda: check(c.generator_open(*arguments)))
        self._handle, self._process, self._lock = handle, os.getpid(), threading.Lock()
        self._destroy = weakref.finalize(self, _destroy, handle, self._process)
        self._destroy.atexit = False  # a stream may still be running then
        pass_on_warnings(c.generator_warnings(handle))

    @contextlib.contextmanager
    def _use(self) -> Iterator[ctypes.c_void_p]:
        if self._process != os.getpid() and self._destroy.alive:
            if self._chatting:
                raise UnavailableError("a chat does not survive a fork")
            self._open()  # its threads stayed with the parent
        with self._lock:
            if not self._destroy.alive:
                raise InvalidError("the generator is closed")
            yield self._handle

    def _generate(
        self, prompt: Prompt, settings: Mapping[str, object], hear: Callable[[str], bool]
    ) -> Reply:
        @StreamHandler  # type: ignore[untyped-decorator]
        def handler(_: int, text: int, size: int) -> int:
            return _CONTINUE if hear(text_of(ctypes.string_at(text, size))) else _CANCEL

        reply = ctypes.c_void_p()
        rest = _listed(settings), ctypes.byref(reply)
        with self._use() as handle:
            c.generator_set_stream(handle, handler, None)
            if isinstance(prompt, str):
                check(c.generate_text(handle, c_string(prompt), *rest))
            else:
                ids = _dtypes.exactly(np.array(prompt).ravel(), np.dtype(np.int32), "the prompt")
                check(c.generate_ids(handle, ids.ctypes.data, ids.size, *rest))
            return _read_reply(reply)

    def generate(self, prompt: Prompt, **settings: object) -> Reply:
        """The prompt is text, which a model with a chat template gets as a user's, or token ids."""
        cancelled = threading.Event()
        return interruptibly(
            lambda: self._generate(prompt, settings, lambda _: not cancelled.is_set()),
            cancelled.set,
        )

    def stream(self, prompt: Prompt, **settings: object) -> "Stream":
        """The same, as an iterator over pieces of the text."""
        return Stream(lambda hear: self._generate(prompt, settings, hear))

    @contextlib.contextmanager
    def chat(self, system: str | None = None) -> Iterator[Self]:
        """Within it, each prompt is the user's next turn."""
        with self._use() as handle:
            check(c.generator_start_chat(handle, None if system is None else c_string(system)))
            self._chatting = True
        try:
            yield self
        finally:
            self._chatting = False
            with contextlib.suppress(InvalidError), self._use() as handle:
                c.generator_finish_chat(handle)

    def close(self) -> None:
        with self._lock if self._process == os.getpid() else contextlib.nullcontext():
            self._destroy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {"format_version": 1, "path": self._path, "options": self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Generator.__init__(self, state["path"], **state["options"])


class Stream:
    """A reply's text as it comes. Closing or dropping it, or Ctrl-C, cancels the rest."""

    def __init__(self, generate: Callable[[Callable[[str], bool]], Reply]) -> None:
        pieces: SimpleQueue[str | None] = SimpleQueue()
        cancelled = threading.Event()

        def hear(text: str) -> bool:
            if text:
                pieces.put(text)
            return not cancelled.is_set()

        def run() -> Reply:
            try:
                return generate(hear)
            finally:
                pieces.put(None)

        self._pieces, self._cancel = pieces, weakref.finalize(self, cancelled.set)
        self._job = Job(run)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        self._job.check_owner()
        try:
            piece = self._pieces.get()
        except BaseException:
            self.close()
            raise
        if piece is not None:
            return piece
        self._pieces.put(None)
        self._job.result()
        raise StopIteration

    @property
    def reply(self) -> Reply:
        """Waits for the end."""
        return self._job.result()

    def close(self) -> None:
        self._cancel()
        self._job.wait()


def _destroy(handle: ctypes.c_void_p, process: int) -> None:
    if os.getpid() == process:
        c.generator_destroy(handle)


def _read_reply(reply: ctypes.c_void_p) -> Reply:
    size, count = ctypes.c_size_t(), ctypes.c_size_t()
    text = c.reply_text(reply, ctypes.byref(size))
    ids, scores = c.reply_ids(reply, ctypes.byref(count)), c.reply_scores(reply)
    return Reply(
        text_of(ctypes.string_at(text, size.value)),
        ids[: count.value] if ids else [],
        scores[: count.value] if scores else None,
        ("stop", "length", "cancel")[c.reply_finish_reason(reply)],
    )
