"""What each module of the alias has beyond xlafront's public API."""

import functools
from types import ModuleType
from typing import Any

import xlafront
from xlafront._src.base.config import Switch, switched
from xlafront._src.base.errors import TypePromotionError
from xlafront._src.compat import (
    classes,
    generators,
    jaxpr,
    monitoring,
    optimizers,
    processes,
    retired,
    schedules,
    stax,
    tracing,
    tree_registry,
)
from xlafront._src.compat.placeholders import Declaration
from xlafront._src.core.effects import Effect
from xlafront._src.core.jaxpr import Var
from xlafront._src.core.primitive import UndefinedPrimal, Zero, is_undefined_primal
from xlafront._src.core.trace import Tracer
from xlafront._src.ops.shape.broadcasting import instantiate
from xlafront._src.runtime import devices, xla
from xlafront._src.transforms.batch import BatchTracer
from xlafront._src.transforms.jvp import JVPTracer
from xlafront._src.values import dtypes, tree, tree_functions, types
from xlafront._src.values.convert import typeof


def _from(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


def _defined_in(module: ModuleType) -> dict[str, Any]:
    """What a module has besides its imports and its private names."""
    return {
        name: x
        for name, x in vars(module).items()
        if not name.startswith("_")
        and not isinstance(x, ModuleType)
        and getattr(x, "__module__", "xlafront").startswith(("xlafront", "functools"))
    }


# Libraries branch on JAX's version, and JAX's is that of the jaxlib that it was released with.
_VERSION = {
    "__version__": xla.jaxlib_version,
    "__version_info__": tuple(int(part) for part in xla.jaxlib_version.split(".")[:3]),
}
# The context managers for options that select nothing in xlafront.
_SWITCHES = (
    "allow_f16_reductions array_garbage_collection_guard auto_pcast enable_custom_prng "
    "jax2tf_associative_scan_reductions jax_to_pallas legacy_prng_key no_execution "
    "remove_size_one_mesh_axis_from_type softmax_custom_jvp thread_guard"
)


def _switched(name: str, new_val: Any = True) -> Switch:
    return switched(name, new_val)


_CORE = {
    "AbstractValue": types.ShapedArray,
    "Effect": Effect,
    "Tracer": Tracer,
    "Var": Var,
    "get_aval": typeof,
    **_from(classes, "ShapedArray mapped_aval unmapped_aval"),
    **_from(tracing, "find_top_trace get_opaque_trace_state trace_state_clean"),
}

NAMES: dict[str, dict[str, Any]] = {
    "jax": {
        **_VERSION,
        **{name: functools.partial(_switched, name) for name in _SWITCHES.split()},
        "host_count": xlafront.process_count,
        "host_id": xlafront.process_index,
        "host_ids": xlafront.process_indices,
    },
    "jax.ad_checkpoint": {"checkpoint_policies": xlafront.checkpoint_policies},
    "jax.ref": {"AbstractRef": types.RefType},
    "jax.tree_util": {"default_registry": tree.registry},
    "jax.lib": _VERSION,
    "jax.version": _VERSION,
    "jax.api_util": _from(tracing, "debug_info flatten_fun flatten_fun_nokwargs"),
    "jax.core": _CORE,
    "jax.example_libraries.optimizers": _defined_in(optimizers) | _defined_in(schedules),
    "jax.example_libraries.stax": _defined_in(stax),
    "jax.experimental.hijax": dict.fromkeys(
        ["aval_method", "aval_property", "register_hitype"], Declaration
    ),
    "jax.experimental.pjit": {"pjit": retired.pjit},
    "jax.extend.backend": {
        **_from(processes, "backends get_backend"),
        "clear_in_memory_compilation_cache": xlafront.clear_caches,
        "get_default_device": devices.current_device,
    },
    "jax.extend.random": generators.NAMES,
    "jax.extend.core": _CORE,
    "jax.extend.linear_util": _from(tracing, "WrappedFun wrap_init"),
    "jax.extend.source_info_util": _from(tracing, "register_exclusion"),
    "jax.interpreters.ad": {
        "JVPTracer": JVPTracer,
        "UndefinedPrimal": UndefinedPrimal,
        "Zero": Zero,
        "instantiate_zeros": instantiate,
        "is_undefined_primal": is_undefined_primal,
    },
    "jax.interpreters.batching": {
        "BatchTracer": BatchTracer,
        "not_mapped": None,
    },
    "jax.monitoring": monitoring.NAMES,
    "jax._src.compiler": {},
    "jax._src.core": _CORE,
    "jax._src.dispatch": {},
    "jax._src.distributed": {"global_state": processes.global_state},
    "jax._src.dtypes": {
        "ExtendedDType": Declaration,
        "TypePromotionError": TypePromotionError,
        **_from(dtypes, "extended finfo"),
    },
    "jax._src.state.types": {"AbstractRef": types.RefType},
    "jax._src.traceback_util": {
        "_exclude_paths": tracing.excluded_paths,
        **_from(tracing, "api_boundary include_frame register_exclusion"),
    },
    "jax._src.tree_util": {
        "_registry": tree_registry.Registry(),
        **_from(tree_functions, "flatten_one_level flatten_one_level_with_keys"),
    },
    "jax._src.xla_bridge": {"_backends": devices.state.clients},
}
for _module, _names in jaxpr.NAMES.items():
    NAMES[_module] = NAMES.get(_module, {}) | _names
