"""Discrete Fourier transforms with NumPy's conventions."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Protocol, cast

from xlafront._src.api.staging.fused import fused
from xlafront._src.base.lists import inverse_permutation
from xlafront._src.base.naming import named
from xlafront._src.library.numpy.arithmetic import conjugate
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.products import fft as lax_fft
from xlafront._src.ops.products.fft import MAX_RANK, FftType, half_spectrum
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import transpose
from xlafront._src.ops.shape.slicing import concatenate, pad, split
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.sizes.dims import as_size
from xlafront._src.values.types import Shape, as_axes, as_shape

Sizes = Sequence[int] | None

# The power of the length by which each `norm` divides the forward transform.
_FORWARD_POWER = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def forward_power(name: str, norm: str | None) -> float:
    if norm not in _FORWARD_POWER:
        raise ValueError(f"{name}: norm must be 'backward', 'ortho' or 'forward', got {norm!r}.")
    return _FORWARD_POWER[norm]


def axes_and_sizes(name: str, x: Array, s: Sizes, axes: Sizes) -> tuple[Shape, Shape]:
    """The axes to transform, and their lengths. Sizes alone refer to the last axes."""
    sizes = None if s is None else as_shape(s)
    axes = as_axes(range(-len(sizes), 0) if axes is None and sizes is not None else axes, x.ndim)
    if sizes is None:
        return axes, tuple(x.shape[axis] for axis in axes)
    if len(sizes) != len(axes) or any(size < 0 for size in sizes):
        raise ValueError(f"{name} needs a non-negative size for each of the axes {axes}, got {s}.")
    return axes, sizes


def resized(x: Array, axes: Shape, sizes: Shape) -> Array:
    """Cut off the end of each axis, or extend it with zeros."""
    wanted = dict(zip(axes, sizes, strict=True))
    padding = [(0, wanted.get(axis, size) - size, 0) for axis, size in enumerate(x.shape)]
    return pad(x, scalar_like(x, 0), padding) if any(map(any, padding)) else x


def _along(x: Array, kind: FftType, axes: Shape, lengths: Shape) -> Array:
    if len(axes) > MAX_RANK:
        outer, inner = slice(-MAX_RANK), slice(-MAX_RANK, None)
        if kind in (FftType.FFT, FftType.RFFT):
            x = _along(x, kind, axes[inner], lengths[inner])
            return _along(x, FftType.FFT, axes[outer], lengths[outer])
        x = _along(x, FftType.IFFT, axes[outer], lengths[outer])
        return _along(x, kind, axes[inner], lengths[inner])
    order = (*[axis for axis in range(x.ndim) if axis not in axes], *axes)
    return transpose(lax_fft.fft(transpose(x, order), kind, lengths), inverse_permutation(order))


def _transform(
    name: str, kind: FftType, a: ArrayLike, s: Sizes, axes: Sizes, power: float
) -> Array:
    x = operand(name, a)
    axes, lengths = axes_and_sizes(name, x, s, axes)
    sizes = lengths
    if kind == FftType.IRFFT and axes:
        if s is None:
            lengths = (*lengths[:-1], max(2 * lengths[-1] - 2, 0))
        sizes = half_spectrum(lengths)
    result = _along(resized(x, axes, sizes), kind, axes, lengths)
    if not power or not result.size:
        return result
    inverse = kind in (FftType.IFFT, FftType.IRFFT)
    return result * float(math.prod(lengths)) ** (power if inverse else -power)


class _OverOneAxis(Protocol):
    def __call__(
        self, a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None
    ) -> Array: ...


class _OverAxes(Protocol):
    def __call__(
        self, a: ArrayLike, s: Sizes = None, axes: Sizes = None, norm: str | None = None
    ) -> Array: ...


def _family(kind: FftType, summary: str) -> tuple[_OverOneAxis, _OverAxes, _OverAxes]:
    """The transform over one axis, over two and over any number."""
    name = kind.name.lower()

    def one(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
        sizes = None if n is None else [as_size(n)]
        return _transform(name, kind, a, sizes, [operator.index(axis)], forward_power(name, norm))

    def two(
        a: ArrayLike, s: Sizes = None, axes: Sequence[int] = (-2, -1), norm: str | None = None
    ) -> Array:
        if len(axes) != 2:
            raise ValueError(f"{name}2 needs two axes, got {axes}.")
        return _transform(f"{name}2", kind, a, s, axes, forward_power(name, norm))

    def many(a: ArrayLike, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Array:
        return _transform(f"{name}n", kind, a, s, axes, forward_power(name, norm))

    functions: list[Any] = [one, two, many]
    extents = {"": "one axis", "2": "two axes", "n": "several axes"}
    for function, (suffix, extent) in zip(functions, extents.items(), strict=True):
        named(function, name + suffix, f"{summary}, over {extent}.")
    return one, cast(_OverAxes, two), many


fft, fft2, fftn = _family(FftType.FFT, "The discrete Fourier transform")
ifft, ifft2, ifftn = _family(FftType.IFFT, "The inverse discrete Fourier transform")
rfft, rfft2, rfftn = _family(FftType.RFFT, "Half the spectrum of a real signal")
irfft, irfft2, irfftn = _family(FftType.IRFFT, "The real signal with half a given spectrum")


def hfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The real spectrum of a Hermitian signal, of which `a` is half."""
    power, sizes = 1 - forward_power("hfft", norm), None if n is None else [n]
    return _transform("hfft", FftType.IRFFT, conjugate(operand("hfft", a)), sizes, [axis], power)


def ihfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `hfft`."""
    power, sizes = 1 - forward_power("ihfft", norm), None if n is None else [n]
    return conjugate(_transform("ihfft", FftType.RFFT, a, sizes, [axis], power))


def _frequencies(name: str, cycles: Array, n: int, d: ArrayLike, dtype: DTypeLike) -> Array:
    dtype = dtypes.requested_dtype(float if dtype is None else dtype, name)
    if dtypes.KINDS[dtype] not in "fc" or operand(name, d).ndim:
        raise ValueError(
            f"{name} needs a scalar spacing and an inexact dtype, got {d} and {dtype}."
        )
    wide = dtypes.to_real(dtypes.to_complex(dtype))
    return convert(convert(cycles, wide) / (convert(operand(name, d), wide) * n), dtype)


def fftfreq(n: int, d: ArrayLike = 1.0, *, dtype: DTypeLike = None, device: Any = None) -> Array:
    """The frequencies of the result of `fft`, for `n` samples at spacing `d`."""
    index = iota(dtypes.int32, as_size(n))
    cycles = select(index < (n + 1) // 2, index, index - n)
    return place(_frequencies("fftfreq", cycles, n, d, dtype), device)


def rfftfreq(n: int, d: ArrayLike = 1.0, *, dtype: DTypeLike = None, device: Any = None) -> Array:
    """The frequencies of the result of `rfft`, for `n` samples at spacing `d`."""
    cycles = iota(dtypes.int32, as_size(n) // 2 + 1)
    return place(_frequencies("rfftfreq", cycles, n, d, dtype), device)


def _swap_halves(x: Array, axes: Any, round_up: bool) -> Array:
    for axis in as_axes(axes, x.ndim):
        head = (x.shape[axis] + round_up) // 2
        x = concatenate(split(x, [head, x.shape[axis] - head], axis)[::-1], axis)
    return x


@fused("x")
def fftshift(x: ArrayLike, axes: int | Sizes = None) -> Array:
    """Move the zero frequency to the centre."""
    return _swap_halves(operand("fftshift", x), axes, True)


@fused("x")
def ifftshift(x: ArrayLike, axes: int | Sizes = None) -> Array:
    """The inverse of `fftshift`."""
    return _swap_halves(operand("ifftshift", x), axes, False)
