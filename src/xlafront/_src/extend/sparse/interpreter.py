"""The interpreter behind `sparsify`. Each of its values is an array or `Entries`."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.flow.cond import switch
from xlafront._src.api.flow.scan import scan
from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.api.staging.tracing import eval_shape
from xlafront._src.base.lists import cut
from xlafront._src.base.source import describe
from xlafront._src.control.checkpoint import name_p
from xlafront._src.control.custom_rule import custom_call_p
from xlafront._src.control.scan import scan_p
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import Holds, Primitive
from xlafront._src.extend.interpreter import Interpreter
from xlafront._src.extend.jaxprs import eval_eqn
from xlafront._src.extend.sparse import joins, products, shapes
from xlafront._src.extend.sparse.base import DotAxes
from xlafront._src.extend.sparse.elementwise import Value, apply_elementwise, densified
from xlafront._src.extend.sparse.entries import Entries, every_element, to_dense
from xlafront._src.extend.sparse.layouts import Layout, common_layout, in_layout, with_whole_batch
from xlafront._src.extend.sparse.ordering import sum_duplicates
from xlafront._src.extend.wrapped_bodies import with_custom_rule
from xlafront._src.library.numpy.creation import zeros
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice_p
from xlafront._src.ops.index.gather import gather_p
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.products.convolution import conv_general_dilated_p
from xlafront._src.ops.products.dot import dot_general_p
from xlafront._src.ops.products.precision import PrecisionLike
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim_p, reduce_sum_p
from xlafront._src.ops.shape.shapes import reshape_p, rev_p, transpose_p
from xlafront._src.ops.shape.slicing import concatenate_p, slice_p, split_p
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType

TO_DENSE = "sparse.todense"  # The name with which `todense` marks a traced array.

# Operations on one sparse array, whose other operands are indices.
_ON_ONE: dict[Primitive, Callable[..., Entries]] = {
    broadcast_in_dim_p: shapes.broadcast,
    dynamic_slice_p: shapes.window,
    gather_p: joins.gathered,
    reduce_sum_p: shapes.summed,
    reshape_p: shapes.reshaped,
    rev_p: shapes.reversed_along,
    slice_p: shapes.sliced,
    transpose_p: shapes.transposed,
}


def _in_dtype(x: Any, dtype: DType) -> Any:
    return (
        x._replace(data=_in_dtype(x.data, dtype)) if isinstance(x, Entries) else convert(x, dtype)
    )


def _all_sparse(values: Sequence[Value]) -> list[Entries]:
    kind = next(type(x) for x in values if isinstance(x, Entries))
    return [x if isinstance(x, Entries) else every_element(kind, x) for x in values]


def _accumulating(eqn: Eqn, values: Sequence[Value]) -> list[Value]:
    """The operands of a product, in the widest of their dtypes and the result's."""
    found = [atom.aval.dtype for atom in (*eqn.outvars, *eqn.invars)]
    dtype = found[0] if len(set(found)) == 1 else dtypes.result_type(*found)
    return [_in_dtype(x, dtype) for x in values]


def _split(mat: Entries, sizes: Sequence[int], axis: int) -> list[Value]:
    starts, limits, pieces = [0] * mat.ndim, list(mat.shape), list[Value]()
    for size in sizes:
        limits[axis] = starts[axis] + size
        pieces.append(shapes.sliced(mat, starts, limits, [1] * mat.ndim))
        starts[axis] += size
    return pieces


def _layouts(*options: Sequence[Any]) -> list[Layout | None]:
    """For each position, a layout that holds any of its values; None if one of them is dense."""
    groups = zip(*options, strict=True)
    return [common_layout(xs) if all(isinstance(x, Entries) for x in xs) else None for xs in groups]


def _conformed(values: Sequence[Any], layouts: Sequence[Layout | None]) -> list[Value]:
    pairs = zip(values, layouts, strict=True)
    return [densified(x) if layout is None else in_layout(x, layout) for x, layout in pairs]


def _settled(eqn: Eqn, step: Callable[[list[Value]], list[Value]], carry: list[Value]) -> Any:
    """The layouts in which a loop's step takes its carry and can return it."""
    layouts = _layouts(carry)
    for _ in range(2 * len(carry) + 1):  # A change may have to pass from each part to the next.
        start = eval_shape(lambda now=layouts: _conformed(carry, now))
        previous, layouts = layouts, _layouts(start, eval_shape(step, start))
        if layouts == previous:
            return layouts
    raise NotImplementedError(
        f"The loop at {describe(eqn.source)} carries a sparse array that gains entries at every "
        "step. Carry a dense one, or call sum_duplicates(nse=...) in a loop outside sparsify."
    )


class Sparsify(Interpreter):
    """Runs a program that was traced for dense arrays.

    Args:
        shortcuts: for some inputs, by `id`, a quicker way to their product with a dense array.
    """

    def __init__(self, shortcuts: dict[int, Callable[..., Array | None]] | None = None) -> None:
        self._shortcuts = shortcuts or {}

    def unlift(self, value: Value) -> Array:
        return densified(value)

    def apply(self, eqn: Eqn, values: list[Any]) -> list[Any]:
        primitive, params = eqn.primitive, eqn.params
        if not any(isinstance(x, Entries) for x in values):
            return eval_eqn(eqn, *values)
        if primitive in _ON_ONE:
            first, *indices = values[0], *map(densified, values[1:])
            if not isinstance(first, Entries):
                return eval_eqn(eqn, first, *indices)
            result = _ON_ONE[primitive](first, *indices, **params)
            return [to_dense(result) if primitive is reduce_sum_p and not result.ndim else result]
        if primitive is name_p:
            return [to_dense(values[0]) if params["name"] == TO_DENSE else values[0]]
        if primitive.elementwise and not primitive.multiple_results:
            return [apply_elementwise(eqn, values)]
        if primitive is dot_general_p:
            lhs, rhs = _accumulating(eqn, values)
            shortcut = self._shortcuts.get(id(values[0]))
            product = self._dot(
                lhs, rhs, params["dimension_numbers"], params["precision"], shortcut
            )
            return [_in_dtype(product, eqn.outvars[0].aval.dtype)]
        if primitive is conv_general_dilated_p:
            out, (lhs, rhs) = eqn.outvars[0].aval, _all_sparse(_accumulating(eqn, values))
            unused = ("precision", "preferred_element_type")  # Terms are multiplied one by one.
            options = {name: x for name, x in params.items() if name not in unused}
            return [_in_dtype(joins.convolved(lhs, rhs, out.shape, **options), out.dtype)]
        if primitive is concatenate_p:
            return [shapes.concatenated(_all_sparse(values), **params)]
        if primitive is split_p:
            return _split(values[0], **params)
        if primitive is custom_call_p:
            return with_custom_rule(_Canonical(), eqn, values)
        if primitive.holds is Holds.BRANCHES:
            return self._switch(params["branches"], *values)
        if primitive.holds is Holds.LOOP:
            loop = self._sparse_scan if primitive is scan_p else self._while
            return loop(eqn, values, **params)
        if primitive.holds is Holds.REGION:
            raise NotImplementedError(f"sparsify cannot take sparse arrays through {primitive}.")
        return super().apply(eqn, values)

    def _dot(
        self,
        lhs: Value,
        rhs: Value,
        numbers: DotAxes,
        precision: PrecisionLike,
        shortcut: Callable[..., Array | None] | None,
    ) -> Value:
        if isinstance(rhs, Entries):
            if isinstance(lhs, Entries):
                return joins.times_sparse(lhs, rhs, numbers)
            return products.dense_times(lhs, rhs, numbers, precision)
        assert isinstance(lhs, Entries)
        result = shortcut and shortcut(rhs, numbers)
        return products.times_dense(lhs, rhs, numbers, precision) if result is None else result

    def _switch(self, branches: Sequence[Jaxpr], index: Value, *values: Value) -> list[Value]:
        layouts = _layouts(*[eval_shape(lambda body=x: self.eval(body, *values)) for x in branches])
        cases = [lambda body=x: _conformed(self.eval(body, *values), layouts) for x in branches]
        return switch(densified(index), cases)

    def _while(
        self, eqn: Eqn, values: list[Value], jaxpr: Jaxpr, num_consts: int, **params: Any
    ) -> list[Value]:
        consts, initial = cut(values, num_consts)
        step = lambda carry: self.eval(jaxpr, *consts, *carry)
        layouts = _settled(eqn, step, initial)
        return while_loop(
            lambda carry: densified(carry[0]),
            lambda carry: _conformed(step(carry), layouts),
            _conformed(initial, layouts),
            **{name: params[name] for name in ("max_steps", "checkpoints")},
        )

    def _sparse_scan(
        self,
        eqn: Eqn,
        values: list[Value],
        jaxpr: Jaxpr,
        num_consts: int,
        num_carry: int,
        **options: Any,
    ) -> list[Value]:
        consts, initial, stacks = cut(values, num_consts, num_carry)
        # `scan` slices the arrays of these, and leaves the shapes that they record as they are.
        xs = [x._without_axis(0) if isinstance(x, Entries) else x for x in stacks]
        body = lambda carry, row: cut(self.eval(jaxpr, *consts, *carry, *row), num_carry)
        any_row = lambda: tree.tree_map(lambda x: zeros(x.shape[1:], x.dtype), xs)
        layouts = _settled(eqn, lambda carry: body(carry, any_row())[0], initial)

        def step(carry: list[Value], row: list[Value]) -> tuple[list[Value], list[Value]]:
            carry, ys = body(carry, row)
            return _conformed(carry, layouts), ys

        final, ys = scan(step, _conformed(initial, layouts), xs, **options)
        return final + [y._with_axis(0, len(y.data)) if isinstance(y, Entries) else y for y in ys]


class _Canonical(Sparsify):
    """A custom rule's tangent takes the indices of its result, so both must be in one order."""

    def eval(self, jaxpr: Jaxpr, /, *values: Any) -> list[Any]:
        ordered = lambda x: with_whole_batch(sum_duplicates(x, x.nse))
        results = Sparsify().eval(jaxpr, *values)
        return [ordered(x) if isinstance(x, Entries) else x for x in results]
