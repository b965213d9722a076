"""Language models in this process."""

import atexit
import contextlib
import ctypes
import json
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from queue import SimpleQueue
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from . import _dtypes
from ._errors import InvalidError, UnavailableError
from ._flags import as_text
from ._library import StreamHandler, StrPath, c, c_list, c_string, check, pass_on_warnings, text_of
from ._waiting import Job, Lane, interruptibly

Prompt = str | Sequence[int]
T = TypeVar("T")
_CONTINUE, _CANCEL = 0, 2


class Reply(NamedTuple):
    text: str
    ids: list[int]
    scores: list[float] | None  # the logarithm of each id's probability
    finish_reason: str  # "stop", "length" or "cancel"


# Its argument hears each piece of the text, and says whether to go on.
_Generate = Callable[[Callable[[str], bool]], Reply]
_Submit = Callable[[Callable[[], Reply]], Job[Reply]]


def _plain(value: Any) -> Any:
    """As JSON's encoder takes it."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, bytes):
        return os.fsdecode(value)
    return dict(value) if isinstance(value, Mapping) else list(value)


def _as_setting(key: str, value: object) -> str:
    """The library takes one value for a key, so several go as JSON."""
    if isinstance(value, bytes):
        value = os.fsdecode(value)
    if isinstance(value, str) or not isinstance(value, Iterable):
        return f"{key}={as_text(value)}"
    try:
        return f"{key}={json.dumps(value, ensure_ascii=False, default=_plain)}"
    except TypeError as error:
        raise InvalidError(f"{key} cannot be written as JSON: {error}") from None


def _listed(settings: Mapping[str, object]) -> Any:
    return c_list(_as_setting(key, each) for key, each in settings.items() if each is not None)


def _as_ids(prompt: object) -> _dtypes.Array:
    refusal = InvalidError("a prompt is one string, or one list of token ids")
    try:
        ids = np.array(prompt)
    except ValueError:  # its lists differ in length
        raise refusal from None
    if ids.dtype.kind not in "iuf" or ids.size not in (1, *ids.shape[-1:]):
        raise refusal
    return _dtypes.exactly(ids.ravel(), np.dtype(np.int32), "the prompt")


class Generator:
    """`path` is a Hugging Face folder, a GGUF file or an ONNX file.

    Keywords here are options such as `weights="q8_0"` and `threads=4`, or the defaults of settings
    such as `max_new_tokens=64`, which each call takes too. Calls run in the order given.
    """

    __module__ = "conch"

    def __init__(self, path: StrPath, **options: object) -> None:
        self._path, self._options = os.path.abspath(path), options
        self._chat: object = None
        self._lanes: dict[int, Lane] = {}  # by process; only its lane touches the handle
        interruptibly(self._open)
        pass_on_warnings(c.generator_warnings(self._handle))

    def _open(self) -> None:
        handle = ctypes.c_void_p()
        check(c.generator_open(c_string(self._path), _listed(self._options), ctypes.byref(handle)))
        self._handle, self._process = handle, os.getpid()
        self._destroy = weakref.finalize(self, _destroy, handle, self._process)
        self._destroy.atexit = False  # a stream may still be running then

    def _submit(self, work: Callable[[], T]) -> Job[T]:
        lane = self._lanes.get(os.getpid()) or self._lanes.setdefault(os.getpid(), Lane())
        return lane.submit(work)

    def _usable_handle(self) -> ctypes.c_void_p:
        if not self._destroy.alive:
            raise InvalidError("the generator is closed")
        if self._process != os.getpid():
            if self._chat:
                raise UnavailableError("a chat does not survive a fork")
            self._open()  # its threads stayed with the parent
        return self._handle

    def _prepare(self, prompt: Prompt, settings: Mapping[str, object]) -> _Generate:
        """Copies the arguments, which the caller may change before the call has its turn."""
        given = c_string(prompt) if isinstance(prompt, str) else _as_ids(prompt)
        listed = _listed(settings)

        def generate(hear: Callable[[str], bool]) -> Reply:
            @StreamHandler  # type: ignore[untyped-decorator]
            def handler(_: int, text: int, size: int) -> int:
                return _CONTINUE if hear(text_of(ctypes.string_at(text, size))) else _CANCEL

            handle, reply = self._usable_handle(), ctypes.c_void_p()
            rest = listed, ctypes.byref(reply)
            c.generator_set_stream(handle, handler, None)
            if isinstance(given, bytes):
                check(c.generate_text(handle, given, *rest))
            else:
                check(c.generate_ids(handle, given.ctypes.data, given.size, *rest))
            return _read_reply(reply)

        return generate

    def generate(self, prompt: Prompt, **settings: object) -> Reply:
        """The prompt is text, which a model with a chat template gets as a user's, or token ids."""
        call = _Call(self._prepare(prompt, settings))
        try:
            return call.start(self._submit).result()
        finally:
            call.end()

    def stream(self, prompt: Prompt, **settings: object) -> "Stream":
        """The same, as an iterator over pieces of the text."""
        return Stream(self._prepare(prompt, settings), self._submit)

    @contextlib.contextmanager
    def chat(self, system: str | None = None) -> Iterator[Self]:
        """Within it, each prompt is the user's next turn."""
        this_chat = object()

        def start() -> None:
            handle = self._usable_handle()
            if self._chat:
                raise InvalidError("the generator is in a chat already")
            check(c.generator_start_chat(handle, None if system is None else c_string(system)))
            self._chat = this_chat

        def finish() -> None:
            if self._chat is this_chat:
                self._chat = None
                if self._destroy.alive and self._process == os.getpid():
                    c.generator_finish_chat(self._handle)

        try:
            self._submit(start).result()
            yield self
        finally:
            self._submit(finish).wait()

    def close(self) -> None:
        self._submit(lambda: self._destroy()).wait()  # a call before it may load anew

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {"format_version": 1, "path": self._path, "options": self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Generator.__init__(self, state["path"], **state["options"])


class _Call:
    """One reply's making. `tell` gets each piece of the text, and None at the end."""

    def __init__(
        self, generate: _Generate, tell: Callable[[str | None], None] | None = None
    ) -> None:
        self._generate, self._tell = generate, tell or (lambda _: None)
        self._is_wanted, self._has_begun = True, False
        self._job: Job[Reply] | None = None
        _calls.add(self)

    def start(self, submit: _Submit) -> Job[Reply]:
        self._job = submit(self._run)
        return self._job

    def _hear(self, text: str) -> bool:
        if text:
            self._tell(text)
        return self._is_wanted

    def _run(self) -> Reply:
        self._has_begun = True
        try:
            return self._generate(self._hear) if self._is_wanted else Reply("", [], None, "cancel")
        finally:
            del self._generate  # which holds the generator
            self._tell(None)

    def cancel(self) -> None:
        self._is_wanted = False

    def end(self) -> None:
        """One that has not begun never will, so it need not wait for those before it."""
        self.cancel()
        if self._job and self._has_begun:
            self._job.wait()


_calls: weakref.WeakSet[_Call] = weakref.WeakSet()


@atexit.register
def _end_calls() -> None:
    """The library must not call back into a Python that has gone."""
    for call in list(_calls):
        call.cancel()
    for call in list(_calls):
        call.end()


class Stream:
    """A reply's text as it comes. Closing or dropping it, or Ctrl-C, cancels the rest."""

    def __init__(self, generate: _Generate, submit: _Submit) -> None:
        self._pieces: SimpleQueue[str | None] = SimpleQueue()
        self._call = _Call(generate, self._pieces.put)
        weakref.finalize(self, self._call.cancel)
        self._job = self._call.start(submit)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if self._job.is_stranded:
            self._job.result()  # which says why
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
        self._call.end()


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
