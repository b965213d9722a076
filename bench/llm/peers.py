"""llama.cpp, through llama-cpp-python's bare bindings, and ik_llama.cpp's own benchmark."""

import ctypes
import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

POSITIONS = 1152
IK_BENCH = os.environ.get("CONCH_IK_LLAMA_BENCH")
DISCARD = llama_cpp.llama_log_callback(lambda *_: None)
llama_cpp.llama_log_set(DISCARD, ctypes.c_void_p())
llama_cpp.llama_backend_init()


def describe_build() -> str:
    features = llama_cpp.llama_print_system_info().decode()
    if "AVX2 = 1" not in features and "NEON = 1" not in features:
        raise SystemExit(f"llama.cpp was not compiled for this CPU: {features}")
    return f"llama-cpp-python {llama_cpp.__version__}: {features}"


def quantize(source: Path, target: Path, weights: str) -> None:
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{weights}")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(settings)):
        raise SystemExit(f"llama.cpp cannot quantise {source}")


class LlamaCpp:
    """With flash attention, repacked weights in its own memory, and a prompt in one batch."""

    def __init__(self, path: Path, threads: int) -> None:
        loading = llama_cpp.llama_model_default_params()
        self.model = llama_cpp.llama_model_load_from_file(bytes(path), loading)
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_batch, settings.n_ubatch = POSITIONS, 512, 512
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
        self.context = llama_cpp.llama_init_from_model(self.model, settings)
        self.vocabulary = llama_cpp.llama_model_get_vocab(self.model)
        self.batch = llama_cpp.llama_batch_init(POSITIONS, 0, 1)

    def close(self) -> None:
        llama_cpp.llama_batch_free(self.batch)
        llama_cpp.llama_free(self.context)
        llama_cpp.llama_model_free(self.model)

    def tokenize(self, text: str) -> list[int]:
        data = text.encode()
        ids = (llama_cpp.llama_token * len(data))()
        count = llama_cpp.llama_tokenize(
            self.vocabulary, data, len(data), ids, len(ids), False, False
        )
        return list(ids[:count])

    def feed(self, ids: list[int], position: int = 0, all_logits: bool = False) -> float:
        """Returns the seconds that it took."""
        if not position:
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)
        batch = self.batch
        batch.n_tokens = len(ids)
        for i, token in enumerate(ids):
            batch.token[i], batch.pos[i] = token, position + i
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
            batch.logits[i] = all_logits or i == len(ids) - 1
        start = time.perf_counter()
        if llama_cpp.llama_decode(self.context, batch):
            raise SystemExit("llama.cpp failed to decode")
        llama_cpp.llama_synchronize(self.context)
        return time.perf_counter() - start

    def logits(self, rows: int) -> Any:
        shape = rows, llama_cpp.llama_vocab_n_tokens(self.vocabulary)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self.context), shape).copy()


def ik_rates(path: Path, threads: int, prompt: int, reply: int, turns: int) -> list[float]:
    """Its best tokens a second for prefill and decode, with weights repacked and as they are."""
    best = [0.0, 0.0]
    for repack in "01":
        flags = ["-p", prompt, "-n", reply, "-t", threads, "-r", turns, "-fa", 1, "-rtr", repack]
        command = [str(word) for word in (IK_BENCH, "-m", path, *flags, "-o", "json")]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        tests = json.loads(printed[printed.index("[") :])
        best = [max(rate, *test["samples_ts"]) for rate, test in zip(best, tests, strict=True)]
    return best
