"""The C functions that are not called often enough to need the extension."""

import ctypes
import os
import warnings
from collections.abc import Iterable
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint, c_void_p
from typing import Any

from . import _core
from ._errors import InvalidError, from_code

StrPath = str | os.PathLike[str]
WarningHandler = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)
StreamHandler = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)

_P = c_void_p
# The result's type, then the arguments'.
_TYPES: dict[str, tuple[Any, ...]] = {
    "error_get_code": (c_int, _P),
    "error_get_message": (c_char_p, _P),
    "error_free": (None, _P),
    "predictor_open": (_P, c_char_p, _P, _P),
    "predictor_connect": (_P, _P, c_char_p, _P),
    "predictor_config": (c_char_p, _P),
    "predictor_description": (c_char_p, _P),
    "predictor_warnings": (c_char_p, _P),
    "predictor_output_name": (c_char_p, _P, c_size_t),
    "predictor_also_takes": (c_bool, _P, c_int),
    "client_options_create": (_P,),
    "client_options_destroy": (None, _P),
    "client_options_add_server": (None, _P, c_char_p),
    "client_options_add_header": (None, _P, c_char_p, c_char_p),
    "client_options_add_output": (None, _P, c_char_p),
    "client_options_set_tls": (None, _P, c_char_p, c_char_p, c_char_p),
    "client_options_set_fallback": (None, _P, c_char_p),
    "client_options_set_version": (None, _P, c_int64),
    "client_options_set_timeout": (None, _P, c_double),
    "client_options_set_attempts": (None, _P, c_uint),
    "client_options_set_compression": (None, _P, c_char_p),
    "client_options_set_shared_memory_threshold": (None, _P, c_size_t),
    "client_options_set_warning_handler": (None, _P, WarningHandler, _P),
    "generator_open": (_P, c_char_p, _P, _P),
    "generator_destroy": (None, _P),
    "generator_warnings": (c_char_p, _P),
    "generator_set_stream": (None, _P, StreamHandler, _P),
    "generator_start_chat": (_P, _P, c_char_p),
    "generator_finish_chat": (None, _P),
    "generate_text": (_P, _P, c_char_p, _P, _P),
    "generate_ids": (_P, _P, _P, c_size_t, _P, _P),
    "reply_text": (_P, _P, _P),
    "reply_ids": (ctypes.POINTER(ctypes.c_int32), _P, _P),
    "reply_scores": (ctypes.POINTER(ctypes.c_float), _P),
    "reply_finish_reason": (c_int, _P),
}


class _Functions:
    """They run without the GIL."""

    _library = ctypes.CDLL(_core.__file__)  # which leads to the libconch that it was linked with

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._library, f"conch_{name}")
        function.restype, *function.argtypes = _TYPES[name]
        setattr(self, name, function)
        return function


c = _Functions()


def check(error: int | None) -> None:
    if error:
        exception = from_code(c.error_get_code(error), text_of(c.error_get_message(error)))
        c.error_free(error)
        raise exception


def text_of(data: bytes) -> str:
    return data.decode(errors="replace")


def c_string(text: StrPath) -> bytes:
    data = os.fsencode(text)
    if b"\0" in data:
        raise InvalidError(f"{text!r} holds a NUL character")
    return data


def c_list(items: Iterable[str]) -> Any:
    strings = [c_string(item) for item in items]
    return (c_char_p * (len(strings) + 1))(*strings)


def pass_on_warnings(lines: bytes) -> None:
    for line in text_of(lines).splitlines():
        warnings.warn(line, stacklevel=2)
