"""Printing from compiled code, and looking inside it."""

from xlafront._src.api.callbacks import debug_callback as callback
from xlafront._src.api.printing import debug_check as check, debug_log as log, debug_print as print
from xlafront._src.core.picture import jaxpr_html
from xlafront._src.debug.breakpoint import breakpoint
from xlafront._src.debug.shardings import (
    inspect_array_sharding,
    visualize_array_sharding,
    visualize_sharding,
)
