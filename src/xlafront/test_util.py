"""Helpers for testing programs."""

from xlafront._src.debug.check_grads import (
    check_grads as check_grads,
    check_jvp as check_jvp,
    check_vjp as check_vjp,
)
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
