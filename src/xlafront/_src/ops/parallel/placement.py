"""Putting arrays on devices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

from xlafront._src.backend import spmd
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.execute import placed
from xlafront._src.base.config import local
from xlafront._src.base.generics import PyTree, T, Untyped
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.trace import under
from xlafront._src.runtime.devices import current_device
from xlafront._src.values import tree
from xlafront._src.values.array import SMALL, Array, ArrayLike, ConcreteArray
from xlafront._src.values.convert import as_array
from xlafront._src.values.mesh import UNCONSTRAINED, Mesh, PartitionSpec, as_axis_names
from xlafront._src.values.sharding import NamedSharding, Sharding, as_sharding, is_open
from xlafront._src.values.types import ShapedArray


def _placed_type(x: ShapedArray, *, sharding: Sharding, source: Sharding | None) -> ShapedArray:
    if isinstance(sharding, NamedSharding):
        sharding._axes(x.ndim)
    return x


def _pinned_down(sharding: NamedSharding, x: ConcreteArray) -> NamedSharding:
    """Take what a constraint leaves open, devices or axes, from where the array is."""
    now = x.sharding
    if not sharding._devices:
        for mesh in (getattr(now, "mesh", None), local.settings.mesh):
            if isinstance(mesh, Mesh) and mesh.shape_tuple == sharding.mesh.shape_tuple:
                sharding = sharding.update(mesh=mesh)
                break
    if not is_open(sharding):
        return sharding
    kept = now._axes(x.ndim) if isinstance(now, NamedSharding) else [()] * x.ndim
    free = set(sharding.mesh.axis_names).difference(*sharding._axes(x.ndim))
    entries = [
        (names if free.issuperset(names) else None) if entry is UNCONSTRAINED else entry
        for entry, names in zip(sharding.spec, kept, strict=False)
    ]
    return sharding.update(spec=PartitionSpec(*entries))


def _put(x: ConcreteArray, *, sharding: Sharding, source: Sharding | None) -> ConcreteArray:
    if isinstance(sharding, NamedSharding):
        sharding = _pinned_down(sharding, x)
    x._check_alive()
    return x if x.committed and x.sharding is sharding else placed(x, sharding, True)


def _lower(
    ctx: Emitter, out: ShapedArray, x: Value, *, sharding: Sharding, source: Sharding | None
) -> Value:
    return spmd.constrain(ctx, x, sharding) if isinstance(sharding, NamedSharding) else x


def _jvp(primals: Sequence[Array], tangents: Sequence[Array], **params: Any) -> tuple[Any, Any]:
    (x,), (tangent,) = primals, tangents
    source = x.sharding if isinstance(x, ConcreteArray) and x.committed else params["source"]
    return device_put_p.bind(x, **params), device_put_p.bind(tangent, **params | {"source": source})


def _transpose(ct: Array, x: Any, *, sharding: Sharding, source: Sharding | None) -> list[Array]:
    """A cotangent goes back to its primal's devices, and is otherwise laid out like it."""
    if source is not None and source._devices != sharding._devices:
        return [device_put_p.bind(ct, sharding=source, source=sharding)]
    if isinstance(sharding, NamedSharding):
        return [device_put_p.bind(ct, sharding=sharding, source=None)]
    return [ct]


def _batch(trace: Any, args: Sequence[Array], params: Params) -> Array:
    ((x,), (dim,)), mesh_axes = trace.separate(args), trace.axis.mesh_axes

    def widened(sharding: Sharding | None) -> Sharding | None:
        if dim is None or not isinstance(sharding, NamedSharding):
            return sharding
        sharding._axes(x.ndim - 1)
        entries = [*sharding.spec, *[None] * x.ndim][: x.ndim - 1]
        entries.insert(dim, mesh_axes or UNCONSTRAINED)
        return sharding.update(spec=PartitionSpec(*entries))

    with under(trace.parent):
        result = device_put_p.bind(x, **{name: widened(value) for name, value in params.items()})
    return trace.join(result, dim)


device_put_p: Primitive = Primitive(
    "device_put",
    infer=_placed_type,
    impl=_put,
    lower=_lower,
    jvp=_jvp,
    transpose=_transpose,
    on_batch=_batch,
    placement=lambda *, sharding, source: sharding,
)


def place(x: Array, where: Any) -> Array:
    """Honour a `device=`, `sharding=` or `out_sharding=` argument."""
    if where is None:
        return x
    sharding, context = as_sharding(where), local.settings.mesh
    if isinstance(sharding, NamedSharding) and sharding.mesh.empty:
        return x  # A sharding on the empty mesh names no devices, so it asks for nothing.
    if context is not None and (manual := context.manual_axes):
        named = [name for entry in getattr(sharding, "spec", ()) for name in as_axis_names(entry)]
        if both := [name for name in named if name in manual]:
            raise ValueError(
                f"{where} splits an array over {both[0]!r} inside a shard_map, where each device "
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
    """Put the arrays of a pytree on devices. Inside `jit`, it is a sharding constraint.

    Args:
        x: a pytree of arrays or scalars.
        device: a tree prefix of devices, shardings or specs, to which the results are committed.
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
        result = place(as_array(leaf), where)
        if isinstance(result, ConcreteArray):
            result = _put_by_default(result) if where is None else result
            if result is leaf and shares is False and not gives_up:
                result = placed(leaf, leaf.sharding, leaf.committed)
        results.append(result)
    in_use = set(map(id, results))
    for leaf, result, gives_up in zip(leaves, results, columns[1], strict=True):
        if gives_up and id(leaf) not in in_use and type(leaf) is type(result) is ConcreteArray:
            leaf.delete()
    return treedef.unflatten(results)


def with_sharding_constraint(x: T, shardings: Any) -> T:
    """Make the compiler lay out these values, and their derivatives, as `shardings` say.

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
    return treedef.unflatten(list(map(place, map(as_array, leaves), wanted)))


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
    return with_sharding_constraint(xs, out_shardings)


def auto_axes(
    f: Callable[..., Any] | None = None, /, *, axes: Any = None, out_sharding: Any = None
) -> Any:
    """Wrap a function so that its result has a given layout.

    Args:
        f: the function. Without it, the result is a decorator.
        axes: has no effect, as every mesh axis is already automatic.
        out_sharding: a tree prefix of shardings or specs for the result.

    Returns:
        A function like `f`, which also takes `out_sharding` by name.
    """
    if f is None:
        return functools.partial(auto_axes, axes=axes, out_sharding=out_sharding)

    @functools.wraps(f)
    def constrained(*args: Any, out_sharding: Any = out_sharding, **kwargs: Any) -> Any:
        return with_sharding_constraint(f(*args, **kwargs), out_sharding)

    return constrained
