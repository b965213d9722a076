"""A model in this process."""

import ctypes
import json
import os
import tempfile
from typing import Any

import numpy as np

from . import _dtypes
from ._errors import Error, InvalidError, NotFoundError
from ._library import c, c_list, c_string, check, pass_on_warnings, text_of
from ._predictor import Predictor
from ._waiting import interruptibly

# A call that should take less than this runs on the caller's thread, deaf to Ctrl-C.
BRIEF_SECONDS = 0.1
PICKLE_VERSION = 2


class Model(Predictor):
    """What `conch.load` gives. Call it with an array, a data frame, an Awkward Array, a mapping or
    inputs by name. One output comes by itself, and several by name. Any thread may call it.
    """

    __module__ = "conch"

    def __init__(self, *_: object) -> None:
        raise TypeError("a model comes from conch.load")

    def _open(self, source: str, options: list[str], content: bytes | None = None) -> None:
        """With `content`, only the source's last part counts, as the name of the file."""
        self._source, self._options, self._content = source, options, content
        if content is None:
            self._open_path(source)
            return
        with tempfile.TemporaryDirectory(prefix="conch-") as folder:
            path = os.path.join(folder, os.path.basename(source))
            with open(path, "wb") as file:
                file.write(content)
            try:
                self._open_path(path)
            except Error as error:  # the folder would mean nothing to the reader
                raise type(error)(str(error).replace(folder + os.sep, "")) from None

    def _open_path(self, path: str) -> None:
        def open_it() -> bytes:
            handle = ctypes.c_void_p()
            check(c.predictor_open(c_string(path), c_list(self._options), ctypes.byref(handle)))
            self._take(handle.value or 0)
            self._description = json.loads(text_of(c.predictor_description(handle)))
            written_by = self._description["details"].get("format", "")
            self._signature.rounds_arrays = written_by.startswith("LightGBM")
            return bytes(c.predictor_warnings(handle))

        pass_on_warnings(interruptibly(open_it))

    @property
    def description(self) -> dict[str, Any]:
        """What `conch inspect --json` prints."""
        return dict(self._description)

    @property
    def _total_hash(self) -> str:
        return str(self._description["model"]["total_hash"])

    def _takes_arrays_as_they_are(self) -> bool:
        signature = self._signature
        if len(signature.outputs) > 1 or not signature.sole or signature.takes_ragged:
            return False
        if signature.recodes_arrays:
            return False
        if signature.batched and -1 in signature.outputs[0].shape[1:]:
            return False  # it may come out ragged
        special = (f"TYPE_{_dtypes.NAMES[each]}" for each in (_dtypes.STRING, _dtypes.BF16))
        types = {each["data_type"] for each in (*self.config["input"], *self.config["output"])}
        return types.isdisjoint(special) and len(signature.sole.shape) > 0

    def _learn_pace(self, size: int, seconds: float) -> None:
        self._brief_bytes = int(size * min(BRIEF_SECONDS / max(seconds, 1e-9), 1000))
        signature = self._signature
        if not signature.sole or not self._takes_arrays_as_they_are():
            return
        name, _, shape, _ = signature.sole
        formats = bytes(
            byte
            for each in signature.also_takes or [signature.types[name]]
            for byte in (each, ord(_dtypes.STORED_AS[each].char))
        )
        self._allow_short_way(
            name.encode(), np.ndarray, formats, len(shape), shape[-1], self._brief_bytes
        )

    def _is_open(self) -> bool:
        try:
            self._begin()
        except InvalidError:
            return False
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        self._begin()  # which fails if the model is closed
        return _blank, (type(self),), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        """A model of one file travels whole. Of a folder, only the path does."""
        named = any(option.startswith("model-repository=") for option in self._options)
        if not (named or self._content or os.path.exists(self._source)):
            raise NotFoundError(f"{self._source} is gone, so the model cannot be pickled")
        return {
            "format_version": PICKLE_VERSION,
            "source": self._source,
            "options": self._options,
            "content": self._content or (None if named else _content_of(self._source)),
            "hash": self._total_hash,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format_version"] > PICKLE_VERSION:
            raise InvalidError("this model was pickled by a later version of conch")
        # Where the file still is, so is whatever it refers to, such as a graph's external data.
        in_place = os.path.isabs(state["source"]) and state["content"] == _content_of(
            state["source"]
        )
        self._open(state["source"], state["options"], None if in_place else state["content"])
        if self._total_hash != state["hash"]:
            self.close()
            raise InvalidError(f"{state['source']} has changed since the pickled model was loaded")


def _blank(kind: type[Model]) -> Model:
    """Pickles name this function."""
    return kind.__new__(kind)


def _content_of(path: str) -> bytes | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return file.read()
