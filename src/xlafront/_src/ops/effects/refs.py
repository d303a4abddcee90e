"""Mutable cells. The primitives read and write whole arrays; indexing is built on top."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from xlafront._src.core.effects import READ, WRITE
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.trace import Tracer, under
from xlafront._src.ops.shape.broadcasting import batch_at
from xlafront._src.values.array import Array, ArrayLike, ConcreteArray
from xlafront._src.values.types import RefType, ShapedArray


class _RefMeta(type):
    def __instancecheck__(cls, x: Any) -> bool:
        return type(x) is Ref or (isinstance(x, Tracer) and x.aval.kind == "r")


class Ref(metaclass=_RefMeta):
    """A mutable array, made by `new_ref`. Read it with `ref[...]`, write with `ref[...] = x`."""

    __slots__ = ("__weakref__", "_contents", "aval")

    if TYPE_CHECKING:  # `api/effects/refs.py` attaches these.

        def __getitem__(self, idx: Any, /) -> Array: ...
        def __setitem__(self, idx: Any, value: ArrayLike, /) -> None: ...
        def get(self, idx: Any = ...) -> Array: ...
        def set(self, value: ArrayLike, idx: Any = ...) -> None: ...
        def swap(self, value: ArrayLike, idx: Any = ...) -> Array: ...
        def addupdate(self, value: ArrayLike, idx: Any = ...) -> None: ...
        @property
        def at(self) -> Mapping[Any, "Ref"]: ...

    def __init__(self, contents: ConcreteArray) -> None:
        self.aval = _ref_type(contents.aval)
        self._contents: ConcreteArray | None = contents._alias()

    shape = property(lambda self: self.aval.shape)
    dtype = property(lambda self: self.aval.dtype)
    ndim = property(lambda self: self.aval.ndim)
    size = property(lambda self: self.aval.size)
    sharding = property(lambda self: _read(self).sharding)
    format = property(lambda self: _read(self).format)
    committed = property(lambda self: _read(self).committed)
    _form = property(
        lambda self: self.aval
    )  # As an operand. Its contents have a form of their own.

    def unsafe_buffer_pointer(self) -> int:
        """The address of its present contents."""
        return _read(self).unsafe_buffer_pointer()

    def __len__(self) -> int:
        return Array.__len__(self)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        if self._contents is None:
            return f"Ref({self.aval.contents}, frozen)"
        return "Ref" + repr(self._contents).removeprefix("Array").replace("\n  ", "\n")


def frozen_error() -> ValueError:
    return ValueError("This Ref has been frozen. Use the array that freeze returned.")


def unshared_write(axes: Any) -> ValueError:
    return ValueError(
        f"In shard_map, the devices along {set(axes)} write different values to one Ref. Pass it "
        "split along those axes, or create it from lax.pcast(value, axes, to='varying')."
    )


def _ref_type(contents: ShapedArray) -> RefType:
    return RefType(contents.shape, contents.dtype, False, contents.vma, contents.tiling)


def _check_write(ref: RefType, value: ShapedArray) -> list[ShapedArray]:
    if not ref.contents.matches(value):
        raise TypeError(f"Cannot write {value} to {ref}.")
    if extra := value.vma - ref.vma:
        raise unshared_write(extra)
    return []


def _read(ref: Ref) -> ConcreteArray:
    if ref._contents is None:
        raise frozen_error()
    return ref._contents._alias()


def _write(ref: Ref, value: ConcreteArray) -> list[Any]:
    if ref._contents is None:
        raise frozen_error()
    _check_write(ref.aval, value.aval)
    ref._contents = value._alias()
    return []


def _freeze(ref: Ref) -> ConcreteArray:
    value, ref._contents = _read(ref), None
    return value


# Forward mode keeps the tangent of a ref's contents beside the ref, as a value.


def _jvp_new(trace: Any, args: Sequence[Any], params: Params) -> Any:
    primals, (tangent,) = trace.separate(args)
    ref = trace.parent.process(new_ref_p, primals, params)
    trace.ref_tangents[id(ref)] = ref, tangent
    return ref


def _jvp_write(trace: Any, args: Sequence[Any], params: Params) -> list[Any]:
    primals, (_, tangent) = trace.separate(args)
    trace.ref_tangents[id(args[0])] = args[0], tangent
    return trace.parent.process(set_p, primals, params)


def _reader(name: str, impl: Any, effect: Any) -> Primitive:
    def on_jvp(trace: Any, args: Sequence[Any], params: Params) -> Any:
        value = trace.parent.process(primitive, args, params)
        entry = trace.ref_tangents.get(id(args[0]))
        return value if entry is None else trace.join(value, entry[1])

    def on_batch(trace: Any, args: Sequence[Any], params: Params) -> Any:
        refs, (dim,) = trace.separate(args)
        return trace.join(trace.parent.process(primitive, refs, params), dim)

    primitive = Primitive(
        name,
        infer=lambda ref: ref.contents,
        impl=impl,
        effects=lambda: frozenset([effect]),
        on_jvp=on_jvp,
        on_batch=on_batch,
        takes_refs=True,
    )
    return primitive


# A ref made under `vmap` starts unbatched, like its contents, and is replaced by a batched one
# at the first write that differs between lanes.


def _batch_new(trace: Any, args: Sequence[Any], params: Params) -> Any:
    values, (dim,) = trace.separate(args)
    return trace.adopt_ref(trace.parent.process(new_ref_p, values, params), dim)


def widen_ref(trace: Any, ref: Any) -> None:
    """Give each lane its own copy of a ref that this `vmap` made."""
    with under(trace.parent):
        contents = batch_at(get_p.bind(ref.value), None, trace.axis.size)
        ref.value, ref.dim = new_ref_p.bind(contents), 0


def _batch_write(trace: Any, args: Sequence[Any], params: Params) -> list[Any]:
    (ref, value), (ref_dim, value_dim) = trace.separate(args)
    if ref_dim is None and value_dim is not None:
        if not trace.owns(args[0]):
            raise ValueError(
                f"Under {trace.origin}, the lanes write different values to one {ref.aval}. "
                "Give the Ref a batch axis and map over it, or create it inside the function."
            )
        widen_ref(trace, args[0])
        ref, ref_dim = args[0].value, 0
    with under(trace.parent):
        if ref_dim is not None:
            value = batch_at(value, value_dim, trace.axis.size, ref_dim)
        return set_p.bind(ref, value)


new_ref_p: Primitive = Primitive(
    "new_ref",
    infer=_ref_type,
    impl=Ref,
    lower=lambda ctx, out, value: ctx.emit(f"stablehlo.constant dense<false> : {out.mlir}", out),
    on_jvp=_jvp_new,
    on_batch=_batch_new,
)
get_p = _reader("get", _read, READ)
freeze_p = _reader("freeze", _freeze, WRITE)
set_p: Primitive = Primitive(
    "set",
    infer=_check_write,
    multiple_results=True,
    impl=_write,
    effects=lambda: frozenset([WRITE]),
    on_jvp=_jvp_write,
    on_batch=_batch_write,
    takes_refs=True,
)
