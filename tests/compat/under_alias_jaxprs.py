"""Interpreters and primitives that were written for JAX, in a process where it is the alias."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src.lib.mlir.dialects import hlo
from jax.extend import core, linear_util
from jax.interpreters import ad, batching, mlir, partial_eval, xla


def test_a_function_is_inverted_by_reading_its_jaxpr_backwards():
    undo = {lax.exp_p: jnp.log, lax.tanh_p: jnp.arctanh, lax.mul_p: lambda y, by: y / by}
    f = lambda x: jnp.exp(jnp.tanh(x * 2))
    y = f(0.25)
    for eqn in jax.make_jaxpr(f)(0.25).jaxpr.eqns[::-1]:
        assert isinstance(eqn.primitive, core.Primitive)
        y = undo[eqn.primitive](y, *[x.val for x in eqn.invars if isinstance(x, core.Literal)])
    np.testing.assert_allclose(y, 0.25, rtol=1e-5)


def test_a_jaxpr_that_was_changed_runs_as_changed():
    def swapped(jaxpr):
        def change(eqn):
            if eqn.primitive is lax.scan_p:
                return eqn.replace(params=eqn.params | {"jaxpr": swapped(eqn.params["jaxpr"])})
            return eqn.replace(primitive=lax.sub_p) if eqn.primitive is lax.add_p else eqn

        return jaxpr.replace(eqns=list(map(change, jaxpr.eqns)))

    xs = jnp.arange(4.0)
    closed = jax.jit(lambda x: lax.scan(lambda c, y: (c + y, None), x, xs)[0]).trace(1.0).jaxpr
    changed = core.ClosedJaxpr(swapped(closed.jaxpr), closed.consts)
    core.check_jaxpr(changed)
    assert (core.jaxpr_as_fun(closed)(1.0), core.jaxpr_as_fun(changed)(1.0)) == ([7], [-5])
    assert "sub" in str(changed) and "add" not in str(changed)
    pruned, used = partial_eval.dce_jaxpr(changed, [False])
    assert (pruned.eqns, used) == ([], [False, False])
    with pytest.raises(jax.errors.JaxprTypeError):
        core.check_jaxpr(changed.replace(eqns=[]))


def test_a_norm_is_shown_in_primitives_of_jax_and_keeps_its_slope_at_zero():
    def names(jaxpr):
        inner = (name for body in core.subjaxprs(jaxpr) for name in names(body))
        return {*(eqn.primitive.name for eqn in jaxpr.eqns), *inner}

    closed = jax.make_jaxpr(jnp.linalg.norm)(jnp.ones(2))
    assert {"sqrt"} <= names(closed) <= {"jit", "custom_jvp_call", "mul", "reduce_sum", "sqrt"}
    slope = jax.vmap(jax.grad(lambda x: core.jaxpr_as_fun(closed)(x)[0]))
    np.testing.assert_allclose(slope(jnp.array([[0.0, 0], [3, 4]])), [[0, 0], [0.6, 0.8]], 1e-6)


def test_a_call_refuses_shardings_that_it_would_not_apply():
    (eqn,) = jax.make_jaxpr(jax.jit(lambda x: x + 1))(1.0).eqns
    assert eqn.primitive.bind(1.0, **eqn.params) == [2]
    with pytest.raises(NotImplementedError, match="out_shardings"):
        eqn.primitive.bind(1.0, **eqn.params | {"out_shardings": (jnp.ones(()).sharding,)})


def test_a_policy_is_asked_about_the_primitives_of_lax():
    def residuals(policy):
        f = jax.checkpoint(lambda x: jnp.sin(jnp.exp(x @ x)), policy=policy)
        return len(jax.tree.leaves(jax.vjp(f, jnp.eye(2))[1]))

    ready_made = jax.checkpoint_policies.dots_with_no_batch_dims_saveable
    by_hand = lambda primitive, *_, **params: primitive is lax.exp_p
    assert (residuals(None), residuals(by_hand), residuals(ready_made)) == (1, 2, 2)


def test_a_primitive_may_build_mlir():
    square_p = core.Primitive("square")
    square_p.def_abstract_eval(lambda x: x)
    square_p.def_impl(lambda x: xla.apply_primitive(square_p, x))
    mlir.register_lowering(square_p, lambda ctx, x: [hlo.multiply(x, x)], platform="cpu")
    ad.defjvp(square_p, lambda t, x: 2 * x * t)
    batching.defbroadcasting(square_p)
    f = jax.vmap(jax.value_and_grad(square_p.bind))
    for run in f, jax.jit(f):
        np.testing.assert_array_equal(run(jnp.arange(3.0)), [[0, 1, 4], [0, 2, 4]])
    mlir.register_lowering(square_p, lambda ctx, x: [hlo.add(x, x)], platform="cpu")
    assert jax.jit(lambda x: square_p.bind(x))(3.0) == 6
    mlir.register_lowering(square_p, lambda ctx, x: [x, x], platform="cpu")
    with pytest.raises(TypeError, match="is due"):
        jax.jit(lambda x: square_p.bind(x))(3.0)


def test_a_wrapped_function_takes_transformations():
    @linear_util.transformation_with_aux
    def scaled(by, x):
        y = yield (by * x,), {}
        yield -y, "note"

    fun, note = scaled(linear_util.wrap_init(lambda x: x + 1), 3)
    assert (fun.call_wrapped(2), note()) == (-7, "note")
