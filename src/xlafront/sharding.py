"""Meshes of devices, and how arrays are laid out over them."""

from xlafront._src.api.parallel.axis_types import (
    auto_axes as auto_axes,
    explicit_axes as explicit_axes,
)
from xlafront._src.base.naming import publish as _publish
from xlafront._src.ops.parallel.placement import reshard as reshard
from xlafront._src.values.mesh import (
    AbstractDevice as AbstractDevice,
    AbstractMesh as AbstractMesh,
    AxisType as AxisType,
    Mesh as Mesh,
    PartitionSpec as PartitionSpec,
    get_abstract_mesh as get_abstract_mesh,
    get_mesh as get_mesh,
    set_mesh as set_mesh,
    use_abstract_mesh as use_abstract_mesh,
)
from xlafront._src.values.sharding import (
    NamedSharding as NamedSharding,
    Sharding as Sharding,
    SingleDeviceSharding as SingleDeviceSharding,
    is_single_device_sharding as is_single_device_sharding,
    make_single_device_sharding as make_single_device_sharding,
)

_publish(globals())
