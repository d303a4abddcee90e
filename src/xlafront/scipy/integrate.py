"""Integration of samples."""

from xlafront._src.library.numpy.calculus import trapezoid as trapezoid
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
