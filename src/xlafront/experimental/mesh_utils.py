"""Grids of devices."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.values.mesh import create_device_mesh as create_device_mesh

_publish(globals())
