import numpy as np

import xlafront as xf
import xlafront.numpy as xnp


def test_known_values_are_evaluated_while_tracing():
    def f(x):
        with xf.ensure_compile_time_eval():
            count = xnp.arange(3).sum()
            y = xnp.sin(x) * count
        return xnp.full(int(count), y).sum()

    np.testing.assert_allclose(xf.jit(xf.grad(f))(1.0), 9 * np.cos(1), rtol=1e-6)
    np.testing.assert_allclose(xf.vmap(f)(xnp.ones(2)), [9 * np.sin(1)] * 2, rtol=1e-6)


def test_effects_and_refs_stay_in_the_program(capsys):
    @xf.jit
    def f():
        with xf.ensure_compile_time_eval():
            xf.debug.print("ran")
            ref = xf.new_ref(1)
            ref[...] += 1
        return ref[...]

    assert [f(), f()] == [2, 2]
    assert capsys.readouterr().out == "ran\nran\n"


def test_named_call_labels_equations():
    for name, label in [(None, "sin"), ("wave", "wave")]:
        (eqn,) = xf.make_jaxpr(xf.named_call(xf.lax.sin, name=name))(1.0).eqns
        assert eqn.source[2] == label


def test_a_function_with_a_custom_rule_sees_concrete_values():
    clipped = xf.custom_jvp(lambda x: x if x < 5 else 5.0)
    clipped.defjvps(lambda t, _, x: t)

    def f(y):
        with xf.ensure_compile_time_eval():
            return clipped(3.0) * y

    assert xf.jit(xf.grad(f))(2.0) == 3
