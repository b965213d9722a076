"""Runs forests, ONNX networks, language models and CMS's trigger reconstruction.

    model = conch.load("model.json")
    scores = model(rows)

Names are imported on first use, so that the `conch` program starts without NumPy.
"""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._client import Client as Client
    from ._commands import Comparison as Comparison
    from ._commands import compare as compare
    from ._commands import simulate as simulate
    from ._dataset import DatasetError as DatasetError
    from ._dataset import DatasetReport as DatasetReport
    from ._dataset import run_dataset as run_dataset
    from ._errors import DeadlineError as DeadlineError
    from ._errors import Error as Error
    from ._errors import InvalidError as InvalidError
    from ._errors import NotFoundError as NotFoundError
    from ._errors import UnavailableError as UnavailableError
    from ._files import run_file as run_file
    from ._generation import Generator as Generator
    from ._generation import Reply as Reply
    from ._generation import Stream as Stream
    from ._live import Estimator as Estimator
    from ._loading import Repository as Repository
    from ._loading import load as load
    from ._model import Model as Model
    from ._predictor import Origin as Origin
    from ._predictor import Result as Result
    from ._ragged import Ragged as Ragged
    from ._server import Server as Server
    from ._signature import Tensor as Tensor

__version__ = "0.1.0"

_NAMES = {
    "_client": "Client",
    "_commands": "Comparison compare simulate",
    "_dataset": "DatasetError DatasetReport run_dataset",
    "_errors": "DeadlineError Error InvalidError NotFoundError UnavailableError",
    "_files": "run_file",
    "_generation": "Generator Reply Stream",
    "_live": "Estimator",
    "_loading": "Repository load",
    "_model": "Model",
    "_predictor": "Origin Result",
    "_ragged": "Ragged",
    "_server": "Server",
    "_signature": "Tensor",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'conch' has no attribute {name!r}")
        found = globals()[name] = getattr(importlib.import_module(f"conch.{_MODULES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
