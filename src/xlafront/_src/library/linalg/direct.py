"""The commonest functions of one small matrix, each as a single call of LAPACK from the host.

That takes less time than a call of XLA, and leaves the result where the next small operation runs.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.library.linalg.routine import host_lapack
from xlafront._src.run.eager import EVAL
from xlafront._src.run.host import QUIET, is_at_hand, numpy_is_allowed
from xlafront._src.values.array import SMALL, ConcreteArray, from_host
from xlafront._src.values.types import ShapedArray

F = TypeVar("F", bound=Callable[..., Any])
_LARGEST_SIDE = 64  # Beyond it, the time is LAPACK's either way.


def first_try(rule: Callable[..., np.ndarray | None]) -> Callable[[F], F]:
    """Decorator that tries `rule` first, on a square matrix and any further real arrays.

    The rule returns None for what it leaves to the function, such as a singular matrix.
    """
    count = rule.__code__.co_argcount

    def decorate(fun: F) -> F:
        @functools.wraps(fun)
        def call(*args: Any, **kwargs: Any) -> Any:
            if local.trace is EVAL and len(args) == count and not kwargs and _suits(args):
                result = QUIET.copy().run(rule, *[x._known() for x in args])
                if result is not None:
                    return from_host(result, ShapedArray(result.shape, result.dtype))
            return fun(*args, **kwargs)

        return cast(F, call)

    return decorate


def _suits(args: tuple[Any, ...]) -> bool:
    for x in args:
        if type(x) is not ConcreteArray or not is_at_hand(x):
            return False
        aval, matrix = x.aval, args[0].aval
        if aval.dtype is not matrix.dtype or aval.weak_type or not 0 < aval.size <= SMALL:
            return False
    is_square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1] <= _LARGEST_SIDE
    is_allowed = numpy_is_allowed() and not local.settings.watches_values
    return is_square and matrix.dtype.char in "fd" and is_allowed


def solve(a: np.ndarray, b: np.ndarray) -> np.ndarray | None:
    if b.ndim > 2 or b.shape[:1] != a.shape[:1]:
        return None
    _, _, x, status = host_lapack("gesv", a)(a, b)
    return None if status else x


def inverse(a: np.ndarray) -> np.ndarray | None:
    return solve(a, _identity(len(a), a.dtype))


_identity = functools.cache(np.identity)


def determinant(a: np.ndarray) -> np.ndarray | None:
    packed, pivots, _ = host_lapack("getrf", a)(a)
    swaps = sum([row != pivot for row, pivot in enumerate(pivots.tolist())])
    product = (-1) ** swaps * math.prod(packed.diagonal().tolist())
    # The general way sums logarithms, and so copes with a partial product that is out of range.
    return np.array(product, a.dtype) if 1e-200 < abs(product) < math.inf else None


def cholesky(a: np.ndarray) -> np.ndarray | None:
    factor, status = host_lapack("potrf", a)((a + a.T) / 2, 1, 1)  # Lower, and zeros above.
    return None if status or factor[-1, -1] != factor[-1, -1] else factor
