"""A pytree of arrays as one vector."""

from xlafront._src.library.numpy.ravel_tree import ravel_pytree as ravel_pytree
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
