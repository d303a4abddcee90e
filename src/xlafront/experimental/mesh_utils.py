"""Grids of devices."""

from xlafront._src.values.mesh import create_device_mesh as create_device_mesh
