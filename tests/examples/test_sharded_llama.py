"""The example in one process. `make ecosystem` runs it in two, with checkpoints."""

import re
import runpy
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from support.meshes import mesh_of, quick_jit, sharded

import xlafront as xf
from xlafront import lax

ROOT = Path(__file__).parents[2]
llama = types.SimpleNamespace(**runpy.run_path(ROOT / "examples" / "llama.py"))
TOKENS = np.random.default_rng(0).integers(0, 64, (4, 9))


def train(*options):
    command = [sys.executable, ROOT / "examples" / "train_llama.py", *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_it_learns_and_compiles_its_step_once():
    done = train("--steps=30")
    assert done.returncode == 0, done.stderr
    losses = list(map(float, re.findall(r"loss (\S+)", done.stdout)))
    assert len(losses) == 30 and losses[-1] < losses[0] / 2
    assert "float32[64@model,32@data]" in done.stdout
    assert done.stdout.endswith("traces: 1, compilations: 1\n")


def test_it_refuses_a_mesh_that_does_not_divide_the_model():
    done = train("--mesh", "3", "1")
    assert done.returncode == 2 and "--mesh needs a divisor of 16" in done.stderr


@pytest.mark.parametrize("scan", [True, False])
def test_gradients_are_laid_out_as_the_weights_are_and_no_choice_is_left_open(scan):
    config, mesh = llama.Config(scan=scan), mesh_of(data=2, model=2)
    with xf.set_mesh(mesh), xf.strict_shardings(True):
        params = llama.init.eval_shape(config, 0).params
        tokens = sharded(TOKENS, mesh, "data")
        grads = xf.eval_shape(xf.grad(lambda params: llama.loss(config, params, tokens)), params)
    assert xf.tree.map(xf.typeof, grads) == xf.tree.map(xf.typeof, params)
    layer = grads.layers if scan else grads.layers[0]
    assert layer["down"].sharding.spec[-2:] == ("model", "data")


def test_the_benchmark_counts_a_collective_once_for_each_step_of_its_loop():
    count = runpy.run_path(ROOT / "benchmarks" / "collectives.py")["collective_bytes"]
    mesh = mesh_of(i=4)

    @xf.shard_map(mesh=mesh, in_specs=xf.P("i"), out_specs=xf.P("i"))
    def program(x):
        x = lax.fori_loop(0, 5, lambda _, x: x + lax.psum(x, "i"), x)
        return lax.all_gather(x, "i", tiled=True)

    hlo = quick_jit(program).lower(np.ones(12, "float32")).compile().as_text()
    assert count(hlo) == {"all-reduce": 5 * 3 * 4, "all-gather": 12 * 4}
