"""The peers that turn a forest into machine code. What they make is kept beside the model."""

import ctypes
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from calls import CCalls, Contender, Setting, Unsuited, answers_for
from contenders import load_in_treelite
from models import Model

MOST_BYTES = 20_000_000  # of a model's file; beyond that, compiling takes hours

# CatBoost's wheel has no C API, but it exports a model as C++ that answers for one row.
CATBOOST_ROWS = """
#include <cmath>
extern "C" int predict(const float *rows, size_t count, size_t width, double *out) {
  static std::vector<float> row;
  for (size_t i = 0; i < count; i++) {
    row.assign(rows + i * width, rows + (i + 1) * width);
    out[i] = 1 / (1 + std::exp(-ApplyCatboostModel(row)));
  }
  return 0;
}
"""

# What TL2cgen's own runtime does for each row, less its threads and its checks.
TL2CGEN_ROWS = """
#include <math.h>
#include <string.h>
#include "header.h"
int predict_rows(const float *rows, size_t count, size_t width, REAL *out) {
  union Entry row[WIDTH];
  memset(out, 0, count * OUTPUTS * sizeof(*out));
  for (size_t i = 0; i < count; i++, rows += width) {
    for (size_t f = 0; f < WIDTH; f++) {
      if (isnan(rows[f])) row[f].missing = -1; else row[f].fvalue = rows[f];
    }
    predict(row, 0, out + i * OUTPUTS);
  }
  return 0;
}
"""


def compile_library(compiler: str, sources: list[Path], library: Path, *flags: str) -> None:
    partial = library.with_suffix(".partial")
    command = [compiler, "-O3", "-mavx2", "-shared", "-fPIC", *flags, "-o", str(partial)]
    subprocess.run([*command, *map(str, sources), "-lm"], check=True)
    partial.rename(library)


def rows_function(model: Model, library: Path, name: str) -> Contender:
    function = getattr(ctypes.CDLL(str(library)), name)

    def settings(size: int) -> Iterator[Setting]:
        out = answers_for(model, size)
        yield CCalls(function, lambda x: [x, *x.shape, out], lambda: out)

    return settings


def tl2cgen(model: Model) -> Contender:
    """With quantized thresholds, and branches ordered by how often rows take them."""
    if model.trainer == "catboost" or model.path().stat().st_size > MOST_BYTES:
        raise Unsuited("it cannot read this model, or compile it in hours")
    folder = model.path().with_suffix(".tl2cgen")
    if not (folder / "model.so").exists():
        import tl2cgen as compiler

        folder.mkdir(exist_ok=True)
        loaded, counts = load_in_treelite(model), folder / "counts.json"
        rows = compiler.DMatrix(model.rows(10_000, seed=0).astype(loaded.input_type))
        compiler.annotate_branch(loaded, rows, counts)
        options = {"quantize": 1, "annotate_in": str(counts), "parallel_comp": 32}
        compiler.generate_c_code(loaded, folder, options)
        (folder / "rows.c").write_text(TL2CGEN_ROWS)
        real = "float" if loaded.input_type == "float32" else "double"
        shape = [f"-DREAL={real}", f"-DWIDTH={model.features}", f"-DOUTPUTS={model.outputs}"]
        compile_library("cc", sorted(folder.glob("*.c")), folder / "model.so", *shape)
    return rows_function(model, folder / "model.so", "predict_rows")


def lleaves(model: Model) -> Contender:
    """Through the function that it compiles, for float32 rows."""
    if model.trainer != "lightgbm":
        raise Unsuited("it reads only LightGBM's models")
    from lleaves import Model as Compiled

    compiled = Compiled(model_file=str(model.path()))
    # Inlining the trees makes compiling many times slower, and at this size the code no faster.
    compiled.compile(cache=model.path().with_suffix(".lleaves"), finline=False, use_fp64=False)

    def settings(size: int) -> Iterator[Setting]:
        out = np.zeros((size, model.outputs), np.float32)
        yield CCalls(compiled._c_entry_func, lambda x: [x, out, 0, size], lambda: out, False)

    return settings


def catboost_source(model: Model) -> Contender:
    if model.trainer != "catboost":
        raise Unsuited("")
    library = model.path().with_suffix(".so")
    if not library.exists():
        from catboost import CatBoost

        source = library.with_suffix(".cpp")
        CatBoost().load_model(str(model.own_path())).save_model(str(source), format="cpp")
        source.write_text(source.read_text() + CATBOOST_ROWS)
        compile_library("c++", [source], library)
    return rows_function(model, library, "predict")


COMPILERS = {"TL2cgen": tl2cgen, "lleaves": lleaves, "CatBoost's C++": catboost_source}
