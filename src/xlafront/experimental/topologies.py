"""Compiling for accelerators that are not here."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.values.topologies import (
    TopologyDescription as TopologyDescription,
    get_attached_topology as get_attached_topology,
    get_topology_desc as get_topology_desc,
    make_mesh as make_mesh,
)

_publish(globals())
