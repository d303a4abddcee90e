"""`shard_map`."""

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, overload

from xlafront._src.api.arguments import prefix_per_leaf, wraps
from xlafront._src.api.trees import FlatFunction, argument_names, as_operands, check_callable
from xlafront._src.base.config import local
from xlafront._src.base.generics import P, R
from xlafront._src.base.lists import keep, merge
from xlafront._src.base.source import function_name
from xlafront._src.control.shard_map import Layout, Region, bind_manual
from xlafront._src.core.boundary import boundary
from xlafront._src.core.stage import evaluates_eagerly, stage
from xlafront._src.core.tiling_rules import refuse_if_strict
from xlafront._src.core.trace import Origin
from xlafront._src.run.shard_map import run_eagerly
from xlafront._src.values import tree
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.mesh import (
    UNCONSTRAINED,
    BaseMesh,
    Mesh,
    PartitionSpec,
    axes_per_dimension,
    check_spec,
)
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.types import ShapedArray

_INFER: Any = object()


def map_over_devices(
    region: Region,
    fun: Callable[..., Sequence[Any]],
    args: Sequence[Any],
    ins: Sequence[Layout],
    out_layouts: Callable[[Sequence[ShapedArray]], Sequence[Layout]],
    origin: Origin,
) -> list[Any]:
    """Apply a flat function to each device's blocks. `out_layouts` gets its results' types."""
    if evaluates_eagerly() and all(x.aval.kind != "r" for x in args):
        return run_eagerly(region, fun, args, ins, out_layouts, origin)
    avals = [region.block_type(x.aval, layout) for x, layout in zip(args, ins, strict=True)]
    with region.scope():
        body = stage(fun, avals, origin)
    return bind_manual(region, body, args, ins, out_layouts(body.out_avals))


def _region(mesh: Any, axis_names: Collection[Hashable], checked: bool) -> Region:
    context = local.settings.mesh
    if mesh is None and context is None:
        raise ValueError("shard_map needs a mesh. Pass mesh=..., or choose one with set_mesh.")
    if mesh is not None and (not isinstance(mesh, BaseMesh) or mesh.empty):
        raise TypeError(f"shard_map's mesh must be a Mesh with some devices, got {mesh!r:.60}.")
    fits = context is not None and (mesh is None or mesh.shape_tuple == context.shape_tuple)
    taken = context.manual_axes if context else ()
    if taken and not fits:
        raise ValueError(f"A shard_map over {mesh} cannot run inside one over {context}.")
    if fits and not isinstance(mesh, Mesh):
        mesh = context
    free = [name for name in mesh.axis_names if name not in taken]
    if not free or not set(free).issuperset(axis_names):
        raise ValueError(
            f"shard_map was asked to map {set(axis_names) or 'the remaining axes'}, but the mesh "
            f"axes that no enclosing shard_map has taken are {free}."
        )
    return Region(mesh, tuple([n for n in free if n in axis_names or not axis_names]), checked)


def _layout(region: Region, spec: Any, ndim: int) -> Layout:
    check_spec(spec, region.mesh)
    layout = Layout(axes_per_dimension(spec, ndim))
    if UNCONSTRAINED in spec.partitions or not set(region.axes).issuperset(layout.names):
        raise ValueError(f"{spec} may name only the mapped axes, {region.axes}.")
    return layout


def _own_spec(region: Region, x: Any) -> PartitionSpec:
    if not isinstance(x, ConcreteArray) and not set(region.axes) <= set(region.mesh.explicit_axes):
        raise TypeError("It is traced, and types show only explicit mesh axes. Pass in_specs.")
    sharding = x.sharding if isinstance(x, ConcreteArray) else x.aval.sharding
    splits = sharding._axes(x.ndim) if isinstance(sharding, NamedSharding) else ()
    return PartitionSpec(*[[name for name in names if name in region.axes] for names in splits])


def _in_layout(region: Region, x: Any, spec: Any) -> Layout:
    spec = _own_spec(region, x) if spec is _INFER else spec
    if set(region.axes) <= set(region.mesh.explicit_axes) and spec != _own_spec(region, x):
        refuse_if_strict(lambda: f"It is {x.aval}, but in_specs has {spec}.")
    layout = _layout(region, spec, x.aval.ndim)
    if layout.names:
        NamedSharding(region.mesh, spec).shard_shape(x.aval.shape)
    return layout


def _out_layout(region: Region, block: ShapedArray, spec: Any) -> Layout:
    layout = _layout(region, spec, block.ndim)
    if lost := [name for name in region.copied_along(layout) if name in block.vma]:
        raise ValueError(
            f"{spec} says that it is replicated along {lost[0]!r}, but it may differ between "
            "those devices. Name the axis in out_specs, reduce the value with lax.psum or "
            "lax.pmean, gather it with to='invarying', or pass check_vma=False."
        )
    return layout


def _layouts(
    layout: Callable[[Any, Any], Layout], values: Any, specs: Any, describe: Callable[[int], str]
) -> list[Layout]:
    found: list[Layout] = []
    try:
        for value, spec in zip(values, specs, strict=True):
            found.append(layout(value, spec))
    except (TypeError, ValueError) as error:
        raise type(error)(f"{describe(len(found))} does not fit its spec. {error}") from None
    return found


@overload
def shard_map(
    f: Callable[P, R],
    /,
    *,
    out_specs: Any,
    in_specs: Any = _INFER,
    mesh: BaseMesh | None = None,
    axis_names: Collection[Hashable] = frozenset(),
    check_vma: bool = True,
) -> Callable[P, R]: ...
@overload
def shard_map(
    *,
    out_specs: Any,
    in_specs: Any = _INFER,
    mesh: BaseMesh | None = None,
    axis_names: Collection[Hashable] = frozenset(),
    check_vma: bool = True,
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
@boundary
def shard_map(
    f: Callable[..., Any] | None = None,
    /,
    *,
    out_specs: Any,
    in_specs: Any = _INFER,
    mesh: BaseMesh | None = None,
    axis_names: Collection[Hashable] = frozenset(),
    check_vma: bool = True,
) -> Any:
    """Run a function on each device's blocks of its arguments, communicating by collectives.

    Outside `jit` it runs one operation at a time, and printing a value shows every block.

    Args:
        f: takes and returns pytrees of blocks. Without it, `shard_map` returns a decorator.
        in_specs: a tree prefix of the arguments that says how to split them. None passes any Python
            value whole. By default, arrays are split as they are sharded.
        out_specs: a tree prefix of the result that says how to join the blocks. Along a mesh axis
            that a spec leaves out, all devices must hold the same block.
        mesh: by default, the current one.
        axis_names: the mesh axes to map, by default all. The compiler partitions along the rest.
        check_vma: track which values vary between devices. That checks `out_specs`, and spares the
            backward pass needless sums.

    Returns:
        A function of whole arrays, which takes positional arguments. A block has the rank of its
        array.

    Example:
        >>> mesh = xf.make_mesh((2,), ("x",))  # With two devices or more.
        >>> @xf.shard_map(mesh=mesh, in_specs=xf.P("x"), out_specs=xf.P())
        ... def total(block):
        ...     return xf.lax.psum(block.sum(), "x")
        >>> print(total(xnp.arange(4)))
        6
    """
    if f is None:
        options = {"in_specs": in_specs, "mesh": mesh, "axis_names": axis_names}
        return functools.partial(shard_map, out_specs=out_specs, check_vma=check_vma, **options)
    check_callable(f, "shard_map")
    in_specs = tuple(in_specs) if isinstance(in_specs, list) else in_specs
    name = function_name(f)

    @wraps(f)
    @boundary
    def mapped(*args: Any) -> Any:
        region = _region(mesh, axis_names, bool(check_vma))
        leaves, in_tree = tree.flatten(args)
        what = f"in_specs of shard_map of {name}"
        if type(in_specs) is tuple:
            specs = prefix_per_leaf(f, in_specs, in_tree, what)
        else:
            specs = tree.broadcast_prefix(in_specs, in_tree, what)
        split = [spec is not None for spec in specs]
        others = [leaf for leaf, spec in zip(leaves, specs, strict=True) if spec is None]
        names = lambda: keep(argument_names(f, in_tree), split)
        argument = lambda i: f"In shard_map of {name}, the argument {names()[i]}"
        operands = as_operands(keep(leaves, split), argument, " Give it None in in_specs.")
        ins = _layouts(
            functools.partial(_in_layout, region), operands, keep(specs, split), argument
        )
        flat = FlatFunction(f, in_tree)

        def out_layouts(blocks: Sequence[ShapedArray]) -> list[Layout]:
            what = f"out_specs of shard_map of {name}"
            specs = tree.broadcast_prefix(out_specs, flat.out_tree, what)
            result = lambda i: (
                f"In shard_map of {name}, the result{tree.leaf_paths(flat.out_tree)[i]}"
            )
            return _layouts(functools.partial(_out_layout, region), blocks, specs, result)

        body = lambda *blocks: flat(*merge(split, blocks, others))
        origin = Origin("shard_map", name, names)
        results = map_over_devices(region, body, operands, ins, out_layouts, origin)
        return flat.out_tree.unflatten(results)

    return mapped


def smap(
    f: Callable[..., Any] | None = None,
    /,
    *,
    in_axes: Any = _INFER,
    out_axes: Any,
    axis_name: Hashable,
) -> Any:
    """`shard_map` over one axis of the current mesh, with positions of axes in place of specs.

    Args:
        f: takes and returns pytrees of blocks. Without it, `smap` returns a decorator.
        in_axes, out_axes: tree prefixes that say which axis of each array is split, or None for
            none. By default, arguments are split as they are sharded.
        axis_name: the mesh axis.

    Returns:
        A function of whole arrays.
    """

    def spec(axis: Any) -> Any:
        if axis is None or axis is _INFER:
            return axis or PartitionSpec()
        if type(axis) is not int or axis < 0:
            raise TypeError(f"smap's axes are None or integers from 0 on, got {axis!r}.")
        return PartitionSpec(*[None] * axis, axis_name)

    ins, outs = (tree.tree_map(spec, x, is_leaf=lambda x: x is None) for x in (in_axes, out_axes))
    decorate = shard_map(in_specs=ins, out_specs=outs, axis_names={axis_name})
    return decorate if f is None else decorate(f)
