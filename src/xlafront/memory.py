"""Memory spaces, for keeping arrays on the host."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.values.memories import Space as Space

_publish(globals())
