"""NumPy-style functions promote their operands here; primitives demand equal dtypes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xlafront._src.api.staging.fused import fused
from xlafront._src.base.config import local
from xlafront._src.base.naming import named
from xlafront._src.base.source import warn
from xlafront._src.base.strictness import judges
from xlafront._src.base.tracebacks import with_line
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import SMALL, Array, ArrayLike, ConcreteArray
from xlafront._src.values.convert import PYTHON_SCALARS, as_array, is_array_like, literal
from xlafront._src.values.dtypes import DType
from xlafront._src.values.exports import library_function, needs_no_guard, retried
from xlafront._src.values.types import as_axis

F = TypeVar("F", bound=Callable[..., Any])
Widening = Callable[[DType], DType] | None
_INT32 = dtypes.int32


def operand(name: str, x: Any) -> Array:
    """One argument of the function `name` as an array. Lists are refused, as in JAX."""
    if isinstance(x, Array):
        return x
    if not is_array_like(x):
        try:
            as_array(x)
        except TypeError as error:
            raise with_line(
                TypeError(f"{name} requires ndarray or scalar arguments. {error}")
            ) from None
    return as_array(x)


def promote(name: str, *args: Any, to: Widening = None) -> list[Array]:
    """The arguments in their common dtype, which `to` may widen. Shapes stay as they are."""
    values = [x if type(x) in PYTHON_SCALARS else operand(name, x) for x in args]
    types = [
        (x.aval.dtype, x.aval.weak_type) if isinstance(x, Array) else dtypes.dtype_and_weakness(x)
        for x in values
    ]
    dtype, weak = dtypes.join(*types, by=name)
    if to is not None:
        dtype = to(dtype)
    promoted: list[Array] = []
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
    if mode != "allow" and len({x.ndim for x in arrays} - {0}) > 1 and judges(name):
        shapes = " ".join(str(x.shape) for x in arrays)
        message = f"{name} broadcasts shapes of different rank, {shapes}, and numpy_rank_promotion"
        if mode == "raise":
            raise ValueError(f"{message} is 'raise'.")
        warn(f"{message} is 'warn'.")


def check_arguments(name: str, *args: Any) -> None:
    """Honour both promotion options, for a function that does not call `promote_together`."""
    if local.settings.is_strict and judges(name):
        values = [x if type(x) in PYTHON_SCALARS else operand(name, x) for x in args]
        dtypes.join(*map(dtypes.dtype_and_weakness, values), by=name)
        check_rank_promotion(name, [x for x in values if isinstance(x, Array)])


def promote_together(name: str, *args: Any, to: Widening = None) -> list[Array]:
    """`promote`, for the arguments of a function that broadcasts them against each other."""
    arrays = promote(name, *args, to=to)
    check_rank_promotion(name, arrays)
    return arrays


def real_operands(name: str, *args: Any) -> list[Array]:
    """The arguments of the function `name` in one floating dtype."""
    arrays = promote_together(name, *args, to=dtypes.to_inexact)
    if arrays[0].aval.kind == "c":
        raise ValueError(f"{name} does not accept complex numbers.")
    return arrays


def strong(x: Array) -> Array:
    """The array without its weak type, for the functions whose result has none in JAX."""
    return convert(x, x.aval.dtype)


def to_numeric(dtype: DType) -> DType:
    """The dtype in which arithmetic treats booleans."""
    return dtypes.int32 if dtype == dtypes.bool_ else dtype


def is_large(x: object) -> bool:
    """Whether a pass of its own over `x`, such as a cast, costs more than fusing it."""
    return type(x) is ConcreteArray and x.aval.size > SMALL


def unary_function(
    name: str,
    doc: str,
    primitive: Primitive,
    kinds: str = "fc",
    general: Callable[[Array], Array] | None = None,
) -> Callable[[Any], Array]:
    """A function that is `primitive` for dtypes of the given `kinds`, and else `general`.

    By default the other dtypes are converted to floats.
    """
    general = general and library_function(general, name)

    def promoting(x: Array) -> Array:
        return primitive.bind(*promote_inexact(name, x)) if general is None else general(x)

    in_one_pass = fused("x", name=name)(promoting)

    def function(x: Any, /) -> Array:
        if not isinstance(x, Array):
            try:
                x = operand(name, x)
            except IndexError as error:
                return retried(error, function, x)
        if x.aval.kind in kinds:
            return local.trace.process(primitive, (x,), {})
        return (in_one_pass if is_large(x) else promoting)(x)

    return needs_no_guard(named(function, name, doc, "xlafront.numpy"))


def binary_function(
    name: str,
    doc: str,
    primitive: Primitive,
    kinds: str,
    general: Callable[[Array, Array], Array] | None = None,
    to: Widening = None,
    on_overflow: Callable[[Any, Any], tuple[Any, Any]] | None = None,
) -> Callable[[Any, Any], Array]:
    """A function that promotes, and is `primitive` for dtypes of `kinds`, and else `general`.

    Operands that need no promotion go straight to the primitive: this is the hottest path in
    tracing. `on_overflow` replaces the operands when a Python int does not fit the other's dtype.
    """
    general = general and library_function(general, name)

    def promoting(x: Any, y: Any) -> Array:
        try:
            x, y = promote_together(name, x, y, to=to)
        except OverflowError:
            if on_overflow is None or (type(x) is int) == (type(y) is int):
                raise
            x, y = promote(name, *on_overflow(x, y), to=to)
        return primitive.bind(x, y) if general is None or x.aval.kind in kinds else general(x, y)

    in_one_pass = fused("x", "y", name=name, same_bits=True)(promoting)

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
                elif (type(y) is float or type(y) is int) and (
                    a.kind == "f" or (a.dtype is _INT32 and type(y) is int and abs(y) < 2**31)
                ):
                    return local.trace.process(primitive, (x, literal(y, a.dtype, True)), {})
        elif (type(x) is float or type(x) is int) and isinstance(y, Array) and y.aval.kind == "f":
            return local.trace.process(primitive, (literal(x, y.aval.dtype, True), y), {})
        try:
            return (in_one_pass if is_large(x) or is_large(y) else promoting)(x, y)
        except IndexError as error:
            return retried(error, function, x, y)

    return needs_no_guard(named(function, name, doc, "xlafront.numpy"))


def twos_complement(x: Any, y: Any) -> tuple[Any, Any]:
    """Let `unsigned & ~3` and `unsigned + -1` work, since they are right in modular arithmetic."""

    def wrapped(value: Any, other: Any) -> Any:
        if type(value) is not int or (aval := as_array(other).aval).kind != "u":
            return value
        modulus = 1 << dtypes.bit_width(aval.dtype)
        return value + modulus if -modulus <= value < 0 else value

    return wrapped(x, y), wrapped(y, x)


def refuse_out(name: str, out: Any) -> None:
    if out is not None:
        raise NotImplementedError(f"{name} does not support out=, since arrays are immutable.")


def along(name: str, a: ArrayLike, axis: int | None) -> tuple[Array, int]:
    """An array and a non-negative axis. An axis of None flattens the array."""
    x = operand(name, a)
    return (reshape(x, (x.size,)), 0) if axis is None else (x, as_axis(axis, x.ndim))
