"""Integration of samples."""

from xlafront._src.numpy.calculus import trapezoid
