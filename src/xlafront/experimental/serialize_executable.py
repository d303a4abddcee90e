"""Storing a compiled function, to load it in another process without compiling."""

from xlafront._src.api.staging.stages import (
    deserialize_and_load as deserialize_and_load,
    serialize as serialize,
)
from xlafront._src.base.naming import publish as _publish

_publish(globals())
