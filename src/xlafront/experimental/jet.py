"""Taylor-mode differentiation."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.extend.jet import jet as jet

_publish(globals())
