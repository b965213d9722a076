"""`conch dataset`, and `conch run` and `conch compare` for ROOT and Parquet files."""

import argparse
import subprocess
import sys
import tempfile
import warnings
from typing import Any

from ._comparable import as_files
from ._errors import Error, InvalidError
from ._files import run_file
from ._flags import PROGRAM
from ._loading import Options, list_options, load, load_by_name
from ._model import Model

EXIT_ERROR, EXIT_INTERRUPTED = 2, 130


def _parser(command: str, summary: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"conch {command}", description=summary, allow_abbrev=False)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model's file or folder")
    add("--model-repository", metavar="DIR", action="append", help="take MODEL as a name in DIR")
    add("--tree", metavar="NAME", help="the ROOT tree; by default the only one, or Events")
    add("--columns", metavar="LIST", action="append", help="those that feed the features, in order")
    add("--keep", metavar="LIST", action="append", help="columns to copy, such as 'run,Jet_*'")
    add("--outputs", metavar="LIST", action="append", help="the outputs to compute")
    add("--device", metavar="NAME", help="cpu, opencl or cuda")
    add("--threads", metavar="N", type=int, help="threads for one model")
    add("--set", metavar="KEY=VALUE", action="append", default=[], help="override a parameter")
    add("--modifier", metavar="NAME", action="append", help="apply a trigger's modifier")
    return parser


def _load(given: argparse.Namespace) -> Model:
    if malformed := [setting for setting in given.set if "=" not in setting]:
        raise InvalidError(f"--set: '{malformed[0]}' is not KEY=VALUE")
    options = Options(
        outputs=given.outputs,
        device=given.device,
        threads=given.threads,
        parameters=dict(setting.split("=", 1) for setting in given.set),
        modifiers=given.modifier,
    )
    if not given.model_repository:
        return load(given.model, **options)
    return load_by_name(given.model, given.model_repository, list_options(options))


def _reading(given: argparse.Namespace) -> dict[str, Any]:
    lists = {"columns": given.columns, "keep": given.keep}
    return {"tree": given.tree} | {key: each and ",".join(each) for key, each in lists.items()}


def _run(words: list[str]) -> int:
    parser = _parser("run", "Runs a ROOT, Parquet or .npz file through a model, into another.")
    parser.add_argument("input", metavar="INPUT")
    parser.add_argument("-o", "--output", metavar="FILE", required=True)
    given = parser.parse_intermixed_args(words)
    run_file(_load(given), given.input, given.output, **_reading(given))
    return 0


def _dataset(words: list[str]) -> int:
    from ._dataset import run_dataset

    parser = _parser(
        "dataset", "Runs many files through a model over Dask, and skips finished ones."
    )
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help="ROOT, Parquet or .npz files, or patterns")
    add("-o", "--output", metavar="DIR", required=True)
    add("--format", choices=["root", "parquet", "npz"], help="by default, each source's")
    add(
        "--workers", metavar="N", type=int, help="processes to start; by default, one for each core"
    )
    add("--scheduler", metavar="ADDRESS", help="use this Dask cluster instead")
    given = parser.parse_intermixed_args(words)
    where = {"workers": given.workers, "cluster": given.scheduler, "format": given.format}
    report = run_dataset(_load(given), given.files, given.output, **where, **_reading(given))
    print(f"{len(report.written)} files written, {len(report.skipped)} finished already")
    return 0


def _compare(words: list[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="conch-") as folder:
        return subprocess.run([PROGRAM, "compare", *as_files(words, folder)]).returncode


def run_command(words: list[str]) -> int:
    warnings.formatwarning = lambda message, *_: f"conch: warning: {message}\n"
    try:
        return {"run": _run, "dataset": _dataset, "compare": _compare}[words[0]](words[1:])
    except (Error, ImportError, OSError) as error:
        print(f"conch: {error}", file=sys.stderr)
        return EXIT_ERROR
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
