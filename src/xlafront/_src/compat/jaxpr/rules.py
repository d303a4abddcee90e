"""Primitives that are declared in JAX's way: an empty one first, then rules put into tables."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from xlafront._src.backend.request import Request
from xlafront._src.compat.jaxpr.records import Jaxpr, jaxprs_in_params
from xlafront._src.core import primitive as core
from xlafront._src.core.effects import PURE, Effect, Effects
from xlafront._src.core.primitive import Rule, Zero, is_undefined_primal
from xlafront._src.core.stage import stage_equation
from xlafront._src.ops.pointwise.elementwise import add_tangents
from xlafront._src.ops.shape.broadcasting import batch_at, instantiate
from xlafront._src.ops.shape.shapes import past
from xlafront._src.run.programs import run_retraced
from xlafront._src.transforms.batch import Axis, Dims, axis_aware
from xlafront._src.transforms.jvp import zero_for
from xlafront._src.values.convert import as_array, as_operand


def _arrays(primitive: core.Primitive, result: Any) -> Any:
    """JAX's rules may return NumPy values and Python numbers, where ours return arrays."""
    return list(map(_array, result)) if primitive.multiple_results else _array(result)


def _array(x: Any) -> Any:
    return x if x is None or type(x) is Zero else as_array(x)


class PrimitiveType:
    """The base of `lax.add_p` and its kin, which count as instances of `Primitive`."""

    own: core.Primitive | None = None


class _AlsoBuiltIns(type):
    def __instancecheck__(cls, x: object) -> bool:
        return super().__instancecheck__(x) or (cls is Primitive and isinstance(x, PrimitiveType))


class Primitive(core.Primitive, metaclass=_AlsoBuiltIns):
    """A library's own operation. Its parameters need not be hashable.

    A subclass may give `multiple_results`, `impl` and `abstract_eval` as members of its own.
    """

    call_primitive = map_primitive = ref_primitive = multiple_results = False

    def __init__(self, name: str) -> None:
        impl = self.impl
        super().__init__(name, multiple_results=self.multiple_results, opaque=True)
        self.def_impl(impl)
        if type(self).abstract_eval is not Primitive.abstract_eval:
            self.def_effectful_abstract_eval(self.abstract_eval)

    def impl(self, /, *args: Any, **params: Any) -> Any:  # type: ignore[override]
        raise self.missing("evaluation")

    def bind(self, /, *args: Any, **params: Any) -> Any:
        if self.named_axes is None and any(jaxprs_in_params(params)):
            self.named_axes = _axes_of_views
        return super().bind(*map(as_operand, args), **params)

    def def_impl(self, impl: Rule) -> Rule:
        vars(self)["impl"] = lambda *args, **params: _arrays(self, impl(*args, **params))
        return impl

    def def_abstract_eval(self, abstract_eval: Rule) -> Rule:
        self.infer = abstract_eval
        return abstract_eval

    def def_effectful_abstract_eval(self, effectful_abstract_eval: Rule) -> Rule:
        """Once the rule has named an effect, every later equation of the primitive has one."""

        def infer(*avals: Any, **params: Any) -> Any:
            result, effects = effectful_abstract_eval(*avals, **params)
            if effects:
                self.effects = lambda **_: frozenset([Effect(self.name)])
            return result

        self.infer = infer
        return effectful_abstract_eval

    def abstract_eval(self, /, *avals: Any, **params: Any) -> tuple[Any, Effects]:
        return self.result_type(avals, params), self.effects(**params) if self.effects else PURE

    def get_bind_params(self, params: core.Params) -> core.Params:
        return params


def _axes_of_views(**params: Any) -> frozenset[Hashable]:
    views = [x.unchanged for x in jaxprs_in_params(params) if isinstance(x, Jaxpr)]
    return frozenset().union(*(jaxpr.named_axes for jaxpr in views if jaxpr is not None))


def apply_primitive(prim: core.Primitive, *args: Any, **params: Any) -> Any:
    """An evaluation rule that compiles the primitive's lowering."""
    operands = list(map(as_operand, args))
    jaxpr = stage_equation(prim, [x.aval for x in operands], params).jaxpr
    return prim.packed(run_retraced(jaxpr, operands, Request(prim.name)))


class RuleTable(dict[Any, Rule]):
    """A dict that also hands each rule to its primitive."""

    def __init__(self, attach: Callable[[core.Primitive, Rule], None]) -> None:
        self._attach = attach

    def __setitem__(self, primitive: core.Primitive | PrimitiveType, rule: Rule) -> None:
        own = primitive.own if isinstance(primitive, PrimitiveType) else primitive
        if own is None:
            raise NotImplementedError(
                f"Under xlafront, the rules of {primitive} cannot be changed."
            )
        self._attach(own, rule)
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


class AxisData(NamedTuple):
    name: Hashable
    size: int
    spmd_name: None = None
    explicit_mesh_axis: None = None


@RuleTable
def fancy_primitive_batchers(primitive: core.Primitive, rule: Rule) -> None:
    def batch(axis: Axis, args: Sequence[Any], dims: Dims, /, **params: Any) -> Any:
        result, dim = rule(AxisData(axis.name, axis.size), tuple(args), dims, **params)
        return _arrays(primitive, result), dim

    primitive.on_batch = axis_aware(lambda: primitive, batch)


@RuleTable
def axis_primitive_batchers(primitive: core.Primitive, rule: Rule) -> None:
    fancy_primitive_batchers[primitive] = lambda axis, /, *args, **params: rule(
        axis.size, axis.name, None, *args, **params
    )


@RuleTable
def primitive_batchers(primitive: core.Primitive, rule: Rule) -> None:
    fancy_primitive_batchers[primitive] = lambda _, /, *args, **params: rule(*args, **params)


# Shorthands that fill those tables.


def defjvp2(primitive: Primitive, *jvprules: Rule | None) -> None:
    """One rule for each operand, `(tangent, result, *operands)`, or None for no derivative."""

    def jvp(primals: Sequence[Any], tangents: Sequence[Any], /, **params: Any) -> Any:
        out = primitive.bind(*primals, **params)
        pairs = zip(jvprules, tangents, strict=False)
        terms = [
            rule(t, out, *primals, **params) for rule, t in pairs if rule and type(t) is not Zero
        ]
        return out, functools.reduce(add_tangents, map(_array, terms), zero_for(out))

    primitive_jvps[primitive] = jvp


def defjvp(primitive: Primitive, *jvprules: Rule | None) -> None:
    """As `defjvp2`, for rules that do not take the result."""
    skipping = lambda rule: lambda t, _, /, *xs, **params: rule(t, *xs, **params)
    defjvp2(primitive, *[rule and skipping(rule) for rule in jvprules])


def deflinear2(primitive: Primitive, transpose_rule: Rule) -> None:
    """For a linear primitive. The rule takes `(cotangent, *operands)`."""
    primitive_transposes[primitive] = transpose_rule
    primitive_jvps[primitive] = lambda xs, ts, /, **params: (
        primitive.bind(*xs, **params),
        primitive.bind(*map(instantiate, ts), **params),
    )


def deflinear(primitive: Primitive, transpose_rule: Rule) -> None:
    deflinear2(primitive, lambda ct, /, *_, **params: transpose_rule(ct, **params))


def defbilinear(prim: Primitive, lhs_rule: Rule, rhs_rule: Rule) -> None:
    """For a product. Each rule takes `(cotangent, x, y)`, and gives the cotangent of its side."""

    def transpose(ct: Any, x: Any, y: Any, /, **params: Any) -> list[Any]:
        if is_undefined_primal(x):
            return [lhs_rule(ct, x, y, **params), None]
        return [None, rhs_rule(ct, x, y, **params)]

    primitive_transposes[prim] = transpose
    defjvp(
        prim,
        lambda t, x, y, /, **params: prim.bind(t, y, **params),
        lambda t, x, y, /, **params: prim.bind(x, t, **params),
    )


def defbroadcasting(prim: Primitive) -> None:
    """For an elementwise primitive."""

    def batch(axis: AxisData, args: Sequence[Any], dims: Dims, /, **params: Any) -> Any:
        lanes = [batch_at(x, dim, axis.size) for x, dim in zip(args, dims, strict=True)]
        rank = max(x.ndim for x in lanes)
        aligned = [x.reshape(axis.size, *[1] * (rank - x.ndim), *x.shape[1:]) for x in lanes]
        result = prim.bind(*aligned, **params)
        return result, [0] * len(result) if prim.multiple_results else 0

    fancy_primitive_batchers[prim] = batch


def defvectorized(prim: Primitive) -> None:
    """For a primitive that takes a batch axis anywhere, if all operands have it there."""
    primitive_batchers[prim] = lambda xs, dims, /, **params: (prim.bind(*xs, **params), dims[0])


def defreducer(prim: Primitive) -> None:
    """For a reduction of one operand over its parameter `axes`."""

    def batch(xs: Sequence[Any], dims: Sequence[int], /, *, axes: Any, **params: Any) -> Any:
        return prim.bind(bdim_at_front(xs[0], dims[0], 0), axes=past(axes, 0), **params), 0

    primitive_batchers[prim] = batch


def bdim_at_front(x: Any, bdim: int | None, size: int, mesh_axis: None = None) -> Any:
    return batch_at(as_array(x), bdim, size)


def broadcast(x: Any, sz: int, axis: int, mesh_axis: None = None) -> Any:
    return batch_at(as_array(x), None, sz, axis)
