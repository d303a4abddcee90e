"""Putting arrays on devices."""

from typing import Any, overload

import numpy as np

from xlafront._src.backend.execute import placed
from xlafront._src.base.config import ever_used, local
from xlafront._src.base.generics import PyTree, T, Untyped
from xlafront._src.core.trace import Tracer
from xlafront._src.ops.parallel.layouts import in_layout
from xlafront._src.ops.parallel.transfers import device_put_p, retype, to_memory
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import current_device
from xlafront._src.runtime.transfer_guards import explicitly
from xlafront._src.values import tree
from xlafront._src.values.array import SMALL, Array, ArrayLike, ConcreteArray, from_buffer
from xlafront._src.values.convert import as_array, guard_numbers, sent_directly, typeof
from xlafront._src.values.forms import layout_of
from xlafront._src.values.layouts import split_format
from xlafront._src.values.memories import DEVICE, PINNED_HOST, Space
from xlafront._src.values.mesh import UNCONSTRAINED, PartitionSpec, as_axis_names
from xlafront._src.values.sharding import NamedSharding, Sharding, SingleDeviceSharding, as_sharding
from xlafront._src.values.tilings import tiling_of


def place(x: Array, where: Any) -> Array:
    """Honour a `device=`, `sharding=` or `out_sharding=` argument, on an operation's result."""
    if where is None:
        return x
    sharding = _spelled_out(as_sharding(where), x.ndim)
    if isinstance(x, Tracer) and isinstance(sharding, NamedSharding):
        x = retype(x, tiling_of(sharding, x.shape))
    return transfer(x, sharding)


def _spelled_out(sharding: Sharding, ndim: int) -> Sharding:
    """On explicit axes, a result's spec has an entry for each axis, as its type's has."""
    if not isinstance(sharding, NamedSharding) or not sharding.mesh.explicit_axes:
        return sharding
    return sharding.update(spec=sharding.spec + (None,) * (ndim - len(sharding.spec)))


def transfer(x: Array, where: Any) -> Array:
    """Move a value that has had a sharding of its own. Its cotangent moves back."""
    if where is None:
        return x
    if isinstance(where, Space):
        return (
            x
            if where is Space.Any
            else to_memory(x, DEVICE if where is Space.Device else PINNED_HOST)
        )
    sharding = as_sharding(where)
    if isinstance(x, ConcreteArray) and local.trace.parent is None:
        return _laid_out(x, sharding)  # In one step, which may spare the device a copy.
    if sharding.memory_kind == DEVICE:
        return _laid_out(to_memory(x, DEVICE), sharding)
    return to_memory(_laid_out(x, sharding.with_memory_kind(x.aval.memory)), sharding.memory_kind)


def _laid_out(x: Array, sharding: Sharding) -> Array:
    context = local.settings.mesh
    if isinstance(sharding, NamedSharding) and sharding.mesh.empty:
        return retype(x, None)  # It names no devices. Without `set_mesh`, whole types show it.
    if context is not None and (manual := context.manual_axes):
        spec = getattr(sharding, "spec", ())
        named = [name for entry in spec for name in as_axis_names(entry)]
        if both := [name for name in named if name in manual]:
            raise ValueError(
                f"{spec} splits an array over {both[0]!r} inside a shard_map, where each device "
                "along that axis has its own array. Use a collective instead."
            )
        if len(manual) == len(context.axis_names):
            return x
    return device_put_p.bind(x, sharding=sharding, source=None)


def _put_by_default(x: ConcreteArray) -> ConcreteArray:
    x._check_alive()
    if not x.committed and x.device is not (device := current_device()):
        return placed(x, as_sharding(device), False)
    if x.size > SMALL or x.sharding._devices[0].platform != "cpu":
        x._on_device()
    return x


def _as_array_for(leaf: Any, where: Any) -> Array:
    """An array that is bound for one accelerator is made there."""
    is_large = type(leaf) is np.ndarray and leaf.size > SMALL and local.trace.parent is None
    if is_large and (where is None or isinstance(where, xla.Device | SingleDeviceSharding)):
        sharding = as_sharding(where or current_device())
        if (buffer := sent_directly(leaf, sharding)) is not None:
            return from_buffer(buffer, typeof(leaf), sharding, where is not None)
    return as_array(leaf)


def _put_one(leaf: Any, where: Any, copies: bool) -> Array:
    layout, where = split_format(where)
    result = transfer(_as_array_for(leaf, where), where)
    if layout is not None:
        result = in_layout(result, layout)
    if isinstance(result, ConcreteArray):
        result = _put_by_default(result) if where is None else result
        if result is leaf and copies:
            result = placed(leaf, leaf.sharding, leaf.committed, layout_of(leaf._form))
    return result


@overload
def device_put(
    x: Untyped, device: Any = None, *, src: Any = None, donate: Any = False, may_alias: Any = None
) -> PyTree: ...
@overload
def device_put(
    x: ArrayLike, device: Any = None, *, src: Any = None, donate: Any = False, may_alias: Any = None
) -> Array: ...
@overload
def device_put(
    x: PyTree, device: Any = None, *, src: Any = None, donate: Any = False, may_alias: Any = None
) -> PyTree: ...
def device_put(
    x: Any, device: Any = None, *, src: Any = None, donate: Any = False, may_alias: Any = None
) -> Any:
    """Put the arrays of a pytree on devices. Inside `jit`, it sets their layout and memory.

    Args:
        x: a pytree of arrays or scalars.
        device: a tree prefix of devices, shardings or specs, to which the results are committed.
            A `memory.Space` changes only their memory, and a `Format` also the order in it.
            With None, arrays go to the default device unless they are committed.
        src: has no effect, as every array knows where it is.
        donate: a tree prefix; the arrays that had to be copied are deleted.
        may_alias: a tree prefix; False copies even the arrays that are in place.

    Returns:
        A pytree like `x`, of arrays.

    Example:
        >>> x = xf.device_put(np.arange(4), xf.devices()[0])
        >>> x.committed, x.device == xf.devices()[0]
        (True, True)
    """
    leaves, treedef = tree.flatten(x)
    options = {"device": device, "donate": donate, "may_alias": may_alias}
    columns = [tree.broadcast_prefix(v, treedef, f"device_put's {k}") for k, v in options.items()]
    results = []
    for leaf, where, gives_up, shares in zip(leaves, *columns, strict=True):
        if gives_up and shares:
            raise ValueError("device_put cannot both donate an array and alias it.")
        copies = shares is False and not gives_up
        if ever_used.transfer_guard:
            with explicitly():
                guard_numbers([leaf] if local.trace.parent is None else [])
                results.append(_put_one(leaf, where, copies))
        else:
            results.append(_put_one(leaf, where, copies))
    in_use = set(map(id, results))
    for leaf, result, gives_up in zip(leaves, results, columns[1], strict=True):
        if gives_up and id(leaf) not in in_use and type(leaf) is type(result) is ConcreteArray:
            leaf.delete()
    return treedef.unflatten(results)


def _constrained(x: Array, where: Any) -> Array:
    """A constraint on automatic axes alone leaves the explicit ones as the type has them."""
    tiling = x.aval.tiling
    if where is None or tiling is None or isinstance(where, Space):
        return transfer(x, where)
    sharding = as_sharding(where)
    if not isinstance(sharding, NamedSharding) or not sharding.mesh.auto_axes:
        return transfer(x, sharding)
    asked, explicit = sharding._axes(x.ndim), set(sharding.mesh.explicit_axes)
    if not explicit.issuperset(sum(tiling.axes, ())) or explicit.intersection(sum(asked, ())):
        return transfer(x, sharding)
    entries = zip([*sharding.spec, *[None] * x.ndim], tiling.axes, asked, strict=False)
    merged = [e if e is UNCONSTRAINED else (*old, *new) for e, old, new in entries]
    return transfer(x, sharding.update(spec=PartitionSpec(*merged)))


def with_sharding_constraint(x: T, shardings: Any) -> T:
    """Make the compiler lay out these values, and their derivatives, as `shardings` say.

    On a mesh with automatic axes, a spec that names no explicit axis changes no type. Otherwise
    it is `reshard` along the explicit ones.

    Args:
        x: a pytree of arrays. Outside `jit`, they are moved at once.
        shardings: a tree prefix of shardings, or of specs for the current mesh. None asks for
            nothing.

    Returns:
        The same values.

    Example:
        >>> mesh = xf.make_mesh((2,), ("x",))  # With two devices or more.
        >>> rows = xf.NamedSharding(mesh, xf.P("x"))
        >>> y = xf.jit(lambda x: xf.lax.with_sharding_constraint(2 * x, rows))(xnp.ones((4, 3)))
        >>> y.addressable_shards[0].data.shape
        (2, 3)
    """
    leaves, treedef = tree.flatten(x)
    wanted = tree.broadcast_prefix(shardings, treedef, "The shardings")
    return treedef.unflatten(list(map(_constrained, map(as_array, leaves), wanted)))


@overload
def reshard(xs: Untyped, out_shardings: Any, *, reduction_order: None = None) -> PyTree: ...
@overload
def reshard(xs: ArrayLike, out_shardings: Any, *, reduction_order: None = None) -> Array: ...
@overload
def reshard(xs: PyTree, out_shardings: Any, *, reduction_order: None = None) -> PyTree: ...
def reshard(xs: Any, out_shardings: Any, *, reduction_order: None = None) -> Any:
    """Lay arrays out anew over the devices.

    Args:
        xs: a pytree of arrays.
        out_shardings: a tree prefix of shardings, or of specs for the current mesh.
        reduction_order: must be None.

    Returns:
        The same values.
    """
    if reduction_order is not None:
        raise NotImplementedError("reduction_order is unsupported: no array is left unreduced.")
    leaves, treedef = tree.flatten(xs)
    pairs = zip(
        map(as_array, leaves),
        tree.broadcast_prefix(out_shardings, treedef, "The shardings"),
        strict=True,
    )
    return treedef.unflatten(
        [transfer(x, s if s is None else _spelled_out(as_sharding(s), x.ndim)) for x, s in pairs]
    )
