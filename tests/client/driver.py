"""The C client, in a process of its own (drive_tool.c).

    with Client("simple", server=[url(server, "grpc")]) as client:
        outputs = client.infer(inputs)

Leaving the block requires exit status 0, so a crash or a sanitizer's report fails the test.
"""

import contextlib
import itertools
import socket
import subprocess
from collections import namedtuple
from pathlib import Path

import numpy as np
from support.paths import BUILD

TYPES = [None, "?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "O"]
ALL = NEVER = -1
AUTOMATIC, RECTANGULAR, RAGGED = range(3)
INVALID_ARGUMENT, DEADLINE_EXCEEDED, NOT_FOUND, UNSUPPORTED, UNAVAILABLE = 3, 4, 5, 12, 14
PROTOCOLS = ["grpc", "http"]
STARTS = itertools.count(0, 1000)  # so that no call's values are those of an earlier one

Origin = namedtuple("Origin", "server version hash device")


class ClientError(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def type_of(array):
    return [t and np.dtype(t) == array.dtype for t in TYPES].index(True)


def url(server, protocol):
    return f"{protocol}://{getattr(server, protocol)}"


def closed_port():
    """A socket that holds a port of ours on which nothing listens."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return holder


def url_of(holder, protocol):
    return f"{protocol}://127.0.0.1:{holder.getsockname()[1]}"


def regions_of(pid):
    """The shared memory that a process has mapped, as its kernel names it."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line[line.index("/dev/shm/") :] for line in lines if "/dev/shm/" in line}


def check_echo(client, *lengths, form="run", **parameters):
    """Sends items of these lengths through a model that copies IN to OUT."""
    start = next(STARTS)
    items = [{"IN": np.arange(n, dtype=np.int32) + start + i} for i, n in enumerate(lengths)]
    for item, outputs in zip(items, client.infer(items, form, **parameters), strict=True):
        np.testing.assert_array_equal(outputs["OUT"], item["IN"], strict=True)


@contextlib.contextmanager
def mortal(server):
    """Runs a `Server` that the test will kill."""
    with server:
        yield server
        server.process.kill()
        server.process.wait()
        server.stop = lambda: 0


class Client:
    """An option's value may be a list. With no model, only `discover` works."""

    def __init__(self, model, **options):
        self._model, self._options = model, options
        self._sizes = {}

    def __enter__(self):
        tool = BUILD / "tests" / "client_drive_tool"
        self.process = subprocess.Popen([tool], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            for name, values in self._options.items():
                for value in values if isinstance(values, list) else [values]:
                    self.ask("option", name, value)
            if self._model:
                lines = self.ask("create", self._model).decode().splitlines()
                self.output_types = {name: int(type) for name, type in map(str.split, lines)}
                self.choose(0)
        except BaseException:
            self.__exit__(None)
            raise
        return self

    def __exit__(self, failure, *_):
        if failure and not issubclass(failure, ClientError):
            self.process.kill()
        killed = self.process.poll() == -9
        self.process.communicate(timeout=60)
        assert failure or killed or self.process.returncode == 0

    def ask(self, *words, data=b""):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n" + data)
        self.process.stdin.flush()
        code, size = map(int, self.process.stdout.readline().split())
        answer = self.process.stdout.read(size)
        if code:
            raise ClientError(code, answer.decode(errors="replace"))
        return answer

    def choose(self, batch):
        self._batch = batch
        self.ask("batch", batch)

    def put(self, name, item, array):
        strings = array.dtype == object
        data = b"".join(s + b"\0" for s in array.flat) if strings else array.tobytes()
        shape = array.shape[1:] if item == ALL else array.shape
        self.ask("input", name, item, type_of(array), len(data), len(shape), *shape, data=data)

    def cuda_room(self, kind, name, array):
        """Fills room on the GPU for an "input" or "output". Gives a function that reads it."""
        words = [kind, name, type_of(array), array.nbytes, array.ndim - 1, *array.shape[1:]]
        address = self.ask("cuda_room", *words, data=array.tobytes()).decode()
        return lambda: np.frombuffer(
            self.ask("cuda_read", address, array.nbytes), array.dtype
        ).reshape(array.shape)

    def get(self, name, item):
        type = self.output_types[name]
        dtype = np.dtype(TYPES[type])
        line, _, data = self.ask("output", name, item, type, dtype.itemsize).partition(b"\n")
        strings = dtype.kind == "O"
        values = np.array(data.split(b"\0")[:-1], object) if strings else np.frombuffer(data, dtype)
        return values.reshape(
            [self._sizes[self._batch]] * (item == ALL) + [int(n) for n in line.split()]
        )

    def outputs(self, item):
        return {name: self.get(name, item) for name in self.output_types}

    def fill(self, items, **parameters):
        """A list of items, each a dict of arrays; or one dict, whose first axis counts them."""
        whole = isinstance(items, dict)
        self._sizes[self._batch] = len(next(iter(items.values())) if whole else items)
        self.ask("reset", self._sizes[self._batch])
        for number, item in [(ALL, items)] if whole else enumerate(items):
            for name, array in item.items():
                self.put(name, number, array)
        for key, value in parameters.items():
            kind = type(value).__name__
            self.ask("parameter", kind, key, int(value) if kind == "bool" else value)

    def infer(self, items, form="run", **parameters):
        """Gives the outputs in the form of `items`."""
        self.fill(items, **parameters)
        self.ask(form, 1)
        if isinstance(items, dict):
            return self.outputs(ALL)
        return [self.outputs(item) for item in range(len(items))]

    def origin(self, item=0):
        return Origin(*self.ask("origin", item).decode().splitlines())

    @property
    def warnings(self):
        return self.ask("warnings").decode()

    @property
    def regions(self):
        return regions_of(self.process.pid)
