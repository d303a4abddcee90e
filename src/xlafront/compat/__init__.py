"""Running programs and libraries that import JAX."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.compat.alias import install as install

_publish(globals())
