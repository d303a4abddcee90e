"""Evaluating a formula in double precision, whatever the dtype of its operands.

A special function is often the exponential of a sum of large logarithms, which costs two or three
of single precision's seven digits. The wide values stay inside one primitive, so no jaxpr has them.
"""

from collections.abc import Callable

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.base.config import override
from xlafront._src.ops.pointwise.elementwise import convert, widened
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray


def has_doubles(platform: str) -> bool:
    """A TPU only emulates them, with the range of single precision."""
    return platform != "tpu"


def doubled(x: Array) -> Array:
    """Call it with 64-bit types enabled, or the next operator narrows the result again."""
    return convert(x, dtypes.complex128 if x.aval.kind == "c" else dtypes.float64)


def evaluate(formula: Callable[..., Array], *args: Array, double: bool, **params: object) -> Array:
    """`formula(*args, **params)` in at least single precision, with the operands' dtype."""
    # A formula computes all its cases and then selects, so most of its NaNs are discarded.
    wide = {"enable_x64": True} if double else {}
    with override(debug_nans=False, debug_infs=False, **wide):
        result = formula(*map(doubled if double else widened, args), **params)
        return convert(result, args[0].dtype, all(x.weak_type for x in args))


def lower_in_double(formula: Callable[..., Array], double: bool = True) -> Callable[..., Value]:
    """The lowering rule of an elementwise primitive whose result has its operands' dtype.

    Derivatives often use the value again. It is emitted once, since XLA does not merge loops.
    """

    def lower(ctx: Emitter, out: ShapedArray, *args: Value, **params: object) -> Value:
        def once(fun: Callable[..., Array], *operands: Value, **params: object) -> Value:
            key = fun, *[x.name for x in operands], *params.items()
            if key not in ctx.reusable:
                ctx.reusable[key] = ctx.call(fun, *operands, **params)
            return ctx.reusable[key]

        is_doubled = double and has_doubles(ctx.platform)
        with override(**{"enable_x64": True} if is_doubled else {}):
            wide = [once(doubled if is_doubled else widened, x) for x in args]
            return ctx.convert(once(formula, *wide, **params), out.dtype)

    return lower
