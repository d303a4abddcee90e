"""Running one program in several processes."""

from xlafront._src.values.distributed import (
    initialize as initialize,
    is_initialized as is_initialized,
    shutdown as shutdown,
)
