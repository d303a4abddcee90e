"""The part of `jax.example_libraries.stax` from which numpyro builds its flows.

A layer is a pair: `init(key, shape) -> (shape, params)` and `apply(params, inputs, **options)`.
"""

from collections.abc import Callable
from typing import Any

from xlafront import nn, random

Layer = tuple[Callable[..., Any], Callable[..., Any]]


def _without_params(fun: Callable[[Any], Any], reshape: Callable[[Any], Any]) -> Layer:
    return lambda key, shape: (reshape(shape), ()), lambda params, inputs, **options: fun(inputs)


def elementwise(fun: Callable[..., Any], **settings: Any) -> Layer:
    return _without_params(lambda x: fun(x, **settings), lambda shape: shape)


def FanOut(num: int) -> Layer:
    return _without_params(lambda x: [x] * num, lambda shape: [shape] * num)


Elu, Relu, Identity = elementwise(nn.elu), elementwise(nn.relu), elementwise(lambda x: x)
FanInSum = _without_params(sum, lambda shapes: shapes[0])


def _keys(rng: Any, count: int) -> Any:
    return [None] * count if rng is None else random.split(rng, count)


def serial(*layers: Layer) -> Layer:
    """Each layer takes the result of the one before."""

    def init(key: Any, shape: Any) -> tuple[Any, list[Any]]:
        params = []
        for start, _ in layers:
            key, own_key = random.split(key)
            shape, own = start(own_key, shape)
            params.append(own)
        return shape, params

    def apply(params: Any, x: Any, rng: Any = None, **options: Any) -> Any:
        for (_, run), own, key in zip(layers, params, _keys(rng, len(layers)), strict=True):
            x = run(own, x, rng=key, **options)
        return x

    return init, apply


def parallel(*layers: Layer) -> Layer:
    """Each layer takes one of a sequence of inputs."""

    def init(key: Any, shapes: Any) -> tuple[Any, ...]:
        rows = zip(layers, _keys(key, len(layers)), shapes, strict=True)
        return tuple(zip(*[start(key, shape) for (start, _), key, shape in rows], strict=True))

    def apply(params: Any, inputs: Any, rng: Any = None, **options: Any) -> list[Any]:
        rows = zip(layers, params, inputs, _keys(rng, len(layers)), strict=True)
        return [run(own, x, rng=key, **options) for (_, run), own, x, key in rows]

    return init, apply
