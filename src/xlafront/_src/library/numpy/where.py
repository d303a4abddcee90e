"""The public `where`, which joins two unrelated functions under one name."""

from typing import Any, overload

from xlafront._src.library.numpy import selection
from xlafront._src.library.numpy.index.masks import nonzero
from xlafront._src.values.array import Array, ArrayLike


@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> Array: ...
@overload
def where(
    condition: ArrayLike,
    /,
    *,
    size: int | None = None,
    fill_value: Any = None,
) -> tuple[Array, ...]: ...
def where(
    condition: ArrayLike,
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    /,
    *,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    """`x` where the condition holds, and else `y`. With the condition alone, it is `nonzero`.

    The derivative of the side that is not chosen is ignored, even if it is infinite or NaN.
    """
    if x is None and y is None:
        return nonzero(condition, size=size, fill_value=fill_value)
    if x is None or y is None:
        raise ValueError("where takes both x and y, or neither.")
    if size is not None or fill_value is not None:
        raise ValueError("where takes size and fill_value only without x and y.")
    return selection.where(condition, x, y)
