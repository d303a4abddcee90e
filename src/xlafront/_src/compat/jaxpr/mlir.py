"""Lowering rules that build MLIR, as `mlir.register_lowering` takes them.

Such a rule fills a function in a module of its own. The program declares that function, and the two
are linked as an exported program is.
"""

import dataclasses
import functools
import hashlib
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive, Rule
from xlafront._src.core.stage import stage
from xlafront._src.export.artifact import call_import
from xlafront._src.runtime import xla, xla_artifacts, xla_building
from xlafront._src.transforms.dce import prune
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray


@dataclasses.dataclass(frozen=True)
class lower_fun:
    """A lowering rule that traces a function on arrays."""

    fun: Rule
    multiple_results: bool = True

    def __call__(self, ctx: object, /, *args: Any, **params: Any) -> None:
        raise NotImplementedError(
            "Under xlafront, a rule from mlir.lower_fun can be registered, but not called by "
            "another rule."
        )


@dataclasses.dataclass(frozen=True)
class LoweringRuleContext:
    primitive: Primitive
    avals_in: Sequence[ShapedArray]
    avals_out: Sequence[ShapedArray]
    module_context: types.SimpleNamespace


_lowerings: dict[Primitive, dict[str | None, Any]] = {}
_SAME_PLATFORMS = {"cuda": "gpu", "rocm": "gpu"}


def register_lowering(
    prim: Primitive,
    rule: Callable[..., Any],
    platform: str | None = None,
    inline: bool = True,
    cacheable: bool = True,
) -> Callable[..., Any]:
    """Set the rule for one platform, or for all the others. The last two options change nothing."""
    _lowerings.setdefault(prim, {})[platform] = rule
    prim.lower = functools.partial(_lower, prim)
    return rule


def _lower(primitive: Primitive, ctx: Emitter, out: Any, /, *args: Value, **params: Any) -> Any:
    rules, platforms = (
        _lowerings[primitive],
        (ctx.platform, _SAME_PLATFORMS.get(ctx.platform), None),
    )
    rule = next((rules[platform] for platform in platforms if platform in rules), None)
    if rule is None:
        raise primitive.missing(f"{ctx.platform} lowering")
    avals = [x.aval for x in args]
    if isinstance(rule, lower_fun):

        def flat(*tracers: Any) -> list[Any]:
            result = rule.fun(*tracers, **params)
            return list(map(as_array, result if rule.multiple_results else [result]))

        return primitive.packed(ctx.call(prune(stage(flat, avals)), *args))
    outs = primitive.listed(out)
    if any(aval.kind in "kr" or aval.is_symbolic for aval in (*avals, *outs)):
        raise NotImplementedError(
            f"The lowering of {primitive} builds MLIR, so it can take and give only plain arrays."
        )
    context = LoweringRuleContext(
        primitive, avals, outs, types.SimpleNamespace(platforms=platforms[:1])
    )
    module = xla_building.function_module(
        [aval.mlir for aval in avals],
        [aval.mlir for aval in outs],
        lambda *values: rule(context, *values, **params),
    )
    ctx.module.kernels |= xla_artifacts.custom_calls(module).keys()
    text = str(module)
    stem = f"rule_{hashlib.sha256(text.encode()).hexdigest()[:32]}"
    return primitive.packed(
        call_import(ctx, stem, functools.partial(xla.parse_module, text), args, outs)
    )


def aval_to_ir_type(*context_and_aval: Any) -> Any:
    return xla_building.library("ir").Type.parse(context_and_aval[-1].mlir)


def custom_call(
    call_target_name: str,
    *,
    result_types: Sequence[Any],
    operands: Sequence[Any],
    backend_config: Any = "",
    has_side_effect: bool = False,
    api_version: int = 2,
    operand_layouts: Sequence[Sequence[int]] | None = None,
    result_layouts: Sequence[Sequence[int]] | None = None,
    extra_attributes: Mapping[str, Any] | None = None,
) -> Any:
    """A `stablehlo.custom_call` operation. A layout lists the axes from the fastest."""
    ir = xla_building.library("ir")
    is_typed = isinstance(backend_config, dict)
    attributes = {
        "call_target_name": ir.StringAttr.get(call_target_name),
        "has_side_effect": ir.BoolAttr.get(has_side_effect),
        "api_version": ir.Attribute.parse(f"{4 if is_typed else api_version} : i32"),
        "backend_config": (ir.DictAttr if is_typed else ir.StringAttr).get(backend_config),
        **(extra_attributes or {}),
    }
    for name, layouts in ("operand_layouts", operand_layouts), ("result_layouts", result_layouts):
        if layouts is not None:
            spelt = [f"dense<{list(x) or ''}> : tensor<{len(x)}xindex>" for x in layouts]
            attributes[name] = ir.Attribute.parse(f"[{', '.join(spelt)}]")
    return ir.Operation.create(
        "stablehlo.custom_call", list(result_types), list(operands), attributes
    )
