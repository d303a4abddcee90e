"""Mutable arrays."""

from xlafront._src.api.refs import (
    addupdate as addupdate,
    freeze as freeze,
    get as get,
    new_ref as new_ref,
    set as set,
    swap as swap,
)
from xlafront._src.ops.refs import Ref as Ref
