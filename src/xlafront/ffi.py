"""Calling native kernels, by JAX's names."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.extend.ffi import pycapsule as pycapsule
from xlafront._src.extend.jax_ffi import (
    ffi_call as ffi_call,
    include_dir as include_dir,
    register_ffi_target as register_ffi_target,
    register_ffi_type as register_ffi_type,
)

_publish(globals())
