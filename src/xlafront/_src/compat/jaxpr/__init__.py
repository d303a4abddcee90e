"""JAX's view of a program, so that interpreters and primitives that were written for JAX work.

`records` has the jaxpr as JAX shapes it, `operations` and `calls` have JAX's primitives, and `view`
translates our equations into those. `rules` and `mlir` serve a library's own primitives.
"""

from typing import Any

import xlafront
from xlafront._src.api.staging.stages import Traced
from xlafront._src.compat import tracing
from xlafront._src.compat.jaxpr import calls, making, mlir, operations, records, rules
from xlafront._src.core.effects import PURE, Effects
from xlafront._src.core.jaxpr import Var
from xlafront._src.core.trace import under
from xlafront._src.ops.pointwise.elementwise import add_tangents
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.run.eager import EVAL
from xlafront._src.runtime import xla_building
from xlafront._src.transforms.batch import BatchTracer
from xlafront._src.values import types


def _from(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


def _suffixed(rows: dict[str, Any]) -> dict[str, Any]:
    return {f"{name}_p": row for name, row in rows.items()}


_LAX = _suffixed(operations.LAX) | _from(calls, "cond_p reduce_p reduce_window_p scan_p while_p")
_ELSEWHERE = {"name_p": _LAX.pop("name_p"), "add_jaxvals_p": _LAX.pop("add_any_p")}
_CUSTOM = _from(calls, "custom_jvp_call_p custom_vjp_call_p")
_CHECKPOINT = {"checkpoint": making.checkpoint, "remat": making.checkpoint}
_CORE = {
    "Atom": Var | records.Literal,
    "ClosedJaxpr": records.Jaxpr,
    "Effects": Effects,
    "ParamDict": dict[str, Any],
    "Primitive": rules.Primitive,
    "Value": Any,
    "check_jaxpr": making.check_jaxpr,
    "eval_context": lambda: under(EVAL),
    "gensym": lambda suffix="": Var,
    "no_effects": PURE,
    "primal_dtype_to_tangent_dtype": lambda dtype: (
        types.tangent_type(types.ShapedArray((), dtype)).dtype
    ),
    **_from(calls, "call_p closed_call_p"),
    **_from(records, "DebugInfo DropVar Jaxpr JaxprEqn Literal eval_jaxpr jaxpr_as_fun"),
    **_from(records, "jaxprs_in_params new_jaxpr_eqn subjaxprs"),
}

# By module of the alias. Each name takes the place of any other of that module.
NAMES: dict[str, dict[str, Any]] = {
    "jax": {"make_jaxpr": making.make_jaxpr, **_CHECKPOINT},
    "jax.ad_checkpoint": {"name_p": _ELSEWHERE["name_p"], **_CHECKPOINT},
    "jax.core": _CORE,
    "jax.custom_derivatives": _CUSTOM,
    "jax.extend.core": _CORE,
    "jax.extend.core.primitives": {
        **_LAX,
        **_suffixed(operations.LINALG),
        **_ELSEWHERE,
        **_CUSTOM,
        **_from(calls, "call_p closed_call_p jit_p remat_p"),
    },
    "jax.extend.linear_util": _from(
        tracing,
        "cache transformation transformation2 transformation_with_aux transformation_with_aux2",
    ),
    "jax.extend.source_info_util": {
        "current_name_stack": str,
        "new_source_info": records.SourceInfo,
        **_from(records, "SourceInfo summarize user_context"),
    },
    "jax.interpreters.ad": {
        "add_jaxvals": xlafront.lax.add,
        "add_jaxvals_p": _ELSEWHERE["add_jaxvals_p"],
        "add_tangents": add_tangents,
        "zeros_like_aval": lambda aval: filled(aval, 0),
        **_from(rules, "defbilinear defjvp defjvp2 deflinear deflinear2"),
        **_from(rules, "primitive_jvps primitive_transposes"),
    },
    "jax.interpreters.batching": _from(
        rules,
        "axis_primitive_batchers bdim_at_front broadcast defbroadcasting defreducer defvectorized "
        "fancy_primitive_batchers primitive_batchers",
    ),
    "jax.interpreters.mlir": _from(
        mlir, "LoweringRuleContext aval_to_ir_type custom_call lower_fun register_lowering"
    ),
    "jax.interpreters.partial_eval": {
        "close_jaxpr": lambda jaxpr: jaxpr,
        **_from(
            making, "abstract_eval_fun convert_constvars_jaxpr dce_jaxpr trace_to_jaxpr_dynamic"
        ),
    },
    "jax.interpreters.xla": _from(rules, "apply_primitive"),
    "jax.lax": _LAX,
    "jax.lax.linalg": _suffixed(operations.LINALG),
    "jax._src.ad_checkpoint": _from(calls, "remat_p"),
    "jax._src.ad_util": {
        "stop_gradient_p": _LAX["stop_gradient_p"],
        "add_any_p": _ELSEWHERE["add_jaxvals_p"],
    },
    "jax._src.core": _CORE,
    "jax._src.dispatch": _from(rules, "apply_primitive"),
    "jax._src.lib.mlir.dialects": {},
    "jax._src.pjit": {"jit_p": calls.jit_p, "pjit_p": calls.jit_p},
    "jax._src.shard_map": _from(calls, "shard_map_p"),
}

# What only code that was written for JAX reads, by class.
ATTRIBUTES: dict[type, dict[str, Any]] = {
    Traced: {"jaxpr": property(making.jaxpr_of_traced)},
    BatchTracer: {
        "val": property(lambda tracer: tracer.value),
        "batch_dim": property(lambda tracer: tracer.dim),
    },
}

_MLIR_HOMES = "jax.interpreters.mlir", "jax._src.interpreters.mlir", "jax._src.lib.mlir"


def mlir_library(module: str, name: str) -> object | None:
    """jaxlib's Python bindings of MLIR, by JAX's paths to them. They are slow to import."""
    if module == "jax.extend.mlir":
        return xla_building.CONVERSIONS.get(name)
    parent, _, library = module.rpartition(".")
    if parent.removesuffix(".dialects") == "jax.extend.mlir" and library != "dialects":
        return getattr(xla_building.library(library), name, None)
    is_there = module.removesuffix(".dialects") in _MLIR_HOMES
    name = "stablehlo" if name == "hlo" else name
    return xla_building.library(name) if is_there and name in xla_building.LIBRARIES else None
