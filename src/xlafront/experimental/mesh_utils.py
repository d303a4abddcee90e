"""Grids of devices."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.runtime.grids import (
    create_device_mesh as create_device_mesh,
    create_hybrid_device_mesh as create_hybrid_device_mesh,
)

_publish(globals())
