"""Accelerators that are not here, to compile for."""

import dataclasses
import functools
import re
from typing import Any

from xlafront._src.runtime import grids, xla_plugins
from xlafront._src.runtime.devices import devices as devices_here, platform_named, state
from xlafront._src.values import mesh

# XLA's GpuTargetConfigProto, with the figures of the 80 GB SXM card. The versions decide which
# passes run: without them XLA compiles for "CUDA 0", and never uses CUB's radix sort.
_H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 23 }
gpu_device_info {
  name: "NVIDIA H100 80GB HBM3"
  cuda_compute_capability { major: 9 minor: 0 feature_extension: ACCELERATED_FEATURES }
  driver_version: "13.0.0"  runtime_version: "13.2.0"  compile_time_toolkit_version: "13.2.0"
  dnn_version: "9.23.0"  cub_version: "3.1.2"
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  l2_cache_size: 52428800
  device_memory_size: 85000000000  memory_bandwidth: 3350000000000
}"""


@dataclasses.dataclass(frozen=True)
class TopologyDescription:
    """Devices that shardings and meshes may name. Nothing runs on those that are not here."""

    devices: list[Any]


@functools.cache
def _devices(platform: str, name: str, options: tuple[tuple[str, Any], ...]) -> tuple[Any, ...]:
    devices = xla_plugins.absent_devices(platform, name, dict(options))
    state.absent.add(devices[0].client)
    return tuple(devices)


def get_attached_topology(platform: str | None = None) -> TopologyDescription:
    """The real devices of `platform`, or of the default one."""
    return TopologyDescription(devices_here(platform))


def get_topology_desc(
    topology_name: str = "", platform: str | None = None, **kwargs: Any
) -> TopologyDescription:
    """Stand-ins for accelerators. They need the `cuda` or `tpu` extra, but no hardware.

    Args:
        topology_name: "h100", "h100:8" for eight in one machine, or a TPU's, such as "v5e:2x2".
        platform: by default, the one that the name implies.
        **kwargs: the plugin's own options. For other GPUs, give XLA's `target_config` as text and
            a `topology` such as "1x1x8".
    """
    if h100 := re.fullmatch(r"h100(?::([1-9]\d*))?", topology_name, re.IGNORECASE):
        kwargs = {"target_config": _H100, "topology": f"1x1x{h100[1] or 1}"} | kwargs
    implied = "gpu" if "target_config" in kwargs else "tpu" if topology_name else None
    if implied is None or implied != platform_named(platform or implied):
        raise ValueError(
            f"Unknown topology {topology_name!r} for the platform {platform!r}. The names look "
            "like 'h100', 'h100:8' and 'v5e:2x2'; other GPUs need a target_config."
        )
    name = "" if h100 else topology_name
    return TopologyDescription(list(_devices(implied, name, tuple(kwargs.items()))))


def make_mesh(
    topo: TopologyDescription,
    mesh_shape: Any,
    axis_names: Any,
    *,
    contiguous_submeshes: bool = False,
) -> mesh.Mesh:
    """A mesh of a topology's first devices, arranged as by `create_device_mesh`."""
    in_order = mesh.make_mesh(mesh_shape, axis_names, devices=topo.devices)
    grid = grids.create_device_mesh(
        mesh_shape, in_order._devices, contiguous_submeshes=contiguous_submeshes
    )
    return in_order.update(devices=grid)
