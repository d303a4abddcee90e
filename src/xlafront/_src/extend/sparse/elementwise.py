"""Elementwise operations with sparse operands. The result is sparse if zeros give zero."""

import functools
from collections.abc import Sequence

import numpy as np

from xlafront._src.api.staging.compile_time import ensure_compile_time_eval
from xlafront._src.base.source import describe
from xlafront._src.core.jaxpr import Eqn
from xlafront._src.extend.sparse.entries import (
    Entries,
    coordinates,
    only_where,
    to_dense,
    values_at,
)
from xlafront._src.extend.sparse.joins import multiplied
from xlafront._src.extend.sparse.layouts import common_layout, flattened
from xlafront._src.extend.sparse.ordering import merged, slots, without_duplicates
from xlafront._src.extend.sparse.shapes import broadcast, reshaped, stacked_entries
from xlafront._src.library.numpy.creation import zeros
from xlafront._src.ops.pointwise import arithmetic, complex_parts, elementwise, logic
from xlafront._src.values.array import Array, ConcreteArray
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.types import Shape

Value = Array | Entries
# Linear in one operand, so entries with the same index need not be added up first.
_LINEAR = {
    *(elementwise.neg_p, elementwise.mul_p, elementwise.stop_gradient_p, arithmetic.div_p),
    *(complex_parts.real_p, complex_parts.imag_p, complex_parts.conj_p),
}


def densified(x: Value) -> Array:
    return to_dense(x) if isinstance(x, Entries) else x


def _is_known_scalar(x: Value) -> bool:
    return isinstance(x, ConcreteArray) and x.size == 1


def _keeps_zeros(eqn: Eqn, values: Sequence[Value]) -> bool:
    """Whether the result is zero wherever all the sparse operands are."""
    primitive, is_sparse = eqn.primitive, [isinstance(x, Entries) for x in values]
    if primitive in (elementwise.mul_p, logic.and_p):
        return True
    if primitive is arithmetic.div_p:
        return is_sparse == [True, False]
    if primitive is elementwise.select_n_p and not is_sparse[0]:
        is_zero = lambda x: _is_known_scalar(x) and not np.asarray(x).any()
        return all(isinstance(x, Entries) or is_zero(x) for x in values[1:])
    if primitive is elementwise.select_n_p and _is_known_scalar(values[1]):
        return not np.asarray(values[1]).any()
    if not all(isinstance(x, Entries) or _is_known_scalar(x) for x in values):
        return False
    with ensure_compile_time_eval():
        probes = [scalar_like(x.data, 0) if isinstance(x, Entries) else x for x in values]
        return not np.asarray(primitive.bind(*probes, **eqn.params)).any()


def _broadcast_to(mat: Entries, shape: Shape) -> Entries:
    if mat.shape == shape:
        return mat
    return broadcast(mat, shape, range(len(shape) - mat.ndim, len(shape)))


def _have_one_pattern(mats: Sequence[Entries]) -> bool:
    return all(x.indices is mats[0].indices and x.shape == mats[0].shape for x in mats)


def _on_one_pattern(mats: Sequence[Entries]) -> list[Entries]:
    """The same arrays, each with an entry wherever any of them has one, and no duplicates."""
    if _have_one_pattern(mats):
        return list(map(without_duplicates, mats))
    n_batch, n_dense, *_ = common_layout(mats)
    mats = [flattened(x, n_batch, n_dense) for x in mats]

    def on_all_indices(position: int) -> Entries:
        blanks = [x._replace(data=zeros(x.data.shape, mats[position].dtype)) for x in mats]
        return stacked_entries([*blanks[:position], mats[position], *blanks[position + 1 :]])

    padded = list(map(on_all_indices, range(len(mats))))
    slot = slots(padded[0])
    return [merged(x, slot, x.nse) for x in padded]


def _is_linear(eqn: Eqn, mats: Sequence[Entries]) -> bool:
    """Integers are divided, and made from floats, with rounding. Booleans add up by `or`."""
    is_inexact = eqn.outvars[0].aval.kind in "fc"
    if eqn.primitive is elementwise.convert_element_type_p:
        return is_inexact and mats[0].data.aval.kind in "fc"
    if eqn.primitive in (elementwise.add_p, elementwise.sub_p):
        return _have_one_pattern(mats)
    is_rounded = eqn.primitive is arithmetic.div_p and not is_inexact
    return len(mats) == 1 and eqn.primitive in _LINEAR and not is_rounded


def _refuse(eqn: Eqn) -> NotImplementedError:
    return NotImplementedError(
        f"{eqn.primitive} of a sparse array, at {describe(eqn.source)}, would have a dense result "
        f"{eqn.outvars[0].aval}. If that is what you want, call sparse.todense on it first."
    )


def apply_elementwise(eqn: Eqn, values: Sequence[Value]) -> Value:
    primitive, out = eqn.primitive, eqn.outvars[0].aval
    bind = functools.partial(primitive.bind, **eqn.params)
    if out.ndim:
        values = [x if x.ndim else densified(x) for x in values]
    mats = [x for x in values if isinstance(x, Entries)]
    if not mats or not _keeps_zeros(eqn, values):
        # That costs no more memory than the program already takes.
        if not mats or out.size <= max(x.size if isinstance(x, Array) else 1 for x in values):
            return bind(*map(densified, values))
        raise _refuse(eqn)
    if primitive is elementwise.mul_p and len(mats) == 2 and not _have_one_pattern(mats):
        of_rank = lambda x: reshaped(x, (1,) * (out.ndim - x.ndim) + x.shape)
        lhs, rhs = (x if x.ndim == out.ndim else of_rank(x) for x in mats)
        return multiplied(lhs, rhs, out.shape)
    mats = [_broadcast_to(x, out.shape) for x in mats]
    is_sum = primitive in (elementwise.add_p, elementwise.sub_p) and len(mats) == 2
    if is_sum and not _have_one_pattern(mats):
        lhs, rhs = mats
        sign = (lambda x: x) if primitive is elementwise.add_p else elementwise.neg_p.bind
        return stacked_entries([lhs, rhs._replace(data=sign(rhs.data))])
    if not _is_linear(eqn, mats):
        mats = _on_one_pattern(mats)
    pattern, stored = mats[0], iter(mats)
    gathered = lambda x: values_at(pattern, x) if x.ndim else x
    data = bind(*[next(stored).data if isinstance(x, Entries) else gathered(x) for x in values])
    return pattern._replace(data=only_where(coordinates(pattern)[1], data))
