"""`nn.dot_product_attention` and its gradient, beside PyTorch's fused kernel."""

import functools
from typing import Any, NamedTuple

import numpy as np
from harness import Result, Row, best_time, magnitudes, time_compiled

WIDTH = 64


class Case(NamedTuple):
    batch: int
    tokens: int
    heads: int
    key_heads: int
    is_causal: bool

    def operands(self) -> list[np.ndarray]:
        rng, counts = np.random.RandomState(0), (self.heads, self.key_heads, self.key_heads)
        return [rng.randn(self.batch, self.tokens, n, WIDTH).astype(np.float32) for n in counts]


def attention(case: Case, is_gradient: bool, xf: Any) -> Result:
    attend = functools.partial(xf.nn.dot_product_attention, is_causal=case.is_causal)
    gradient = xf.grad(lambda *xs: (attend(*xs) ** 2).sum(), (0, 1, 2))
    return time_compiled(xf, gradient if is_gradient else attend, *case.operands())


def in_torch(case: Case, is_gradient: bool) -> Result:
    import torch

    # With the heads before the tokens, as its kernel prefers.
    operands = [np.ascontiguousarray(x.swapaxes(1, 2)) for x in case.operands()]
    xs = [torch.tensor(x, requires_grad=is_gradient) for x in operands]

    def call() -> Any:
        out = torch.nn.functional.scaled_dot_product_attention(
            *xs, is_causal=case.is_causal, enable_gqa=case.key_heads < case.heads
        )
        return torch.autograd.grad((out**2).sum(), xs) if is_gradient else [out]

    return Result(best_time(call), magnitudes(list(call())))


ROWS = [
    Row(
        f"{name}, gradient" if is_gradient else name,
        functools.partial(attention, case, is_gradient),
        target,
        peers={"PyTorch": functools.partial(in_torch, case, is_gradient)},
    )
    for name, case, target in [
        ("Causal attention, 2,048 tokens", Case(1, 2048, 8, 8, True), 2),
        ("Unmasked attention, 512 tokens, grouped heads", Case(4, 512, 8, 2, False), 1),
    ]
    for is_gradient in (False, True)
]
