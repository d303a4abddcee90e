"""Interpreting a body whose equation must stay around it: a custom rule, or a `shard_map`.

The new equation takes the leaves of the interpreter's values as its operands.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from xlafront._src.api.trees import flatten_operands
from xlafront._src.base.lists import Mask, cut, keep, spread
from xlafront._src.base.source import describe
from xlafront._src.control.captured import captured_by
from xlafront._src.control.custom_rule import apply_custom, bind_custom
from xlafront._src.control.custom_vmap import bind_custom_vmap
from xlafront._src.control.shard_map import Layout, bind_manual
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.stage import stage, stage_with
from xlafront._src.core.trace import Origin, Tracer
from xlafront._src.ops.shape.broadcasting import batch_at, instantiate
from xlafront._src.transforms.discharge import has_state
from xlafront._src.transforms.jvp import fill_zeros, nonzero, zero_for
from xlafront._src.values import tree
from xlafront._src.values.convert import is_array_like
from xlafront._src.values.types import ShapedArray, with_axis


class Evaluator(Protocol):
    def lift(self, array: Any) -> Any: ...
    def eval(self, jaxpr: Jaxpr, /, *values: Any) -> list[Any]: ...


def is_operand(x: object) -> bool:
    """Whether `x` is an array, a scalar or a ref."""
    return is_array_like(x) or isinstance(getattr(x, "aval", None), ShapedArray)


class _FlatBody:
    """An interpreted jaxpr, from the leaves of its inputs' values to those of its outputs'."""

    out_tree: Any = None

    def __init__(self, interpreter: Evaluator, jaxpr: Jaxpr, values: Sequence[Any]) -> None:
        self.interpreter, self.jaxpr = interpreter, jaxpr
        self.operands, self.in_tree = flatten_operands(list(values), "The interpreter's value")

    def __call__(self, *leaves: Any) -> list[Any]:
        results = self.interpreter.eval(self.jaxpr, *self.in_tree.unflatten(leaves))
        outs, self.out_tree = flatten_operands(results, "The interpreter's value")
        return outs


def _per_value(treedef: Any, leaves: Sequence[Any]) -> list[list[Any]]:
    """The leaves of a list of values, in one group for each."""
    return cut(leaves, *[child.num_leaves for child in treedef.children()])[:-1]


def _per_leaf(treedef: Any, flags: Mask) -> Mask:
    """A flag for each value of a list, repeated for each of its leaves."""
    pairs = zip(treedef.children(), flags, strict=True)
    return tuple([flag for child, flag in pairs for _ in range(child.num_leaves)])


def with_custom_rule(interpreter: Evaluator, eqn: Eqn, values: Sequence[Any]) -> list[Any]:
    """Interpret a `custom_call`, with its interpreted rule as the derivative of the result.

    The value of a tangent has the leaves' tangents for leaves. It shares the primal's integers,
    such as the indices of a sparse array.
    """
    body, name = _FlatBody(interpreter, eqn.params["jaxpr"], values), eqn.params["name"]
    avals = [atom.aval for atom in eqn.invars]

    def staged_rule(perturbed: Mask) -> Any:
        def flat(*args: Any) -> tuple[list[Any], Mask]:
            xs, ts = cut(args, len(avals))
            outs, out_tangents = eqn.params["rule"](xs, fill_zeros(perturbed, ts, xs))
            return [*outs, *keep(out_tangents, nonzero(out_tangents))], nonzero(out_tangents)

        return stage_with(flat, avals + keep(avals, perturbed))

    def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        xs, ts = (_per_value(body.in_tree, leaves) for leaves in (primals, tangents))
        perturbed = tuple(any(nonzero(group)) for group in ts)
        tangent_values = [
            treedef.unflatten(map(_tangent_leaf, x, t))
            for treedef, x, t in keep(zip(body.in_tree.children(), xs, ts, strict=True), perturbed)
        ]
        (jaxpr, consts), nonzero_out = staged_rule(perturbed)
        inputs = [*map(interpreter.lift, consts), *body.in_tree.unflatten(primals)]
        results, found = cut(interpreter.eval(jaxpr, *inputs, *tangent_values), len(nonzero_out))
        outs, body.out_tree = flatten_operands(results, "The interpreter's value")
        pairs = zip(results, spread(nonzero_out, found), strict=True)
        return outs, [t for pair in pairs for t in _tangent_leaves(*pair, name)]

    backward, operands = eqn.params["backward"], body.operands
    if backward is not None and all(map(is_operand, values)):
        staged = stage(body, [x.aval for x in operands])
        outs = bind_custom(staged, rule, operands, captured_by(interpreter), name, backward)
    else:
        origin = Origin(type(interpreter).__name__, name)
        outs = apply_custom(body, rule, operands, captured_by(interpreter), origin)
    return body.out_tree.unflatten(outs)


def _tangent_leaf(primal: Any, tangent: Any) -> Any:
    return instantiate(tangent) if primal.aval.kind in "fc" else primal


def _tangent_leaves(value: Any, tangent: Any, name: str) -> list[Any]:
    """One tangent for each leaf of `value`. A `tangent` of None is zero."""
    primals, treedef = flatten_operands(value, "The interpreter's value")
    if tangent is None:
        return list(map(zero_for, primals))
    tangents, found = flatten_operands(tangent, "The interpreter's value")
    if found != treedef or [t.shape for t in tangents] != [x.shape for x in primals]:
        raise TypeError(
            f"Interpreted, the rule of {name} gives a tangent that is not of the form of its "
            f"result: {tree.tree_map(lambda t: t.aval, found.unflatten(tangents))} for "
            f"{tree.tree_map(lambda x: x.aval, treedef.unflatten(primals))}."
        )
    pairs = zip(primals, tangents, strict=True)
    return [t if x.aval.kind in "fc" else zero_for(x) for x, t in pairs]


def with_vmap_rule(interpreter: Evaluator, eqn: Eqn, values: Sequence[Any]) -> list[Any]:
    """Interpret a `custom_vmap` call, and its rule when a `vmap` asks for that."""
    body = _FlatBody(interpreter, eqn.params["jaxpr"], values)
    staged = stage(body, [x.aval for x in body.operands])
    has_state_of_its_own = has_state(staged.jaxpr) or any(
        isinstance(x, Tracer) for x in staged.consts
    )
    if has_state_of_its_own:  # A rule runs later, when the interpreter's own arrays may be gone.
        return body.out_tree.unflatten(staged(*body.operands))

    def rule(size: int, batched: Mask, args: Sequence[Any]) -> tuple[list[Any], Mask]:
        # A value is batched as a whole.
        in_batched = tuple(map(any, _per_value(body.in_tree, batched)))
        triples = zip(args, batched, _per_leaf(body.in_tree, in_batched), strict=True)
        leaves = [batch_at(x, None, size) if due and not has else x for x, has, due in triples]
        pairs = zip(eqn.invars, in_batched, strict=True)
        avals = [with_axis(x.aval, 0, size) if bit else x.aval for x, bit in pairs]
        own_rule = lambda *xs: eqn.params["rule"](size, in_batched, xs)
        (jaxpr, consts), out_batched = stage_with(own_rule, avals)
        inputs = [*map(interpreter.lift, consts), *body.in_tree.unflatten(leaves)]
        outs, _ = flatten_operands(interpreter.eval(jaxpr, *inputs), "The interpreter's value")
        return outs, _per_leaf(body.out_tree, out_batched)

    results = bind_custom_vmap(staged, rule, body.operands, eqn.params["name"])
    return body.out_tree.unflatten(results)


def within_shard_map(interpreter: Evaluator, eqn: Eqn, values: Sequence[Any]) -> list[Any]:
    """Interpret the body of a `shard_map` on each device's blocks of the values."""
    jaxpr, region = eqn.params["jaxpr"], eqn.params["region"]
    body = _FlatBody(interpreter, jaxpr, values)

    def layouts(treedef: Any, leaves: Any, arrays: Any, given: Sequence[Layout]) -> list[Layout]:
        """A leaf is split as its array is, along the leading axes that the two have in common."""
        found = []
        for group, array, layout in zip(_per_value(treedef, leaves), arrays, given, strict=True):
            for leaf in group:
                if layout.names and leaf.shape[: array.aval.ndim] != array.aval.shape:
                    raise NotImplementedError(
                        f"{type(interpreter).__name__} cannot tell how the shard_map at "
                        f"{describe(eqn.source)} splits a leaf {leaf} of the value for "
                        f"{array.aval}. Handle the equation in apply."
                    )
                rank = leaf.ndim - array.aval.ndim + len(layout.splits)
                found.append(layout._replace(splits=(*layout.splits, *[()] * rank)[:rank]))
        return found

    avals = [x.aval for x in body.operands]
    ins = layouts(body.in_tree, avals, eqn.invars, eqn.params["in_layouts"])
    with region.scope():
        staged = stage(body, list(map(region.block_type, avals, ins)))
    outs = layouts(body.out_tree, staged.out_avals, jaxpr.outvars, eqn.params["out_layouts"])
    return body.out_tree.unflatten(bind_manual(region, staged, body.operands, ins, outs))
