"""The alias's jaxprs beside JAX's: the same primitives and parameters, and the same values."""

import re
import types

import jax
import jax.ad_checkpoint
import jax.extend.core
import numpy as np
import pytest
from differential.jaxpr_calls import CALLS, OPERANDS
from support.checks import assert_close

import xlafront
from xlafront._src.compat.jaxpr import NAMES, making, records

VALUES = list(OPERANDS.values())
# Our function is made of other operations than JAX's, though each of those is JAX's.
OTHER_STEPS = "select_n", "cholesky", "scan", "while_loop", "switch", "fft"
# The two settle these parameters differently, for the same result.
OTHER_VALUES = {
    "dot_general": ["preferred_element_type"],
    "svd": ["full_matrices", "algorithm"],
    "scan": ["ft_out"],
    "while": ["cond_nconsts"],
    "jit": ["in_shardings", "out_shardings", "ctx_mesh", "inline"],
    "reduce": ["computation"],
    "custom_jvp_call": ["jvp_jaxpr_fun"],
}


def function(frontend, call):
    namespace = {"jax": frontend, "lax": frontend.lax, "np": np}
    return eval(f"lambda {', '.join(OPERANDS)}: {call}", namespace)


def interpret(jaxpr, *args):
    """The usual loop, which also goes into every body."""
    env = dict(zip(jaxpr.constvars + jaxpr.invars, [*jaxpr.consts, *args], strict=True))
    read = lambda atom: atom.val if isinstance(atom, records.Literal) else env[atom]
    for eqn in jaxpr.eqns:
        for body in records.jaxprs_in_params(eqn.params):
            assert body.eqns is not None and body.unchanged is None
        avals, _ = eqn.primitive.abstract_eval(*[x.aval for x in eqn.invars], **eqn.params)
        params = eqn.primitive.get_bind_params(eqn.params)
        results = eqn.primitive.bind(*map(read, eqn.invars), **params)
        if not eqn.primitive.multiple_results:
            results, avals = [results], [avals]
        assert all(var.aval.matches(aval) for var, aval in zip(eqn.outvars, avals, strict=True))
        env.update(zip(eqn.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def described(eqn):
    skipped = OTHER_VALUES.get(eqn.primitive.name, ())
    text = lambda x: "a jaxpr" if "{ lambda" in repr(x) else repr(x)
    params = {name: None if name in skipped else text(x) for name, x in eqn.params.items()}
    return eqn.primitive.name, eqn.primitive.multiple_results, params


@pytest.mark.parametrize("call", CALLS)
def test_equations_are_those_of_jax(call):
    ours = making.make_jaxpr(function(xlafront, call))(*VALUES)
    theirs = jax.make_jaxpr(function(jax, call))(*VALUES)
    if re.search(rf"\.({'|'.join(OTHER_STEPS)})\(", call):
        main = -1 if "cholesky" not in call else 0
        due = theirs.eqns[main].params["jaxpr"].eqns[0] if "fft" in call else theirs.eqns[main]
        assert described(ours.eqns[main]) == described(due)
    else:
        assert list(map(described, ours.eqns)) == list(map(described, theirs.eqns))
    expected = jax.tree.leaves(function(xlafront, call)(*VALUES))
    assert_close(interpret(ours, *VALUES), expected)
    # JAX accepts our equations as they are, which checks ranks and shapes too.
    for eqn in ours.eqns:
        name = f"{eqn.primitive.name.replace('-', '_')}_p"
        if hasattr(jax.lax, name) and all(
            isinstance(x, (int, type(None))) for x in eqn.params.values()
        ):
            avals = [jax.core.ShapedArray(x.aval.shape, x.aval.dtype) for x in eqn.invars]
            getattr(jax.lax, name).abstract_eval(*avals, **eqn.params)


def test_every_primitive_is_one_of_jax():
    for module in "jax.lax", "jax.lax.linalg", "jax.extend.core.primitives":
        theirs = eval(module)
        for name, primitive in NAMES[module].items():
            if module != "jax.extend.core.primitives" or hasattr(theirs, name):
                due = getattr(theirs, name)
                assert (primitive.name, primitive.multiple_results) == (
                    due.name,
                    due.multiple_results,
                )


def composed(xf, x):
    steep = xf.custom_vjp(lambda v: v)
    steep.defvjp(lambda v: (v, None), lambda _, ct: (3 * ct,))
    hidden = xf.nn.softmax(steep(x) * np.float32([1, 2, 3])) + xf.nn.gelu(x)[x.argmax() % 2]
    grown = xf.lax.scan(
        lambda c, row: (xf.numpy.where(row > 0.5, c * row, 1.0), None), x[0], hidden
    )
    return (grown[0] * xf.random.uniform(xf.random.key(0), [3])).sum()


def test_an_interpreted_program_keeps_its_derivatives():
    x = OPERANDS["x"]
    jaxpr = making.make_jaxpr(lambda x: composed(xlafront, x))(x)
    found = xlafront.jit(xlafront.value_and_grad(lambda x: interpret(jaxpr, x)[0]))(x)
    assert_close(found, jax.value_and_grad(lambda x: composed(jax, x))(x))


def test_the_operands_of_scan_are_grouped_as_in_jax():
    (call,) = [call for call in CALLS if "lax.scan" in call]
    frontends = (xlafront, making), (jax, types.SimpleNamespace(make_jaxpr=jax.make_jaxpr))
    ours, theirs = (maker.make_jaxpr(function(f, call))(*VALUES).eqns[-1] for f, maker in frontends)
    groups = lambda eqn: [list(x) for x in eqn.params["ft_in"].update([1, 2, 3]).unpack()]
    assert groups(ours) == groups(theirs) == [[1], [2], [3]]
    assert ours.params["num_consts"] == ours.params["num_carry"] == 1
