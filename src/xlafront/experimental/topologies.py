"""Compiling for accelerators that are not here."""

from xlafront._src.values.topologies import TopologyDescription, get_topology_desc, make_mesh
