"""The primitives that move an array: on request, to suit a type, and to another memory."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.backend import spmd
from xlafront._src.backend.annotations import tiling_text
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.execute import placed
from xlafront._src.base.config import local
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.trace import under
from xlafront._src.runtime.transfer_guards import explicitly
from xlafront._src.values.array import Array, ConcreteArray, from_buffer
from xlafront._src.values.forms import layout_of
from xlafront._src.values.mesh import UNCONSTRAINED, Mesh, PartitionSpec
from xlafront._src.values.sharding import NamedSharding, Sharding, is_open
from xlafront._src.values.tilings import Tiling, axes_of, tiling_for
from xlafront._src.values.types import ShapedArray, with_tiling


def _placed_type(x: ShapedArray, *, sharding: Sharding, source: Sharding | None) -> ShapedArray:
    """A single device is only a wish inside a program, and changes no type."""
    if not isinstance(sharding, NamedSharding):
        return x
    asked, before = sharding._axes(x.ndim), axes_of(x.tiling, x.ndim)
    taken = {name for names in asked for name in names}
    entries = zip([*sharding.spec, *[None] * x.ndim], asked, before, strict=False)
    axes = [old if e is UNCONSTRAINED and taken.isdisjoint(old) else new for e, new, old in entries]
    return with_tiling(x, tiling_for(sharding.mesh, axes, x.shape))


def _pinned_down(sharding: NamedSharding, x: ConcreteArray) -> NamedSharding:
    """Take what a constraint leaves open, devices or axes, from where the array is."""
    now = x.sharding
    if not sharding._devices:
        own, current = getattr(now, "mesh", None), local.settings.mesh
        for mesh in (own, current) if x.committed else (current, own):
            if isinstance(mesh, Mesh) and mesh.shape_tuple == sharding.mesh.shape_tuple:
                sharding = sharding.update(mesh=mesh.update(axis_types=sharding.mesh.axis_types))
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
    if x.committed and x.sharding is sharding:
        return x
    if x.committed and x.sharding.is_equivalent_to(sharding, x.ndim) and x._buffer is not None:
        # An alias, under another name.
        return from_buffer(x._buffer, x.aval, sharding, True, layout_of(x._form))
    with explicitly():
        return placed(x, sharding, True)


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
    sets_variance=True,
    impl=_put,
    lower=_lower,
    jvp=_jvp,
    transpose=_transpose,
    on_batch=_batch,
    placement=lambda *, sharding, source: sharding,
)


def _retype_now(x: ConcreteArray, *, tiling: Tiling) -> ConcreteArray:
    """Without devices for the mesh, it stays where it is."""
    mesh, now = tiling.mesh, x.sharding
    before = now._axes(x.ndim) if isinstance(now, NamedSharding) else axes_of(None, x.ndim)
    pairs = zip(tiling.axes, before, strict=True)
    entries = [new or [name for name in old if name in mesh.auto_axes] for new, old in pairs]
    sharding = _pinned_down(
        NamedSharding(mesh, PartitionSpec(*entries), memory_kind=now.memory_kind), x
    )
    is_elsewhere = x.committed and now._devices != sharding._devices
    return x if is_elsewhere or not sharding._devices else _put(x, sharding=sharding, source=None)


def _lower_retype(ctx: Emitter, out: ShapedArray, x: Value, *, tiling: Tiling) -> Value:
    """The emitter constrains every result that is split, and no other."""
    return x if out.tiling else ctx.constrained(x, tiling_text(ctx.module, tiling))


def _batch_retype(
    args: Sequence[Array], dims: Sequence[int], *, tiling: Tiling
) -> tuple[Array, int]:
    (x,), (dim,) = args, dims
    axes = list(tiling.axes)
    axes.insert(dim, axes_of(x.aval.tiling, x.ndim)[dim])
    return retype(x, tiling_for(tiling.mesh, axes, x.shape)), dim


retype_p: Primitive = Primitive(
    "retype",
    infer=lambda x, *, tiling: with_tiling(x, tiling if any(tiling.axes) else None),
    sets_variance=True,
    retypes=True,
    impl=_retype_now,
    lower=_lower_retype,
    linear=True,
    transpose=lambda ct, x, *, tiling: [ct],
    batch=_batch_retype,
)


def retype(x: Array, tiling: Tiling | None) -> Array:
    """The same value, as if whatever made it had given it this tiling."""
    before = x.aval.tiling
    if before == tiling:
        return x
    unsplit = before and Tiling(before.mesh, axes_of(None, x.aval.ndim))
    return retype_p.bind(x, tiling=tiling or unsplit)


to_memory_p: Primitive = Primitive(
    "to_memory",
    infer=lambda x, *, kind: x.update(memory=kind),
    sets_variance=True,
    impl=lambda x, *, kind: _put(x, sharding=x.sharding.with_memory_kind(kind), source=None),
    lower=lambda ctx, out, x, *, kind: ctx.in_memory(x, kind),
    linear=True,
    transpose=lambda ct, x, *, kind: [to_memory(ct, x.aval.memory)],
    batch=lambda args, dims, *, kind: (to_memory(args[0], kind), dims[0]),
)


def to_memory(x: Array, kind: str) -> Array:
    return x if x.aval.memory == kind else to_memory_p.bind(x, kind=kind)
