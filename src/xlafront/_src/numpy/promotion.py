"""NumPy-style functions promote their operands here; primitives demand equal dtypes."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.base.source import warn
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.elementwise import convert
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import PYTHON_SCALARS, as_array, is_array_like, literal
from xlafront._src.values.dtypes import DType


def operand(name: str, x: Any) -> Array:
    """One argument of the function `name` as an array. Lists are refused, as in JAX."""
    if isinstance(x, Array):
        return x
    if not is_array_like(x):
        try:
            as_array(x)
        except TypeError as error:
            raise TypeError(f"{name} requires ndarray or scalar arguments. {error}") from None
    return as_array(x)


def promote(name: str, *args: Any, to: Callable[[DType], DType] | None = None) -> list[Array]:
    """The arguments in their common dtype, which `to` may widen. Shapes stay as they are."""
    values = [x if type(x) in PYTHON_SCALARS else operand(name, x) for x in args]
    types = [
        (x.aval.dtype, x.aval.weak_type) if isinstance(x, Array) else dtypes.dtype_and_weakness(x)
        for x in values
    ]
    dtype, weak = dtypes.join(*types)
    if to is not None:
        dtype = to(dtype)
    promoted = []
    for x in values:
        if not isinstance(x, Array):
            promoted.append(literal(x, dtype, weak))
        elif x.aval.dtype == dtype:
            promoted.append(x)
        else:
            promoted.append(convert(x, dtype, weak))
    return promoted


def promote_inexact(name: str, *args: Any) -> list[Array]:
    """`promote`, with integers and booleans turned into floats."""
    return promote(name, *args, to=dtypes.to_inexact)


def check_rank_promotion(name: str, arrays: Sequence[Array]) -> None:
    """Honour the `numpy_rank_promotion` option."""
    mode = local.settings.numpy_rank_promotion
    if mode != "allow" and len({x.ndim for x in arrays} - {0}) > 1:
        shapes = " ".join(str(x.shape) for x in arrays)
        message = f"{name} broadcasts shapes of different rank, {shapes}, and numpy_rank_promotion"
        if mode == "raise":
            raise ValueError(f"{message} is 'raise'.")
        warn(f"{message} is 'warn'.")


def binary_function(
    name: str, primitive: Primitive, kinds: str, general: Callable[[Array, Array], Array]
) -> Callable[[Any, Any], Array]:
    """A two-operand function that promotes and calls `general`.

    For dtypes of the given `kinds` that is just `primitive`, so operands that need no promotion
    go straight there: this is the hottest path in tracing.
    """

    def function(x: Any, y: Any, /) -> Array:
        if isinstance(x, Array):
            a = x.aval
            if a.kind in kinds:
                if isinstance(y, Array):
                    b = y.aval
                    if a.dtype is b.dtype and (
                        a.ndim == b.ndim or local.settings.numpy_rank_promotion == "allow"
                    ):
                        return local.trace.process(primitive, (x, y), {})
                elif a.kind == "f" and (type(y) is float or type(y) is int):
                    return local.trace.process(primitive, (x, literal(y, a.dtype, True)), {})
        elif (type(x) is float or type(x) is int) and isinstance(y, Array) and y.aval.kind == "f":
            return local.trace.process(primitive, (literal(x, y.aval.dtype, True), y), {})
        arrays = promote(name, x, y)
        check_rank_promotion(name, arrays)
        return general(*arrays)

    function.__name__ = function.__qualname__ = name
    return function
