"""Devices, sharding and parallel maps."""

from xlafront._src.api.assembly import (
    make_array_from_callback,
    make_array_from_process_local_data,
    make_array_from_single_device_arrays,
)
from xlafront._src.api.pmap import pmap
from xlafront._src.api.shard_map import shard_map
from xlafront._src.ops.placement import device_put, reshard
from xlafront._src.values.array import Shard
from xlafront._src.values.devices import process_count, process_index, process_indices
from xlafront._src.values.mesh import PartitionSpec as P
from xlafront._src.values.mesh import make_mesh, set_mesh
from xlafront._src.values.sharding import NamedSharding
