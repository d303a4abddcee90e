"""Discrete Fourier transforms over the last axes."""

import enum
import math
from collections.abc import Sequence

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.pointwise.complex_parts import conj, real
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import Batched, expand_dims, move_axis
from xlafront._src.ops.shape.slicing import pad
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import Shape, ShapedArray, as_shape

MAX_RANK = 3  # The most axes that XLA transforms at once.


class FftType(enum.IntEnum):
    """Which transform `fft` computes. The `R` kinds have a real side and half a spectrum."""

    FFT = 0
    IFFT = 1
    RFFT = 2
    IRFFT = 3


def fft(x: ArrayLike, fft_type: FftType | str, fft_lengths: Sequence[int]) -> Array:
    """The discrete Fourier transform over the last axes.

    Args:
        x: the signal, or for an inverse transform the spectrum. RFFT refuses complex numbers.
        fft_type: an `FftType` or its name.
        fft_lengths: the sizes that the transformed axes have in the signal.

    Returns:
        A complex array, or a real one for IRFFT. The spectrum of a real signal has
        `fft_lengths[-1] // 2 + 1` elements along its last axis. The inverses divide by the signal's
        size.
    """
    if isinstance(fft_type, str):
        if fft_type.upper() not in FftType.__members__:
            raise ValueError(f"fft_type must be one of {list(FftType.__members__)}: {fft_type!r}.")
        fft_type = FftType[fft_type.upper()]
    array, lengths = as_array(x), as_shape(fft_lengths)
    dtype = dtypes.to_complex(array.dtype)
    if fft_type == FftType.RFFT:
        if array.aval.kind == "c":
            raise ValueError(f"A real FFT needs real input, got dtype {array.dtype}.")
        dtype = dtypes.to_real(dtype)
    array = convert(array, dtype)
    return fft_p.bind(array, fft_type=FftType(fft_type), fft_lengths=lengths) if lengths else array


def half_spectrum(lengths: Shape) -> Shape:
    """The sizes of the spectrum of a real signal."""
    return (*lengths[:-1], lengths[-1] and lengths[-1] // 2 + 1)


def _fft_type(x: ShapedArray, *, fft_type: FftType, fft_lengths: Shape) -> ShapedArray:
    rank, half = len(fft_lengths), half_spectrum(fft_lengths)
    if rank > MAX_RANK:
        raise ValueError(f"fft transforms at most {MAX_RANK} axes, got lengths {fft_lengths}.")
    expected = half if fft_type == FftType.IRFFT else fft_lengths
    if x.shape[-rank:] != expected:
        raise ValueError(
            f"{fft_type.name} with lengths {fft_lengths} needs a shape that ends in {expected}, "
            f"got {x.shape}."
        )
    if fft_type == FftType.RFFT:
        return ShapedArray(x.shape[:-rank] + half, dtypes.to_complex(x.dtype))
    if fft_type == FftType.IRFFT:
        return ShapedArray(x.shape[:-rank] + fft_lengths, dtypes.to_real(x.dtype))
    return x


def _fft_numpy(x: np.ndarray, *, fft_type: FftType, fft_lengths: Shape) -> np.ndarray:
    if not x.size:
        aval = ShapedArray(x.shape, x.dtype)
        return np.zeros(_fft_type(aval, fft_type=fft_type, fft_lengths=fft_lengths).shape)
    transform = getattr(np.fft, f"{fft_type.name.lower()}n")
    return transform(x, fft_lengths, range(-len(fft_lengths), 0))


def _lower_fft(
    ctx: Emitter, out: ShapedArray, x: Value, *, fft_type: FftType, fft_lengths: Shape
) -> Value:
    if not out.size:
        return ctx.constant(0, out)
    kind = f"fft_type = #stablehlo<fft_type {fft_type.name}>"
    return ctx.sized_op("stablehlo.fft", [x], out, {"fft_length": fft_lengths}, kind)


def _transpose_fft(ct: Array, x: object, *, fft_type: FftType, fft_lengths: Shape) -> list[Array]:
    size = fft_lengths[-1]
    if fft_type == FftType.RFFT:
        padding = [(0, 0, 0)] * (ct.ndim - 1) + [(0, size - ct.shape[-1], 0)]
        return [real(fft(pad(ct, 0, padding), FftType.FFT, fft_lengths))]
    if fft_type == FftType.IRFFT:
        spectrum = conj(fft(ct, FftType.RFFT, fft_lengths))
        # Each frequency but zero and Nyquist's also stands for its mirror image.
        frequency = expand_dims(iota(dtypes.int32, spectrum.shape[-1]), range(ct.ndim - 1))
        single = (frequency == 0) | (2 * frequency == size)
        return [select(single, spectrum, 2 * spectrum) / math.prod(fft_lengths)]
    return [fft(ct, fft_type, fft_lengths)]  # The matrices are symmetric.


def _batch_fft(args: Sequence[Array], axes: Sequence[int], **params: object) -> Batched:
    return fft_p.bind(move_axis(args[0], axes[0], 0), **params), 0


fft_p: Primitive = Primitive(
    "fft",
    infer=_fft_type,
    numpy=_fft_numpy,
    lower=_lower_fft,
    linear=True,
    transpose=_transpose_fft,
    batch=_batch_fft,
    slicewise=lambda x, *, fft_lengths, **_: (1, range(x.ndim - len(fft_lengths))),
)
