"""Helpers for testing programs."""

from xlafront._src.api.check_grads import check_grads as check_grads
from xlafront._src.base.strictness import guard_exports as _guard_exports

_guard_exports(globals())
