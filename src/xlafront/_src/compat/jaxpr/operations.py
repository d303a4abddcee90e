"""JAX's primitives that hold no jaxpr, each with the way from our parameters to JAX's and back."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront import lax, numpy as xnp
from xlafront._src.compat.jaxpr.built_in import BuiltIn, Show
from xlafront._src.compat.jaxpr.records import Jaxpr, JaxprEqn
from xlafront._src.control import checkpoint
from xlafront._src.core.jaxpr import Var
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.library.linalg import cholesky, eigen, lu, qr, svd, triangular
from xlafront._src.ops import barrier, bit_generator
from xlafront._src.ops.index import dynamic_slicing, gather, scatter, sort
from xlafront._src.ops.parallel import collectives, variance
from xlafront._src.ops.pointwise import (
    arithmetic,
    bessel,
    bits,
    complex_parts,
    elementwise,
    incomplete,
    logic,
    rounding,
    special,
    transcendental,
)
from xlafront._src.ops.products import convolution, dot, fft
from xlafront._src.ops.reduce import arg_reductions, cumulative, pooling, reductions
from xlafront._src.ops.shape import broadcasting, creation, shapes, slicing
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray
from xlafront.lax import linalg

_MODULES = (
    *(arithmetic, bessel, bits, complex_parts, elementwise, incomplete, logic, rounding, special),
    *(transcendental, dynamic_slicing, gather, scatter, sort, collectives, variance, barrier),
    *(convolution, dot, fft, arg_reductions, cumulative, pooling, reductions, bit_generator),
    *(broadcasting, creation, shapes, slicing, checkpoint),
    *(cholesky, eigen, lu, qr, svd, triangular),
)
_OURS = {x.name: x for m in _MODULES for x in vars(m).values() if isinstance(x, Primitive)}
ROWS: dict[str, BuiltIn] = {}  # By JAX's name of the variable, less its `_p`.


def _row(
    name: str,
    function: Callable[..., Any] | None = None,
    show: Show | None = None,
    *,
    own: str | None = None,
    many: bool = False,
    **unused: Any,
) -> None:
    """Add a primitive. By default it has a namesake among ours, and another in `lax`.

    Args:
        function: it gets a parameter among `unused` only if that differs from its default.
        own: the name of ours, or "" if none is shown as this one.
        unused: JAX's parameters that ours lacks, with their defaults.
    """
    call = function or getattr(lax, name)

    def bind(*args: Any, **params: Any) -> Any:
        return call(
            *args, **{k: x for k, x in params.items() if k not in unused or x is not unused[k]}
        )

    def shown(avals: Sequence[ShapedArray], params: Params) -> Params | None:
        found = show(avals, params) if show else params
        return None if found is None else found | unused

    ours = _OURS.get(name if own is None else own)
    ROWS[name.replace("-", "_")] = BuiltIn(name, bind, ours, shown, tuple(unused), many)


def _with_sharding(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *xs, sharding=None, **params: function(*xs, out_sharding=sharding, **params)


# Elementwise operations.

_PLAIN = (
    "abs acos acosh add asin asinh atan atan2 atanh ceil clamp clz complex cosh digamma div eq erf "
    "erf_inv floor ge gt igamma igamma_grad_a igammac imag integer_pow is_finite le lgamma lt max "
    "min mulhi ne neg nextafter polygamma population_count pow real reduce_precision rem round "
    "select_n shift_left shift_right_arithmetic shift_right_logical sign sinh sqrt square sub zeta"
)
_WITH_ACCURACY = "cbrt cos erfc exp exp2 expm1 log log1p logistic rsqrt sin sqrt tan tanh"
for _name in _PLAIN.split():
    _row(_name)
for _name in _WITH_ACCURACY.split():
    _row(_name, accuracy=None)
for _name in "and", "or", "xor", "not":
    _row(_name, getattr(lax, f"bitwise_{_name}"))
_row("bessel_i0e", None, lambda _, p: {} if p["order"] == 0 else None, own="bessel_ie")
_row("bessel_i1e", None, lambda _, p: {} if p["order"] == 1 else None, own="bessel_ie")
_row("mul", out_dtype=None)
_row("regularized_incomplete_beta", lax.betainc)
_row("stop_gradient", lambda x: lax.stop_gradient(as_array(x)))
_row("name", lambda x, *, name: checkpoint.name_p.bind(as_array(x), name=name))
_row("conj", lambda x, input_dtype: lax.conj(x), lambda xs, _: {"input_dtype": xs[0].dtype})
_row("bitcast_convert_type")
_row(
    "convert_element_type",
    lambda x, *, new_dtype, weak_type=False: elementwise.convert(as_array(x), new_dtype, weak_type),
    sharding=None,
)

# Shapes and indices.

_row("broadcast_in_dim", _with_sharding(lax.broadcast_in_dim), sharding=None)
_row("reshape", _with_sharding(lax.reshape), dimensions=None, sharding=None)
_row("iota", _with_sharding(lax.broadcasted_iota), sharding=None)
for _name in "transpose", "rev", "pad":
    _row(_name)
_row("slice", None, lambda _, p: p if set(p["strides"]) - {1} else p | {"strides": None})
_row("concatenate", lambda *xs, dimension: lax.concatenate(xs, dimension))
_row("split", many=True)
_row(
    "dynamic_slice",
    lambda x, *at, slice_sizes: lax.dynamic_slice(x, at, slice_sizes, allow_negative_indices=False),
)
_row(
    "dynamic_update_slice",
    lambda x, new, *at: lax.dynamic_update_slice(x, new, at, allow_negative_indices=False),
)
_row("gather", out_sharding=None)


def _scatter_row(name: str, combine: str | None) -> None:
    def show(avals: Sequence[ShapedArray], params: Params) -> Params:
        if combine is None:
            return params | {"update_jaxpr": None, "update_consts": ()}
        old, new, out = (Var(ShapedArray((), avals[0].dtype)) for _ in range(3))
        row = ROWS[combine]
        eqn = JaxprEqn([old, new], [out], row, row.show([], {}) or {})
        return params | {"update_jaxpr": Jaxpr([], [old, new], [out], [eqn]), "update_consts": ()}

    def bind(*args: Any, update_jaxpr: Any = None, update_consts: Any = (), **params: Any) -> Any:
        if combine is None and update_jaxpr is not None:
            raise NotImplementedError("scatter_p takes no update_jaxpr. Use lax.scatter_apply.")
        return getattr(lax, name.replace("-", "_"))(*args, **params)

    _row(name, bind, show, out_sharding=None)


_scatter_row("scatter", None)
for _name in "add", "sub", "mul", "max", "min":
    _scatter_row(f"scatter-{_name}", _name)
_row("sort", lambda *xs, **params: lax.sort(xs, **params), many=True)
_row("top_k", None, lambda xs, p: p | {"axis": xs[0].ndim - 1}, many=True, is_stable=True)

# Reductions and products.

for _name in "sum", "max", "min":
    _row(f"reduce_{_name}", out_sharding=None)
for _name in "prod", "and", "or", "xor":
    _row(f"reduce_{_name}")
for _name in "sum", "prod", "max", "min", "logsumexp":
    _row(f"cum{_name}")
for _name in "argmax", "argmin":
    _row(_name, lambda x, *, axes, index_dtype, f=getattr(lax, _name): f(x, *axes, index_dtype))

WINDOW_PARAMS = "window_dimensions", "window_strides", "padding", "base_dilation", "window_dilation"


def _pool(combine: Callable[..., Any], identity: Callable[..., Any], x: Any, **window: Any) -> Any:
    x = as_array(x)
    return lax.reduce_window(x, x.dtype.type(identity(x.aval)), combine, **window)


for _name, _combine, _identity in [
    ("sum", lax.add, lambda _: 0),
    ("max", lax.max, reductions.lowest),
    ("min", lax.min, reductions.highest),
]:
    _row(
        f"reduce_window_{_name}",
        functools.partial(_pool, _combine, _identity),
        lambda _, params: dict(zip(WINDOW_PARAMS, params["window"], strict=True)),
    )
_row("dot_general", out_sharding=None)
_row("conv_general_dilated", out_sharding=None)
_row("fft")
_row("optimization_barrier", lambda *xs: lax.optimization_barrier(xs), many=True)
_row("rng_bit_generator", many=True, out_sharding=None)

# Collectives.

for _name in "psum", "pmax", "pmin":
    _row(
        _name,
        lambda x, *, axes, axis_index_groups, f=getattr(lax, _name): f(
            x, axes, axis_index_groups=axis_index_groups
        ),
        lambda _, p: {"axes": p["team"].names, "axis_index_groups": p["team"].groups},
    )
_row(
    "axis_index",
    None,
    lambda _, p: {"axis_name": names if len(names := p["team"].names) > 1 else names[0]},
)
_row("ppermute", None, lambda _, p: {"axis_name": p["team"].names, "perm": p["perm"]})
_row("all_to_all", own="")
_row(
    "all_gather",
    lambda x, *, all_gather_dimension, axis_size, **params: lax.all_gather(
        x, axis=all_gather_dimension, **params
    ),
    own="",
)

# Operations that ours are never shown as, but that an interpreter may bind or have a rule for.

_row("copy", xnp.copy, own="")
_row("add_any", lax.add, own="")
_row("stack", lambda *xs, axis: lax.stack(xs, axis), own="")
_row("unstack", own="", many=True)
_row("squeeze", own="")
_row("tile", own="")
_row("eq_to", lambda x, y: ~(_below(x, y) | _below(y, x)), own="")
_row("le_to", lambda x, y: ~_below(y, x), own="")
_row("lt_to", lambda x, y: _below(x, y), own="")
_row(
    "approx_top_k",
    lambda x, *, is_max_k, **params: (lax.approx_max_k if is_max_k else lax.approx_min_k)(
        x, **params
    ),
    own="",
    many=True,
)
_RECENT = (
    "acospi asinpi atan2pi atanpi cospi exp2m1 fma fmuladd log2 log2p1 one_minus_square sinpi tanpi"
)
for _name in _RECENT.split():
    if hasattr(lax, _name):
        _row(_name, own="", accuracy=None)


def _below(x: Any, y: Any) -> Any:
    """`x < y` in the total order of floats, where zeros and NaNs have signs."""

    def rank(z: Any) -> Any:
        if z.aval.kind != "f":
            return z
        signed = lax.bitcast_convert_type(z, f"int{8 * z.dtype.itemsize}")
        return lax.select(signed < 0, signed ^ xnp.iinfo(signed.dtype).max, signed)

    return lax.lt(*map(rank, elementwise.operands(x, y)))


LAX = dict(ROWS)

# Matrix routines. Ours that skip the vectors of `eigh` have other results than JAX's.

_row("cholesky", functools.partial(linalg.cholesky, symmetrize_input=False))
_row("triangular_solve", linalg.triangular_solve)
_row("lu", linalg.lu, many=True)
_row("qr", linalg.qr, many=True, use_magma=None)
_row(
    "eigh",
    lambda x, *, algorithm, **params: linalg.eigh(
        x, symmetrize_input=False, implementation=algorithm, **params
    ),
    lambda _, p: {"lower": p["lower"], "algorithm": p["algorithm"]} if p["vectors"] else None,
    many=True,
    sort_eigenvalues=True,
    subset_by_index=None,
)


def _svd(x: Any, **params: Any) -> list[Any]:
    """The primitive gives the singular values first, and the function second."""
    found: Any = linalg.svd(x, **params)
    return [found[1], found[0], found[2]] if params["compute_uv"] else [found]


_row("svd", _svd, many=True, subset_by_index=None)
for _name in "eig", "hessenberg", "schur", "tridiagonal":
    _row(_name, getattr(linalg, _name), own="", many=True)
for _name in (
    "cholesky_update",
    "householder_product",
    "lu_pivots_to_permutation",
    "tridiagonal_solve",
):
    _row(_name, getattr(linalg, _name), own="")

LINALG = {name: row for name, row in ROWS.items() if name not in LAX}
