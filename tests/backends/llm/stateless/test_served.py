"""Requests that share a served model get what each would get alone."""

from concurrent.futures import ThreadPoolExecutor

from server.generation import TOKENIZER, generate, greedy, llm, serve
from support.llm_onnx import plain_logits


def test_more_requests_than_slots(llama_folder):
    prompts = [f"{i} in the shell" * i for i in range(1, 9)]
    model = llm(llama_folder, MAX_PROMPT_LEN=128, PREFILL_CHUNK_SIZE=32, SLOTS=3)
    with serve({"graph": model}) as server, ThreadPoolExecutor(len(prompts)) as clients:
        bodies = [greedy(20, prompt, return_log_probs=True) for prompt in prompts]
        replies = list(clients.map(lambda body: generate(server, "graph", body), bodies))
    for prompt, reply in zip(prompts, replies, strict=True):
        ids, found = TOKENIZER.encode(prompt).ids, reply["output_ids"]
        logits = plain_logits(llama_folder, ids + found[:-1])[len(ids) - 1 :]
        assert (found, len(found)) == (logits.argmax(1).tolist(), 20)
