import re
from pathlib import Path

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import extend, lax

X = np.float32([0.3, -1.2, 2.0])
GUIDE = Path(__file__).parents[2] / "docs" / "extending.md"
doubled = extend.Primitive("test.doubled", lambda x: xnp.sin(x) * np.float32([2, 2, 2]))


def with_state(x):
    total = xf.new_ref(x)
    lax.fori_loop(0, 2, lambda _, __: total.__setitem__(..., xnp.sin(total[...])), None)
    return total[...]


PROGRAMS = {
    "jit": xf.jit(lambda x: {"a": xnp.sin(x) * X, "b": 1}),
    "scan": lambda x: lax.scan(lambda c, y: (xnp.sin(c + y), c * x), 0.0, x, reverse=True),
    "checkpoints": lambda x: lax.scan(lambda c, y: (xnp.sin(c + y), c), 0.0, x, checkpoints=2),
    "cond": lambda x: lax.switch(x.argmax(), [xnp.exp, xnp.tanh, xnp.sin], x),
    "while": lambda x: lax.while_loop(lambda y: y[0] < 5, lambda y: y + 1 + xnp.sin(x), x),
    "checkpoint": xf.checkpoint(lambda x: xnp.sin(x) * x),
    "custom_jvp": lambda x: xf.nn.relu(xnp.sin(x)),
    "primitive": lambda x: doubled(x),
    "refs": with_state,
    "library": lambda x: xnp.sort(xnp.sin(x)) @ xf.random.normal(xf.random.key(0), (3,)),
}


class Wrapped(extend.Interpreter):
    """Values are dicts, and every sine becomes a cosine."""

    def lift(self, array):
        return {"array": array}

    def unlift(self, value):
        return value["array"]

    def apply(self, eqn, values):
        if eqn.primitive.name == "sin":
            return [self.lift(xnp.cos(self.unlift(values[0])))]
        if eqn.primitive.higher_order:
            return super().apply(eqn, values)
        return list(map(self.lift, super().apply(eqn, list(map(self.unlift, values)))))


@pytest.mark.parametrize("name", PROGRAMS)
def test_jaxprs_evaluate_to_what_was_traced(name):
    f = PROGRAMS[name]
    jaxpr, consts, out_tree = extend.trace(f, xf.ShapeDtypeStruct((3,), "float32"))
    for evaluate in extend.eval_jaxpr, extend.Interpreter().eval:
        assert_close(out_tree.unflatten(evaluate(jaxpr, *consts, X)), f(X))
        assert_close(evaluate(xf.make_jaxpr(f)(X), X), f(X))
    assert "sin" in [eqn.primitive.name for eqn in extend.walk(jaxpr)]


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_interpreter_reaches_inside_and_composes(name, monkeypatch):
    jaxpr, consts, _ = extend.trace(PROGRAMS[name], X)
    interpreter = Wrapped()
    swapped = lambda x: interpreter.eval(jaxpr, *map(interpreter.lift, [*consts, x]))
    monkeypatch.setattr(xnp, "sin", xnp.cos)
    fresh = {"jit": lambda x: [xnp.cos(x) * X, 1], "primitive": lambda x: 2 * xnp.cos(x)}
    fresh["checkpoint"] = lambda x: xnp.cos(x) * x
    expected = fresh.get(name, lambda x: PROGRAMS[name](x))
    slope = lambda f: xf.jit(xf.vmap(xf.grad(lambda x: xf.tree.leaves(f(x))[0].sum())))
    assert_close(swapped(X), expected(X))
    assert_close(slope(swapped)(X[None]), slope(expected)(X[None]))


def test_an_equation_takes_other_operands():
    (eqn,) = extend.trace(lax.mul, *[X.astype("float16")] * 2)[0].eqns
    (result,) = extend.eval_eqn(eqn, np.float16([1, 2]), 3)
    assert (result.dtype, result.tolist()) == ("float16", [3, 6])


def test_effects_are_kept_in_order(capsys):
    def f(x):
        lax.fori_loop(0, 2, lambda i, _: xf.debug.print("{}", i), None)
        xf.debug.print("{}", x)

    Wrapped().eval(extend.trace(f, 0)[0], {"array": 7})
    assert capsys.readouterr().out.split() == ["0", "1", "7"]


@pytest.fixture(scope="module")
def guide():
    first_sections = GUIDE.read_text(encoding="utf-8").partition("## Reading a jaxpr")[0]
    code, namespace = "".join(re.findall(r"(?s)```python\n(.*?)```", first_sections)), {}
    assert code.count("\n") < 100
    exec(code, namespace)
    return namespace


def test_the_bounds_of_the_guide_hold_and_are_exact_at_a_point(guide):
    model, interval = guide["model"], guide["Interval"]
    bounds = xf.jit(xf.vmap(lambda *ends: guide["bounds"](model, interval(*ends))))
    ends = np.sort(np.random.default_rng(0).uniform(-3, 3, (2, 200)).astype("f"), 0)
    low, high = bounds(*ends)
    inside = xf.vmap(xf.vmap(model))(np.linspace(*ends, 50))
    assert (low <= inside + 1e-6).all() and (inside <= high + 1e-6).all()
    assert_close(bounds(ends[0], ends[0]), [inside[0]] * 2)


def test_mistakes_are_named(guide):
    jaxpr, box = extend.trace(xnp.sin, X)[0], guide["Interval"](0.0, 1.0)
    lazy = type("Lazy", (extend.Interpreter,), {"apply": lambda self, eqn, values: values[0]})
    forever = lambda x: lax.while_loop(lambda x: x < 9, xnp.exp, x)
    for mistake, message in [
        (lambda: extend.eval_jaxpr(jaxpr), "takes 1 inputs, got 0"),
        (lambda: extend.eval_jaxpr(jaxpr, 1.0), r"has type f\w*32\[3\]"),
        (lambda: extend.eval_jaxpr(xnp.sin, X), "Expected a Jaxpr"),
        (lambda: extend.trace(lambda name: 1, "text"), "argument name"),
        (lambda: lazy().eval(jaxpr, X), "must return a list of 1"),
        (lambda: guide["bounds"](lambda x: xnp.sin(x), box), "no rule for sin.*test_interpreters"),
        (lambda: guide["bounds"](forever, box), "Define unlift"),
    ]:
        with pytest.raises((TypeError, NotImplementedError), match=message):
            mistake()


@xf.custom_jvp
def steep(x):
    return xnp.sin(x)


steep.defjvp(lambda xs, ts: (steep(*xs), 5 * xnp.sin(xs[0]) * ts[0]))
clipped = xf.custom_vjp(lambda x: x)
clipped.defvjp(lambda x: (x, None), lambda _, ct: (xnp.clip(ct, -1, 1),))


def interpreted(interpreter, f):
    def run(x):
        jaxpr, consts, _ = extend.trace(f, x)
        (value,) = interpreter.eval(jaxpr, *map(interpreter.lift, [*consts, x]))
        return interpreter.unlift(value)

    return run


@pytest.mark.parametrize("outer", [lambda f: f, xf.jit])
def test_custom_rules_are_kept(outer):
    in_loop = lambda x: lax.scan(lambda c, _: (c, steep(c)), x, length=1)[1][0]
    for f, slope in (steep, 5 * np.sin(2)), (in_loop, 5 * np.sin(2)), (lambda x: 7 * clipped(x), 1):
        assert_close(xf.grad(outer(interpreted(extend.Interpreter(), f)))(2.0), slope)
    keeping = type("Keeping", (Wrapped,), {"keeps_rules": True})
    assert_close(xf.grad(outer(interpreted(keeping(), steep)))(2.0), 5 * np.cos(2))
    assert_close(xf.grad(outer(interpreted(Wrapped(), steep)))(2.0), -np.sin(2))


def test_an_interpreter_goes_into_shard_map():
    mesh = xf.make_mesh((2,), ("x",))
    f = xf.shard_map(
        lambda b: lax.psum(xnp.sin(b).sum(), "x"), mesh=mesh, in_specs=xf.P("x"), out_specs=xf.P()
    )
    x = np.arange(4, dtype="f")
    value, slope = xf.jit(xf.value_and_grad(interpreted(Wrapped(), f)))(x)
    assert_close([value, slope], [np.cos(x).sum(), -np.sin(x)])
