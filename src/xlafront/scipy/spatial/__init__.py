"""Geometry in space."""

from xlafront.scipy.spatial import transform as transform
