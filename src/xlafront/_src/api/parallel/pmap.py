"""`pmap`: `jit` of a `shard_map` over a row of devices, without variance in its types."""

import copy
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Generic, NamedTuple

from xlafront._src.api.arguments import as_numbers, positions_in, wraps
from xlafront._src.api.parallel.assembly import (
    make_array_from_process_local_data,
    make_array_from_single_device_arrays,
)
from xlafront._src.api.parallel.shard_map import map_over_devices
from xlafront._src.api.staging.jit import jit
from xlafront._src.api.trees import (
    FlatFunction,
    as_operands,
    call_names,
    check_callable,
)
from xlafront._src.api.vmap import axes_per_leaf, mapped_size
from xlafront._src.base.caches import Cache
from xlafront._src.base.config import local
from xlafront._src.base.generics import R
from xlafront._src.base.lists import drop, merge
from xlafront._src.base.source import function_name
from xlafront._src.control.shard_map import Layout, Region
from xlafront._src.core.boundary import boundary
from xlafront._src.core.trace import Origin
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.shape.shapes import move_axis
from xlafront._src.runtime import devices as runtime
from xlafront._src.values import tree
from xlafront._src.values.array import Array
from xlafront._src.values.mesh import Mesh, PartitionSpec
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.types import ShapedArray, as_axis


class _Mapping(NamedTuple):
    """For one signature: the mesh, and each leaf's mapped axis and sharding."""

    mesh: Mesh
    axes: tuple[int | None, ...]
    shardings: tuple[NamedSharding, ...]


def _layout(mesh: Mesh, ndim: int, axis: int | None) -> Layout:
    return Layout(((),) * ndim, () if axis is None else mesh.axis_names)


def _local_part(x: Array) -> Array:
    """The blocks of a result that are in this process, as an array of their own."""
    whole: Any = x.sharding
    mesh = Mesh(whole.mesh.local_devices, whole.mesh.axis_names)
    pairs = zip(whole.shard_shape(x.shape), whole._axes(x.ndim), strict=True)
    shape = [size * mesh._count(names) for size, names in pairs]
    pieces = [shard.data for shard in x.addressable_shards]
    return make_array_from_single_device_arrays(shape, whole.update(mesh=mesh), pieces)


class _Pmapped(Generic[R]):
    def __init__(self, fun: Callable[..., R], **options: Any) -> None:
        wraps(fun)(self)
        self._fun, self._options = fun, options
        self._origin = Origin("pmap", function_name(fun))
        self._plans: Cache[Any, _Mapping] = Cache(256)
        static, donated = options["static"], options["donated"]

        def run(plan: _Mapping, /, *args: Any, **kwargs: Any) -> Any:
            return self._run(plan, args, kwargs)

        run.__name__ = function_name(fun)
        after_plan = lambda numbers: [number + (number >= 0) for number in numbers]
        self._jitted = jit(
            run, static_argnums=[0, *after_plan(static)], donate_argnums=after_plan(donated)
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Pmapped[R]":
        fun = copy.deepcopy(self._fun, memo)
        return self if fun is self._fun else _Pmapped(fun, **self._options)

    def _dynamic(self, args: Sequence[Any], kwargs: Any) -> tuple[list[Any], Any, Callable]:
        """The leaves that are not static, their structure, and the way back to (args, kwargs)."""
        chosen = positions_in(self._options["static"], len(args))
        static = [i in chosen for i in range(len(args))]
        hidden = tuple([None if bit else x for x, bit in zip(args, static, strict=True)])
        leaves, treedef = tree.flatten((hidden, kwargs))

        def rebuild(values: Sequence[Any]) -> tuple[list[Any], Any]:
            filled, keywords = treedef.unflatten(values)
            return merge(static, [args[i] for i in sorted(chosen)], drop(filled, static)), keywords

        return leaves, treedef, rebuild

    def _names(self, treedef: Any) -> list[str]:
        return call_names(self._fun, *treedef.children())

    def _devices(self, size: int) -> list[Any]:
        """`size` devices of each process."""
        given, backend = self._options["devices"], self._options["backend"]
        if given is None:
            rows = [runtime.local_devices(i, backend) for i in runtime.process_indices(backend)]
            available = min(map(len, rows))
            given = [device for row in rows for device in row[:size]]
        else:
            available = sum(map(runtime.is_local, given))
        if sum(map(runtime.is_local, given)) != size or not 0 < size <= available:
            raise ValueError(
                f"{self._origin} maps an axis of size {size}, which needs as many local devices, "
                f"but it has {available}. Use vmap, or reshape to (devices, rest, ...)."
            )
        if self._options["axis_size"] not in (None, len(given)):
            raise ValueError(f"{self._origin} maps over {len(given)} devices, not its axis_size.")
        return list(given)

    def _plan(self, leaves: Sequence[Any], treedef: Any) -> _Mapping:
        positional, keywords = treedef.children()
        axes = axes_per_leaf(self._fun, self._options["in_axes"], positional, self._origin)
        axes += [0] * keywords.num_leaves
        fallback = self._options["axis_size"] if all(axis is None for axis in axes) else None
        size = mapped_size(leaves, axes, fallback, self._origin, lambda: self._names(treedef))
        mesh = Mesh(self._devices(size), [self._options["axis_name"]])
        axes = [a if a is None else a % x.ndim for x, a in zip(leaves, axes, strict=True)]
        specs = [() if axis is None else (*[None] * axis, mesh.axis_names) for axis in axes]
        shardings = [NamedSharding(mesh, PartitionSpec(*spec)) for spec in specs]
        return _Mapping(mesh, tuple(axes), tuple(shardings))

    def _run(self, plan: _Mapping, args: Sequence[Any], kwargs: Any) -> Any:
        leaves, treedef, rebuild = self._dynamic(args, kwargs)

        def with_statics(*blocks: Any) -> Any:
            positional, keywords = rebuild(blocks)
            return self._fun(*positional, **keywords)

        flat = FlatFunction(with_statics, tree.structure(tuple(leaves)), self._origin.function)
        out_axes: list[Any] = []

        def out_layouts(blocks: Sequence[ShapedArray]) -> list[Layout]:
            what = f"out_axes of {self._origin}"
            out_axes.extend(tree.broadcast_prefix(self._options["out_axes"], flat.out_tree, what))
            return list(
                map(functools.partial(_layout, plan.mesh), [x.ndim for x in blocks], out_axes)
            )

        pairs = list(zip(leaves, plan.axes, strict=True))
        ins = [_layout(plan.mesh, x.ndim - (axis is not None), axis) for x, axis in pairs]
        operands = [move_axis(x, axis or 0, 0) for x, axis in pairs]
        region = Region(plan.mesh, plan.mesh.axis_names, checked=False)
        origin = Origin("pmap", self._origin.function, lambda: self._names(treedef))
        results = map_over_devices(region, flat, operands, ins, out_layouts, origin)
        pairs = list(zip(results, out_axes, strict=True))
        return flat.out_tree.unflatten(
            [move_axis(x, 0, as_axis(axis, x.ndim)) if axis else x for x, axis in pairs]
        )

    def _prepare(self, args: Sequence[Any], kwargs: Any) -> tuple[_Mapping, list[Any], Any]:
        if local.settings.mesh and local.settings.mesh.manual_axes:
            raise NotImplementedError(
                f"{self._origin} is inside a pmap or a shard_map. Use one shard_map over a mesh "
                "with several axes."
            )
        leaves, treedef, rebuild = self._dynamic(args, kwargs)
        describe = lambda i: f"The argument {self._names(treedef)[i]} of {self._origin}"
        leaves = as_operands(leaves, describe, " List it in static_broadcasted_argnums.", False)
        key = (treedef, *[x.aval for x in leaves])
        plan = self._plans.get(key) or self._plans.put(key, self._plan(leaves, treedef))
        if plan.mesh.is_multi_process:
            leaves = make_array_from_process_local_data(list(plan.shardings), leaves)
        else:
            leaves = list(map(place, leaves, plan.shardings))
        positional, keywords = rebuild(leaves)
        return plan, positional, keywords

    @boundary
    def __call__(self, /, *args: Any, **kwargs: Any) -> R:
        plan, positional, keywords = self._prepare(args, kwargs)
        result = self._jitted(plan, *positional, **keywords)
        return tree.tree_map(_local_part, result) if plan.mesh.is_multi_process else result

    @boundary
    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        """Trace and lower to StableHLO, without compiling."""
        plan, positional, keywords = self._prepare(args, kwargs)
        return self._jitted.lower(plan, *positional, **keywords)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)


def pmap(
    fun: Callable[..., R],
    axis_name: Hashable = None,
    *,
    in_axes: Any = 0,
    out_axes: Any = 0,
    static_broadcasted_argnums: int | Iterable[int] = (),
    devices: Sequence[Any] | None = None,
    backend: str | None = None,
    axis_size: int | None = None,
    donate_argnums: int | Iterable[int] = (),
) -> _Pmapped[R]:
    """Compile a function, and run it on one slice of its arguments per device.

    With several processes, each passes and gets the slices of its own devices.

    Args:
        fun: takes and returns pytrees of arrays.
        axis_name: lets collectives such as `lax.psum` refer to the mapped axis.
        in_axes, out_axes: as for `vmap`. A result with None is taken from the first device.
        static_broadcasted_argnums, donate_argnums: as the static and donated numbers of `jit`.
        devices, backend: where to run; by default, on the first devices of the default platform.
        axis_size: the number of devices in all processes.

    Returns:
        A function like `fun`, whose arguments and results have one more axis, with a slice per
        device.

    Example:
        >>> share = xf.pmap(lambda x: x / xf.lax.psum(x, "i"), axis_name="i")
        >>> print(share(xnp.array([1.0, 3.0])))  # With two devices or more.
        [0.25 0.75]
    """
    check_callable(fun, "pmap")
    return _Pmapped(
        fun,
        axis_name="pmap" if axis_name is None else axis_name,
        in_axes=tuple(in_axes) if isinstance(in_axes, list) else in_axes,
        out_axes=out_axes,
        static=as_numbers(static_broadcasted_argnums),
        donated=as_numbers(donate_argnums),
        devices=devices,
        backend=backend,
        axis_size=axis_size,
    )
