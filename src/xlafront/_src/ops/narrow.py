"""Lowering an operation on a wider dtype, where XLA fails on a narrow one."""

from collections.abc import Callable
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.values import dtypes
from xlafront._src.values.types import ShapedArray

_HOLDS_EXACTLY = {"i": dtypes.int8, "u": dtypes.uint8, "f": dtypes.float32}


def widened_below(bits: int, lower: Callable[..., Any]) -> Callable[..., Any]:
    """The lowering rule that gives `lower` no operand of fewer than `bits` bits."""

    def wide(aval: ShapedArray) -> ShapedArray:
        is_narrow = aval.kind in _HOLDS_EXACTLY and dtypes.bit_width(aval.dtype) < bits
        return aval.update(dtype=_HOLDS_EXACTLY[aval.kind]) if is_narrow else aval

    def rule(ctx: Emitter, out: Any, *args: Value, **params: Any) -> Any:
        def cast(x: Value, aval: ShapedArray) -> Value:
            return x if x.aval.dtype == aval.dtype else ctx.op("stablehlo.convert", [x], aval)

        operands = [cast(x, wide(x.aval)) for x in args]
        if isinstance(out, ShapedArray):
            return cast(lower(ctx, wide(out), *operands, **params), out)
        return list(map(cast, lower(ctx, list(map(wide, out)), *operands, **params), out))

    return rule


def unpacked(lower: Callable[..., Any]) -> Callable[..., Any]:
    """XLA sorts elements that share a byte wrongly, and refuses to pair them with positions."""
    return widened_below(8, lower)
