"""Running one program in several processes."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.runtime.distributed import (
    initialize as initialize,
    is_initialized as is_initialized,
    shutdown as shutdown,
)

_publish(globals())
