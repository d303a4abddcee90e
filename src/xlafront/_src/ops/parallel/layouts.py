"""Choosing the order of an array's elements in memory."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value, integers
from xlafront._src.backend.execute import relaid
from xlafront._src.backend.layouts import check_layout
from xlafront._src.base.generics import T
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.shape.shapes import Batched, past
from xlafront._src.values import tree
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import Array, ConcreteArray
from xlafront._src.values.convert import as_array
from xlafront._src.values.layouts import Layout, LayoutChoice
from xlafront._src.values.types import ShapedArray


def _copy(x: ConcreteArray, *, layout: Layout) -> ConcreteArray:
    now: Any = x.format.layout
    asked = layout.update(tiling=now.tiling) if layout.tiling is None else layout
    return x if asked == now else relaid(x, layout)


def _indices(values: Sequence[int]) -> str:
    return f"dense<{integers(values) if values else ''}> : tensor<{len(values)}xindex>"


def _lower(ctx: Emitter, out: ShapedArray, x: Value, *, layout: Layout) -> Value:
    check_layout(layout, out, ctx.platform)
    ctx.module.has_other_layouts = True
    order = _indices(layout.major_to_minor[::-1])
    attributes = (
        'call_target_name = "LayoutConstraint", '
        f"operand_layouts = [{order}], result_layouts = [{order}]"
    )
    if layout.tiling:
        attributes += f", result_tilings = [[{', '.join(map(_indices, layout.tiling))}]]"
    return ctx.op("stablehlo.custom_call", [x], out, attributes)


def _batch(args: Sequence[Array], axes: Sequence[int], *, layout: Layout) -> Batched:
    """The batch axis is the slowest, so that each lane has the layout."""
    order = (axes[0], *past(layout.major_to_minor, axes[0]))
    return in_layout(args[0], layout.update(major_to_minor=order)), axes[0]


layout_constraint_p = Primitive(
    "layout_constraint",
    infer=lambda x, *, layout: x,
    impl=_copy,
    lower=_lower,
    linear=True,
    transpose=lambda ct, x, *, layout: [in_layout(ct, layout)],
    batch=_batch,
)


def in_layout(x: Array, layout: LayoutChoice) -> Array:
    if not isinstance(layout, Layout):
        raise ValueError(f"Expected a Layout, got {layout!r:.60}. Only jit takes Layout.AUTO.")
    layout.check_compatible_aval(x.shape)
    return layout_constraint_p.bind(x, layout=layout)


def with_layout_constraint(x: T, layouts: Any) -> T:
    """Store the arrays of the pytree `x`, and their derivatives, in `layouts`, a prefix of it.

    Inside `jit` it binds only these values. A result's layout is chosen by `out_shardings`.
    """
    leaves, treedef = tree.flatten(x)
    chosen = tree.broadcast_prefix(layouts, treedef, "with_layout_constraint's layouts")
    return treedef.unflatten(aliased(list(map(in_layout, map(as_array, leaves), chosen))))
