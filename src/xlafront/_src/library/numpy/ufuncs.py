"""The public functions that are ufuncs. The library itself calls the plain, faster ones."""

import math
from collections.abc import Callable
from typing import Any

from xlafront._src.library.numpy import arithmetic, comparisons, selection, transcendental
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.reduce import reductions, running
from xlafront._src.library.numpy.softmax import logsumexp
from xlafront._src.library.numpy.ufunc import Method, ufunc
from xlafront._src.ops.pointwise.elementwise import convert_element_type
from xlafront._src.ops.reduce import cumulative
from xlafront._src.ops.reduce.reductions import reduce_and, reduce_or, reduce_xor
from xlafront._src.values.array import Array
from xlafront._src.values.exports import library_function
from xlafront._src.values.types import Shape, as_axes


def _binary(function: Callable[..., Array], identity: Any = None, **methods: Any) -> ufunc:
    public = ufunc(function, 2, 1, identity=identity, call=library_function(function), **methods)
    public.__module__ = "xlafront.numpy"
    return public


def _associative(
    function: Callable[..., Array],
    identity: Any,
    fold: Callable[[Array, Shape], Array],
    prepare: Callable[[Array], Array] = lambda x: x,
) -> ufunc:
    """A ufunc that reduces with `fold`, after `prepare` has converted the dtype."""

    def reduce(
        x: Array, axis: Any, dtype: Any, out: None, keepdims: bool, initial: Any, where: Any
    ) -> Array:
        x, axes = prepare(asarray(x, dtype)), as_axes(axis, x.ndim)
        if where is not None:
            x = selection.where(where, x, convert_element_type(identity, x.dtype))
        result = fold(x, axes)
        if initial is not None:
            result = function(result, convert_element_type(initial, result.dtype))
        return asarray(reductions.keep_dims(result, x.shape, axes) if keepdims else result, dtype)

    return _binary(function, identity, reduce=reduce)


def _extremum(function: Callable[..., Array], reduce: Any, running: Any, update: str) -> ufunc:
    return _binary(
        function,
        reduce=lambda x, axis, dtype, *rest: reduce(asarray(x, dtype), axis, *rest),
        accumulate=lambda x, axis, dtype: running(asarray(x, dtype), axis),
        at=_update(update),
    )


def _update(method: str) -> Method:
    return lambda x, indices, values: getattr(x.at[indices], method)(asarray(values, x.dtype))


def _truth(x: Array) -> Array:
    return comparisons.truth("reduce", x)


def _inexact(x: Array) -> Array:
    return promote_inexact("reduce", x)[0]


_LOG_2 = math.log(2)
negative = ufunc(arithmetic.negative, 1, 1, call=arithmetic.negative)
add = _binary(
    arithmetic.add, 0, reduce=reductions.sum, accumulate=running.cumsum, at=_update("add")
)
multiply = _binary(
    arithmetic.multiply,
    1,
    reduce=reductions.prod,
    accumulate=running.cumprod,
    at=_update("multiply"),
)
subtract = _binary(arithmetic.subtract, at=_update("subtract"))
maximum = _extremum(arithmetic.maximum, reductions.max, cumulative.cummax, "max")
minimum = _extremum(arithmetic.minimum, reductions.min, cumulative.cummin, "min")
bitwise_and = _associative(comparisons.bitwise_and, -1, reduce_and)
bitwise_or = _associative(comparisons.bitwise_or, 0, reduce_or)
bitwise_xor = _associative(comparisons.bitwise_xor, 0, reduce_xor)
logical_and = _associative(comparisons.logical_and, True, reduce_and, _truth)
logical_or = _associative(comparisons.logical_or, False, reduce_or, _truth)
logical_xor = _associative(comparisons.logical_xor, False, reduce_xor, _truth)
logaddexp = _associative(transcendental.logaddexp, -math.inf, logsumexp, _inexact)
logaddexp2 = _associative(
    transcendental.logaddexp2,
    -math.inf,
    lambda x, axes: logsumexp(x * _LOG_2, axes) / _LOG_2,
    _inexact,
)
