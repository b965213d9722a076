"""A client's own CUDA memory, through the driver's API: a real GPU's if the tests have one, and
else the mock's."""

import base64
import ctypes

import numpy as np

from support.devices import ACCELERATORS, mock_cuda
from support.paths import LIBRARIES

IS_REAL = "cuda" in ACCELERATORS


def cuda_variables() -> dict[str, str]:
    """Under these, programs find the GPUs that `CudaMemory` is on."""
    return {} if IS_REAL else mock_cuda()


def _call(function: str, *arguments: object) -> None:
    path = "libcuda.so.1" if IS_REAL else LIBRARIES / "tests" / "mock-cuda" / "libcuda.so.1"
    result = getattr(ctypes.CDLL(path), function)(*arguments)
    assert result == 0, f"{function} gave {result}"


class CudaMemory:
    def __init__(self, size: int) -> None:
        context, self._address = ctypes.c_void_p(), ctypes.c_uint64()
        handle = ctypes.create_string_buffer(64)
        _call("cuInit", 0)
        _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        _call("cuCtxPushCurrent_v2", context)
        _call("cuMemAlloc_v2", ctypes.byref(self._address), ctypes.c_size_t(size))
        _call("cuIpcGetMemHandle", handle, self._address)
        self.size, self.handle = size, base64.b64encode(handle.raw)
        self.write(0, bytes(size))

    def write(self, start: int, data: bytes) -> None:
        place = ctypes.c_uint64(self._address.value + start)
        _call("cuMemcpyHtoDAsync_v2", place, data, ctypes.c_size_t(len(data)), None)
        _call("cuStreamSynchronize", None)

    def read(self, start: int, like: np.ndarray) -> np.ndarray:
        data = ctypes.create_string_buffer(like.nbytes)
        place = ctypes.c_uint64(self._address.value + start)
        _call("cuMemcpyDtoHAsync_v2", data, place, ctypes.c_size_t(like.nbytes), None)
        _call("cuStreamSynchronize", None)
        return np.frombuffer(data.raw, like.dtype).reshape(like.shape)

    def free(self) -> None:
        _call("cuMemFree_v2", self._address)
