"""`Interpreter`: the base of a library's own transformation."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.derivatives.checkpoint import checkpoint
from xlafront._src.api.flow.cond import switch
from xlafront._src.api.flow.scan import scan
from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.base.lists import cut
from xlafront._src.base.source import describe, located
from xlafront._src.control.checkpoint import checkpoint_p
from xlafront._src.control.custom_rule import custom_call_p
from xlafront._src.control.custom_vmap import custom_vmap_p
from xlafront._src.control.scan import scan_p
from xlafront._src.control.shard_map import shard_map_p
from xlafront._src.core.effects import STATE
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var, inner_effects
from xlafront._src.core.primitive import Holds
from xlafront._src.core.stage import stage
from xlafront._src.extend.jaxprs import check_count, eval_eqn, with_constvars
from xlafront._src.extend.primitive import Primitive
from xlafront._src.extend.wrapped_bodies import (
    is_operand,
    with_custom_rule,
    with_vmap_rule,
    within_shard_map,
)
from xlafront._src.ops.effects.refs import new_ref_p
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.values import tree
from xlafront._src.values.convert import is_array_like


def _is_idle(ref: Var, jaxpr: Jaxpr) -> bool:
    """Whether a ref's reads and writes have all become values.

    Such a ref is still an operand of the loops and calls that used it.
    """
    return not any(eqn.effects & STATE and eqn.invars[0] is ref for eqn in jaxpr.eqns)


class Interpreter:
    """Evaluates jaxprs on values of a subclass's choosing, through calls and control flow.

    A value stands for one array. It is a pytree whose structure and types depend only on that
    array's type, and whose leaves all gain a leading axis when the array does.
    """

    @property
    def keeps_rules(self) -> bool:
        """Whether a custom derivative rule is interpreted along with its function.

        That is right if the derivative of a value is the value of the derivative, as it is for
        arrays that stand for themselves. So it holds unless `lift` is overridden, and a subclass
        may set it either way. Without it, the interpreted function is what gets differentiated.
        """
        return type(self).lift is Interpreter.lift

    def lift(self, array: Any) -> Any:
        """The value for a constant."""
        return array

    def unlift(self, value: Any) -> Any:
        """The array that decides a `cond` or ends a `while_loop`, from its value."""
        if not is_array_like(value):
            raise NotImplementedError(
                f"{type(self).__name__} met a cond or a while_loop that depends on a "
                f"{type(value).__name__}. Define unlift, or handle the equation in apply."
            )
        return value

    def eval(self, jaxpr: Jaxpr, /, *values: Any) -> list[Any]:
        """The values of a jaxpr's outputs, from those of its inputs."""
        check_count(jaxpr, values)
        inputs = [*map(self.lift, jaxpr.consts), *values]
        env = dict(zip(with_constvars(jaxpr).invars, inputs, strict=True))
        read = lambda atom: env[atom] if type(atom) is Var else self.lift(atom)
        for eqn in jaxpr.eqns:
            operands = [read(atom) for atom in eqn.invars]
            with located(eqn.source):
                fits_no_ref = eqn.primitive is new_ref_p and not is_operand(operands[0])
                if fits_no_ref and _is_idle(eqn.outvars[0], jaxpr):  # Any contents will do.
                    results = [self.lift(*eval_eqn(eqn, filled(eqn.invars[0].aval, 0)))]
                else:
                    results = self.apply(eqn, operands)
            if type(results) is not list or len(results) != len(eqn.outvars):
                raise TypeError(
                    f"For {eqn.primitive}, {type(self).__name__}.apply must return a list of "
                    f"{len(eqn.outvars)} values, not {results!r:.80}."
                )
            env.update(zip(eqn.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def apply(self, eqn: Eqn, values: list[Any]) -> list[Any]:
        """The values of an equation's results. Override it, and pass on what you do not handle.

        This one interprets the bodies of calls and control flow. Another operation is applied as
        it is if the values are arrays, and is otherwise broken into simpler ones if it can be.
        """
        primitive, params = eqn.primitive, eqn.params
        body = lambda jaxpr: functools.partial(self.eval, jaxpr)
        match primitive.holds:
            case Holds.CALL if primitive is checkpoint_p:
                options = {name: params[name] for name in ("policy", "prevent_cse")}
                return checkpoint(lambda: self.eval(params["jaxpr"], *values), **options)()
            case Holds.CALL if primitive is custom_call_p and self._can_keep_rule(values):
                return with_custom_rule(self, eqn, values)
            case Holds.CALL if primitive is custom_vmap_p and self._can_keep_rule(values):
                return with_vmap_rule(self, eqn, values)
            case Holds.CALL:
                return self.eval(params["jaxpr"], *values)
            case Holds.BRANCHES:
                branches = list(map(body, params["branches"]))
                return switch(self.unlift(values[0]), branches, *values[1:])
            case Holds.LOOP if primitive is scan_p:
                return self._scan(values, **params)
            case Holds.LOOP:
                consts, carry = cut(values, params["num_consts"])
                step = lambda now: self.eval(params["jaxpr"], *consts, *now)
                options = {name: params[name] for name in ("max_steps", "checkpoints")}
                return while_loop(lambda now: self.unlift(now[0]), step, carry, **options)
            case Holds.REGION if primitive is shard_map_p:
                return within_shard_map(self, eqn, values)
        has_own_effect = eqn.effects != inner_effects(**params)
        if (has_own_effect or not primitive.holds) and all(map(is_operand, values)):
            return eval_eqn(eqn, *values)
        if (expand := primitive.expand) is None:
            raise NotImplementedError(
                f"{type(self).__name__} has no rule for {primitive}, from {describe(eqn.source)}."
            )
        avals = [atom.aval for atom in eqn.invars]
        simpler = lambda *xs: primitive.listed(expand(*xs, **params))
        if isinstance(primitive, Primitive):  # Its definition, with its rules attached.
            simpler = lambda *xs: primitive._inlined(xs, params)
        jaxpr, consts = stage(simpler, avals)
        return self.eval(jaxpr, *map(self.lift, consts), *values)

    def _can_keep_rule(self, values: Sequence[Any]) -> bool:
        return self.keeps_rules and all(map(is_operand, tree.leaves(values)))

    def _scan(
        self, values: Sequence[Any], jaxpr: Jaxpr, num_consts: int, num_carry: int, **options: Any
    ) -> list[Any]:
        consts, initial, xs = cut(values, num_consts, num_carry)
        step: Callable[..., Any] = lambda carry, x: cut(
            self.eval(jaxpr, *consts, *carry, *x), num_carry
        )
        final, ys = scan(step, initial, xs, **options)
        return final + ys
