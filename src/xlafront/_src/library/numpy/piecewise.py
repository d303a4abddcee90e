"""Choosing among several values or functions by conditions."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.api.vmap import vmap
from xlafront._src.library.numpy import selection
from xlafront._src.library.numpy.comparisons import truth
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.promotion import operand, promote
from xlafront._src.ops.pointwise.elementwise import stop_gradient_p
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Array:
    """The choice of the first condition that holds, or else the default."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select needs as many choices as conditions, and at least one; got {len(choicelist)} "
            f"choices and {len(condlist)} conditions."
        )
    result, *choices = promote("select", default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = selection.where(truth("select", condition), choice, result)
    return result


def piecewise(x: ArrayLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    """Apply to each element the function, or constant, of the last condition that holds.

    One more function than conditions gives the default. Functions are traced on a single element.
    """
    x, conditions = operand("piecewise", x), asarray(condlist, bool)
    if not conditions.ndim or (conditions.ndim == x.ndim and conditions.shape == x.shape):
        conditions = conditions[None]
    count = len(conditions)
    if len(funclist) not in (count, count + 1):
        raise ValueError(
            f"piecewise with {count} conditions takes {count} or {count + 1} functions, "
            f"got {len(funclist)}."
        )

    flat = reshape(x, (x.size,))
    result, free = filled(flat.aval, 0), filled(ShapedArray(flat.shape, bool), True)
    pieces = [*zip(conditions, funclist, strict=False)][::-1]
    for condition, piece in pieces + [(as_array(True), default) for default in funclist[count:]]:
        chosen = free & reshape(broadcast_to(condition, x.shape), flat.shape)
        if callable(piece):
            # Elements outside a piece's domain must not bring NaN into the derivative.
            inside = selection.where(chosen, flat, stop_gradient_p.bind(flat))
            value = vmap(lambda element, f=piece: f(element, *args, **kw))(inside)
        else:
            value = piece
        result, free = selection.where(chosen, asarray(value, x.dtype), result), free & ~chosen
    return reshape(result, x.shape)
