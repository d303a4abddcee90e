"""Mutable arrays, as users see them."""

import functools
from collections.abc import Callable
from typing import Any

from xlafront._src.api.effects.windows import window_of
from xlafront._src.core.stage import stage
from xlafront._src.core.trace import Tracer
from xlafront._src.ops.effects.refs import Ref, freeze_p, get_p, new_ref_p, set_p
from xlafront._src.ops.parallel.variance import vary
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, broadcast_to, filled
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array, typeof
from xlafront._src.values.memories import Space
from xlafront._src.values.types import ShapedArray


def new_ref(
    init_val: Any,
    *,
    memory_space: Any = None,
    grad: bool | None = None,
    reread: bool | None = None,
    pin: bool = False,
    kind: str | None = None,
) -> Ref:
    """Make a mutable array.

    Functions may take it or close over it, under any transformation, but may not return it.

    Args:
        init_val: its first contents, which fix its shape and dtype.
        memory_space, grad, kind: a ref is on the device and carries derivatives, and these may not
            ask for anything else. To keep derivatives out, write `stop_gradient(x)` to it.
        reread, pin: have no effect, since they would only allow JAX to save a copy.

    Returns:
        A `Ref`. Read it with `ref[...]`, and write it with `ref[...] = value`; any index works.

    Example:
        >>> counts = xf.new_ref(xnp.zeros(3, int))
        >>> @xf.jit
        ... def count(i):
        ...     counts[i] += 1
        >>> count(1)
        >>> print(counts[...])
        [0 1 0]
    """
    if memory_space not in (None, Space.Device) or grad is False or kind is not None:
        raise NotImplementedError(
            "A Ref is on the device and carries derivatives, so new_ref takes no other "
            "memory_space, grad or kind."
        )
    x = as_array(init_val)
    return new_ref_p.bind(convert(x, x.dtype))


def empty_ref(ty: Any, memory_space: Any = None, pin: bool = False) -> Ref:
    """Make a mutable array that is to be written before it is read.

    Args:
        ty: has its shape and dtype, as an array's `typeof` does.
        memory_space, pin: as for `new_ref`.

    Returns:
        A `Ref` of zeros.
    """
    aval = ty if isinstance(ty, ShapedArray) else typeof(ty)
    return new_ref(vary(filled(aval, 0), aval.vma), memory_space=memory_space, pin=pin)


def free_ref(ref: Any) -> None:
    """Drop the contents of `ref`, which cannot be used afterwards."""
    freeze(ref)


def freeze(ref: Any) -> Array:
    """The final contents of `ref`, as an array. The ref cannot be used afterwards."""
    return freeze_p.bind(_checked(ref))


class View:
    """Part of a ref: `ref.at[index]`. It is read and written like a ref."""

    def __init__(self, base: Any, index: Any) -> None:
        self.base, self.index = base, index

    @functools.cached_property
    def _type(self) -> ShapedArray:
        return stage(lambda: [get(self)], []).out_avals[0]

    shape = property(lambda self: self._type.shape)
    dtype = property(lambda self: self._type.dtype)
    ndim = property(lambda self: self._type.ndim)
    size = property(lambda self: self._type.size)


def _checked(ref: Any) -> Any:
    if not isinstance(ref, Ref):
        raise TypeError(f"Expected a Ref, made by new_ref, got {ref!r:.60}.")
    return ref


def _is_whole(index: Any) -> bool:
    return index is ... or (type(index) is tuple and not index)


def get(ref: Any, idx: Any = None) -> Array:
    """Read `ref[idx]`, or with None all of it. Later writes do not change the array returned."""
    return _getitem(ref, ... if idx is None else idx)


def _getitem(ref: Any, idx: Any) -> Array:
    whole = _getitem(ref.base, ref.index) if isinstance(ref, View) else get_p.bind(_checked(ref))
    if window := window_of(idx, whole.shape):
        return window.read(whole)[window.within]
    return whole if _is_whole(idx) else whole[idx]


def _updated(whole: Array, idx: Any, change: Callable[[Any], Array]) -> Array:
    """`change` gets `whole.at[idx]`."""
    if window := window_of(idx, whole.shape):
        return window.write(whole, change(window.read(whole).at[window.within]))
    return change(whole.at[idx])


def _as_dtype(value: Any, dtype: Any) -> Array:
    x = as_array(value)
    if x.dtype != dtype and dtypes.join((x.dtype, x.weak_type), (dtype, False))[0] != dtype:
        raise TypeError(f"Cannot write {x.aval} to a Ref of {dtype}. Convert it with astype.")
    return convert(x, dtype)


def set(ref: Any, idx: Any, value: Any) -> None:
    """Write `ref[idx] = value`. The value is broadcast to the part that is indexed."""
    if not _is_whole(idx):
        whole = get(ref)
        part = _as_dtype(value, whole.dtype)
        value = _updated(whole, idx, lambda at: at.set(part))
    if isinstance(ref, View):
        return set(ref.base, ref.index, value)
    x = _as_dtype(value, _checked(ref).dtype)
    if x.ndim > ref.ndim or broadcast_shapes(x.shape, ref.shape) != ref.shape:
        raise ValueError(f"Cannot write {x.aval} to a Ref of shape {ref.shape}.")
    set_p.bind(ref, broadcast_to(x, ref.shape))
    return None


def swap(ref: Any, idx: Any, value: Any) -> Array:
    """Write `ref[idx] = value`, and return the array that was there."""
    old = get(ref, idx)
    set(ref, idx, value)
    return old


def addupdate(ref: Any, idx: Any, x: Any) -> None:
    """`ref[idx] += x`, where repeated indices each add their share."""
    whole = get(ref)
    set(ref, ..., whole + x if _is_whole(idx) else _updated(whole, idx, lambda at: at.add(x)))


class _Views:
    def __init__(self, ref: Any) -> None:
        self.ref = ref

    def __getitem__(self, index: Any) -> View:
        return View(self.ref, index)


_METHODS: dict[str, Any] = {
    "__getitem__": _getitem,
    "__setitem__": set,
    "at": property(_Views),
    "get": get,
    "set": lambda ref, value, idx=...: set(ref, idx, value),
    "swap": lambda ref, value, idx=...: swap(ref, idx, value),
    "addupdate": lambda ref, value, idx=...: addupdate(ref, idx, value),
}


class _ForRefs:
    """A tracer's attribute that is a ref's if the tracer is one, and otherwise an array's."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, tracer: Any, owner: Any = None) -> Any:
        if tracer is not None and tracer.aval.kind == "r":
            return _METHODS[self.name].__get__(tracer)
        return getattr(super(Tracer, owner if tracer is None else tracer), self.name)


def install() -> None:
    for name, method in _METHODS.items():
        setattr(Ref, name, method)
        setattr(View, name, method)
        setattr(Tracer, name, _ForRefs(name))
