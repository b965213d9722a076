"""include/conch/generate.h, through ctypes."""

import ctypes
import functools
from ctypes import POINTER, byref, c_char_p, c_double, c_float, c_int, c_int32, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path

from support.paths import LIBRARIES

CONTINUE, STOP, CANCEL = range(3)
METRICS = [
    "prompt_tokens",
    "reused_tokens",
    "reply_tokens",
    "load_ms",
    "first_token_ms",
    "generate_ms",
    "template_ms",
    "tokenize_ms",
    "token_ms",
    "tokens_per_second",
    "sample_ms",
    "detokenize_ms",
]
Stream = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)


class MemoryFile(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("data", c_char_p), ("size", c_size_t)]


class ConchError(Exception):
    pass


@dataclass
class Reply:
    text: str
    ids: list
    scores: list | None
    reason: str


@functools.cache
def library():
    loaded = ctypes.CDLL(LIBRARIES / "libconch.so")
    for name, result in {
        "generator_open generator_open_memory generate_text generate_ids": c_void_p,
        "generator_start_chat reply_text": c_void_p,
        "error_get_message generator_warnings": c_char_p,
        "reply_ids": POINTER(c_int32),
        "reply_scores": POINTER(c_float),
        "generator_metric": c_double,
    }.items():
        for each in name.split():
            getattr(loaded, f"conch_{each}").restype = result
    return loaded


def check(error):
    if error:
        message = library().conch_error_get_message(c_void_p(error)).decode(errors="replace")
        library().conch_error_free(c_void_p(error))
        raise ConchError(message)


def listed(settings):
    words = [f"{key}={value}".encode() for key, value in settings.items()]
    return (c_char_p * (len(words) + 1))(*words)


class Generator:
    """`model` is a path, or a dict of files' names and bytes."""

    def __init__(self, model, **options):
        self.handle = c_void_p()
        out = listed({"THREADS": 1} | options), byref(self.handle)
        if isinstance(model, dict):
            files = [MemoryFile(name.encode(), data, len(data)) for name, data in model.items()]
            array = (MemoryFile * len(files))(*files)
            check(library().conch_generator_open_memory(array, c_size_t(len(files)), *out))
        else:
            check(library().conch_generator_open(bytes(Path(model)), *out))

    def close(self):
        library().conch_generator_destroy(self.handle)
        self.handle = c_void_p()

    __del__ = close

    def __call__(self, prompt, **settings):
        """`prompt` is text, bytes or a list of ids."""
        reply, size, calls = c_void_p(), c_size_t(), library()
        out = listed(settings), byref(reply)
        if isinstance(prompt, list):
            ids = (c_int32 * len(prompt))(*prompt)
            check(calls.conch_generate_ids(self.handle, ids, c_size_t(len(ids)), *out))
        else:
            text = prompt.encode() if isinstance(prompt, str) else prompt
            check(calls.conch_generate_text(self.handle, text, *out))
        text = ctypes.string_at(calls.conch_reply_text(reply, byref(size)), size.value).decode()
        ids = calls.conch_reply_ids(reply, byref(size))[: size.value]
        scores = calls.conch_reply_scores(reply)
        reason = ["stop", "length", "cancel"][calls.conch_reply_finish_reason(reply)]
        return Reply(text, ids, scores[: size.value] if scores else None, reason)

    def stream_to(self, listen):
        """`listen` gets each piece's bytes, and may answer STOP or CANCEL. None turns it off."""
        self.stream = listen and Stream(
            lambda _, text, size: listen(ctypes.string_at(text, size)) or CONTINUE
        )
        library().conch_generator_set_stream(self.handle, self.stream, None)

    def start_chat(self, system=""):
        check(library().conch_generator_start_chat(self.handle, system.encode()))

    def finish_chat(self):
        library().conch_generator_finish_chat(self.handle)

    def warnings(self):
        return library().conch_generator_warnings(self.handle).decode()

    def take_metrics(self):
        """Each metric since the last time."""
        read = library().conch_generator_metric
        metrics = {name: read(self.handle, i, None) for i, name in enumerate(METRICS)}
        library().conch_generator_reset_metrics(self.handle)
        return metrics
