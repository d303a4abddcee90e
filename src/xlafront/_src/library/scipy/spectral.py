"""The short-time Fourier transform, its inverse, and Welch's estimates of spectra."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.api.staging.compile_time import ensure_compile_time_eval
from xlafront._src.api.staging.composite import composite
from xlafront._src.base.source import warn
from xlafront._src.core.trace import Tracer
from xlafront._src.library.linalg.matrices import choose, conjugated
from xlafront._src.library.numpy import fft
from xlafront._src.library.numpy.creation import zeros
from xlafront._src.library.numpy.padding import pad
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.ranges import arange
from xlafront._src.library.numpy.reduce.quantiles import median
from xlafront._src.library.numpy.shapes import moveaxis
from xlafront._src.library.scipy import segments
from xlafront._src.library.scipy.segments import Window
from xlafront._src.ops.pointwise.complex_parts import complex as make_complex
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, broadcast_to
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.types import as_axes

Trend = str | bool | Callable[[Array], Array] | None

_DEFAULT_SEGMENT = 256
_LEAST_COVER = 1e-10  # A sample whose squared windows sum to less cannot be recovered.
_EXTENSIONS: dict[str | None, dict[str, str]] = {
    None: {},
    "zeros": {"mode": "constant"},
    "constant": {"mode": "edge"},
    "even": {"mode": "reflect"},
    "odd": {"mode": "reflect", "reflect_type": "odd"},
}


class _Framing(NamedTuple):
    size: int  # Samples in a segment.
    step: int  # Samples from one segment to the next.
    nfft: int
    onesided: bool


def _framing(name: str, size: int, noverlap: Any, nfft: Any, onesided: bool) -> _Framing:
    overlap = size // 2 if noverlap is None else int(noverlap)
    if overlap >= size:
        raise ValueError(f"{name}: noverlap must be less than nperseg, got {overlap} and {size}.")
    if nfft is not None and nfft < size:
        raise ValueError(f"{name}: nfft must be at least nperseg, got {nfft} and {size}.")
    return _Framing(size, size - overlap, size if nfft is None else int(nfft), bool(onesided))


def _segment_size(name: str, nperseg: Any, default: Any) -> Any:
    if nperseg is not None and nperseg < 1:
        raise ValueError(f"{name}: nperseg must be positive, got {nperseg}.")
    return default if nperseg is None else int(nperseg)


def _analysis(
    name: str, x: Array, window: Window, nperseg: Any, noverlap: Any, nfft: Any, onesided: bool
) -> tuple[Array, _Framing]:
    """The window and the framing for signals along the last axis."""
    is_named, length = segments.is_named(window), x.shape[-1]
    size = _segment_size(name, nperseg, _DEFAULT_SEGMENT if is_named else None)
    if is_named and size > length:
        warn(f"{name}: nperseg, {size}, is longer than the signal, so {length} is used instead.")
        size = length
    values = segments.window_values(name, window, size, x.dtype)
    if values.size > length:
        raise ValueError(f"{name}: the window has {values.size} samples, but the signal {length}.")
    if onesided and "c" in (x.aval.kind, values.aval.kind):
        warn(f"{name}: a complex signal has a two-sided spectrum; pass return_onesided=False.")
        onesided = False
    return values, _framing(name, values.size, noverlap, nfft, onesided)


def _spectra(x: Array, window: Array, framing: _Framing, trend: Trend, axis: int) -> Array:
    """The spectrum of each segment, on the last two axes. `axis` is where the user has time."""
    if not callable(trend):
        return _spectra_less_trend(x, window, framing, trend)
    parts = segments.segments(x, framing.size, framing.step)
    return _transformed(moveaxis(trend(moveaxis(parts, -1, axis)), axis, -1), window, framing)


@composite("framing", "trend")
def _spectra_less_trend(x: Array, window: Array, framing: _Framing, trend: Any) -> Array:
    parts = segments.segments(x, framing.size, framing.step)
    return _transformed(segments.detrend(parts, type=trend) if trend else parts, window, framing)


def _transformed(parts: Array, window: Array, framing: _Framing) -> Array:
    return (fft.rfft if framing.onesided else fft.fft)(parts * window, framing.nfft)


@composite("framing", "dtype")
def _frequencies(fs: ArrayLike, framing: _Framing, dtype: Any) -> Array:
    unit = (fft.rfftfreq if framing.onesided else fft.fftfreq)(framing.nfft, dtype=dtype)
    return convert(unit * fs, dtype)


def _signals(name: str, *args: ArrayLike) -> list[Array]:
    return [convert(widened(x), widened(x).dtype) for x in promote_inexact(name, *args)]


def stft(
    x: ArrayLike,
    fs: ArrayLike = 1.0,
    window: Window = "hann",
    nperseg: int | None = 256,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Trend = False,
    return_onesided: bool = True,
    boundary: str | None = "zeros",
    padded: bool = True,
    axis: int = -1,
) -> tuple[Array, Array, Array]:
    """The frequencies, the segments' times, and their spectra, as `scipy.signal.stft`."""
    extension = choose("stft", "boundary", boundary, _EXTENSIONS)
    (given,) = _signals("stft", x)
    signal, real = moveaxis(given, axis, -1), dtypes.to_real(given.dtype)
    if not signal.size:
        nothing = zeros(given.shape, real)
        return nothing, nothing, convert(nothing, dtypes.to_complex(real))
    values, framing = _analysis("stft", signal, window, nperseg, noverlap, nfft, return_onesided)
    size, step, unchanged = framing.size, framing.step, [(0, 0)] * (signal.ndim - 1)
    if extension:
        signal = pad(signal, [*unchanged, (size // 2, size // 2)], **extension)
    if padded:
        signal = pad(signal, [*unchanged, (0, (size - signal.shape[-1]) % step % size)])
    spectra = _spectra(signal, values, framing, detrend, axis) / values.sum()
    centres = arange(spectra.shape[-2], dtype=real) * step + (0 if extension else size / 2)
    spectra = moveaxis(spectra, -1, operator.index(axis) % signal.ndim)
    return _frequencies(fs, framing, real), convert(centres / fs, real), spectra


def istft(
    Zxx: ArrayLike,
    fs: ArrayLike = 1.0,
    window: Window = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    input_onesided: bool = True,
    boundary: bool = True,
    time_axis: int = -1,
    freq_axis: int = -2,
) -> tuple[Array, Array]:
    """The times and the signal that `stft` came from, as `scipy.signal.istft`.

    As there, the times are as many as the first axis of the signal is long, even for a batch.
    """
    (z,) = _signals("istft", Zxx)
    if z.ndim < 2 or not all(z.shape[axis] for axis in as_axes((time_axis, freq_axis), z.ndim)):
        raise ValueError(f"istft needs frequencies and segments on two axes, got shape {z.shape}.")
    time_axis, freq_axis = time_axis % z.ndim, freq_axis % z.ndim
    z = moveaxis(convert(z, dtypes.to_complex(z.dtype)), (time_axis, freq_axis), (-2, -1))
    implied = 2 * (z.shape[-1] - 1) if input_onesided else z.shape[-1]
    size = _segment_size("istft", nperseg, implied)
    if nfft is None:  # An odd length has the same one-sided spectrum's size as the even one below.
        nfft = size if input_onesided and size == implied + 1 else implied
    framing = _framing("istft", size, noverlap, nfft, input_onesided)
    with ensure_compile_time_eval():
        values = segments.window_values("istft", window, size, z.dtype)
    if not isinstance(values, Tracer):
        _check_cover(np.asarray(values), framing.step, z.shape[-2], bool(boundary))
    x = _synthesis(z, values, framing, bool(boundary))
    x = moveaxis(x, -1, time_axis - (freq_axis < time_axis))
    real = dtypes.to_real(z.dtype)
    return convert(arange(x.shape[0], dtype=real) / fs, real), x


def _check_cover(window: np.ndarray, step: int, count: int, trimmed: bool) -> None:
    """Warn if a sample has no weight in any segment. A few segments show all that many would."""
    size, count = len(window), min(count, 2 * -(-len(window) // step) + 1)
    positions = np.arange(count)[:, None] * step + np.arange(size)
    cover = np.bincount(positions.ravel(), np.tile(abs(window) ** 2, count))
    margin = size // 2 if trimmed else 0
    if (cover[margin : len(cover) - margin] <= _LEAST_COVER).any():
        warn("istft: the NOLA condition fails: the windows miss some samples, which are lost.")


@composite("framing", "trimmed")
def _synthesis(z: Array, window: Array, framing: _Framing, trimmed: bool) -> Array:
    parts = (fft.irfft if framing.onesided else fft.ifft)(z, framing.nfft)[..., : framing.size]
    x = segments.overlap_add(parts * (window * window.sum()), framing.step)
    cover = segments.overlap_add(broadcast_to(window * window, parts.shape[-2:]), framing.step)
    x = x / select(abs(cover) > _LEAST_COVER, cover, 1)
    margin = framing.size // 2 if trimmed else 0
    return x[..., margin : x.shape[-1] - margin]


def csd(
    x: ArrayLike,
    y: ArrayLike | None,
    fs: ArrayLike = 1.0,
    window: Window = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Trend = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Array, Array]:
    """The frequencies and the cross spectrum, as `scipy.signal.csd`. Without `y`, it is `welch`."""
    name = "welch" if y is None else "csd"
    is_density = choose(name, "scaling", scaling, {"density": True, "spectrum": False})
    by_median = choose(name, "average", average, {"mean": False, "median": True})
    signals = [moveaxis(s, axis, -1) for s in _signals(name, *([x] if y is None else [x, y]))]
    real, lengths = dtypes.to_real(signals[0].dtype), [s.shape[-1] for s in signals]
    batch = broadcast_shapes(*[s.shape[:-1] for s in signals])
    if not all(s.size for s in signals):
        nothing = moveaxis(zeros((*batch, min(lengths)), real), -1, axis)
        return nothing, nothing if y is None else convert(nothing, dtypes.to_complex(real))
    signals = [fft.resized(s, (s.ndim - 1,), (max(lengths),)) for s in signals]
    values, framing = _analysis(name, signals[0], window, nperseg, noverlap, nfft, return_onesided)
    spectra = [_spectra(s, values, framing, detrend, axis) for s in signals]
    power = _averaged(spectra, values, fs, framing, is_density, by_median)
    return _frequencies(fs, framing, real), moveaxis(power, -1, axis)


@composite("framing", "is_density", "by_median")
def _averaged(
    spectra: list[Array],
    window: Array,
    fs: ArrayLike,
    framing: _Framing,
    is_density: bool,
    by_median: bool,
) -> Array:
    products = conjugated(spectra[0]) * spectra[-1]
    if len(spectra) == 1:
        products = products.real
    if not by_median:
        power = products.mean(-2)
    else:  # The median of so many exponential variables is that much less than their mean.
        odd = np.arange(3, products.shape[-2] + 1, 2)
        bias = float(1 + (1 / odd - 1 / (odd - 1)).sum())
        power = median(products.real, -2) / bias
        if len(spectra) == 2:
            power = make_complex(power, median(products.imag, -2) / bias)
    if framing.onesided:  # Each frequency but the two ends also stands for its negative.
        index = arange(power.shape[-1])
        power = select((index == 0) | (2 * index == framing.nfft), power, 2 * power)
    gain = fs * (abs(window) ** 2).sum() if is_density else abs(window.sum()) ** 2
    return convert(power / gain, power.dtype)


def welch(
    x: ArrayLike,
    fs: ArrayLike = 1.0,
    window: Window = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Trend = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Array, Array]:
    """The frequencies and the power spectrum, as `scipy.signal.welch`."""
    framing = window, nperseg, noverlap, nfft
    return csd(x, None, fs, *framing, detrend, return_onesided, scaling, axis, average)
