"""Many files through a model, over Dask."""

import contextlib
import glob
import hashlib
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ._errors import Error, InvalidError, NotFoundError, need
from ._flags import names_in, several
from ._library import StrPath
from ._model import Model
from ._paths import destination_of, partial_path


class DatasetReport(NamedTuple):
    """By source: the files written now, those that were finished already, and why others failed."""

    written: dict[str, str]
    skipped: dict[str, str]
    failed: dict[str, str]


class DatasetError(Error):
    """Some files failed. The others are finished, and `report` has them all."""

    __module__ = "conch"

    def __init__(self, report: DatasetReport) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        failed = self.report.failed
        return "\n".join(
            [f"{len(failed)} of {sum(map(len, self.report))} files failed:", *failed.values()]
        )


def run_dataset(
    model: Model,
    files: StrPath | Iterable[StrPath],
    folder: StrPath,
    *,
    workers: int | None = None,
    cluster: Any = None,
    format: str | None = None,
    tree: str | None = None,
    columns: str | Iterable[str] | None = None,
    keep: str | Iterable[str] | None = None,
    progress: bool | None = None,
) -> DatasetReport:
    """Runs each file into one of the same name in `folder`, as `run_file` does.

    A file is skipped if its result is there, from the same model, options and source.

    files: paths or patterns such as "data/*.root".
    cluster: a Dask client, a cluster or a scheduler's address. Without one, `workers` processes are
        started here; by default, one for each core.
    format: "root", "parquet" or "npz"; by default, each source's.
    progress: whether to draw a bar on standard error; by default, if that is a terminal.
    """
    distributed = need("distributed", "dask")
    from ._dataset_worker import ModelHolder, run_one

    if not isinstance(model, Model):
        raise TypeError("run_dataset takes a model from conch.load")
    destinations = _name_destinations(_expand(files), os.path.abspath(folder), format)
    options = tree, names_in(columns), names_in(keep)
    recipe = _describe_recipe(model, options)
    holder = ModelHolder(model)
    report = DatasetReport({}, {}, {})
    bar = _Bar(len(destinations), sys.stderr.isatty() if progress is None else progress)
    with _connected(distributed, cluster, workers, len(destinations)) as client:
        client.register_plugin(holder)
        futures = {
            client.submit(
                run_one, holder.name, source, destination, options, recipe, pure=False
            ): source
            for source, destination in destinations.items()
        }
        try:
            for future in distributed.as_completed(futures, loop=client.loop):
                source = futures[future]
                destination = destinations[source]
                try:
                    (report.written if future.result() else report.skipped)[source] = destination
                except Exception as error:
                    named = str(error).startswith((source, destination))
                    report.failed[source] = str(error) if named else f"{source}: {error}"
                bar.draw(report)
        finally:
            client.cancel(list(futures))
            client.unregister_worker_plugin(holder.name)
    _remove_leftovers(report.written.values())
    if report.failed:
        raise DatasetError(report)
    return report


def _expand(files: StrPath | Iterable[StrPath]) -> list[str]:
    sources = []
    for each in map(os.fspath, several(files)):
        is_pattern = (
            not os.path.exists(each) and "://" not in each and any(c in each for c in "*?[")
        )
        found = sorted(glob.glob(each, recursive=True)) if is_pattern else [each]
        if not found:
            raise NotFoundError(f"no file matches {each}")
        sources += [path if "://" in path else os.path.abspath(path) for path in found]
    if not sources:
        raise InvalidError("there are no files to run")
    return list(dict.fromkeys(sources))


def _name_destinations(sources: list[str], folder: str, format: str | None) -> dict[str, str]:
    """Sources of one name keep the folders that tell them apart."""
    from ._formats import for_writing

    names = [os.path.basename(source) for source in sources]
    if len(set(names)) < len(names):
        paths = [os.path.join("/", source.split("://")[-1]) for source in sources]
        common = os.path.commonpath(paths)
        names = [os.path.relpath(path, common) for path in paths]
    if format:
        names = [f"{os.path.splitext(name)[0]}.{format}" for name in names]
    destinations = [os.path.join(folder, name) for name in names]
    taken = {os.path.realpath(source) for source in sources}
    for path in destinations:
        for_writing(path)
        if os.path.realpath(path) in taken:
            raise InvalidError(f"{path} would be written twice, or over a source")
        taken.add(os.path.realpath(path))
    return dict(zip(sources, destinations, strict=True))


def _describe_recipe(model: Model, options: object) -> str:
    """A hash of all that decides a result, but for the source."""
    incidental = ("threads=", "model-repository=")
    chosen = [each for each in model._options if not each.startswith(incidental)]
    facts = [model._total_hash, chosen, getattr(model, "_traits", None), options]
    return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()


@contextlib.contextmanager
def _connected(distributed: Any, cluster: Any, workers: int | None, files: int) -> Iterator[Any]:
    if cluster is not None and workers is not None:
        raise InvalidError("give either a cluster or a number of workers")
    if isinstance(cluster, distributed.Client):
        yield cluster
        return
    with contextlib.ExitStack() as stack:
        if cluster is None:
            if workers is not None and workers < 1:
                raise InvalidError("there must be at least one worker")
            count = min(workers or len(os.sched_getaffinity(0)), files)
            cluster = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=count, threads_per_worker=1, dashboard_address="127.0.0.1:0"
                )
            )
        yield stack.enter_context(distributed.Client(cluster, set_as_default=False))


def _remove_leftovers(destinations: Iterable[str]) -> None:
    """Of workers that died."""
    finished = set(destinations)
    for folder in {os.path.dirname(path) for path in finished}:
        for path in glob.glob(partial_path(os.path.join(glob.escape(folder), "*"), "*")):
            if destination_of(path) in finished:
                with contextlib.suppress(OSError):
                    os.unlink(path)


class _Bar:
    WIDTH = 30

    def __init__(self, total: int, shown: bool) -> None:
        self._total, self._shown, self._start = total, shown, time.monotonic()
        self.draw(DatasetReport({}, {}, {}))

    def draw(self, report: DatasetReport) -> None:
        if not self._shown:
            return
        done = sum(map(len, report))
        bar = ("#" * (self.WIDTH * done // self._total)).ljust(self.WIDTH)
        counts = f"{len(report.skipped)} skipped, {len(report.failed)} failed"
        seconds = time.monotonic() - self._start
        line = f"\r[{bar}] {done} of {self._total} files, {counts}, {seconds:.0f} s"
        print(line, end="\n" if done == self._total else "", file=sys.stderr, flush=True)
