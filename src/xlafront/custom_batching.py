"""Functions with their own rule for `vmap`."""

from xlafront._src.api.custom_vmap import (
    custom_vmap as custom_vmap,
    sequential_vmap as sequential_vmap,
)
from xlafront._src.base.naming import publish as _publish

_publish(globals())
