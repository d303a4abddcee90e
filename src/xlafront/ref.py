"""Mutable arrays."""

from xlafront._src.api.refs import addupdate, freeze, get, new_ref, set, swap
from xlafront._src.ops.refs import Ref
