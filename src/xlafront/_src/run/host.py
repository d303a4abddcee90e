"""Which work may be done by NumPy, on the host."""

import contextvars
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.runtime.devices import default_backend
from xlafront._src.values import dtypes
from xlafront._src.values.array import SMALL, ConcreteArray
from xlafront._src.values.types import ShapedArray

# NumPy keeps its error state in a context variable. Entering a copy of this context silences
# its warnings for a tenth of the cost of `np.errstate`.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")

# NumPy would compare wide keys as the numbers that they are stored in.
_ONLY_ON_XLA = frozenset([*dtypes.NARROW_INTS, *dtypes.NARROW_FLOATS, *dtypes.WIDE_KEYS])
# NumPy's loops over the other dtypes, 16-bit floats and complex numbers, are many times slower.
_VECTORIZED = frozenset(np.dtype(code) for code in "?bBhHiIqQfd")


def numpy_is_allowed() -> bool:
    settings = local.settings
    return settings.eager_numpy and settings.default_device is None


def is_at_hand(x: Any) -> bool:
    """Whether NumPy may work on an array: it is not placed anywhere, and needs no transfer."""
    return getattr(x, "_form", x.aval) is x.aval and not (
        type(x) is ConcreteArray and x._is_remote()
    )


def suits_numpy(aval: ShapedArray, limit: float = SMALL) -> bool:
    return aval.size <= limit and aval.dtype not in _ONLY_ON_XLA


def numpy_limit(
    primitive: Primitive,
    operands: Sequence[ShapedArray],
    results: Sequence[ShapedArray],
    params: Params,
) -> float:
    """The most elements with which an operation on such types runs on NumPy."""
    avals, limit = [*operands, *results], primitive.numpy_limit
    if default_backend() != "cpu" or any(aval.dtype not in _VECTORIZED for aval in avals):
        return SMALL
    return limit(*operands, **params) if callable(limit) else limit
