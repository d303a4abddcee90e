"""A small jaxpr as a list of NumPy calls. Same values as the eval trace, without its dispatch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var
from xlafront._src.core.stage import rebind
from xlafront._src.run.host import QUIET
from xlafront._src.values.array import ConcreteArray, from_host
from xlafront._src.values.views import compact


def _on_hosts(eqn: Eqn) -> Callable[..., Any]:
    primitive = eqn.primitive
    if primitive.numpy is not None and primitive.impl is None:
        return functools.partial(primitive.numpy, **eqn.params) if eqn.params else primitive.numpy

    def dispatch(*hosts: np.ndarray) -> Any:
        result = rebind(eqn, [from_host(x, a.aval) for x, a in zip(hosts, eqn.invars, strict=True)])
        return primitive.packed([x._known() for x in primitive.listed(result)])

    return dispatch


def numpy_program(jaxpr: Jaxpr) -> Callable[[Sequence[Any]], list[ConcreteArray]]:
    """For a jaxpr without effects whose values all suit NumPy."""
    steps = [(_on_hosts(e), e.invars, e.outvars, e.primitive.multiple_results) for e in jaxpr.eqns]
    atoms = [*(atom for eqn in jaxpr.eqns for atom in eqn.invars), *jaxpr.outvars]
    literals: dict[Any, Any] = {x: x._known() for x in atoms if not isinstance(x, Var)}

    def run(args: Sequence[Any]) -> list[ConcreteArray]:
        env = literals | {var: x._known() for var, x in zip(jaxpr.invars, args, strict=True)}
        read = env.__getitem__
        for rule, invars, outvars, several in steps:
            result = rule(*map(read, invars))
            if several:
                for var, value in zip(outvars, result, strict=True):
                    env[var] = np.asarray(value, var.aval.storage)
            else:
                env[outvars[0]] = np.asarray(result, outvars[0].aval.storage)
        return [from_host(compact(env[x], x.aval.storage), x.aval) for x in jaxpr.outvars]

    return lambda args: QUIET.copy().run(run, args)
