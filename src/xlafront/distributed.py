"""Running one program in several processes."""

from xlafront._src.values.distributed import initialize, is_initialized, shutdown
