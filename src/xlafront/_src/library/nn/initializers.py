"""Ways to fill a new parameter array from a key."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

from xlafront._src.api.parallel.making import made_in_place
from xlafront._src.base.naming import named
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.creation import full
from xlafront._src.library.random import matrices, normal as gaussian
from xlafront._src.library.random.keys import split
from xlafront._src.library.random.sampler import check_option
from xlafront._src.library.random.uniform import uniform as random_uniform
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.pointwise.transcendental import exp, log1p, sqrt
from xlafront._src.ops.shape.shapes import move_axis, reshape
from xlafront._src.ops.shape.slicing import pad
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import literal
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import Shape, as_axes, as_axis, as_shape

Axes = int | Sequence[int]

# The standard deviations of the standard real and complex normals, cut off at modulus two.
_TRUNCATED_DEVIATION = 0.8796256610342398
_TRUNCATED_COMPLEX_DEVIATION = 0.9531116438049121


@runtime_checkable
class Initializer(Protocol):
    """A function from a key and a shape to an array.

    Call it as `init(key, shape, dtype=None, out_sharding=None)`. Without a `dtype`, it uses the one
    that it was made with, or else the default float dtype.
    """

    def __call__(
        self, key: Any, shape: Any, dtype: Any = None, out_sharding: Any = None
    ) -> Array: ...


def _initializer(fill: Callable[[Any, Shape, DType], Array], default_dtype: Any) -> Initializer:
    def init(key: Any, shape: Any, dtype: Any = default_dtype, out_sharding: Any = None) -> Array:
        dtype = dtypes.requested_dtype(float if dtype is None else dtype, "initializer")
        return made_in_place(lambda: fill(key, as_shape(shape), dtype), out_sharding)

    return init


def constant(value: Any, dtype: Any = None) -> Initializer:
    """Make an initializer that ignores its key, and repeats a value.

    Args:
        value: a scalar, or an array that broadcasts to the shape.
        dtype: the initializer's default dtype.

    Returns:
        An `Initializer`.
    """
    return _initializer(lambda key, shape, dtype: full(shape, value, dtype), dtype)


def zeros(key: Any, shape: Any, dtype: Any = None, out_sharding: Any = None) -> Array:
    """The initializer that gives zeros.

    Args:
        key: unused.
        shape, dtype: of the result. The dtype is by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of zeros.
    """
    return constant(0)(key, shape, dtype, out_sharding)


def ones(key: Any, shape: Any, dtype: Any = None, out_sharding: Any = None) -> Array:
    """The initializer that gives ones.

    Args:
        key: unused.
        shape, dtype: of the result. The dtype is by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of ones.
    """
    return constant(1)(key, shape, dtype, out_sharding)


def _scaled(draw: Callable[[Any, Shape, DType], Array], scale: Any, dtype: Any) -> Initializer:
    return _initializer(
        lambda key, shape, dtype: draw(key, shape, dtype) * asarray(scale, dtype), dtype
    )


def uniform(scale: Any = 1e-2, dtype: Any = None) -> Initializer:
    """Make an initializer of uniform samples in [0, scale).

    Args:
        scale: the upper bound.
        dtype: the initializer's default dtype.

    Returns:
        An `Initializer`.
    """
    return _scaled(random_uniform, scale, dtype)


def normal(stddev: Any = 1e-2, dtype: Any = None) -> Initializer:
    """Make an initializer of normal samples of mean zero.

    Args:
        stddev: their standard deviation.
        dtype: the initializer's default dtype.

    Returns:
        An `Initializer`.
    """
    return _scaled(gaussian.normal, stddev, dtype)


def truncated_normal(
    stddev: Any = 1e-2, dtype: Any = None, lower: Any = -2.0, upper: Any = 2.0
) -> Initializer:
    """Make an initializer of standard normal samples within (lower, upper), times `stddev`.

    Args:
        stddev: the standard deviation before truncation. That of the samples is smaller.
        dtype: the initializer's default dtype.
        lower, upper: the bounds, in units of `stddev`.

    Returns:
        An `Initializer`.
    """
    draw = lambda key, shape, dtype: gaussian.truncated_normal(key, lower, upper, shape, dtype)
    return _scaled(draw, stddev, dtype)


def _fans(shape: Shape, in_axis: Axes, out_axis: Axes, batch_axis: Axes) -> tuple[float, float]:
    if len(shape) < 2 and in_axis == -2:
        raise ValueError(f"A fan-in needs two axes, but the shape is {shape}. Give in_axis.")
    inputs, outputs, batch = (
        math.prod(shape[axis] for axis in as_axes(axes, len(shape)))
        for axes in (in_axis, out_axis, batch_axis)
    )
    if not math.prod(shape):
        return 1, 1
    receptive_field = math.prod(shape) / (inputs * outputs * batch)
    return inputs * receptive_field, outputs * receptive_field


def _unit_variance(key: Any, shape: Shape, dtype: DType, distribution: str) -> tuple[Array, float]:
    """Samples of mean zero, and the factor that gives them variance one."""
    if distribution == "normal":
        return gaussian.normal(key, shape, dtype), 1
    if dtypes.KINDS[dtype] != "c":
        if distribution == "uniform":
            return random_uniform(key, shape, dtype, -1), math.sqrt(3)
        return gaussian.truncated_normal(key, -2, 2, shape, dtype), 1 / _TRUNCATED_DEVIATION
    u, turn = (random_uniform(subkey, shape, dtypes.to_real(dtype)) for subkey in split(key))
    phase = exp(2j * math.pi * convert(turn, dtype))
    if distribution == "uniform":
        return convert(sqrt(u), dtype) * phase, math.sqrt(2)
    modulus = sqrt(-log1p(math.expm1(-4) * u))
    return convert(modulus, dtype) * phase, 1 / _TRUNCATED_COMPLEX_DEVIATION


_FAN_MODES: dict[str, Callable[[float, float], float]] = {
    "fan_in": lambda fan_in, fan_out: fan_in,
    "fan_out": lambda fan_in, fan_out: fan_out,
    "fan_avg": lambda fan_in, fan_out: (fan_in + fan_out) / 2,
    "fan_geo_avg": lambda fan_in, fan_out: math.sqrt(fan_in * fan_out),
}


def variance_scaling(
    scale: Any,
    mode: str,
    distribution: str,
    in_axis: Axes = -2,
    out_axis: Axes = -1,
    batch_axis: Axes = (),
    dtype: Any = None,
) -> Initializer:
    """Make an initializer of mean zero and variance `scale / fan`.

    Axes that are neither input, output nor batch axes are a receptive field, part of both fans.

    Args:
        scale: the variance for a fan of one.
        mode: which fan: "fan_in", "fan_out", their mean "fan_avg", or their geometric mean
            "fan_geo_avg".
        distribution: "normal", "uniform", or "truncated_normal", which is cut off at two standard
            deviations and then scaled to the full variance.
        in_axis, out_axis: the axis or axes of the inputs, and of the outputs.
        batch_axis: the axis or axes that count in neither fan.
        dtype: the initializer's default dtype, which may be complex.

    Returns:
        An `Initializer`.

    Example:
        >>> init = xf.nn.initializers.variance_scaling(1.0, "fan_in", "normal")
        >>> weights = init(xf.random.key(0), (100, 50))
        >>> print(f"{weights.var():.2f}")
        0.01
    """
    check_option("mode", mode, *_FAN_MODES)
    check_option("distribution", distribution, "truncated_normal", "normal", "uniform")

    def fill(key: Any, shape: Shape, dtype: DType) -> Array:
        fan = _FAN_MODES[mode](*_fans(shape, in_axis, out_axis, batch_axis))
        samples, factor = _unit_variance(key, shape, dtype, distribution)
        return samples * asarray(factor * (scale / fan) ** 0.5, dtype)

    return _initializer(fill, dtype)


class _Preset(Protocol):
    def __call__(
        self, in_axis: Axes = -2, out_axis: Axes = -1, batch_axis: Axes = (), dtype: Any = None
    ) -> Initializer: ...


def _preset(name: str, scale: float, mode: str, distribution: str) -> _Preset:
    def preset(
        in_axis: Axes = -2, out_axis: Axes = -1, batch_axis: Axes = (), dtype: Any = None
    ) -> Initializer:
        return variance_scaling(scale, mode, distribution, in_axis, out_axis, batch_axis, dtype)

    doc = f"""`variance_scaling({scale}, {mode!r}, {distribution!r}, ...)`.

    Args:
        in_axis, out_axis: the axis or axes of the inputs, and of the outputs.
        batch_axis: the axis or axes that count in neither fan.
        dtype: the initializer's default dtype.

    Returns:
        An `Initializer` of mean zero and variance `{scale} / {mode}`.
    """
    return named(preset, name, doc)


glorot_normal = _preset("glorot_normal", 1, "fan_avg", "truncated_normal")
glorot_uniform = _preset("glorot_uniform", 1, "fan_avg", "uniform")
he_normal = _preset("he_normal", 2, "fan_in", "truncated_normal")
he_uniform = _preset("he_uniform", 2, "fan_in", "uniform")
lecun_normal = _preset("lecun_normal", 1, "fan_in", "truncated_normal")
lecun_uniform = _preset("lecun_uniform", 1, "fan_in", "uniform")


def orthogonal(scale: Any = 1.0, column_axis: int = -1, dtype: Any = None) -> Initializer:
    """Make an initializer of matrices whose rows or columns, whichever are fewer, are orthogonal.

    Args:
        scale: the length of those rows or columns.
        column_axis: the axis of the columns. All other axes together form the rows.
        dtype: the initializer's default dtype.

    Returns:
        An `Initializer` for shapes of two axes or more.
    """

    def draw(key: Any, shape: Shape, dtype: DType) -> Array:
        if len(shape) < 2:
            raise ValueError(f"The orthogonal initializer needs two axes or more, got {shape}.")
        axis = as_axis(column_axis, len(shape))
        rows = shape[:axis] + shape[axis + 1 :]
        matrix = matrices.orthogonal(key, math.prod(rows), (), dtype, shape[axis])
        return move_axis(reshape(matrix, (*rows, shape[axis])), len(rows), axis)

    return _scaled(draw, scale, dtype)


def delta_orthogonal(scale: Any = 1.0, column_axis: int = -1, dtype: Any = None) -> Initializer:
    """Make an initializer of convolution kernels: orthogonal at the centre, and zero elsewhere.

    Args:
        scale, column_axis: as for `orthogonal`, which fills the matrix at the centre.
        dtype: the initializer's default dtype.

    Returns:
        An `Initializer` for shapes of one to three spatial axes and then (inputs, outputs), with no
        more inputs than outputs.
    """

    def fill(key: Any, shape: Shape, dtype: DType) -> Array:
        if not 3 <= len(shape) <= 5 or shape[-2] > shape[-1]:
            raise ValueError(
                "delta_orthogonal needs one to three spatial axes, then (inputs, outputs) with "
                f"no more inputs than outputs; got {shape}."
            )
        window, channels = shape[:-2], shape[-2:]
        centre = reshape(
            orthogonal(scale, column_axis)(key, channels, dtype), (1,) * len(window) + channels
        )
        margins = [((size - 1) // 2, size // 2, 0) for size in window]
        return pad(centre, literal(0, dtype), [*margins, (0, 0, 0), (0, 0, 0)])

    return _initializer(fill, dtype)
