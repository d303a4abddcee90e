"""Printing from compiled code, and looking inside it."""

from xlafront._src.api.effects.callbacks import debug_callback as _debug_callback
from xlafront._src.api.effects.printing import (
    debug_check as _debug_check,
    debug_log as _debug_log,
    debug_print as _debug_print,
)
from xlafront._src.base.naming import publish as _publish
from xlafront._src.debug.breakpoint import breakpoint as breakpoint
from xlafront._src.debug.picture import jaxpr_html as jaxpr_html
from xlafront._src.debug.shardings import (
    inspect_array_sharding as inspect_array_sharding,
    visualize_array_sharding as visualize_array_sharding,
    visualize_sharding as visualize_sharding,
)

callback = _debug_callback
check = _debug_check
log = _debug_log
print = _debug_print

_publish(globals())
