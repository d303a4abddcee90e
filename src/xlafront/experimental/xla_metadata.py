"""Attributes for XLA's passes, on operations and on calls."""

from xlafront._src.api.staging.xla_metadata import (
    fuse_limit as fuse_limit,
    must_fuse_call as must_fuse_call,
    set_xla_metadata as set_xla_metadata,
    xla_metadata_call as xla_metadata_call,
    xla_metadata_call2 as xla_metadata_call2,
)
from xlafront._src.base.naming import publish as _publish

_publish(globals())
