"""JAX's abstract values and other classes, as far as libraries look into them."""

import sys
from types import ModuleType
from typing import Any

from xlafront._src.base.config import Config
from xlafront._src.base.modules import load_submodule
from xlafront._src.compat import jaxpr, pickles
from xlafront._src.core.trace import Trace, Tracer
from xlafront._src.library.numpy.dtype_queries import array_namespace
from xlafront._src.values import types
from xlafront._src.values.array import Array, ConcreteArray
from xlafront._src.values.mesh import AxisType, BaseMesh
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.tilings import tiling_of


class _SameInstances(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return type(instance) is types.ShapedArray


class ShapedArray(metaclass=_SameInstances):
    """Makes and recognises xlafront's array types, with JAX's arguments."""

    def __new__(
        cls, shape: Any, dtype: Any, weak_type: bool = False, *, sharding: Any = None, **rest: Any
    ) -> Any:
        tiling = tiling_of(sharding, shape)
        return types.ShapedArray(shape, dtype, weak_type, tiling=tiling, **rest)


def mapped_aval(size: int, axis: int | None, aval: types.ShapedArray) -> types.ShapedArray:
    return aval if axis is None else types.without_axis(aval, axis)


def unmapped_aval(size: int, axis: int | None, aval: types.ShapedArray) -> types.ShapedArray:
    return aval if axis is None else types.with_axis(aval, axis, size)


def _all_axes_are(kind: AxisType) -> property:
    return property(lambda mesh: set(mesh.axis_types) == {kind})


def _refuse_flags(config: Config) -> None:
    """Programs call this whether or not they are given a flag, and usually they are not."""
    for argument in sys.argv[1:]:
        if argument.startswith(("--jax_", "--nojax_")):
            raise NotImplementedError(
                f"xlafront takes no options from the command line, but got {argument}. Set the "
                "environment variable instead, as in JAX_ENABLE_X64=1."
            )


def _namespace(self: Array, *, api_version: str | None = None) -> ModuleType:
    array_namespace(self, api_version=api_version)
    return load_submodule("jax", "numpy")


def _move_to_jax(cls: type, /, **options: object) -> None:
    """Libraries choose a back end by the package of an array's type. No pickle names these."""
    if cls not in (Array, Tracer):
        cls.__module__ = "jax._src.core" if issubclass(cls, Tracer) else "jax._src.array"
    subclasses: list[type] = cls.__subclasses__()
    for subclass in subclasses:
        _move_to_jax(subclass)


def add_attributes() -> None:
    """Give xlafront's classes the attributes that only libraries written for JAX read."""
    additions: dict[type, dict[str, Any]] = {
        Array: {"__array_namespace__": _namespace, "__init_subclass__": classmethod(_move_to_jax)},
        ConcreteArray: {"__name__": "ArrayImpl", "__qualname__": "ArrayImpl"},
        types.ShapedArray: {
            **dict.fromkeys(
                ["to_tangent_aval", "to_ct_aval", "at_least_vspace"], types.tangent_type
            ),
            "strip_weak_type": lambda aval: aval.update(weak_type=False),
        },
        Sharding: {
            "_device_assignment": property(lambda sharding: sharding._devices),
            "_addressable_device_assignment": property(lambda s: tuple(s._local_devices)),
        },
        Trace: {"main": property(lambda trace: trace)},
        BaseMesh: {
            **{f"are_all_axes_{kind.name.lower()}": _all_axes_are(kind) for kind in AxisType},
            "are_all_axes_explicit_or_manual": property(
                lambda mesh: bool(mesh.axis_types) and not mesh.auto_axes
            ),
        },
        Config: {"parse_flags_with_absl": _refuse_flags, "config_with_absl": _refuse_flags},
    }
    for cls, attributes in (
        *additions.items(),
        *jaxpr.ATTRIBUTES.items(),
        *pickles.ATTRIBUTES.items(),
    ):
        for name, value in attributes.items():
            setattr(cls, name, value)
    _move_to_jax(Array)
