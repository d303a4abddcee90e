"""Helpers for testing programs."""

from xlafront._src.debug.check_grads import check_grads as check_grads
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
