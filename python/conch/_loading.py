"""Ways to a model."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

from ._errors import NotFoundError
from ._flags import as_text, several
from ._library import StrPath
from ._model import Model

if TYPE_CHECKING:
    from ._live import Estimator


class Options(TypedDict, total=False):
    outputs: str | Iterable[str] | None
    device: str | None
    threads: int | None
    parameters: Mapping[str, object] | None
    modifiers: str | Iterable[str] | None


def list_options(options: Options) -> list[str]:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option {unknown.pop()!r}")
    listed = [f"modifier={name}" for name in several(options.get("modifiers"))]
    listed += [
        f"set={key}={as_text(each)}" for key, each in (options.get("parameters") or {}).items()
    ]
    if outputs := several(options.get("outputs")):
        listed.append(f"outputs={','.join(outputs)}")
    given = {"device": options.get("device"), "threads": options.get("threads")}
    return listed + [f"{key}={value}" for key, value in given.items() if value is not None]


@overload
def load(source: StrPath, **options: Unpack[Options]) -> Model: ...
@overload
def load(source: object, **options: Unpack[Options]) -> "Model | Estimator": ...
def load(source: Any, **options: Unpack[Options]) -> Model:
    """Loads a model's file or folder, or a live XGBoost, LightGBM or scikit-learn model.

    outputs: those to compute, such as "Track_*" or "treeshap_output".
    device: "cpu", "opencl" or "cuda".
    threads: for one call; by default, one for each core.
    parameters: overrides of the config's, such as {"raw_score": True}.
    modifiers: of a trigger's menu.
    """
    if not isinstance(source, str | os.PathLike):
        from ._live import load_live

        return load_live(source, list_options(options))
    model = Model.__new__(Model)
    model._open(os.path.abspath(source), list_options(options))
    return model


def load_by_name(name: str, repositories: Iterable[str], options: list[str]) -> Model:
    folders = (f"model-repository={os.path.abspath(folder)}" for folder in repositories)
    model = Model.__new__(Model)
    model._open(name, [*options, *folders])
    return model


class Repository(Mapping[str, Model]):
    """A folder of models, as Triton has them. Each is loaded when it is first looked up."""

    def __init__(self, folder: StrPath, **options: Unpack[Options]) -> None:
        self._folder = os.path.abspath(folder)
        if not os.path.isdir(self._folder):
            raise NotFoundError(f"{folder}: no such folder")
        self._options = list_options(options)
        self._models: dict[str, Model] = {}

    def __iter__(self) -> Iterator[str]:
        entries = sorted(os.scandir(self._folder), key=lambda entry: entry.name)
        return (each.name for each in entries if each.is_dir() and not each.name.startswith("."))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __getitem__(self, name: str) -> Model:
        if name not in self._models or not self._models[name]._is_open():
            if name not in self:
                raise KeyError(f"{self._folder} has no model {name!r}")
            self._models[name] = load_by_name(name, [self._folder], self._options)
        return self._models[name]
