"""Times text generation beside llama.cpp on the same GGUF files, and compares their perplexity.

CONCH_IK_LLAMA_BENCH may name the llama-bench of ik_llama.cpp. conch and llama.cpp take turns, and
the best turn of each counts.
"""

import argparse
import itertools
import json
import pydoc_data.topics
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

import numpy as np
from models import model_file
from peers import IK_BENCH, POSITIONS, LlamaCpp, describe_build, ik_rates
from support.generator import Generator
from support.llm_logits import logits_of
from support.llm_models import SMOLLM2, hub_model
from support.llm_onnx import convert_folder
from support.memory import peak_kilobytes
from support.paths import BUILD, CONCH
from support.server import Server

PROMPT, REPLY = 512, 128
# Times llama.cpp's speed, for prefill and decode.
GOALS = {
    "135M-F16": (1.15, 1.3),
    "135M-Q8_0": (1.5, 1.5),
    "135M-Q4_0": (1.5, 1.5),
    "135M-Q4_K_M": (1.0, 1.0),
    "1B-Q8_0": (1.0, 1.0),
    "1B-Q4_0": (1.0, 1.0),
    "1B-Q4_K_M": (1.0, 1.0),
}
# English that every Python has.
TEXT = " ".join(" ".join(pydoc_data.topics.topics[name].split()) for name in ["objects", "naming"])


def file_of(case: str) -> Path:
    return model_file(*case.split("-"))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def against(ratio: float, goal: float) -> str:
    return f"{ratio:.2f}x ({goal}x{'' if ratio >= goal else ', MISSED'})"


def take_turn(ours: Generator, theirs: LlamaCpp, turn: int) -> list[list[float]]:
    """Each side's tokens a second. The peer is fed conch's reply, so it need not sample."""
    prompt = np.random.default_rng(turn).integers(1000, 30000, PROMPT).tolist()
    first = ours(prompt, max_new_tokens=1).ids[0]
    prefill = PROMPT * 1000 / ours.take_metrics()["first_token_ms"]
    their_prefill = PROMPT / theirs.feed(prompt)
    logits = theirs.logits(1)[0]
    if not logits[first] > logits.max() - 0.5 * logits.std():
        raise SystemExit("llama.cpp finds conch's token unlikely")
    ids = [turn + 100, *ours([turn + 100], max_new_tokens=REPLY + 1).ids]
    decode = ours.take_metrics()["tokens_per_second"]
    seconds = [theirs.feed([token], position) for position, token in enumerate(ids[:-1])]
    return [[prefill, decode], [their_prefill, REPLY / sum(seconds[1:])]]


def bench_speed(case: str, threads: int, turns: int) -> None:
    path = file_of(case)
    ours = Generator(path, THREADS=threads, ignore_eos=True, return_log_probs=False)
    theirs = LlamaCpp(path, threads)
    mine, peer = np.max([take_turn(ours, theirs, turn) for turn in range(turns)], axis=0)
    ours.close()
    theirs.close()
    fork = ik_rates(path, threads, PROMPT, REPLY, turns) if IK_BENCH else None
    size = path.stat().st_size
    reading = [BUILD / "bench" / "llm_bandwidth", str(threads), str(size)]
    cells = []
    for stage in 0, 1:
        cells += [f"{mine[stage]:.1f}", against(mine[stage] / peer[stage], GOALS[case][stage])]
        cells.append(f"{mine[stage] / fork[stage]:.2f}x" if fork else "absent")
    row(case, threads, *cells, f"{float(subprocess.check_output(reading)) / size:.1f}")


def perplexity(logits: Any, ids: list[int]) -> float:
    logits = logits[:-1] - logits[:-1].max(axis=1, keepdims=True)
    chosen = logits[np.arange(len(logits)), ids[1:]]
    return float(np.exp(np.mean(np.log(np.exp(logits).sum(axis=1)) - chosen)))


def bench_perplexity(case: str) -> None:
    path = file_of(case)
    theirs, found = LlamaCpp(path, 2), []
    text = theirs.tokenize(TEXT)
    for start in range(0, len(text) - PROMPT, PROMPT):
        ids = text[start : start + PROMPT]
        theirs.feed(ids, all_logits=True)
        ours = logits_of(path, ids, threads=2, tool=BUILD / "bench" / "llm_logits")
        found.append([perplexity(ours, ids), perplexity(theirs.logits(PROMPT), ids)])
    theirs.close()
    mine, peer = np.exp(np.log(found).mean(axis=0))
    verdict = "" if abs(mine / peer - 1) < 0.01 else ", MISSED"
    row(case, len(found) * PROMPT, f"{mine:.3f}", f"{peer:.3f}", f"{mine / peer - 1:+.2%}{verdict}")


def served_rate(server: Server, requests: int) -> float:
    def ask(number: int) -> None:
        settings = {"max_tokens": REPLY, "ignore_eos": True}
        body = json.dumps({"text_input": f"{number}.", "parameters": settings}).encode()
        urllib.request.urlopen(f"http://{server.http}/v2/models/m/generate", body).read()

    start = time.perf_counter()
    with ThreadPoolExecutor(requests) as pool:
        list(pool.map(ask, range(requests)))
    return requests * REPLY / (time.perf_counter() - start)


def bench_together(case: str, threads: int, turns: int) -> None:
    with Server({"m": {"1/model.gguf": file_of(case)}}, f"--threads={threads}") as server:
        rates = [[served_rate(server, count) for count in (1, 4)] for _ in range(turns)]
    one, four = np.max(rates, axis=0)
    row(case, threads, f"{one:.0f}", f"{four:.0f}", against(four / one, 2.5))


def bench_memory(case: str) -> None:
    """With every page of the cache touched: 30 layers of 3 heads of 64 keys and values."""
    path = file_of(case)
    flags = ["--set=GENERATE_HINT=BEST_PERF", "--max-new-tokens=1", "--raw", "-p", TEXT[:3000]]
    quietly = 'exec "$@" >/dev/null'
    peak = peak_kilobytes("/bin/sh", "-c", quietly, "sh", CONCH, "generate", path, *flags) * 1024
    cache = POSITIONS * 30 * 3 * 64 * 2 * (4 if "F16" in case else 2)
    weights = path.stat().st_size
    rest = (peak - weights - cache) / 1e6
    verdict = "" if rest < 30 else ", MISSED"
    row(case, f"{weights / 1e6:.0f}", f"{cache / 1e6:.0f}", f"{rest:.0f}{verdict}")


def bench_pipelines(counts: list[int], turns: int) -> None:
    """The same weights, as FP32 in a graph and as BF16 in their safetensors."""
    prompt = np.random.default_rng(0).integers(1000, 30000, PROMPT).tolist()
    sizes = {"MAX_PROMPT_LEN": PROMPT, "MIN_RESPONSE_LEN": REPLY}
    source, replies = hub_model(SMOLLM2), set()
    with tempfile.TemporaryDirectory() as folder:
        paths = {"STATELESS": convert_folder(source, folder), "STATEFUL": source}
        for (name, path), threads in itertools.product(paths.items(), counts):
            ours, rates = Generator(path, THREADS=threads, ignore_eos=True, **sizes), []
            for turn in range(turns):  # a new first token keeps the cache from being reused
                replies.add((turn, *ours([turn + 100, *prompt[1:]], max_new_tokens=32).ids))
                metrics = ours.take_metrics()
                prefill = PROMPT * 1000 / metrics["first_token_ms"]
                rates.append([prefill, metrics["tokens_per_second"]])
            ours.close()
            row(name, threads, *(f"{rate:.1f}" for rate in np.max(rates, axis=0)))
    if len(replies) != turns:
        raise SystemExit("the pipelines' replies differ")


def main() -> None:
    parts = ["speed", "perplexity", "together", "memory", "pipelines"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=GOALS, default=list(GOALS))
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--turns", type=int, default=3)
    chosen = parser.parse_args()
    real = [case for case in chosen.cases if case.startswith("135M")]
    print(describe_build())
    if "speed" in chosen.parts:
        peers = "Against llama.cpp (goal)", "Against ik_llama.cpp"
        heading("Model", "Threads", "Prefill", *peers, "Decode", *peers, "Memory's limit")
        for case in chosen.cases:
            for threads in chosen.threads:
                bench_speed(case, threads, chosen.turns)
    if "perplexity" in chosen.parts:
        heading("Model", "Tokens", "Perplexity", "llama.cpp's", "Difference (goal: 1%)")
        for case in real:
            bench_perplexity(case)
    if "together" in chosen.parts:
        heading("Model", "Threads", "Tokens/s, one request", "Four", "Gain (goal)")
        for case in real:
            for threads in chosen.threads:
                bench_together(case, threads, chosen.turns)
    if "memory" in chosen.parts:
        heading("Model", "File, MB", "Cache", "The rest (goal: 30)")
        for case in real:
            bench_memory(case)
    if "pipelines" in chosen.parts:
        heading("Pipeline", "Threads", "Prefill", "Decode")
        bench_pipelines(chosen.threads, chosen.turns)


if __name__ == "__main__":
    main()
