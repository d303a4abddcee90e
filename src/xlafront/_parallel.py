"""Devices, sharding and parallel maps."""

from xlafront._src.ops.placement import device_put, reshard
from xlafront._src.values.devices import process_count, process_index, process_indices
from xlafront._src.values.mesh import PartitionSpec as P
from xlafront._src.values.mesh import make_mesh, set_mesh
from xlafront._src.values.sharding import NamedSharding
