"""The loops of timing.c, and a server for them to call."""

import contextlib
import ctypes
import functools
import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import numpy.typing as npt

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CONCH_BUILD", ROOT / "build")).resolve()
ONNXRUNTIME = BUILD / "onnxruntime" / "libonnxruntime.so.1"
AUTOMATIC, RECTANGULAR, RAGGED = range(3)
ALWAYS, NEVER = 0, 2**64 - 1

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Floats = npt.NDArray[np.float32]


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("values", c_void_p),
        ("size", c_size_t),
        ("rank", c_size_t),
        ("shape", c_int64 * 3),
    )


class Event(ctypes.Structure):
    """Items, and room for their one output of `width` values each."""

    _fields_ = (
        ("items", c_size_t),
        ("inputs", c_size_t),
        ("tensors", POINTER(_Tensor)),
        ("output", c_char_p),
        ("room", c_void_p),
        ("answer_size", c_size_t),
    )

    def __init__(self, items: Sequence[Mapping[str, Floats]], output: str, width: int) -> None:
        self.arrays = items
        self.answer = np.zeros((len(items), width), np.float32)
        tensors = [
            _Tensor(name.encode(), a.ctypes.data, a.nbytes, a.ndim + 1, (1, *a.shape))
            for item in items
            for name, a in item.items()
        ]
        table = (_Tensor * len(tensors))(*tensors)
        room = self.answer.ctypes.data
        super().__init__(len(items), len(items[0]), table, output.encode(), room, 4 * width)


# Runs an event that many times, and gives the seconds.
Runner = Callable[[Event, int], float]

_timing = ctypes.CDLL(str(BUILD / "bench" / "libclient_timing.so"))
_timing.client_open.argtypes = (c_char_p, c_char_p, c_char_p, POINTER(c_size_t), c_int)
_timing.client_open.restype = _timing.bare_open.restype = c_void_p
_timing.client_close.argtypes = (c_void_p,)
for _function in (_timing.client_run, _timing.bare_run):
    _function.argtypes, _function.restype = (c_void_p, POINTER(Event), c_size_t), c_double


@contextlib.contextmanager
def client(
    model: str,
    server: str | None = None,
    fallback: Path | None = None,
    threshold: int | None = None,
    mode: int = AUTOMATIC,
) -> Iterator[Runner]:
    handle = _timing.client_open(
        model.encode(),
        server and server.encode(),
        fallback and bytes(fallback),
        None if threshold is None else c_size_t(threshold),
        mode,
    )
    yield functools.partial(_timing.client_run, handle)
    _timing.client_close(handle)


def bare(file: Path) -> Runner:
    return functools.partial(_timing.bare_run, _timing.bare_open(bytes(ONNXRUNTIME), bytes(file)))


@contextlib.contextmanager
def server(repository: Path) -> Iterator[dict[str, str]]:
    """Gives the URL of each protocol."""
    command = [str(BUILD / "conch"), "serve", f"--model-repository={repository}"]
    command += ["--http-port=0", "--grpc-port=0", "--allow-metrics=false"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            urls: dict[str, str] = {}
            for line in process.stdout or ():
                if match := re.search(r"Started (GRPC|HTTP)\w+ at (\S+)", line):
                    urls[match[1].lower()] = f"{match[1].lower()}://{match[2]}"
                if len(urls) == 2:
                    break
            else:
                raise RuntimeError("the server did not start")
            yield urls
        finally:
            process.terminate()
