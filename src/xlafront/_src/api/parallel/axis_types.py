"""Running a function with some mesh axes of another type: `auto_axes` and `explicit_axes`."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from xlafront._src.api.arguments import wraps
from xlafront._src.base.config import local, override
from xlafront._src.core.boundary import boundary
from xlafront._src.core.trace import Tracer
from xlafront._src.ops.parallel.placement import reshard, transfer
from xlafront._src.values import tree
from xlafront._src.values.array import Array, ConcreteArray
from xlafront._src.values.mesh import (
    UNCONSTRAINED,
    AxisType,
    BaseMesh,
    PartitionSpec,
    as_axis_names,
    check_spec,
)
from xlafront._src.values.sharding import NamedSharding

Axes = Hashable | Sequence[Hashable]


def _mesh_of(x: object) -> BaseMesh | None:
    if isinstance(x, Array) and not isinstance(x, ConcreteArray):
        return x.aval.tiling and x.aval.tiling.mesh
    return getattr(getattr(x, "sharding", x), "mesh", None)


def _meshes(kind: AxisType, axes: Axes, hints: object) -> tuple[BaseMesh, BaseMesh] | None:
    """The mesh outside the function, and the one inside. Without a current one, `hints` say."""
    outer = local.settings.mesh or next(filter(None, map(_mesh_of, tree.leaves(hints))), None)
    if outer is None:
        return None
    free = [name for name in outer.axis_names if name not in outer.manual_axes]
    names = free if axes is None else as_axis_names(axes)
    check_spec(PartitionSpec(names), outer)
    if taken := [name for name in names if name not in free]:
        raise ValueError(f"The mesh axis {taken[0]!r} is manual here, and cannot be {kind.name}.")
    return outer, outer.update_axis_types(dict.fromkeys(names, kind))


def _cast(values: Any, mesh: BaseMesh) -> Any:
    """The arrays that are on such a mesh stay where they are, and take on its types of axes."""

    def cast(x: Any) -> Any:
        own = _mesh_of(x) if isinstance(x, Array) else None
        if own is None or own.shape_tuple != mesh.shape_tuple:
            return x
        anywhere = PartitionSpec(*[UNCONSTRAINED] * x.ndim)
        return transfer(x, NamedSharding(mesh.abstract_mesh, anywhere, memory_kind=x.aval.memory))

    return tree.tree_map(cast, values)


def _marked(values: Any, mesh: BaseMesh) -> Any:
    """The same values. Their cotangents, which come from the other side, take on `mesh`'s types."""

    def mark(x: Any) -> Any:
        if not isinstance(x, Tracer) or x.aval.kind not in "fc" or not x.ndim:
            return x
        anywhere = PartitionSpec(*[UNCONSTRAINED] * x.ndim)
        return transfer(x, NamedSharding(mesh, anywhere, memory_kind=x.aval.memory))

    return tree.tree_map(mark, values)


def _laid_out(values: Any, shardings: Any, mesh: BaseMesh) -> Any:
    """`reshard`, with specs and shardings alike taken as those of `mesh`."""

    def on_mesh(x: Any) -> Any:
        fits = isinstance(x, NamedSharding) and x.mesh.shape_tuple == mesh.shape_tuple
        if isinstance(x, PartitionSpec):
            return NamedSharding(mesh, x)
        return x.update(mesh=x.mesh.update(axis_types=mesh.axis_types)) if fits else x

    return reshard(values, tree.tree_map(on_mesh, shardings))


def auto_axes(
    f: Callable[..., Any] | None = None, /, *, axes: Axes = None, out_sharding: Any = None
) -> Any:
    """Wrap a function so that, inside it, the compiler partitions along some explicit mesh axes.

    Args:
        f: the function. Without it, the result is a decorator.
        axes: those of the current mesh; by default all that are not manual.
        out_sharding: a tree prefix of shardings or specs, which gives the result its type.

    Returns:
        A function like `f`, which also takes `out_sharding` by name.
    """
    if f is None:
        return functools.partial(auto_axes, axes=axes, out_sharding=out_sharding)

    @wraps(f)
    @boundary
    def automatic(*args: Any, out_sharding: Any = out_sharding, **kwargs: Any) -> Any:
        if (meshes := _meshes(AxisType.Auto, axes, (out_sharding, args, kwargs))) is None:
            return reshard(f(*args, **kwargs), out_sharding)
        outer, inner = meshes
        with override(mesh=inner):
            args, kwargs = _cast((args, kwargs), inner)
            result = f(*args, **kwargs)
        if out_sharding is None:
            return _cast(result, outer)
        return _laid_out(_marked(result, inner), out_sharding, outer)

    return automatic


def explicit_axes(
    f: Callable[..., Any] | None = None, /, *, axes: Axes = None, in_sharding: Any = None
) -> Any:
    """Wrap a function so that, inside it, types show the sharding along some automatic mesh axes.

    Args:
        f: the function. Without it, the result is a decorator.
        axes: those of the current mesh; by default all that are not manual.
        in_sharding: a tree prefix of shardings or specs, which gives the positional arguments their
            types.

    Returns:
        A function like `f`, which also takes `in_sharding` by name.
    """
    if f is None:
        return functools.partial(explicit_axes, axes=axes, in_sharding=in_sharding)

    @wraps(f)
    @boundary
    def explicit(*args: Any, in_sharding: Any = in_sharding, **kwargs: Any) -> Any:
        if in_sharding is None:
            raise TypeError(
                "explicit_axes needs in_sharding, since its arguments' types show none."
            )
        if (meshes := _meshes(AxisType.Explicit, axes, (in_sharding, args))) is None:
            raise ValueError("explicit_axes needs a mesh. Choose one with set_mesh.")
        outer, inner = meshes
        args = _marked(args, outer)
        with override(mesh=inner):
            result = f(*_laid_out(args, in_sharding, inner), **kwargs)
        return _cast(result, outer)

    return explicit
