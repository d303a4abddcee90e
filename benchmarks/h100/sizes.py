"""Realistic sizes for the rows of the operation table, whose own operands are tiny.

Every axis longer than 1 grows by one factor, until an operand or a result has about a million
elements. A row that fixes the length of some axis is mapped over a batch instead.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from support.optable import Op

import xlafront as xf

ELEMENTS = 1 << 20
Shapes = Sequence[tuple[int, ...]]

# A filter does not grow with its image. The keys are the starts of rows' names.
_CHOSEN: dict[str, Shapes] = {
    "conv plain": [(32, 64, 512), (64, 64, 3)],
    "conv dilated": [(8, 32, 64, 64), (32, 32, 3, 3)],
    "conv feature groups": [(32, 64, 512), (64, 32, 3)],
    "conv depthwise": [(32, 3, 128, 128), (3, 1, 3, 3)],
    "conv batch groups": [(32, 64, 512), (64, 64, 3)],
    "conv layouts": [(8, 64, 64, 32), (3, 32, 3, 32)],
    "conv_general_dilated_local": [(32, 64, 512), (16, 128, 511)],
    "signal.fftconvolve {'axes': 1}": [(1024, 1024), (1024, 33)],
    "signal.fft": [(1024, 1024), (33, 33)],
    "signal.": [(1024, 1024), (5, 5)],
    "convolve": [(ELEMENTS,), (64,)],
    "correlate": [(ELEMENTS,), (64,)],
    # In these, one axis counts keys, coordinates, or coefficients, and is short.
    "lexsort": [(3, ELEMENTS // 4)],
    "numpy.histogramdd": [(ELEMENTS // 4, 3)],
    "numpy.polyval[long]": [(70,), (ELEMENTS,)],
    "numpy.polyval": [(4,), (1024, 1024)],
}
# The size of these programs grows with that of their operands.
_MAPPED = ("lax.unstack", "numpy.poly", "numpy.polydiv", "numpy.polymul", "numpy.vander")


class Sized(NamedTuple):
    """The operands of a row, and whether the row is to be mapped over their first axis."""

    shapes: Shapes
    dtypes: list[np.dtype]
    is_mapped: bool


def sized(op: Op) -> Sized:
    small = op.shapes[0]
    dtype = "float32" if "float32" in op.dtypes else op.dtypes[0]
    dtypes = [x.dtype for x in op.operands(small, dtype)]

    def grown(factor: int) -> Shapes:
        return [tuple(n * factor if n > 1 else n for n in shape) for shape in small]

    def largest(shapes: Shapes) -> int:
        args = list(map(xf.ShapeDtypeStruct, shapes, dtypes))
        return max(x.size for x in xf.tree.leaves([args, xf.eval_shape(op.fun, *args)]))

    for start, shapes in _CHOSEN.items():
        if op.name.startswith(start):
            return Sized(shapes, dtypes, False)
    if op.name not in _MAPPED:
        try:
            if degree := round(math.log2(largest(grown(8)) / largest(grown(4)))):
                exponent = math.log2(ELEMENTS / largest(grown(4))) / degree
                shapes = grown(4 << max(round(exponent), 0))
                largest(shapes)
                return Sized(shapes, dtypes, False)
        except (TypeError, ValueError, IndexError):
            pass
    batch = 1 << round(math.log2(ELEMENTS / largest(small)))
    return Sized([(batch, *shape) for shape in small], dtypes, bool(small))
