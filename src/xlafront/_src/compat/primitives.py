"""Primitives that are declared in JAX's way: an empty one first, then rules put into tables."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.core import primitive as core
from xlafront._src.core.primitive import Rule, Zero
from xlafront._src.core.stage import stage
from xlafront._src.transforms.batch import Axis, Dims, axis_aware
from xlafront._src.transforms.dce import prune
from xlafront._src.values.convert import as_array, as_operand


def _arrays(primitive: core.Primitive, result: Any) -> Any:
    """JAX's rules may return NumPy values and Python numbers, where ours return arrays."""
    return list(map(_array, result)) if primitive.multiple_results else _array(result)


def _array(x: Any) -> Any:
    return x if x is None or type(x) is Zero else as_array(x)


class Primitive(core.Primitive):
    """A library's own operation. Its parameters need not be hashable."""

    def __init__(self, name: str) -> None:
        super().__init__(name, impl=self._no_impl, opaque=True)

    def _no_impl(self, /, *args: Any, **params: Any) -> Any:
        raise self.missing("evaluation")

    def bind(self, /, *args: Any, **params: Any) -> Any:
        return super().bind(*map(as_operand, args), **params)

    def def_impl(self, impl: Rule) -> Rule:
        self.impl = lambda *args, **params: _arrays(self, impl(*args, **params))
        return impl

    def def_abstract_eval(self, abstract_eval: Rule) -> Rule:
        self.infer = abstract_eval
        return abstract_eval

    def abstract_eval(self, /, *avals: Any, **params: Any) -> tuple[Any, frozenset[Any]]:
        return self.result_type(avals, params), frozenset()

    def get_bind_params(self, params: core.Params) -> core.Params:
        return params


class RuleTable(dict[core.Primitive, Rule]):
    """A dict that also hands each rule to its primitive."""

    def __init__(self, attach: Callable[[core.Primitive, Rule], None]) -> None:
        self._attach = attach

    def __setitem__(self, primitive: core.Primitive, rule: Rule) -> None:
        self._attach(primitive, rule)
        super().__setitem__(primitive, rule)

    def update(self, rules: Any) -> None:  # type: ignore[override]
        for primitive, rule in dict(rules).items():
            self[primitive] = rule


@RuleTable
def primitive_jvps(primitive: core.Primitive, rule: Rule) -> None:
    def jvp(primals: Sequence[Any], tangents: Sequence[Any], /, **params: Any) -> Any:
        result, tangent = rule(tuple(primals), tuple(tangents), **params)
        return _arrays(primitive, result), _arrays(primitive, tangent)

    primitive.jvp, primitive.partials = jvp, None


@RuleTable
def primitive_transposes(primitive: core.Primitive, rule: Rule) -> None:
    primitive.transpose = lambda *args, **params: list(map(_array, rule(*args, **params)))


@RuleTable
def axis_primitive_batchers(primitive: core.Primitive, rule: Rule) -> None:
    def batch(axis: Axis, args: Sequence[Any], dims: Dims, /, **params: Any) -> Any:
        result, dim = rule(axis.size, axis.name, None, tuple(args), dims, **params)
        return _arrays(primitive, result), dim

    primitive.on_batch = axis_aware(lambda: primitive, batch)


@RuleTable
def primitive_batchers(primitive: core.Primitive, rule: Rule) -> None:
    axis_primitive_batchers[primitive] = lambda *args, **params: rule(*args[3:], **params)


@dataclasses.dataclass(frozen=True)
class lower_fun:
    """A lowering rule that traces a function on arrays."""

    fun: Rule
    multiple_results: bool = True


_lowerings: dict[core.Primitive, dict[str | None, Any]] = {}


def register_lowering(primitive: core.Primitive, rule: Any, platform: str | None = None) -> Any:
    """Set the rule for one platform, or for all the others."""
    _lowerings.setdefault(primitive, {})[platform] = rule
    primitive.lower = functools.partial(_lower, primitive)
    return rule


def _lower(primitive: core.Primitive, ctx: Any, out: Any, /, *args: Any, **params: Any) -> Any:
    rules = _lowerings[primitive]
    rule = rules.get(ctx.platform, rules.get(None))
    if rule is None:
        raise primitive.missing(f"{ctx.platform} lowering")
    if not isinstance(rule, lower_fun):
        raise NotImplementedError(
            f"The lowering of {primitive} builds MLIR through JAX's internals. Under xlafront, "
            "only rules made by mlir.lower_fun work."
        )

    def flat(*tracers: Any) -> list[Any]:
        result = rule.fun(*tracers, **params)
        return list(map(as_array, result if rule.multiple_results else [result]))

    results = ctx.call(prune(stage(flat, [x.aval for x in args])), *args)
    return primitive.packed(results)
