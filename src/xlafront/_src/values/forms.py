"""Forms: all that dispatch needs to know about an operand."""

from typing import NamedTuple

from xlafront._src.base.config import local
from xlafront._src.values.layouts import Layout
from xlafront._src.values.mesh import Mesh, PartitionSpec
from xlafront._src.values.sharding import NamedSharding, Sharding, home_sharding
from xlafront._src.values.tilings import tiling_of
from xlafront._src.values.types import ShapedArray, with_tiling


class Placed(NamedTuple):
    """A type and where its array lives. A committed array pins computations to its devices.

    `layout` is None for the device's default one. An array with another always has a buffer.
    """

    aval: ShapedArray
    sharding: Sharding
    committed: bool
    layout: Layout | None = None


# A bare type is the common case: uncommitted, on the home device.
Form = ShapedArray | Placed


def placed_type(aval: ShapedArray, sharding: Sharding) -> ShapedArray:
    """The type of such an array once it has been moved."""
    if aval.memory != sharding.memory_kind:
        aval = aval.update(memory=sharding.memory_kind)
    return with_tiling(aval, tiling_of(sharding, aval.shape))


def form_of(
    aval: ShapedArray, sharding: Sharding, committed: bool, layout: Layout | None = None
) -> Form:
    """The type in it follows the sharding, wherever `aval` was."""
    aval = placed_type(aval, sharding)
    if not committed and layout is None and sharding is home_sharding():
        return aval
    return Placed(aval, sharding, committed, layout)


def aval_of(form: Form) -> ShapedArray:
    return form.aval if isinstance(form, Placed) else form


def sharding_of(form: Form) -> Sharding:
    return form.sharding if isinstance(form, Placed) else home_sharding()


def layout_of(form: Form) -> Layout | None:
    return form.layout if isinstance(form, Placed) else None


def home_mesh() -> Mesh | None:
    """The mesh of `set_mesh`, which gets the arrays and programs that nothing else places."""
    settings = local.settings
    if not settings.mesh_is_home or settings.default_device is not None:
        return None
    return settings.mesh if type(settings.mesh) is Mesh and not settings.mesh.manual_axes else None


def new_form(aval: ShapedArray) -> Form:
    """The form of an array that has just been made on the host."""
    if (mesh := home_mesh()) is None:
        return aval
    return Placed(aval, NamedSharding(mesh, PartitionSpec(*[None] * aval.ndim)), False)
