"""`dot_product_attention` as users call it: its arguments, and the choice of a way."""

import math
import numbers
from typing import Any, Literal, overload

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.base.config import local
from xlafront._src.library.nn.attention import cudnn
from xlafront._src.library.nn.attention.planning import is_long
from xlafront._src.library.nn.attention.primitives import attention_p
from xlafront._src.library.nn.attention.scores import (
    LENGTHS,
    PER_SCORE,
    SEQUENCES,
    Heads,
    Operands,
    Spec,
    score_dtype,
)
from xlafront._src.library.nn.attention.whole import (
    Attended,
    has_one_scale,
    scores_of,
    weighted_values,
)
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.softmax import logsumexp
from xlafront._src.ops.pointwise.elementwise import convert, select, stop_gradient_p
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike, ConcreteArray
from xlafront._src.values.sizes.dims import max_dim, min_dim, surely_at_least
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


def _per_score(name: str, x: Array, scores: Shape) -> Array:
    x = _four_axes(name, x)
    if any(size not in (1, full) for size, full in zip(x.shape, scores, strict=True)):
        raise ValueError(f"A {name} of shape {x.shape} does not broadcast to {scores}.")
    return x


def _checked(arrays: dict[str, Array]) -> Operands:
    operands = {name: _four_axes(name, arrays[name]) for name in SEQUENCES}
    _check_heads(*operands.values())
    query, key, _ = operands.values()
    (batch, targets, heads, _), sources = query.shape, key.shape[1]
    if "mask" in arrays and arrays["mask"].aval.kind != "b":
        raise ValueError(f"The mask must be boolean, got {arrays['mask'].aval}. Use bias.")
    for name in filter(arrays.__contains__, ("bias", "mask", "scale")):
        operands[name] = _per_score(name, arrays[name], (batch, heads, targets, sources))
    for name in filter(arrays.__contains__, LENGTHS):
        lengths = arrays[name]
        if lengths.shape != (batch,) or lengths.aval.kind not in "iu":
            raise ValueError(f"Sequence lengths must be {batch} integers, got {lengths.aval}.")
        operands[name] = reshape(convert(lengths, dtypes.int32), (batch, 1, 1, 1))
    return operands


def _spec(operands: Operands, scale: float | None, is_causal: bool, window: Shape | None) -> Spec:
    (_, targets, _, width), sources = operands["query"].shape, operands["key"].shape[1]
    left, right = window or (targets, sources)
    right = min_dim(right, 0) if is_causal else right
    return Spec(
        scale=1 / math.sqrt(width) if scale is None else scale,
        least_lag=None if surely_at_least(right, sources) else min_dim(-right, targets),
        most_lag=None if surely_at_least(left, targets) else max_dim(left, -sources),
        precision=local.settings.default_matmul_precision,
    )


def _as_one_equation(
    operands: Operands, spec: Spec, uses_cudnn: bool, saves: bool
) -> tuple[Array, Array | None]:
    """The result and, if `saves`, the scores' `logsumexp`."""
    dtype = operands["query"].dtype
    if "scale" in operands:  # It goes into the query, which must not be rounded for that.
        operands = operands | {n: convert(operands[n], score_dtype(dtype)) for n in SEQUENCES}
        operands["query"] *= convert(operands["scale"], score_dtype(dtype))
        spec = spec._replace(scale=1.0)
    names = tuple(filter(operands.__contains__, SEQUENCES + PER_SCORE))
    out, *statistics = attention_p.bind(
        *map(operands.get, names), names=names, spec=spec, uses_cudnn=uses_cudnn, saves=saves
    )
    return convert(out, dtype), Attended(out, *statistics).logsumexp() if saves else None


def _is_known_number(x: object) -> bool:
    return isinstance(x, numbers.Real) or (
        isinstance(x, (ConcreteArray, np.ndarray, np.generic)) and not x.ndim
    )


@composite("scale", "is_causal", "window", "uses_cudnn", "return_residual")
def _attend(
    arrays: dict[str, Array],
    scale: float | None,
    is_causal: bool,
    window: Shape | None,
    uses_cudnn: bool,
    return_residual: bool,
) -> Any:
    operands = _checked(arrays)
    spec, shape = _spec(operands, scale, is_causal, window), arrays["query"].shape
    if uses_cudnn:
        out, totals = _as_one_equation(cudnn.adapted(operands, spec), spec, True, return_residual)
    elif is_long(operands["query"].aval, operands["key"].aval) and has_one_scale(operands):
        out, totals = _as_one_equation(operands, spec, False, return_residual)
    else:
        scores, totals = scores_of(operands, spec), None
        out = weighted_values(scores, operands, spec)
        if return_residual:
            totals = logsumexp(stop_gradient_p.bind(scores), -1, keepdims=True)
            totals = Heads.of(operands).by_target(totals)
    if "query_lengths" in operands:
        targets = broadcasted_iota(dtypes.int32, (1, out.shape[1], 1, 1), 1)
        out = select(targets < operands["query_lengths"], out, 0)
    if totals is None:
        return reshape(out, shape)
    return reshape(out, shape), reshape(convert(totals, out.dtype), shape[:-1])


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

    Long sequences go in blocks, so that memory grows with their length and not with its square,
    also under derivatives. A target whose sources are all masked gives the mean of the values.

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
        implementation: None or "xla"; or "cudnn" for NVIDIA's kernels, which need a GPU, float16
            or bfloat16, and a `scale` that is a number.
        return_residual: also return the scores' `logsumexp`, of shape (batch, targets, heads).

    Returns:
        An array like `query`; with `return_residual`, `(result, residual)`.

    Example:
        >>> query = key = xnp.zeros((3, 1, 1))  # Equal scores: each target takes a mean.
        >>> value = xnp.array([2.0, 4.0, 6.0]).reshape(3, 1, 1)
        >>> print(xf.nn.dot_product_attention(query, key, value, is_causal=True).ravel())
        [2. 3. 4.]
    """
    if implementation not in (None, "xla", "cudnn"):
        raise ValueError(f"Unsupported implementation {implementation!r}; use 'xla' or 'cudnn'.")
    window = None if local_window_size is None else as_shape(local_window_size)
    if window is not None and len(window) not in (1, 2):
        raise ValueError(f"local_window_size is one size or (left, right), got {window}.")
    given = {
        **{"query": query, "key": key, "value": value, "bias": bias, "mask": mask},
        **{"query_lengths": query_seq_lengths, "key_lengths": key_value_seq_lengths},
    }
    arrays = {name: asarray(x) for name, x in given.items() if x is not None}
    uses_cudnn = implementation == "cudnn"
    # Elsewhere the scale is an operand, so that a new value needs no new trace.
    prefers_constant = uses_cudnn or is_long(arrays["query"].aval, arrays["key"].aval)
    if scale is not None and prefers_constant and _is_known_number(scale):
        scale = float(scale)
    elif scale is not None:
        arrays["scale"], scale = asarray(scale), None
    window = window and (window[0], window[-1])
    return _attend(arrays, scale, bool(is_causal), window, uses_cudnn, bool(return_residual))
