"""Meshes of devices, and how arrays are laid out over them."""

from xlafront._src.ops.placement import auto_axes, reshard
from xlafront._src.values.mesh import (
    AbstractMesh,
    AxisType,
    Mesh,
    PartitionSpec,
    get_abstract_mesh,
    get_mesh,
    set_mesh,
)
from xlafront._src.values.sharding import NamedSharding, Sharding, SingleDeviceSharding
