"""A jaxpr as a list of NumPy calls. Same values as the eval trace, without its dispatch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.base.source import PACKAGE_ROOT
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var, last_uses
from xlafront._src.core.primitive import Rule
from xlafront._src.core.stage import rebind
from xlafront._src.run.host import QUIET
from xlafront._src.values.array import SMALL, ConcreteArray, from_host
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
    bound = functools.partial(rule, **eqn.params) if eqn.params else rule
    return bound, eqn.primitive.multiple_results


def numpy_program(jaxpr: Jaxpr) -> Callable[[Sequence[Any]], list[ConcreteArray]]:
    """For a jaxpr without effects whose values all suit NumPy."""
    return on_arrays(jaxpr, in_turn(jaxpr, list(map(_rule_of, jaxpr.eqns))))


def written_program(jaxpr: Jaxpr) -> Callable[[Sequence[Any]], list[ConcreteArray]]:
    """`numpy_program` as Python source, which takes longer to make and less time to run.

    Small values that depend on no operand, such as a mask, are computed now and kept.
    """
    objects: dict[str, Any] = {"asarray": np.asarray, "compact": compact, "Array": ConcreteArray}
    last_use = last_uses(jaxpr)
    known = {x: x._known() for x in last_use if type(x) is not Var}
    variables = {var: f"x{i}" for i, var in enumerate(jaxpr.invars)}

    def name(x: object) -> str:
        objects[f"_{id(x)}"] = x
        return f"_{id(x)}"

    def read(atom: Any) -> str:
        return name(known[atom]) if atom in known else variables[atom]

    lines = [f"[{', '.join(variables.values())}] = args"]
    lines += [f"{x} = {x}._known() if {x}._host is None else {x}._host" for x in variables.values()]
    for position, eqn in enumerate(jaxpr.eqns):
        rule, is_listed = _rule_of(eqn)
        is_constant = eqn.primitive.impl is None and all(x in known for x in eqn.invars)
        if is_constant and not is_listed and (aval := eqn.outvars[0].aval).size <= SMALL:
            value = QUIET.copy().run(rule, *[known[x] for x in eqn.invars])
            known[eqn.outvars[0]] = np.asarray(value, aval.storage)
            continue
        lines.append(f"found = {name(rule)}({', '.join(map(read, eqn.invars))})")
        for i, var in enumerate(eqn.outvars):
            variables[var], found = f"x{len(variables)}", f"found[{i}]" if is_listed else "found"
            lines.append(f"{variables[var]} = asarray({found}, {name(var.aval.storage)})")
        spent = {x for x in eqn.invars if last_use[x] == position and x not in known}
        lines += [f"del {variables[x]}" for x in spent]
    results = [
        f"Array({name(x.aval)}, {name(x.aval)}, None, compact({read(x)}, {name(x.aval.storage)}))"
        for x in jaxpr.outvars
    ]
    text = "\n    ".join(["def run(args):", *lines, f"return [{', '.join(results)}]"])
    exec(compile(text, f"{PACKAGE_ROOT}<NumPy program>", "exec"), objects)
    run = objects.pop("run")
    return lambda args: QUIET.copy().run(run, args)
