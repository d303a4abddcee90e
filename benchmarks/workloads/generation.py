"""Greedy generation with the GPT-2 example. It downloads the weights, 350 MB, once."""

import importlib
import sys
from typing import Any

import numpy as np
from harness import Result, Row, best_time

MODEL, TOKENS = "distilbert/distilgpt2", 32
PROMPT = np.array([464, 1266, 835, 284, 2193, 257, 17050, 318], np.int32)


def generation(xf: Any) -> Result:
    if xf.__name__ != "xlafront":
        from safetensors.numpy import load_file

        xf.load = lambda path: xf.device_put(load_file(path))
        sys.modules.update({"xlafront": xf, "xlafront.numpy": xf.numpy})
    gpt2 = importlib.import_module("gpt2")
    config, params = gpt2.load(MODEL)
    call = lambda: np.asarray(gpt2.generate(config, params, PROMPT, TOKENS, xf.random.key(0)))
    return Result(best_time(call) / TOKENS, call())


def with_transformers() -> Result:
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()
    prompt = torch.tensor(PROMPT[None]).long()
    call = lambda: model.generate(prompt, max_new_tokens=TOKENS, do_sample=False)
    return Result(best_time(call) / TOKENS, call()[0, len(PROMPT) :].numpy())


ROWS = [Row("DistilGPT-2, per generated token", generation, peers={"PyTorch": with_transformers})]
