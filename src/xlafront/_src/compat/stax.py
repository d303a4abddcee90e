"""`jax.example_libraries.stax`, from which numpyro and older libraries build their networks.

A layer is a pair: `init(key, shape) -> (shape, params)` and `apply(params, inputs, **options)`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import xlafront
from xlafront import lax, nn, numpy as jnp, random
from xlafront.nn.initializers import glorot_normal, normal, ones, zeros

Layer = tuple[Callable[..., Any], Callable[..., Any]]
Initializer = Callable[..., Any]
Sizes = Sequence[int]
glorot, randn = glorot_normal, normal


def _result_shape(fun: Callable[..., Any], *shapes: Sizes) -> tuple[int, ...]:
    """A size of -1, which stands for any batch size, stays -1 where the result follows it."""

    def with_open_size(size: int) -> Sizes:
        sized = ([size if n == -1 else n for n in shape] for shape in shapes)
        structs = [xlafront.ShapeDtypeStruct(shape, "float32") for shape in sized]
        return xlafront.eval_shape(fun, *structs).shape

    pairs = zip(with_open_size(1), with_open_size(2), strict=True)
    return tuple(a if a == b else -1 for a, b in pairs)


def _affine(
    product: Callable[[Any, Any], Any],
    shapes: Callable[[Sizes], tuple[Sizes, Sizes]],
    W_init: Initializer,
    b_init: Initializer,
) -> Layer:
    """`product(x, W) + b`. From the shape of `x`, `shapes` gives those of `W` and `b`."""

    def init(key: Any, shape: Sizes) -> tuple[Sizes, tuple[Any, Any]]:
        (W_key, b_key), (W_shape, b_shape) = random.split(key), shapes(shape)
        params = W_init(W_key, W_shape), b_init(b_key, b_shape)
        return _result_shape(product, shape, W_shape), params

    return init, lambda params, inputs, **options: product(inputs, params[0]) + params[1]


def Dense(
    out_dim: int, W_init: Initializer = glorot_normal(), b_init: Initializer = normal()
) -> Layer:
    return _affine(jnp.dot, lambda shape: ((shape[-1], out_dim), (out_dim,)), W_init, b_init)


def _convolution(
    convolve: Callable[..., Any],
    dimension_numbers: tuple[str, str, str],
    out_chan: int,
    filter_shape: Sizes,
    strides: Sizes | None = None,
    padding: Any = "VALID",
    W_init: Initializer | None = None,
    b_init: Initializer = normal(1e-6),
) -> Layer:
    of_input, of_kernel, of_output = dimension_numbers

    def shapes(shape: Sizes) -> tuple[Sizes, Sizes]:
        spatial = [letter for letter in of_kernel if letter not in "IO"]
        sizes = dict(zip(spatial, filter_shape, strict=True))
        sizes |= {"I": shape[of_input.index("C")], "O": out_chan}
        bias = tuple(out_chan if letter == "C" else 1 for letter in of_output)
        return tuple(sizes[letter] for letter in of_kernel), bias

    def product(x: Any, W: Any) -> Any:
        steps = strides or (1,) * len(filter_shape)
        return convolve(x, W, steps, padding, dimension_numbers=dimension_numbers)

    W_init = W_init or glorot_normal(of_kernel.index("I"), of_kernel.index("O"))
    return _affine(product, shapes, W_init, b_init)


GeneralConv = functools.partial(_convolution, lax.conv_general_dilated)
GeneralConvTranspose = functools.partial(_convolution, lax.conv_transpose)
Conv = functools.partial(GeneralConv, ("NHWC", "HWIO", "NHWC"))
ConvTranspose = functools.partial(GeneralConvTranspose, ("NHWC", "HWIO", "NHWC"))
Conv1DTranspose = functools.partial(GeneralConvTranspose, ("NHC", "HIO", "NHC"))


def BatchNorm(
    axis: int | Sizes = (0, 1, 2),
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
    beta_init: Initializer = zeros,
    gamma_init: Initializer = ones,
) -> Layer:
    """Always uses the statistics of the batch at hand. A parameter that is left out is `()`."""
    axes = (axis,) if isinstance(axis, int) else tuple(axis)

    def init(key: Any, shape: Sizes) -> tuple[Sizes, tuple[Any, Any]]:
        averaged = {a % len(shape) for a in axes}
        features = tuple(n for a, n in enumerate(shape) if a not in averaged)
        beta_key, gamma_key = random.split(key)
        beta = beta_init(beta_key, features) if center else ()
        return shape, (beta, gamma_init(gamma_key, features) if scale else ())

    def apply(params: Any, x: Any, **options: Any) -> Any:
        beta, gamma = params
        x = nn.standardize(x, axes, epsilon=epsilon)
        x = x * jnp.expand_dims(gamma, axes) if scale else x
        return x + jnp.expand_dims(beta, axes) if center else x

    return init, apply


def _without_params(fun: Callable[[Any], Any], reshape: Callable[[Any], Any]) -> Layer:
    return lambda key, shape: (reshape(shape), ()), lambda params, inputs, **options: fun(inputs)


def elementwise(fun: Callable[..., Any], **settings: Any) -> Layer:
    return _without_params(lambda x: fun(x, **settings), lambda shape: shape)


def FanOut(num: int) -> Layer:
    return _without_params(lambda x: [x] * num, lambda shape: [shape] * num)


def FanInConcat(axis: int = -1) -> Layer:
    join = lambda *xs: jnp.concatenate(xs, axis)
    return _without_params(lambda xs: join(*xs), lambda shapes: _result_shape(join, *shapes))


Elu, Gelu, LeakyRelu, Relu, Selu = map(
    elementwise, [nn.elu, nn.gelu, nn.leaky_relu, nn.relu, nn.selu]
)
Exp, Sigmoid, Softplus, Tanh = map(elementwise, [jnp.exp, nn.sigmoid, nn.softplus, jnp.tanh])
Identity, LogSoftmax, Softmax = map(elementwise, [lambda x: x, nn.log_softmax, nn.softmax])
FanInSum = _without_params(sum, lambda shapes: shapes[0])
Flatten = _without_params(
    lambda x: jnp.reshape(x, (len(x), -1)), lambda shape: (shape[0], math.prod(shape[1:]))
)


def _pooling(
    pool: Callable[..., Any],
    window_shape: Sizes,
    strides: Sizes | None = None,
    padding: str = "VALID",
    spec: str | None = None,
) -> Layer:
    """`spec` names the axes, as in "NCHW". Without it, the channels come last."""
    is_spatial = [letter not in "NC" for letter in spec or f"N{'x' * len(window_shape)}C"]

    def for_all_axes(sizes: Sizes) -> tuple[int, ...]:
        given = iter(sizes)
        return tuple(next(given) if spatial else 1 for spatial in is_spatial)

    window, steps = for_all_axes(window_shape), for_all_axes(strides or (1,) * len(window_shape))
    fun = lambda x: pool(x, window, steps, padding)
    return _without_params(fun, functools.partial(_result_shape, fun))


def _sums(x: Any, *window: Any) -> Any:
    return lax.reduce_window(x, 0.0, lax.add, *window)


MaxPool = functools.partial(_pooling, lambda x, *w: lax.reduce_window(x, -jnp.inf, lax.max, *w))
SumPool = functools.partial(_pooling, _sums)
AvgPool = functools.partial(_pooling, lambda x, *w: _sums(x, *w) / _sums(jnp.ones_like(x), *w))


def Dropout(rate: float, mode: str = "train") -> Layer:
    """`rate` is the chance that an element is kept."""

    def apply(params: Any, inputs: Any, rng: Any = None, **options: Any) -> Any:
        if rng is None:
            raise ValueError("Dropout needs a key. Call the network as apply(params, x, rng=key).")
        if mode != "train":
            return inputs
        return jnp.where(random.bernoulli(rng, rate, inputs.shape), inputs / rate, 0)

    return Identity[0], apply


def shape_dependent(make_layer: Callable[[Sizes], Layer]) -> Layer:
    """A layer that is made only once the shape of its input is known."""

    def apply(params: Any, inputs: Any, **options: Any) -> Any:
        return make_layer(inputs.shape)[1](params, inputs, **options)

    return lambda key, shape: make_layer(shape)[0](key, shape), apply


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
