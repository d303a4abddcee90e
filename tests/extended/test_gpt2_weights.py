"""The GPT-2 example against `transformers`, on weights from the Hugging Face hub."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import xlafront as xf

MODEL = "distilbert/distilgpt2"
GPT2 = runpy.run_path(Path(__file__).parents[2] / "examples" / "gpt2.py")


@pytest.fixture(scope="module")
def reference():
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()


@pytest.fixture(scope="module")
def tokens():
    return np.array(transformers.AutoTokenizer.from_pretrained(MODEL).encode(GPT2["LESSON"]))


def test_logits(reference, tokens):
    ours = xf.jit(GPT2["logits"], static_argnums=0)(*GPT2["load"](MODEL), tokens)
    theirs = reference(torch.tensor(tokens[None])).logits[0].detach()
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3)


def test_greedy_generation(reference, tokens):
    ours = GPT2["generate"](*GPT2["load"](MODEL), tokens[:9], 20, xf.random.key(0))
    theirs = reference.generate(torch.tensor(tokens[None, :9]), max_new_tokens=20, do_sample=False)
    assert ours.tolist() == theirs[0, 9:].tolist()


def test_fine_tuning_starts_from_the_same_loss_and_lowers_it(reference, tokens):
    (config, params), losses = GPT2["load"](MODEL), []
    for _ in range(4):
        params, value = GPT2["train_step"](config, params, tokens, 0.05)
        losses.append(float(value))
    batch = torch.tensor(tokens[None])
    assert losses[0] == pytest.approx(reference(batch, labels=batch).loss.item(), abs=1e-4)
    assert losses[-1] < 0.7 * losses[0]
