"""The foreign function interface under JAX's names and arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xlafront._src.extend import ffi

_TYPED_FFI = 4  # As XLA numbers the conventions of custom calls. Registration counts it as 1.
_UNTYPED = "Only handlers written with XLA's typed FFI can be called, but {} asks for another kind."
_VMAP_METHODS = {None: "sequential", "sequential_unrolled": "sequential"}


def include_dir() -> str:
    """The folder to give the compiler with -I, for `#include "xla/ffi/api/ffi.h"`."""
    return ffi.ffi_include_dir()


def register_ffi_target(name: str, fn: Any, platform: str = "cpu", api_version: int = 1) -> None:
    """Name a kernel, so that `ffi_call` finds it.

    Args:
        name: the target's name.
        fn: a PyCapsule, or a function of a `ctypes` library. For a kernel with state, a dict of
            those, with the keys "instantiate" and "execute".
        platform: "cpu" or "Host"; "gpu" or "CUDA".
        api_version: must be 1.
    """
    if api_version != 1:
        raise NotImplementedError(_UNTYPED.format(f"api_version={api_version}"))
    ffi.register_ffi_target(name, fn, _platform(platform))


def register_ffi_type(
    name: str, type_registration: Mapping[str, Any], platform: str = "cpu"
) -> None:
    """Make the type of a kernel's state known to XLA, before that kernel is registered.

    Args:
        name: unique in the process.
        type_registration: PyCapsules, of its `TypeId` under "type_id" and of its `TypeInfo` under
            "type_info".
        platform: as for `register_ffi_target`.
    """
    ffi.register_state_type(name, type_registration, _platform(platform))


def _platform(name: str) -> str:
    return "cpu" if name.lower() == "host" else name


def ffi_call(
    target_name: str,
    result_shape_dtypes: Any,
    *,
    has_side_effect: bool = False,
    vmap_method: str | None = None,
    input_layouts: Sequence[Sequence[int] | None] | None = None,
    output_layouts: Any = None,
    input_output_aliases: Mapping[int, int] | None = None,
    custom_call_api_version: int = _TYPED_FFI,
    legacy_backend_config: str | None = None,
) -> Callable[..., Any]:
    """Make a function `(*arrays, **attributes)` that calls a registered kernel.

    Args:
        target_name: as it was registered.
        result_shape_dtypes: an object with a shape and a dtype, or a sequence of them.
        has_side_effect: the call is an effect, and so is neither dropped nor repeated.
        vmap_method: as for `extend.ffi_call`. By default the kernel is called once per lane.
        input_layouts, output_layouts: for each array its axes, from the slowest to the fastest. A
            single result has a single layout.
        input_output_aliases: from an operand's position to that of the result which reuses it.
        custom_call_api_version, legacy_backend_config: must keep their defaults.

    Returns:
        The function. Several results come as a list.
    """
    if custom_call_api_version != _TYPED_FFI or legacy_backend_config is not None:
        raise NotImplementedError(_UNTYPED.format(f"this call of {target_name}"))
    is_several = isinstance(result_shape_dtypes, Sequence)
    return ffi.ffi_call(
        target_name,
        list(result_shape_dtypes) if is_several else result_shape_dtypes,
        vmap_method=_VMAP_METHODS.get(vmap_method, str(vmap_method)),
        input_layouts=input_layouts,
        output_layouts=output_layouts if is_several else [output_layouts],
        input_output_aliases=input_output_aliases,
        has_side_effect=has_side_effect,
    )
