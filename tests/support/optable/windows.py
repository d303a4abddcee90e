"""Convolutions, pooling, signals and images."""

import functools

import numpy as np

from support.optable import ALL, FLOAT, INEXACT, NUMBER, REAL, Op
from xlafront import image, lax
from xlafront._src.library.numpy.convolution import convolve, correlate


def spread(x, padding, dilation, value=0):
    """Dilate and pad the last axes, one element at a time."""
    lead = x.ndim - len(padding)
    sizes = [
        max((n - 1) * d + 1, 0) + a + b for n, d, (a, b) in zip(x.shape[lead:], dilation, padding)
    ]
    result = np.full([*x.shape[:lead], *sizes], value, x.dtype)
    for index in np.ndindex(*x.shape[lead:]):
        to = [i * d + a for i, d, (a, _) in zip(index, dilation, padding)]
        if all(0 <= i < n for i, n in zip(to, sizes)):
            result[(..., *to)] = x[(..., *index)]
    return result


def windows_of(x, sizes, strides, dilation):
    """The number of positions per axis, and each position with its window of the last axes."""
    spans = [(k - 1) * d + 1 for k, d in zip(sizes, dilation)]
    counts = [
        len(range(0, n - k + 1, s))
        for n, k, s in zip(x.shape[x.ndim - len(sizes) :], spans, strides)
    ]
    cut = lambda at: [
        slice(i * s, i * s + k, d) for i, s, k, d in zip(at, strides, spans, dilation)
    ]
    return counts, [(at, x[(..., *cut(at))]) for at in np.ndindex(*counts)]


def convolution(x, w, strides, padding, lhs=None, rhs=None, features=1, batches=1):
    """The definition, with channels first."""
    ones, groups = [1] * len(strides), features * batches
    x = spread(x, padding, lhs or ones)
    parts = np.split(x, groups, 1 if features > 1 else 0)
    results = []
    for part, weights in zip(parts, np.split(w, groups)):
        counts, windows = windows_of(part, w.shape[2:], strides, rhs or ones)
        result = np.zeros([len(part), len(weights), *counts], x.dtype)
        for at, window in windows:
            result[(..., *at)] = np.tensordot(window, weights, [range(1, x.ndim)] * 2)
        results.append(result)
    return np.concatenate(results, 1)


def conv_row(name, shapes, strides, padding, lhs=None, rhs=None, features=1, batches=1, **options):
    geometry = strides, padding, lhs, rhs
    return Op(
        f"conv {name}",
        lambda x, w: lax.conv_general_dilated(x, w, *geometry, None, features, batches),
        lambda x, w: convolution(x, w, *geometry, features, batches),
        shapes,
        **{"dtypes": ("float32",)} | options,
    )


def pool(x, unit, ufunc, sizes, strides, padding, base=None, dilation=None):
    ones = [1] * x.ndim
    padded = spread(x, padding, base or ones, unit)
    counts, windows = windows_of(padded, sizes, strides, dilation or ones)
    values = [ufunc.reduce(window, None, x.dtype) for _, window in windows]
    return np.array(values, x.dtype).reshape(counts)


def extreme(x, sign):
    if x.dtype == bool:
        return sign > 0
    return (
        np.iinfo(x.dtype).max
        if x.dtype.kind in "iu" and sign > 0
        else (np.iinfo(x.dtype).min if x.dtype.kind in "iu" else sign * np.inf)
    )


def pool_row(name, computation, ufunc, unit, dtypes, shapes, *geometry):
    return Op(
        f"reduce_window {name}",
        lambda x: lax.reduce_window(x, unit(x), computation, *geometry),
        lambda x: pool(x, unit(x), ufunc, *geometry),
        shapes,
        dtypes,
    )


def patches(x):
    windows = np.lib.stride_tricks.sliding_window_view(x, 2, 2)
    return windows.transpose(0, 1, 3, 2).reshape(len(x), 2 * x.shape[1], -1)


def resized(x, size):
    """Linear interpolation along the first axis, for enlarging."""
    samples = (np.arange(size) + 0.5) * len(x) / size - 0.5
    return np.stack([np.interp(samples, np.arange(len(x)), column) for column in x.T], 1)


def in_modes(function, **options):
    return lambda x, y: [function(x, y, mode, **options) for mode in ("full", "same", "valid")]


FLOAT32 = ("float32",)
DILATED = (2, 3), (2, 1), ((1, 1), (-1, 2)), (2, 1), (1, 2)
TILES = (2, 2), (2, 2), ((0, 0), (0, 0))
OVERLAPPING = (3, 2), (2, 1), ((1, 1), (0, 1))
WIDE = (6, 6), (2, 1), ((1, 1), (0, 1))
POOLED = [[(5, 4)], [(0, 4)], [(1, 1)]]
VECTORS = [[(6,), (4,)], [(2,), (5,)], [(3,), (4,)], [(4,), (4,)]]
SUM = lax.add, np.add, lambda x: 0
MAX = lax.max, np.maximum, functools.partial(extreme, sign=-1)
MIN = lax.min, np.minimum, functools.partial(extreme, sign=1)

OPS = [
    conv_row(
        "plain",
        [
            [(2, 3, 5), (2, 3, 2)],
            [(0, 3, 5), (2, 3, 2)],
            [(1, 0, 3), (2, 0, 2)],
            [(1, 1, 1), (1, 1, 4)],
        ],
        *((1,), ((1, 0),)),
        dtypes=(*NUMBER, "bool"),
    ),
    conv_row("no spatial axes", [[(2, 3), (4, 3)]], (), ()),
    conv_row("dilated", [[(2, 2, 4, 6), (3, 2, 2, 2)]], (2, 3), ((2, -1), (-1, 3)), (3, 1), (1, 2)),
    conv_row("feature groups", [[(2, 4, 6), (6, 2, 3)]], (2,), ((1, 1),), features=2),
    conv_row("depthwise", [[(2, 3, 4, 4), (3, 1, 2, 3)]], (1, 1), ((1, 0), (1, 1)), features=3),
    conv_row("batch groups", [[(4, 3, 5), (6, 3, 2)]], (1,), ((0, 1),), batches=2),
    Op(
        "conv layouts",
        lambda x, w: lax.conv_general_dilated(
            x, w, (2, 1), "SAME", None, None, ("NHWC", "WIHO", "CHNW")
        ),
        lambda x, w: convolution(
            x.transpose(0, 3, 1, 2), w.transpose(3, 1, 2, 0), (1, 2), ((0, 1), (1, 1))
        ).transpose(1, 2, 0, 3),
        [[(2, 4, 5, 3), (3, 3, 2, 2)]],
        FLOAT32,
    ),
    Op(
        "conv_general_dilated_patches",
        lambda x: lax.conv_general_dilated_patches(x, (2,), (1,), "VALID"),
        patches,
        [[(2, 3, 4)]],
        FLOAT32,
    ),
    Op(
        "conv_general_dilated_local",
        lambda x, w: lax.conv_general_dilated_local(x, w, (1,), "VALID", (2,)),
        lambda x, w: np.einsum("nip,oip->nop", patches(x), w),
        [[(2, 3, 4), (5, 6, 3)]],
        FLOAT32,
    ),
    pool_row("sum", *SUM, NUMBER, POOLED, *OVERLAPPING),
    pool_row("max", *MAX, (*REAL, "bool"), POOLED, *OVERLAPPING),
    pool_row("min", *MIN, REAL, POOLED, *TILES),
    pool_row("dilated sum", *SUM, FLOAT32, POOLED, *DILATED),
    pool_row("dilated max", *MAX, FLOAT32, POOLED, *DILATED),
    pool_row("wide max", *MAX, FLOAT32, [[(8, 7)]], *WIDE),
    pool_row("product", lax.mul, np.multiply, lambda x: 1, FLOAT32, POOLED, *DILATED),
    Op("convolve", in_modes(convolve), in_modes(np.convolve), VECTORS, INEXACT),
    Op("correlate", in_modes(correlate), in_modes(np.correlate), VECTORS, INEXACT),
    Op(
        "resize linear",
        lambda x: image.resize(x, (7, 2), "linear"),
        lambda x: resized(x, 7),
        [[(3, 2)]],
        FLOAT,
    ),
    Op(
        "resize area",
        lambda x: image.resize(x, (2, 1), "area"),
        lambda x: x.reshape(2, 3, 1, 2).mean((1, 3)),
        [[(6, 2)]],
        INEXACT,
    ),
    Op(
        "resize nearest",
        lambda x: image.resize(x, (4, 4), "nearest"),
        lambda x: x[[0, 2, 3, 5]].repeat(2, 1),
        [[(6, 2)]],
        ALL,
    ),
]
