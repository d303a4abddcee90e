"""A compiler frontend for XLA, with JAX's API."""

from typing import Any as _Any

from xlafront._src.api import refs as _refs
from xlafront._src.api.assembly import (
    make_array_from_callback,
    make_array_from_process_local_data,
    make_array_from_single_device_arrays,
)
from xlafront._src.api.autodiff import grad, jvp, linear_transpose, linearize, value_and_grad, vjp
from xlafront._src.api.callbacks import pure_callback
from xlafront._src.api.checkpoint import checkpoint, checkpoint as remat
from xlafront._src.api.closures import closure_convert, custom_gradient
from xlafront._src.api.compile_time import ensure_compile_time_eval
from xlafront._src.api.custom_jvp import custom_jvp
from xlafront._src.api.custom_vjp import custom_vjp
from xlafront._src.api.environment import print_environment_info
from xlafront._src.api.fetching import block_until_ready, copy_to_host_async, device_get
from xlafront._src.api.jacobians import hessian, jacfwd, jacrev, jacrev as jacobian
from xlafront._src.api.jarrett import jarrett
from xlafront._src.api.jit import jit
from xlafront._src.api.pmap import pmap
from xlafront._src.api.refs import freeze, new_ref
from xlafront._src.api.shard_map import shard_map
from xlafront._src.api.tracing import eval_shape, make_jaxpr
from xlafront._src.api.vmap import vmap
from xlafront._src.backend.runs import effects_barrier
from xlafront._src.base.caches import clear_caches
from xlafront._src.base.config import (
    check_tracer_leaks,
    check_tracer_leaks as checking_leaks,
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
from xlafront._src.base.tracebacks import tidy_uncaught_errors as _tidy_uncaught_errors
from xlafront._src.base.version import __version__
from xlafront._src.base.xla import Device
from xlafront._src.debug import nans as _nans
from xlafront._src.numpy import indexing as _indexing, methods as _methods, operators as _operators
from xlafront._src.ops.placement import device_put, reshard
from xlafront._src.ops.refs import Ref
from xlafront._src.storage.trees import load, save
from xlafront._src.values.array import Array, Shard
from xlafront._src.values.convert import typeof
from xlafront._src.values.devices import (
    default_backend,
    device_count,
    devices,
    local_device_count,
    local_devices,
    process_count,
    process_index,
    process_indices,
)
from xlafront._src.values.dtypes import float0
from xlafront._src.values.mesh import PartitionSpec as P, make_mesh, set_mesh
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.types import ShapeDtypeStruct

_operators.install()
_indexing.install()
_methods.install()
_refs.install()
_nans.install()
_tidy_uncaught_errors()


def __getattr__(name: str) -> _Any:
    return _load_submodule(__name__, name)
