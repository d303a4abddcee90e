"""Whole models: the wait for a first result, and the time of a step."""

import functools
import importlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import Result, Row, best_time, fingerprint

from workloads import networks
from workloads.models import transformer
from workloads.networks import Job, row_of


def first_result(
    name: str, model: Callable[..., Job], *sizes: Any, warm: bool = False, target: Any = None
) -> Row:
    """Making the inputs is not timed. The import is, if the disk caches are `warm`."""

    def run(frontend: str) -> Result:
        start = time.perf_counter()
        xf = importlib.import_module(frontend)
        for part in "numpy", "nn", "lax":
            importlib.import_module(f"{frontend}.{part}")
        importing = time.perf_counter() - start
        fun, *args = model(xf, *sizes)
        start = time.perf_counter()
        result = xf.block_until_ready(xf.jit(fun)(*args))
        return Result(time.perf_counter() - start + warm * importing, fingerprint(xf, result))

    return Row(name, run, target, cold=True, warm_cache=warm)


def torch_step(loss: Callable[..., Any], leaves: list[np.ndarray], descend: bool) -> Result:
    """Time the gradient of `loss(*leaves)`, or with `descend` a step of SGD."""
    import torch

    params = [torch.tensor(leaf, requires_grad=True) for leaf in leaves]

    def step() -> Any:
        value = loss(*params)
        grads = torch.autograd.grad(value, params)
        with torch.no_grad():
            pairs = zip(params, grads, strict=True)
            return [*(p - 0.01 * g for p, g in pairs), value.detach()] if descend else grads

    return Result(best_time(step), [float(x.abs().mean()) for x in step()])


def torch_cnn(*sizes: Any) -> Result:
    import torch
    from torch.nn import functional

    (convs, head), images, labels = networks.cnn_inputs(*sizes)
    images, labels = torch.tensor(images).permute(0, 3, 1, 2), torch.tensor(labels).long()

    def loss(*params: Any) -> Any:
        x = images
        for w, b in zip(params[:-1:2], params[1::2], strict=True):
            x = functional.max_pool2d(
                functional.conv2d(x, w.permute(3, 2, 0, 1), b, 1, 1).relu(), 2
            )
        return functional.cross_entropy(x.permute(0, 2, 3, 1).flatten(1) @ params[-1], labels)

    return torch_step(loss, [*(leaf for conv in convs for leaf in conv), head], descend=True)


def torch_lstm(batch: int) -> Result:
    """PyTorch's own fused LSTM."""
    import torch

    params, xs = networks.lstm_inputs(batch)
    layer, xs = torch.nn.LSTM(xs.shape[-1], len(params[1])), torch.tensor(xs)

    def loss(w_input: Any, w_state: Any, bias: Any) -> Any:
        values = w_input.T, w_state.T, bias, torch.zeros_like(bias)
        weights = dict(zip(dict(layer.named_parameters()), values, strict=True))
        return (torch.func.functional_call(layer, weights, (xs,))[0] ** 2).mean()

    return torch_step(loss, list(params), descend=False)


def with_torch(name: str, target: float, model: Any, peer: Any, *sizes: Any) -> Row:
    return row_of(name, target, model, *sizes, peers={"PyTorch": functools.partial(peer, *sizes)})


ROWS = [
    first_result("Cold first result, 12-layer transformer", transformer, target=3.5),
    first_result("Cold first result, 24-layer gated MLP", networks.gated_mlp, target=2.2),
    first_result("Cold first result, 20-layer ResNet", networks.resnet, target=2.2),
    first_result(
        "Warm first result with import, 12-layer transformer", transformer, warm=True, target=3.5
    ),
    first_result("Warm first result with import, 20-layer ResNet", networks.resnet, warm=True),
    first_result("First result, 5,000-op chain under grad, repeating", networks.chain, True),
    first_result("First result, 5,000-op chain under grad, no pattern", networks.chain, False),
    with_torch("CNN step, 28x28x1, two layers", 3, networks.cnn, torch_cnn, (1, 32, 64), 28, 64),
    with_torch(
        "CNN step, 32x32x3, three layers", 3, networks.cnn, torch_cnn, (3, 32, 64, 128), 32, 32
    ),
    *[with_torch(f"LSTM gradient, batch {n}", 1.5, networks.lstm, torch_lstm, n) for n in (1, 8)],
    *[row_of(f"GRU gradient, batch {n}", 1.5, networks.gru, n) for n in (1, 8)],
    row_of("Transformer step, 2 layers of width 256", 1.2, transformer, 2, 256, 8, 128, 1024),
    row_of("Transformer step, 12 layers of width 64", 1.2, transformer),
    row_of("MLP step, 784-256-256-10", 0.95, networks.mlp),
    row_of("MLP step, 24 gated layers", 0.95, networks.gated_mlp),
    row_of("ResNet step, 20 layers", 0.95, networks.resnet),
    row_of("HMC, 16 chains in 25-D", 0.95, networks.hmc),
    row_of("HMC, 1 chain in 100-D", 0.95, networks.hmc, 1, 100, 1000),
    *[
        row_of(f"Molecular dynamics, {n**3} particles", 0.95, networks.molecular_dynamics, n)
        for n in (6, 10)
    ],
]
