"""Integration of samples."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.numpy.calculus import trapezoid as trapezoid

_guard_exports(globals())
