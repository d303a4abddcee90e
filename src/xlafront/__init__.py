"""A compiler frontend for XLA, with JAX's API."""

import typing as _typing

from xlafront._src.api.derivatives.autodiff import (
    grad as grad,
    jvp as jvp,
    linear_transpose as linear_transpose,
    linearize as linearize,
    value_and_grad as value_and_grad,
    vjp as vjp,
)
from xlafront._src.api.derivatives.checkpoint import checkpoint as checkpoint
from xlafront._src.api.derivatives.closures import (
    closure_convert as closure_convert,
    custom_gradient as custom_gradient,
)
from xlafront._src.api.derivatives.custom_jvp import custom_jvp as custom_jvp
from xlafront._src.api.derivatives.custom_vjp import custom_vjp as custom_vjp
from xlafront._src.api.derivatives.jacobians import (
    hessian as hessian,
    jacfwd as jacfwd,
    jacrev as jacrev,
)
from xlafront._src.api.derivatives.jarrett import jarrett as jarrett
from xlafront._src.api.derivatives.passes import fwd_and_bwd as fwd_and_bwd
from xlafront._src.api.effects import refs as _refs
from xlafront._src.api.effects.callbacks import pure_callback as pure_callback
from xlafront._src.api.effects.refs import (
    empty_ref as empty_ref,
    free_ref as free_ref,
    freeze as freeze,
    new_ref as new_ref,
)
from xlafront._src.api.effects.windows import ds as ds
from xlafront._src.api.parallel.assembly import (
    make_array_from_callback as make_array_from_callback,
    make_array_from_process_local_data as make_array_from_process_local_data,
    make_array_from_single_device_arrays as make_array_from_single_device_arrays,
)
from xlafront._src.api.parallel.fetching import (
    block_until_ready as block_until_ready,
    copy_to_host_async as copy_to_host_async,
    device_get as device_get,
)
from xlafront._src.api.parallel.pmap import pmap as pmap
from xlafront._src.api.parallel.shard_map import shard_map as shard_map, smap as smap
from xlafront._src.api.staging.compile_time import (
    ensure_compile_time_eval as ensure_compile_time_eval,
)
from xlafront._src.api.staging.inlining import Inline as Inline
from xlafront._src.api.staging.jit import jit as jit
from xlafront._src.api.staging.tracing import eval_shape as eval_shape, make_jaxpr as make_jaxpr
from xlafront._src.api.vmap import vmap as vmap
from xlafront._src.backend.request import CompilerEffortLevel as CompilerEffortLevel
from xlafront._src.backend.runs import effects_barrier as effects_barrier
from xlafront._src.base import real_jax as _real_jax
from xlafront._src.base.caches import clear_caches as clear_caches
from xlafront._src.base.config import (
    async_effects as async_effects,
    check_tracer_leaks as check_tracer_leaks,
    config as config,
    debug_indices as debug_indices,
    debug_infs as debug_infs,
    debug_key_reuse as debug_key_reuse,
    debug_nans as debug_nans,
    default_device as default_device,
    default_matmul_precision as default_matmul_precision,
    default_prng_impl as default_prng_impl,
    disable_jit as disable_jit,
    eager_numpy as eager_numpy,
    enable_checks as enable_checks,
    enable_x64 as enable_x64,
    explain_cache_misses as explain_cache_misses,
    log_compiles as log_compiles,
    no_tracing as no_tracing,
    numpy_dtype_promotion as numpy_dtype_promotion,
    numpy_rank_promotion as numpy_rank_promotion,
    strict_shardings as strict_shardings,
    threefry_partitionable as threefry_partitionable,
    transfer_guard as transfer_guard,
    transfer_guard_device_to_device as transfer_guard_device_to_device,
    transfer_guard_device_to_host as transfer_guard_device_to_host,
    transfer_guard_host_to_device as transfer_guard_host_to_device,
)
from xlafront._src.base.modules import (
    load_submodule as _load_submodule,
    with_submodules as _with_submodules,
)
from xlafront._src.base.naming import publish as _publish
from xlafront._src.base.source import named_call as named_call, named_scope as named_scope
from xlafront._src.base.tracebacks import tidy_uncaught_errors as _tidy_uncaught_errors
from xlafront._src.base.user_contexts import make_user_context as make_user_context
from xlafront._src.base.version import __version__ as __version__
from xlafront._src.debug.environment import print_environment_info as print_environment_info
from xlafront._src.debug.live_memory import live_arrays as live_arrays
from xlafront._src.library.numpy import methods as _methods, operators as _operators
from xlafront._src.library.numpy.index import operators as _indexing
from xlafront._src.ops.effects.refs import Ref as Ref
from xlafront._src.ops.parallel.placement import device_put as device_put, reshard as reshard
from xlafront._src.runtime.devices import (
    default_backend as default_backend,
    device_count as device_count,
    devices as devices,
    local_device_count as local_device_count,
    local_devices as local_devices,
    process_count as process_count,
    process_index as process_index,
    process_indices as process_indices,
)
from xlafront._src.runtime.xla import Device as Device
from xlafront._src.storage import released as _released
from xlafront._src.storage.trees import load as load, save as save
from xlafront._src.values.array import Array as Array, Shard as Shard
from xlafront._src.values.convert import typeof as typeof
from xlafront._src.values.dtypes import float0 as float0
from xlafront._src.values.mesh import (
    PartitionSpec as _PartitionSpec,
    get_abstract_mesh as get_abstract_mesh,
    get_mesh as get_mesh,
    make_mesh as make_mesh,
    set_mesh as set_mesh,
    use_abstract_mesh as use_abstract_mesh,
)
from xlafront._src.values.sharding import NamedSharding as NamedSharding
from xlafront._src.values.types import ShapeDtypeStruct as ShapeDtypeStruct

remat = checkpoint
jacobian = jacrev
checking_leaks = check_tracer_leaks
P = _PartitionSpec

_operators.install()
_indexing.install()
_methods.install()
_refs.install()
_tidy_uncaught_errors()
_released.install()
_real_jax.watch_imports()
_publish(globals())


if _typing.TYPE_CHECKING:  # These load on first use. With `__getattr__`, checkers accept any name.
    from xlafront import (
        ad as ad,
        ad_checkpoint as ad_checkpoint,
        checkpoint_policies as checkpoint_policies,
        compat as compat,
        core as core,
        custom_batching as custom_batching,
        custom_derivatives as custom_derivatives,
        debug as debug,
        distributed as distributed,
        dlpack as dlpack,
        dtypes as dtypes,
        errors as errors,
        experimental as experimental,
        export as export,
        extend as extend,
        ffi as ffi,
        flatten_util as flatten_util,
        image as image,
        lax as lax,
        memory as memory,
        nn as nn,
        numpy as numpy,
        ops as ops,
        profiler as profiler,
        random as random,
        ref as ref,
        scipy as scipy,
        sharding as sharding,
        stages as stages,
        test_util as test_util,
        tree as tree,
        tree_util as tree_util,
        typing as typing,
    )
    from xlafront._src.plain.traceable import traceable as traceable
else:

    def __getattr__(name: str) -> _typing.Any:
        if name == "traceable":
            return _load_submodule("xlafront._src.plain", name).traceable
        return _load_submodule(__name__, name)

    def __dir__() -> list[str]:
        return sorted([*_with_submodules(globals()), "traceable"])
