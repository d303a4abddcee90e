"""The example on a tiny model with random weights. `make extended` runs it on real ones."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import xlafront as xf

SCRIPT = Path(__file__).parents[2] / "examples" / "gpt2.py"
WORDS = ["one", "two", "three", "four", "five", "six", "?"]


@pytest.fixture
def folder(tmp_path):
    width, rng = 16, np.random.default_rng(0)
    draw = lambda *shape: (0.3 * rng.normal(size=shape)).astype("float32")
    weights = {"wte.weight": draw(len(WORDS), width), "wpe.weight": draw(32, width)}
    dense = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for i in range(2):
        for name, (m, n) in dense.items():
            weights[f"h.{i}.{name}.weight"] = draw(m * width, n * width)
            weights[f"h.{i}.{name}.bias"] = draw(n * width)
    for name in "ln_f", "h.0.ln_1", "h.0.ln_2", "h.1.ln_1", "h.1.ln_2":
        weights |= {f"{name}.weight": 1 + draw(width), f"{name}.bias": draw(width)}
    xf.save(tmp_path / "model.safetensors", weights)
    config = {"n_layer": 2, "n_head": 2, "n_embd": width, "layer_norm_epsilon": 1e-5}
    (tmp_path / "config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def test_the_cache_changes_no_token(folder):
    gpt2 = runpy.run_path(SCRIPT)
    config, params = gpt2["load"](str(folder))
    tokens = [0, 3, 1]
    cached = gpt2["generate"](config, params, np.array(tokens), 8, xf.random.key(0))
    for _ in range(8):
        tokens.append(int(gpt2["logits"](config, params, np.array(tokens))[-1].argmax()))
    assert cached.tolist() == tokens[3:]


def test_it_learns_its_lesson(folder):
    lesson = "one two three four five six"
    command = [SCRIPT, "one", "--model", folder, "--tokens", "5", "--lesson", lesson]
    done = subprocess.run([sys.executable, *command, "--steps", "80"], capture_output=True)
    assert re.search(f"after: '{lesson}'", done.stdout.decode()), done


def test_it_is_exported_for_any_batch_and_length(folder):
    script, path = SCRIPT.with_name("export_gpt2.py"), folder / "model.exported"
    command = [sys.executable, script, path, "--model", folder, "--stablehlo", "1", "4"]
    done = subprocess.run(command, capture_output=True)
    assert b"int32[batch,length] -> float32[batch,length,7]" in done.stdout, done
    assert (folder / "model.exported.mlirbc").read_bytes().startswith(b"ML")
    gpt2, tokens = runpy.run_path(SCRIPT), np.array([[0, 3, 1, 2, 2]])
    want = gpt2["logits"](*gpt2["load"](str(folder)), tokens[0])
    got = xf.export.deserialize(path.read_bytes()).call(tokens)
    np.testing.assert_allclose(got[0], want, atol=1e-5)
