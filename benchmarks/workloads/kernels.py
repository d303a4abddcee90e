"""Single operations, for which the CPU lowerings differ from XLA's own."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import Result, Row, best_time

from workloads.networks import LAYOUT, Job, row_of, sampler


def grouped_inputs(size: int, channels: int, groups: int, taps: int) -> Job:
    draw = sampler()
    return draw(8, size, size, channels, unit=True), draw(taps, taps, channels // groups, channels)


def grouped_gradient(xf: Any, size: int, channels: int, groups: int, taps: int) -> Job:
    def loss(x: Any, w: Any) -> Any:
        y = xf.lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, LAYOUT, groups)
        return (y * y).sum()

    return xf.grad(loss, (0, 1)), *grouped_inputs(size, channels, groups, taps)


def torch_grouped_gradient(size: int, channels: int, groups: int, taps: int) -> Result:
    import torch

    x, w = (
        torch.tensor(a, requires_grad=True) for a in grouped_inputs(size, channels, groups, taps)
    )

    def gradient() -> Any:
        operands = x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1)
        y = torch.nn.functional.conv2d(*operands, padding=taps // 2, groups=groups)
        return torch.autograd.grad((y * y).sum(), (x, w))

    return Result(best_time(gradient), [float(g.abs().mean()) for g in gradient()])


def on_data(function: Callable[..., Any]) -> Callable[..., Job]:
    """A job that applies `function(xf, x)` to normal data of a given shape."""
    return lambda xf, *shape: (functools.partial(function, xf), sampler()(*shape, unit=True))


def in_torch(function: Callable[[Any], Any], *shape: int) -> dict[str, Callable[[], Result]]:
    def run() -> Result:
        import torch

        x = torch.tensor(sampler()(*shape, unit=True))
        return Result(best_time(lambda: function(x)), [float(function(x).double().abs().mean())])

    return {"PyTorch": run}


distances = on_data(lambda xf, x: xf.numpy.sqrt(((x[:, None] - x) ** 2).sum(-1)))
cumsum = on_data(lambda xf, x: x.cumsum(0))
sort = on_data(lambda xf, x: xf.numpy.sort(x))
matmul = on_data(lambda xf, x: x @ x)
elementwise = on_data(lambda xf, x: xf.numpy.tanh(2 * x + 1) * xf.numpy.exp(-x * x))


def normal(xf: Any, *shape: int) -> Job:
    return lambda seed: xf.random.normal(xf.random.key(seed), shape), np.uint32(0)


def grouped_row(name: str, *sizes: int) -> Row:
    peer = functools.partial(torch_grouped_gradient, *sizes)
    return row_of(name, 5, grouped_gradient, *sizes, peers={"PyTorch": peer})


ROWS = [
    grouped_row("Depthwise convolution gradient, 3x3, 64 channels", 32, 64, 64, 3),
    grouped_row("Depthwise convolution gradient, 7x7, 96 channels", 16, 96, 96, 7),
    grouped_row("Grouped convolution gradient, 4 groups", 32, 64, 4, 3),
    grouped_row("Grouped convolution gradient, 32 groups", 16, 128, 32, 3),
    *[
        row_of(f"Pair distances, {n} points in {d}-D", 5, distances, n, d)
        for n, d in [(1000, 3), (2000, 2)]
    ],
    *[
        row_of(
            f"Cumsum along axis 0, {m}x{n}",
            5,
            cumsum,
            m,
            n,
            peers=in_torch(lambda x: x.cumsum(0), m, n),
        )
        for m, n in [(1024, 1024), (10000, 64)]
    ],
    *[
        row_of(
            f"Sort, shape {shape}", 3, sort, *shape, peers=in_torch(lambda x: x.sort()[0], *shape)
        )
        for shape in [(200000,), (500, 256)]
    ],
    *[
        row_of(f"random.normal, shape {shape}", 1.5, normal, *shape)
        for shape in [(10**6,), (256, 512)]
    ],
    *[
        row_of(f"Matmul, {n}x{n}", 0.95, matmul, n, n, peers=in_torch(lambda x: x @ x, n, n))
        for n in (512, 1536)
    ],
    *[
        row_of(f"Fused elementwise, {n:,} elements", 0.95, elementwise, n)
        for n in (10**5, 4 * 10**6)
    ],
]
