"""A compiler frontend for XLA, with JAX's API."""

from typing import Any as _Any

from xlafront._arrays import *  # noqa: F403
from xlafront._debugging import *  # noqa: F403
from xlafront._parallel import *  # noqa: F403
from xlafront._src.api import refs as _refs
from xlafront._src.api.autodiff import grad, jvp, linear_transpose, linearize, value_and_grad, vjp
from xlafront._src.api.callbacks import pure_callback
from xlafront._src.api.checkpoint import checkpoint
from xlafront._src.api.checkpoint import checkpoint as remat
from xlafront._src.api.compile_time import ensure_compile_time_eval
from xlafront._src.api.implicit import closure_convert, custom_gradient
from xlafront._src.api.jacobians import hessian, jacfwd, jacrev
from xlafront._src.api.jacobians import jacrev as jacobian
from xlafront._src.api.jarrett import jarrett
from xlafront._src.api.jit import eval_shape, jit, make_jaxpr
from xlafront._src.api.refs import freeze, new_ref
from xlafront._src.api.vmap import vmap
from xlafront._src.backend.host import effects_barrier
from xlafront._src.base.caches import clear_caches
from xlafront._src.base.config import (
    check_tracer_leaks,
    config,
    debug_indices,
    debug_infs,
    debug_nans,
    default_device,
    default_matmul_precision,
    disable_jit,
    eager_numpy,
    enable_checks,
    enable_x64,
    explain_cache_misses,
    log_compiles,
    numpy_dtype_promotion,
    numpy_rank_promotion,
)
from xlafront._src.base.modules import load_submodule as _load_submodule
from xlafront._src.base.source import named_call, named_scope
from xlafront._src.base.version import __version__
from xlafront._src.base.xla import Device
from xlafront._src.control.custom_jvp import custom_jvp
from xlafront._src.control.custom_vjp import custom_vjp
from xlafront._src.debug import nans as _nans
from xlafront._src.numpy import indexing as _indexing
from xlafront._src.numpy import methods as _methods
from xlafront._src.numpy import operators as _operators
from xlafront._src.ops.refs import Ref
from xlafront._src.values.array import Array
from xlafront._src.values.convert import typeof
from xlafront._src.values.devices import (
    default_backend,
    device_count,
    devices,
    local_device_count,
    local_devices,
)
from xlafront._src.values.dtypes import float0
from xlafront._src.values.types import ShapeDtypeStruct
from xlafront._storage import *  # noqa: F403

_operators.install()
_indexing.install()
_methods.install()
_refs.install()
_nans.install()


def __getattr__(name: str) -> _Any:
    return _load_submodule(__name__, name)
