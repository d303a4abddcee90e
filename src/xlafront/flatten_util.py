"""A pytree of arrays as one vector."""

from xlafront._src.numpy.ravel_tree import ravel_pytree
