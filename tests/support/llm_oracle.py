"""What transformers computes. Only `make test-full` installs it, so mark its users `full`."""

import functools

import numpy as np


@functools.lru_cache(maxsize=2)
def reference_model(folder):
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def reference_logits(folder, ids):
    """A row of logits for each of `ids`, in single precision."""
    import torch

    with torch.no_grad():
        return reference_model(folder)(torch.tensor([list(ids)])).logits[0].numpy()


def reference_choices(folder, prompt_ids, reply_ids):
    """The token that transformers would choose at each place of a reply.

    They equal the reply exactly if greedy generation gives it, and take one pass instead of many.
    """
    logits = reference_logits(folder, [*prompt_ids, *reply_ids[:-1]])
    return np.argmax(logits[len(prompt_ids) - 1 :], axis=1).tolist()
