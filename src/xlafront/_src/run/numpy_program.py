"""A jaxpr as a list of NumPy calls. Same values as the eval trace, without its dispatch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var, last_uses
from xlafront._src.core.primitive import Rule
from xlafront._src.core.stage import rebind
from xlafront._src.run.host import QUIET
from xlafront._src.values.array import ConcreteArray, from_host
from xlafront._src.values.views import compact

Hosts = list[np.ndarray]
OnHosts = Callable[..., Sequence[np.ndarray]]


def in_turn(jaxpr: Jaxpr, rules: Sequence[tuple[Rule, bool]]) -> OnHosts:
    """Each value is dropped after its last use, so memory is that of the plain NumPy program.

    `rules` has a function for each equation, and whether that returns a list.
    """
    last_use = last_uses(jaxpr)
    literals = {x: x._known() for x in last_use if type(x) is not Var}
    steps = [
        (*rule, eqn.invars, eqn.outvars, {x for x in eqn.invars if last_use[x] == position})
        for position, (rule, eqn) in enumerate(zip(rules, jaxpr.eqns, strict=True))
    ]
    inputs, outputs = jaxpr.invars, jaxpr.outvars

    def run(*operands: np.ndarray) -> Hosts:
        env = literals | dict(zip(inputs, operands, strict=True))
        read = env.__getitem__
        for rule, is_listed, invars, outvars, spent in steps:
            if is_listed:
                for var, value in zip(outvars, rule(*map(read, invars)), strict=True):
                    env[var] = np.asarray(value, var.aval.storage)
            else:
                env[outvars[0]] = np.asarray(rule(*map(read, invars)), outvars[0].aval.storage)
            for atom in spent:
                del env[atom]
        return list(map(read, outputs))

    return run


def eagerly(eqn: Eqn, *operands: np.ndarray) -> Hosts:
    """Hand one equation to the eval trace."""
    arrays = [from_host(x, atom.aval) for x, atom in zip(operands, eqn.invars, strict=True)]
    return [x._known() for x in eqn.primitive.listed(rebind(eqn, arrays))]


def on_arrays(jaxpr: Jaxpr, run: OnHosts) -> Callable[[Sequence[Any]], list[ConcreteArray]]:
    avals = jaxpr.out_avals

    def call(args: Sequence[Any]) -> list[ConcreteArray]:
        results = QUIET.copy().run(run, *[x._known() for x in args])
        return [from_host(compact(x, a.storage), a) for x, a in zip(results, avals, strict=True)]

    return call


def _rule_of(eqn: Eqn) -> tuple[Rule, bool]:
    rule = eqn.primitive.numpy
    if rule is None or eqn.primitive.impl is not None:
        return functools.partial(eagerly, eqn), True
    return functools.partial(
        rule, **eqn.params
    ) if eqn.params else rule, eqn.primitive.multiple_results


def numpy_program(jaxpr: Jaxpr) -> Callable[[Sequence[Any]], list[ConcreteArray]]:
    """For a jaxpr without effects whose values all suit NumPy."""
    return on_arrays(jaxpr, in_turn(jaxpr, list(map(_rule_of, jaxpr.eqns))))
