"""Calling native kernels through XLA's foreign function interface."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.api.trees import as_operands
from xlafront._src.backend import spmd
from xlafront._src.backend.annotations import quoted
from xlafront._src.backend.emit import Emitter, Value, dense
from xlafront._src.backend.emit_control import emit_case
from xlafront._src.control.each_lane import each_lane, lanes_first, only_where
from xlafront._src.core.effects import HOST
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.tiling_rules import whole
from xlafront._src.ops.shape.broadcasting import batch_all_first, batch_size
from xlafront._src.runtime import xla, xla_plugins
from xlafront._src.runtime.devices import local_devices
from xlafront._src.transforms.batch import Dims
from xlafront._src.transforms.jvp import zero_for
from xlafront._src.values import dtypes, tree
from xlafront._src.values.convert import typeof
from xlafront._src.values.types import Shape, ShapedArray, with_axis

_VMAP_METHODS = ("sequential", "expand_dims", "broadcast_all")
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def ffi_include_dir() -> str:
    """The folder to give the compiler with -I, for `#include "xla/ffi/api/ffi.h"`."""
    return xla.INCLUDE_DIR


def pycapsule(funcptr: Any) -> object:
    """A PyCapsule that points to `funcptr`, a function of a `ctypes` library."""
    return _new_capsule(ctypes.cast(funcptr, ctypes.c_void_p), None, None)


def _as_capsule(name: str, pointer: Any) -> Any:
    if isinstance(pointer, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return pycapsule(pointer)
    if type(pointer).__name__ != "PyCapsule":
        raise TypeError(
            f"The handler of {name} must be a PyCapsule or a function of a ctypes library, got "
            f"{type(pointer).__name__}. To call Python, use pure_callback."
        )
    return pointer


def _as_capsules(name: str, given: Mapping[str, Any], required: str, *optional: str) -> Any:
    if required not in given or not given.keys() <= {required, *optional}:
        raise ValueError(
            f"{name} needs the entry {required!r}, and may have {optional}; got {tuple(given)}."
        )
    return {key: _as_capsule(name, pointer) for key, pointer in given.items()}


def _is_for_cuda(platform: str) -> bool:
    if platform.lower() == "cpu":
        local_devices(backend="cpu")  # Without a client, jaxlib puts off the work and its errors.
    elif platform.lower() not in ("cuda", "gpu"):
        raise ValueError(f"A kernel's platform is 'cpu' or 'cuda', got {platform!r}.")
    return platform.lower() != "cpu"


def register_ffi_target(name: str, handler: Any, platform: str = "cpu") -> None:
    """Name a kernel for "cpu" or "cuda": a PyCapsule, or a function of a `ctypes` library.

    A kernel with state is a dict of those: "execute", and any of "instantiate", "prepare" and
    "initialize".
    """
    if isinstance(handler, Mapping):
        handler = _as_capsules(name, handler, "execute", "instantiate", "prepare", "initialize")
    else:
        handler = _as_capsule(name, handler)
    if _is_for_cuda(platform):
        xla_plugins.register_cuda_kernel(name, handler)
    else:
        xla.register_cpu_kernel(name, handler)


def register_state_type(name: str, pointers: Mapping[str, Any], platform: str) -> None:
    capsules = _as_capsules(name, pointers, "type_id", "type_info")
    if _is_for_cuda(platform):
        xla_plugins.register_cuda_kernel_type(name, capsules)
    else:
        xla.register_cpu_kernel_type(name, capsules)


class _Kernel(NamedTuple):
    """Layouts list the axes from the slowest to the fastest, for the operands and then results."""

    target: str
    attributes: str
    results: tuple[ShapedArray, ...]
    layouts: tuple[Shape, ...]
    aliases: tuple[tuple[int, int], ...]
    vmap_method: str
    takes_token: bool

    def __repr__(self) -> str:
        return f"{self.target}({self.attributes})"


def _attribute(name: str, value: Any) -> str:
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, Mapping):
        return f"{{{_attributes(value)}}}"
    array = np.asarray(value if isinstance(value, (int, float, np.generic, np.ndarray)) else None)
    if array.dtype.kind == "b" and not array.ndim:
        return str(array).lower()
    if array.ndim > 1 or not (array.dtype.kind in "iu" or array.dtype in ("float32", "float64")):
        raise TypeError(
            f"The attribute {name} of an FFI call must be a string, a boolean, a real number, a "
            f"NumPy vector or a dict of those, got {value!r:.60}. Pass arrays by position."
        )
    if array.ndim:
        return f"{dense(array)} : {ShapedArray(array.shape, array.dtype).mlir}"
    bits = hex(array.view(f"u{array.itemsize}").item()) if array.dtype.kind == "f" else array
    return f"{bits} : {dtypes.MLIR_NAMES[array.dtype]}"


def _attributes(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{quoted(name)} = {_attribute(name, x)}" for name, x in values.items())


def _in_turn(
    ctx: Emitter,
    call: Callable[..., list[Value]],
    args: Sequence[Value],
    outs: Sequence[ShapedArray],
) -> list[Value]:
    """Tie `call(*args)` into the chain of effects, though it takes no token itself."""

    def held(values: Sequence[Value]) -> list[Value]:
        values = [*values, ctx.token]
        *rest, ctx.token = ctx.op(
            "stablehlo.optimization_barrier", values, [x.aval for x in values]
        )
        return rest

    if ctx.platform != "cpu" or xla.CPU_KEEPS_BARRIERS:
        return held(call(*held(args)))
    # XLA keeps a branch that has a side effect. Any index picks the only one.
    return emit_case(ctx, ctx.run_id(), [lambda: call(*args)], outs, True)


def _ffi_primitive(name: str, ordered: bool) -> Primitive:
    def lower(ctx: Emitter, outs: list[Any], *args: Value, kernel: _Kernel) -> list[Value]:
        if ordered and ctx.device_count > 1 and spmd.automatic_axes(ctx.module):
            # The partitioner can pin only Python callbacks to one device.
            raise NotImplementedError(
                f"On several devices, call the ordered kernel {kernel.target} inside a shard_map "
                "over all axes of the mesh."
            )

        def call(*operands: Value) -> list[Value]:
            effect = f"has_side_effect = {str(ordered).lower()}"
            options = kernel.attributes, effect, kernel.layouts, kernel.aliases, kernel.takes_token
            return ctx.custom_call(kernel.target, operands, outs, *options)

        return (
            _in_turn(ctx, call, args, outs) if ordered and not kernel.takes_token else call(*args)
        )

    def jvp(primals: Sequence[Any], tangents: Sequence[Any], *, kernel: _Kernel) -> Any:
        if any(aval.kind in "fc" for aval in kernel.results):
            raise ValueError(
                f"The kernel {kernel.target} has no derivative. Give it one with extend.Primitive, "
                "custom_jvp or custom_vjp, or pass its operands through stop_gradient."
            )
        results = primitive.bind(*primals, kernel=kernel)
        return results, list(map(zero_for, results))

    def batch(args: Sequence[Any], dims: Dims, *, kernel: _Kernel) -> Any:
        if kernel.vmap_method == "sequential":
            return each_lane(lambda *xs: primitive.bind(*xs, kernel=kernel), args, dims)
        size, overwritten = batch_size(args, dims), dict(kernel.aliases)
        whole = batch_all_first(args, dims)
        if kernel.vmap_method == "expand_dims":
            thin = lanes_first(args, dims)
            whole = [(whole if i in overwritten else thin)[i] for i in range(len(args))]
        kernel = kernel._replace(
            results=tuple(with_axis(aval, 0, size) for aval in kernel.results),
            layouts=tuple((0, *(axis + 1 for axis in order)) for order in kernel.layouts),
        )
        return primitive.bind(*whole, kernel=kernel), [0] * len(kernel.results)

    def guard(mask: Any, args: Sequence[Any], params: Any) -> list[Any]:
        return only_where(mask, lambda *xs: primitive.bind(*xs, **params), args)

    primitive = Primitive(
        name,
        multiple_results=True,
        infer=lambda *avals, kernel: list(kernel.results),
        tiling=whole,
        lower=lower,
        jvp=jvp,
        batch=batch,
        guard=guard if ordered else None,
        effects=(lambda **_: frozenset([HOST])) if ordered else None,
    )
    return primitive


_PRIMITIVES = _ffi_primitive("ffi_call", False), _ffi_primitive("ordered_ffi_call", True)


def _layouts(given: Any, avals: Sequence[ShapedArray], option: str) -> list[Shape]:
    given = [None] * len(avals) if given is None else given
    if len(given) != len(avals) or not all(
        order is None or (np.ndim(order) == 1 and sorted(order) == list(range(aval.ndim)))
        for order, aval in zip(given, avals, strict=True)
    ):
        raise ValueError(
            f"{option} needs None or a permutation of the axes for each of "
            f"{list(map(str, avals))}, got {given!r}."
        )
    pairs = zip(given, avals, strict=True)
    return [tuple(range(aval.ndim) if order is None else order) for order, aval in pairs]


def ffi_call(
    target_name: str,
    result_shape_dtypes: Any,
    *,
    vmap_method: str = "sequential",
    input_layouts: Sequence[Sequence[int] | None] | None = None,
    output_layouts: Sequence[Sequence[int] | None] | None = None,
    input_output_aliases: Mapping[int, int] | None = None,
    ordered: bool = False,
    has_side_effect: bool = False,
) -> Callable[..., Any]:
    """A function `(*arrays, **attributes)` that calls a registered kernel.

    Args:
        result_shape_dtypes: a pytree that gives the structure and types of the result.
        vmap_method: "sequential" calls the kernel once per lane. With "expand_dims" and
            "broadcast_all" it gets the whole batch, and unbatched operands gain a leading axis of
            size one or of the batch's size.
        input_layouts, output_layouts: per array, its axes from the slowest to the fastest.
        input_output_aliases: from an operand's position to that of the result which reuses it.
        ordered: the call is an effect. The kernel's first argument and first result are tokens.
        has_side_effect: the call is an effect, but the kernel has no tokens.
    """
    if vmap_method not in _VMAP_METHODS:
        raise ValueError(f"vmap_method must be one of {_VMAP_METHODS}, got {vmap_method!r}.")
    specs, out_tree = tree.flatten(result_shape_dtypes)
    results = tuple(ShapedArray(aval.shape, aval.dtype) for aval in map(typeof, specs))
    for spec, aval in zip(specs, results, strict=True):
        if getattr(spec, "dtype", aval.dtype) != aval.dtype:
            raise ValueError(f"{target_name} cannot return {spec.dtype}: 64-bit types are off.")
    aliases = tuple((input_output_aliases or {}).items())

    def call(*args: Any, **attributes: Any) -> Any:
        operands = as_operands(args, lambda i: f"Operand {i} of {target_name}", refs=False)
        ins = _layouts(input_layouts, [x.aval for x in operands], "input_layouts")
        outs = _layouts(output_layouts, results, "output_layouts")
        for i, j in aliases:
            exist = i in range(len(ins)) and j in range(len(outs))
            alone = [result for _, result in aliases].count(j) == 1
            if not (exist and alone and results[j].matches(operands[i].aval) and ins[i] == outs[j]):
                raise ValueError(
                    f"Result {j} of {target_name} cannot reuse operand {i}: each alias pairs one "
                    "operand with one result of the same shape, dtype and layout."
                )
        text = _attributes(attributes)
        kernel = _Kernel(
            target_name, text, results, (*ins, *outs), aliases, vmap_method, bool(ordered)
        )
        return out_tree.unflatten(
            _PRIMITIVES[bool(ordered or has_side_effect)].bind(*operands, kernel=kernel)
        )

    return call
