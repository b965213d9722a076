"""ROOT's trees and RNTuples, through uproot."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from . import _awkward, _steps
from ._errors import InvalidError, need
from ._steps import META, Chooser, Step, choose_fields


def _for_a_tree(array: Any, name: str) -> Any:
    array = _awkward.without_options(array, name)
    for kind in array.layout.form.column_types():
        if isinstance(kind, np.dtype) and (kind.kind not in "biuf" or kind == np.float16):
            raise InvalidError(f"column {name!r} holds {kind}, which a ROOT tree cannot")
    return array


class Root:
    def read(self, path: str, choose: Chooser, tree: str | None) -> Iterator[Step]:
        with self._open(path) as file:
            trees = file.keys(cycle=False, filter_classname=["TTree", "TNtuple*", "ROOT::RNTuple"])
            if tree is None and len(trees) != 1 and "Events" not in trees:
                raise InvalidError(f"its trees are {trees}; name the one to read")
            name = tree or (trees[0] if len(trees) == 1 else "Events")
            if name not in trees:
                raise InvalidError(f"it has no tree {name!r}, only {trees}")
            events = file[name]
            if file.classname_of(name) == "ROOT::RNTuple":
                yield from self._read_ntuple(events, choose)
                return
            names = choose(events.keys(full_paths=False))
            wanted = {"filter_branch": lambda branch: branch.name in names}
            size = (
                events.num_entries_for(_steps.STEP_BYTES // 4, **wanted)
                if events.num_entries
                else 1
            )
            for start in range(0, events.num_entries or 1, size):
                step = events.arrays(entry_start=start, entry_stop=start + size, how=dict, **wanted)
                yield {name: step[name] for name in names}

    def _read_ntuple(self, events: Any, choose: Chooser) -> Iterator[Step]:
        names, fields = choose_fields(events.arrays(entry_stop=0), choose)
        for cluster in events.ntuple.cluster_summaries or [None]:
            start = cluster.num_first_entry if cluster else 0
            stop = start + cluster.num_entries if cluster else 0
            step = _awkward.fields_of(events.arrays(fields, entry_start=start, entry_stop=stop))
            yield {name: step[name] for name in names}

    def read_meta(self, path: str) -> Any:
        with self._open(path) as file:
            return json.loads(str(file[META])) if META in file else None

    def write(self, path: str, steps: Iterable[Step], meta: Callable[[], Any], tree: str) -> None:
        with open(path, "w+b") as stream, need("uproot", "root").recreate(stream) as file:
            events = None
            for grouped in _awkward.group_steps(
                {name: _for_a_tree(each, name) for name, each in step.items()} for step in steps
            ):
                # A tree keeps one counter for a collection, and knows no other records.
                branches: Step = {}
                for field in grouped.fields:
                    array = grouped[field]
                    is_record = array.fields and array.ndim == 1
                    branches |= (
                        _awkward.fields_of(array, f"{field}_") if is_record else {field: array}
                    )
                if events is None:
                    events = file.mktree(
                        tree, {key: each.type.content for key, each in branches.items()}
                    )
                if len(grouped):
                    events.extend(branches)
            file[META] = json.dumps(meta())

    def _open(self, path: str) -> Any:
        # As a mapping, a path may have a colon in it.
        return need("uproot", "root").open({path: None}, array_cache=None)
