"""Compiling for accelerators that are not here."""

from xlafront._src.values.topologies import (
    TopologyDescription as TopologyDescription,
    get_topology_desc as get_topology_desc,
    make_mesh as make_mesh,
)
