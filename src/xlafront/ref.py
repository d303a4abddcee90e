"""Mutable arrays."""

from xlafront._src.api.effects.refs import (
    addupdate as addupdate,
    empty_ref as empty_ref,
    free_ref as free_ref,
    freeze as freeze,
    get as get,
    new_ref as new_ref,
    set as set,
    swap as swap,
)
from xlafront._src.base.naming import publish as _publish
from xlafront._src.ops.effects.refs import Ref as Ref

_publish(globals())
