"""Names that JAX keeps private, or has dropped, and that no rule of `paths.py` can supply.

A name of xlafront's public modules or of `names.py` takes the place of one here.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

import xlafront
from xlafront._src.base.config import Switch, config, is_option, switched
from xlafront._src.compat import jaxpr, pickles, retired, utilities
from xlafront._src.compat.tracing import wrap_init
from xlafront._src.core.stage import StagedTracer
from xlafront._src.core.trace import Tracer, concrete_value
from xlafront._src.library.numpy import promotion
from xlafront._src.runtime import xla
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike, ConcreteArray
from xlafront._src.values.convert import as_array, is_array_like, typeof


@dataclasses.dataclass(frozen=True)
class _Option:
    """One option as `jax._src.config` has it: a value, and a maker of context managers."""

    name: str

    @property
    def value(self) -> Any:
        return config.read(self.name)

    def __call__(self, new_val: Any = True) -> Switch:
        return switched(self.name, new_val)


def made_on_demand(module: str, name: str) -> object | None:
    return (
        _Option(name)
        if module == "jax._src.config" and is_option(name.removeprefix("jax_"))
        else jaxpr.mlir_library(module, name)
    )


def concrete_or_error(force: Any, val: Any, context: str = "") -> Any:
    if isinstance(val, Tracer):
        val = as_array(concrete_value(val, context or "A library"))
    return val if force is None else force(val)


def argnums_partial(
    f: Any, dyn_argnums: Any, args: Sequence[Any], require_static_args_hashable: bool = True
) -> tuple[Any, tuple[Any, ...]]:
    """`f` as a function of the chosen arguments alone, and those arguments."""
    chosen = [range(len(args))[i] for i in np.atleast_1d(dyn_argnums)]

    def partial(*values: Any, **kwargs: Any) -> Any:
        return f.call_wrapped(*utilities.subvals(args, zip(chosen, values, strict=True)), **kwargs)

    return wrap_init(partial, debug_info=f.debug_info), tuple(args[i] for i in chosen)


def _ensure_arraylike(name: str, /, *args: Any) -> Any:
    arrays = tuple(promotion.operand(name, x) for x in args)
    return arrays[0] if len(arrays) == 1 else arrays


def _check_arraylike(name: str, /, *args: Any) -> None:
    _ensure_arraylike(name, *args)


def _promote_args(name: str, /, *args: Any, to: promotion.Widening = None) -> list[Array]:
    """One dtype, and one rank for all but the scalars."""
    arrays = promotion.promote_together(name, *args, to=to)
    rank = max((x.ndim for x in arrays), default=0)
    return [x.reshape((1,) * (rank - x.ndim) + x.shape) if x.ndim else x for x in arrays]


_PROMOTION = {
    "check_arraylike": _check_arraylike,
    "ensure_arraylike": _ensure_arraylike,
    "promote_args": _promote_args,
    "promote_args_inexact": lambda *args: _promote_args(*args, to=dtypes.to_inexact),
    "promote_dtypes": lambda *args: promotion.promote("promote_dtypes", *args),
    "promote_dtypes_inexact": lambda *args: promotion.promote_inexact("promote_dtypes", *args),
}
_KEYS = {"PRNGImpl": pickles.PRNGImpl, "PRNGKeyArray": pickles.PRNGKeyArray}
# Libraries enter their subclasses of `ndarray` in these tables. xlafront takes those unasked.
_AVAL_MAPPINGS = {"pytype_aval_mappings": {np.ndarray: typeof}}
_CANONICALIZERS = {"canonicalize_dtype_handlers": {np.ndarray: as_array}}
_CACHE: dict[str, Any] = dict.fromkeys(["initialize_cache", "set_cache_dir"], retired.set_cache_dir)
_CACHE["reset_cache"] = retired.reset_cache

INTERNALS: dict[str, dict[str, Any]] = {
    "jax": {
        "device_put_replicated": retired.device_put_replicated,
        "device_put_sharded": retired.device_put_sharded,
    },
    "jax.api_util": {
        **utilities.API_UTIL,
        "argnums_partial": argnums_partial,
        "shaped_abstractify": typeof,
    },
    "jax.core": {
        **_AVAL_MAPPINGS,
        "concrete_or_error": concrete_or_error,
        "is_concrete": lambda x: not isinstance(x, Tracer) or x._known() is not None,
        "raise_to_shaped": lambda aval: aval,
        "valid_jaxtype": is_array_like,
    },
    "jax.experimental": {"disable_x64": retired.disable_x64},
    "jax.experimental.compilation_cache.compilation_cache": _CACHE,
    "jax.experimental.shard_map": {"shard_map": retired.shard_map},
    "jax.interpreters.partial_eval": {"DynamicJaxprTracer": StagedTracer},
    "jax.interpreters.xla": _AVAL_MAPPINGS | _CANONICALIZERS,
    "jax.lib.xla_client": xla.FOR_LIBRARIES,
    "jax.random": {"PRNGKeyArray": pickles.PRNGKeyArray},
    "jax._src.array": {"ArrayImpl": ConcreteArray, "_reconstruct_array": pickles.reconstruct_array},
    "jax._src.compilation_cache": _CACHE,
    "jax._src.config": {"config": config, "update": config.update},
    "jax._src.device_array": {"reconstruct_device_array": pickles.reconstruct_array},
    "jax._src.dtypes": {
        "dtype": lambda x: dtypes.dtype_and_weakness(x)[0],
        "to_complex_dtype": lambda dtype: dtypes.to_complex(dtypes.as_dtype(dtype)),
        "to_inexact_dtype": lambda dtype: dtypes.to_inexact(dtypes.as_dtype(dtype)),
    },
    "jax._src.lax.lax": {"_const": lambda x, value: np.array(value, xlafront.typeof(x).dtype)},
    "jax._src.lib.xla_client": xla.FOR_LIBRARIES,
    "jax._src.mesh": {"thread_resources": retired.thread_resources},
    "jax._src.numpy.util": _PROMOTION,
    "jax._src.prng": _KEYS,
    "jax._src.random.prng": _KEYS,
    "jax._src.typing": {"ArrayLike": ArrayLike, "DType": np.dtype, "Shape": Sequence[int]},
    "jax._src.util": utilities.UTIL,
}
