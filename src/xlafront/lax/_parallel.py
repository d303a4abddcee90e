"""Sharding constraints and collectives."""

from xlafront._src.ops.placement import with_sharding_constraint
