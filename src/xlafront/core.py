"""The classes that programs test traced values against. For more, see `xlafront.extend`."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.core.trace import Tracer as Tracer

_publish(globals())
