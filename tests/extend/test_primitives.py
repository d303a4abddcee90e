import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import extend, lax
from xlafront.experimental import io_callback

X = np.linspace(0.1, 1.2, 12, dtype=np.float32).reshape(4, 3)
TABLE = np.float32([1, 2, 3])
total = lambda f: lambda x: f(x).sum()
looped = lambda f, **kw: lambda x: lax.scan(lambda c, _: (f(c) / 4, None), x, length=3, **kw)[0]
branched = lambda f: lambda x: lax.cond(x[0] > 0.5, f, xnp.cos, x)
counted = lambda f: (
    lambda x: lax.while_loop(lambda s: s[0] < 1, lambda s: (s[0] + 0.4, f(s[1]) / 4), (x[0], x))[1]
)
sharded = lambda f: xf.shard_map(
    f, mesh=xf.make_mesh((2,), ("i",)), in_specs=xf.P("i"), out_specs=xf.P("i")
)
USES = {
    "eager": lambda f: f(X[0]),
    "jit": lambda f: xf.jit(f)(X[0]),
    "jvp": lambda f: xf.jvp(f, (X[0],), (X[1],)),
    "hessian": lambda f: xf.hessian(total(f))(X[0]),
    "vmap": lambda f: xf.vmap(f, 1)(X.T),
    "grad of vmap": lambda f: xf.grad(total(xf.vmap(f)))(X),
    "scan": lambda f: xf.jit(xf.grad(total(looped(f))))(X[0]),
    "checkpoints": lambda f: xf.grad(total(looped(xf.checkpoint(f), checkpoints=2)))(X[0]),
    "budget": lambda f: xf.grad(total(xf.checkpoint(looped(f), memory_budget=400)))(X[0]),
    "mapped cond": lambda f: xf.grad(total(xf.vmap(branched(f))))(X),
    "mapped while": lambda f: xf.vmap(xf.grad(total(counted(f))))(X),
    "shard_map": lambda f: xf.jit(xf.grad(total(sharded(xf.vmap(f)))))(X),
}


def wave(x, *, power=2):
    return xnp.sin(x) ** power * TABLE


def wave_jvp(xs, ts, *, power=2):
    slope = power * xnp.sin(xs[0]) ** (power - 1) * xnp.cos(xs[0]) * TABLE
    return opaque(*xs, power=power), ts[0] * slope


def wave_batch(xs, axes, **params):
    return xnp.stack([opaque(x, **params) for x in xnp.moveaxis(xs[0], axes[0], 0)], -1), -1


derived = extend.Primitive("test.derived", wave)
opaque = extend.Primitive(
    "test.opaque", lambda x, **kw: wave(lax.stop_gradient(x), **kw), jvp=wave_jvp, batch=wave_batch
)
pair = extend.Primitive("test.pair", lambda x: [x.argmax(), wave(x)], multiple_results=True)
call = extend.Primitive("test.call", lambda *xs, body: extend.eval_jaxpr(body, *xs)[0])
# Linear, and run on the host: only its own rules can differentiate it.
weigh = extend.Primitive(
    "test.weigh",
    lambda x: xf.pure_callback(lambda x: x * TABLE, x, x, vmap_method="sequential"),
    jvp=lambda xs, ts: (weigh(*xs), weigh(*ts)),
    transpose=lambda ct, x: [weigh(ct)],
)


def higher_order(x):
    body, consts, _ = extend.trace(lambda y: y * xnp.sin(x) * TABLE, x)
    return call(*consts, xnp.sin(x), body=body)


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_primitives_transform_like_the_functions_that_they_stand_for(use):
    def five_ways(x):
        return (derived(x) + opaque(x) + pair(x)[1] + higher_order(x) + weigh(xnp.sin(x) ** 2)) / 5

    assert_close(use(five_ways), use(wave))


def test_it_is_one_equation_and_is_traced_once_per_signature():
    traced = []
    op = extend.Primitive("test.op", lambda x, n: traced.append(n) or x * n)
    jaxpr = xf.make_jaxpr(lambda x: op(op(op(x, n=2), n=2), n=2.0))(xnp.int32(1))
    assert [eqn.primitive for eqn in jaxpr.eqns] == [op] * 3 and "test.op" in str(jaxpr)
    assert list(map(type, traced)) == [int, float] and jaxpr.out_avals[0].dtype == "float32"
    assert_close(opaque(X[0], power=3), wave(X[0], power=3))


def test_a_derived_batching_rule_keeps_the_derivative_rule():
    op = extend.Primitive("test.round", xnp.round, jvp=lambda xs, ts: (op(*xs), 5 * ts[0]))
    assert_close(xf.grad(total(xf.jit(xf.vmap(op))))(X), np.full_like(X, 5))


def test_definitions_may_communicate_and_use_refs():
    share = extend.Primitive("test.share", lambda x: x / lax.psum(x, "i"))
    assert_close(xf.vmap(share, axis_name="i")(TABLE), TABLE / 6)
    assert_close(xf.vmap(share, None, axis_name="i", axis_size=4)(1.0), np.full(4, 0.25))

    def add_to(ref, x):
        ref[...] += x
        return ref[...]

    op, ref = extend.Primitive("test.add_to", add_to), xf.new_ref(1.0)
    assert (op(ref, 2.0), xf.jit(lambda x: op(ref, x))(4.0), ref[...]) == (3, 7, 7)


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_new_effect_happens_when_a_callback_would(use):
    def observed(wrap):
        log = []
        note = wrap(lambda x: xf.debug.callback(lambda x: log.append(x.tolist()), x))
        result = use(lambda x: (note(x), note(TABLE), wave(x))[-1])
        return result, sorted(log) if use is USES["shard_map"] else log

    new = lambda f: extend.Primitive(
        "test.note", f, multiple_results=True, effect=extend.Effect("Note")
    )
    assert_close(observed(new), observed(lambda f: f))


def test_what_an_effect_returns_is_not_asked_for_twice():
    draws, effect = iter(np.float32([2, 3, 5, 7])), extend.Effect("Draw")
    draw = extend.Primitive(
        "test.draw",
        lambda x: io_callback(lambda _: next(draws), x, x),
        jvp=lambda xs, ts: (draw(*xs), 0 * ts[0]),
        effect=effect,
    )
    f = xf.checkpoint(lambda x: draw(x) * x)
    assert xf.jit(xf.grad(f))(1.0) == 2
    assert xf.grad(total(xf.vmap(f)))(xnp.ones(2)).tolist() == [3, 5]
    assert next(draws) == 7 and effect in xf.make_jaxpr(xf.vmap(f))(X[0]).effects
    interpreted = lambda x: extend.Interpreter().eval(xf.make_jaxpr(f)(x), x)
    assert effect in xf.make_jaxpr(interpreted)(1.0).effects


def define(definition=xnp.sin, **rules):
    return extend.Primitive("test.bad", definition, **rules)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: extend.Primitive("sin", xnp.sin), "needs a prefix"),
        (lambda: define(None), "test.bad"),
        (lambda: define(effect="IO"), "extend.Effect"),
        (lambda: define()("one"), "Operand 0 of test.bad"),
        (lambda: derived(X, power=[2]), "power .* not hashable"),
        (lambda: derived(X, definition=1), "Rename it"),
        (lambda: define(lambda x: (x, x))(1.0), "multiple_results"),
        (lambda: define(multiple_results=True)(1.0), "must give a list"),
        (lambda: xf.jit(lambda y: define(lambda x: x + y)(y))(1.0), "closes over a traced"),
        (lambda: xf.grad(define(jvp=lambda xs, ts: ts[0]))(1.0), r"\(result, tangent\)"),
        (lambda: xf.grad(define(jvp=lambda xs, ts: (X, ts[0])))(1.0), "jvp rule .* is due"),
        (lambda: xf.grad(define(jvp=lambda xs, ts: (xs[0], X)))(1.0), "tangent from the jvp"),
        (lambda: xf.vmap(define(batch=lambda xs, axes: (xs[0], 1)))(X), "batch rule .* is due"),
        (lambda: xf.linear_transpose(define(transpose=lambda ct, x: ct), 1.0)(1.0), "list of 1"),
        (lambda: xf.grad(define(effect=extend.Effect("E")))(1.0), "needs a jvp rule"),
        (lambda: call(1.0, body=xf.make_jaxpr(lambda x: x * X)(1.0)), "holds arrays"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
        mistake()
