"""A pytree of arrays as one vector."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.numpy.ravel_tree import ravel_pytree as ravel_pytree

_guard_exports(globals())
