"""Scaled dot-product attention."""

import functools
import math
import operator
from typing import Any, Literal, overload

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.nn.normalization import softmax
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.softmax import logsumexp
from xlafront._src.ops.pointwise.elementwise import convert, select, stop_gradient_p
from xlafront._src.ops.products.dot import dot_general
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import reshape, transpose
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.types import Shape, as_shape


def _four_axes(name: str, x: Array) -> Array:
    if x.ndim > 4:
        raise ValueError(f"The {name} of dot_product_attention has over four axes: {x.shape}.")
    return reshape(x, (1,) * (4 - x.ndim) + x.shape)


def _check_heads(query: Array, key: Array, value: Array) -> None:
    (batch, _, heads, width), (key_batch, _, key_heads, key_width) = query.shape, key.shape
    grouped = key_heads > 0 and heads % key_heads == 0
    if (batch, width) != (key_batch, key_width) or value.shape != key.shape or not grouped:
        raise ValueError(
            "dot_product_attention needs a query of shape (B, T, N, H), and a key and a value of "
            f"shape (B, S, K, H) where K divides N; got {query.shape}, {key.shape}, {value.shape}."
        )
    if not query.dtype == key.dtype == value.dtype:
        raise ValueError(
            "The query, key and value of dot_product_attention must have one dtype, got "
            f"{query.dtype}, {key.dtype} and {value.dtype}."
        )


def _per_score(name: str, x: Array, scores: Array) -> Array:
    x = _four_axes(name, x)
    if any(size not in (1, full) for size, full in zip(x.shape, scores.shape, strict=True)):
        raise ValueError(f"A {name} of shape {x.shape} does not broadcast to {scores.shape}.")
    return x


def _is_within(lengths: Array, shape: Shape, axis: int) -> Array:
    """Whether each position along `axis` is less than its sequence's length."""
    if lengths.shape != shape[:1] or lengths.aval.kind not in "iu":
        raise ValueError(f"Sequence lengths must be {shape[0]} integers, got {lengths.aval}.")
    return _positions(shape, axis) < reshape(convert(lengths, dtypes.int32), (shape[0], 1, 1, 1))


def _positions(shape: Shape, axis: int) -> Array:
    return broadcasted_iota(dtypes.int32, [shape[i] if i == axis else 1 for i in range(4)], axis)


@composite("is_causal", "window", "return_residual")
def _attend(
    arrays: dict[str, Array], is_causal: bool, window: Shape | None, return_residual: bool
) -> Any:
    query, key, value = (_four_axes(name, arrays[name]) for name in ("query", "key", "value"))
    _check_heads(query, key, value)
    batch, targets, heads, width = query.shape
    _, sources, key_heads, _ = key.shape
    # Each key head serves a group of query heads, whose rows are stacked for one product.
    group, wide = heads // key_heads, dtypes.promote_types(query.dtype, dtypes.float32)
    grouped = reshape(query, (batch, key_heads, group * targets, width), (0, 2, 1, 3))
    scores = dot_general(
        grouped, key, (((3,), (3,)), ((0, 1), (0, 2))), preferred_element_type=wide
    )
    scores = reshape(scores, (batch, heads, targets, sources))
    scores = scores * (
        convert(arrays["scale"], wide) if "scale" in arrays else 1 / math.sqrt(width)
    )
    if "bias" in arrays:
        scores = scores + convert(_per_score("bias", arrays["bias"], scores), wide)

    allowed = []
    if "mask" in arrays:
        if arrays["mask"].aval.kind != "b":
            raise ValueError(f"The mask must be boolean, got {arrays['mask'].aval}. Use bias.")
        allowed.append(_per_score("mask", arrays["mask"], scores))
    if is_causal or window:
        lag = _positions(scores.shape, 2) - _positions(scores.shape, 3)
        allowed += [lag >= 0] if is_causal else []
        allowed += [lag <= window[0], lag >= -window[1]] if window else []
    for name, axis in [("query_lengths", 2), ("key_lengths", 3)]:
        allowed += [_is_within(arrays[name], scores.shape, axis)] if name in arrays else []
    if allowed:
        # Finite, so that a row with nothing allowed gives no NaN.
        excluded = -0.7 * float(dtypes.finfo(wide).max)
        scores = select(functools.reduce(operator.and_, allowed), scores, excluded)

    weights = reshape(convert(softmax(scores), value.dtype), (*grouped.shape[:3], sources))
    result = dot_general(weights, value, (((3,), (1,)), ((0, 1), (0, 2))))
    result = transpose(reshape(result, (batch, heads, targets, width)), (0, 2, 1, 3))
    if "query_lengths" in arrays:
        result = select(_is_within(arrays["query_lengths"], result.shape, 1), result, 0)
    shape = arrays["query"].shape
    if not return_residual:
        return reshape(result, shape)
    totals = convert(logsumexp(stop_gradient_p.bind(scores), -1), result.dtype)
    return reshape(result, shape), reshape(totals, shape[:-1], (0, 2, 1))


@overload
def dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    query_seq_lengths: ArrayLike | None = None,
    key_value_seq_lengths: ArrayLike | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    return_residual: Literal[False] = False,
) -> Array: ...
@overload
def dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    query_seq_lengths: ArrayLike | None = None,
    key_value_seq_lengths: ArrayLike | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    return_residual: Literal[True],
) -> tuple[Array, Array]: ...
@overload
def dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    query_seq_lengths: ArrayLike | None = None,
    key_value_seq_lengths: ArrayLike | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    return_residual: bool = False,
) -> Any: ...
def dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    query_seq_lengths: ArrayLike | None = None,
    key_value_seq_lengths: ArrayLike | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    return_residual: bool = False,
) -> Any:
    """`softmax(scale * query @ key.T + bias) @ value` per head, with scores in float32 or wider.

    Args:
        query: of shape (batch, targets, heads, width). The batch axis may be left out.
        key, value: of shape (batch, sources, key heads, width) and the dtype of `query`. The key
            heads must divide the heads; each serves a group of consecutive ones.
        bias: added to the scores. It broadcasts to (batch, heads, targets, sources).
        mask: booleans that broadcast likewise. A source takes part where it is true.
        scale: by default `width ** -0.5`.
        is_causal: a target attends to no later source.
        query_seq_lengths, key_value_seq_lengths: per batch element, where padding starts. Padded
            targets give zeros.
        local_window_size: how many sources to the (left, right) of a target it attends to, or one
            number for both.
        implementation: None or "xla".
        return_residual: also return the scores' `logsumexp`, of shape (batch, targets, heads).

    Returns:
        An array like `query`; with `return_residual`, `(result, residual)`.

    Example:
        >>> query = key = xnp.zeros((3, 1, 1))  # Equal scores: each target takes a mean.
        >>> value = xnp.array([2.0, 4.0, 6.0]).reshape(3, 1, 1)
        >>> print(xf.nn.dot_product_attention(query, key, value, is_causal=True).ravel())
        [2. 3. 4.]
    """
    if implementation not in (None, "xla"):
        raise ValueError(f"Unsupported implementation {implementation!r}; there is only 'xla'.")
    window = None if local_window_size is None else as_shape(local_window_size)
    if window is not None and len(window) not in (1, 2):
        raise ValueError(f"local_window_size is one size or (left, right), got {window}.")
    given = {
        **{"query": query, "key": key, "value": value, "bias": bias, "mask": mask, "scale": scale},
        **{"query_lengths": query_seq_lengths, "key_lengths": key_value_seq_lengths},
    }
    arrays = {name: asarray(x) for name, x in given.items() if x is not None}
    return _attend(
        arrays, bool(is_causal), window and (window[0], window[-1]), bool(return_residual)
    )
