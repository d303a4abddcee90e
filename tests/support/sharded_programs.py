"""Programs on a 2x2 mesh of explicit axes, and the types of their results.

Each takes the frontend, `x: [4@x, 8]` and `w: [8, 6@y]`. JAX accepts all of them, and the
differential run checks the types against it.
"""

import numpy as np

PROGRAMS = {}


def typed(*types):
    def register(program):
        PROGRAMS[program.__name__] = program, list(types)
        return program

    return register


def operands(xf):
    rng = np.random.default_rng(0)
    x, w = (rng.normal(size=shape).astype("float32") for shape in [(4, 8), (8, 6)])
    return xf.device_put(x, xf.P("x")), xf.device_put(w, xf.P(None, "y"))


def types_of(xf, results):
    return [str(xf.typeof(x)).removeprefix("float32") for x in xf.tree.leaves(results)]


@typed("[4@x,6@y]", "[6@y,4@x]", "[6@y]", "[2@x,2,6@y]", "[32@x]", "[]")
def arithmetic(xf, x, w):
    y = xf.numpy.tanh(x @ w)
    return y, y.T, y.sum(0), y.reshape(2, 2, 6), x.ravel(), y.mean()


@typed("[4@x,8]", "[8,6@y]", "[3]")
def optimizer_state(xf, x, w):
    return *xf.tree.map(xf.numpy.zeros_like, (x, w)), xf.numpy.ones(3)


@typed("[4@x,8]", "[8,6@y]")
def gradients(xf, x, w):
    return xf.grad(lambda x, w: xf.nn.gelu(x @ w).sum(), (0, 1))(x, w)


@typed("[4@x,8]", "[8,6@y]")
def unused_gradients(xf, x, w):
    return xf.grad(lambda x, w: 1.0, (0, 1))(x, w)


@typed("[8@x,6@y]")
def fully_sharded_gradient(xf, x, w):
    loss = lambda w: (xf.numpy.dot(x, w, out_sharding=xf.P("x", "y")) ** 2).sum()
    return xf.grad(loss)(xf.reshard(w, xf.P("x", "y")))


@typed("[4,8]", "[8]")
def gradients_of_whole_values(xf, x, w):
    loss = lambda a, b: xf.numpy.where(x > 0, a * x + b, 0).sum()
    return xf.grad(loss, (0, 1))(xf.reshard(x, xf.P()), x.sum(0))


@typed("[4@x,8]", "[4@x,8]")
def tangents(xf, x, w):
    return xf.jvp(lambda b: x + b, (x.sum(0),), (x.max(0),))


@typed("[4@x,4,8]", "[4,4@x,8]", "[4@x,8,4@y]")
def jacobians(xf, x, w):
    rows = lambda x: (x * x).sum(1)
    outer = lambda v: x * v.sum()
    v = xf.reshard(x.sum(1), xf.P("y"))
    return (
        xf.jacfwd(rows)(x),
        xf.jacrev(rows)(x),
        xf.reshard(xf.jacfwd(outer)(v), xf.P("x", None, "y")),
    )


@typed("[4@x,6@y]", "[4@x,2]", "[8@y,4@x]", "[4@x,8]")
def lanes(xf, x, w):
    def lane(row):
        assert str(xf.typeof(row)) == "float32[8]"
        return row @ w, xf.numpy.ones(2), xf.reshard(row, xf.P("y")), xf.numpy.sort(row)

    return xf.vmap(lane, out_axes=(0, 0, 1, 0))(x)


@typed("[4@x,8,6@y]")
def gradients_by_example(xf, x, w):
    return xf.vmap(xf.grad(lambda w, row: xf.numpy.sin(row @ w).sum()), (None, 0))(w, x)


@typed("[4@x,8]", "[3,4@x,6@y]", "[4@x,8]", "[8,6@y]")
def loop(xf, x, w):
    def run(x, w):
        step = xf.checkpoint(lambda x, _: (xf.numpy.sin(x), x @ w))
        return xf.lax.scan(step, x, length=3)

    return run(x, w), xf.grad(lambda x, w: (run(x, w)[1] ** 2).sum(), (0, 1))(x, w)


@typed("[4@x,8]", "[4@x,8]")
def loops_in_lanes(xf, x, w):
    total = lambda row: xf.lax.fori_loop(0, 3, lambda _, c: c + row, xf.numpy.zeros(8))
    shrink = lambda row: xf.lax.while_loop(lambda c: abs(c).sum() > 1, lambda c: c / 2, row)
    return xf.vmap(total)(x), xf.vmap(shrink)(x)


@typed("[4@x,8]", "[4@x,8]")
def branches(xf, x, w):
    choose = lambda x: xf.lax.cond(w.sum() > 0, xf.numpy.sin, xf.numpy.zeros_like, x)
    return choose(x), xf.grad(lambda x: choose(x).sum())(x)


@typed("[4@x,8]")
def custom_rule(xf, x, w):
    def backward(_, ct):
        assert str(xf.typeof(ct)) == "float32[4@x,8]"
        return (3 * ct,)

    f = xf.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), backward)
    return xf.grad(lambda x: f(x).sum())(x)


@typed("[2@x,3,6@y]", "[8,6@y]")
def embedding(xf, x, w):
    tokens = xf.reshard(xf.numpy.array([[1, 2, 3], [3, 0, 7]]), xf.P("x"))
    read = lambda w: w.at[tokens].get(out_sharding=xf.P("x", None, "y"))
    return read(w), xf.grad(lambda w: (read(w) ** 2).sum())(w)


@typed("[4@x,8]", "[4@x,6@y]", "[4@x,8]", "[4@x,8]")
def by_hand(xf, x, w):
    def block(y):
        assert xf.typeof(y).sharding.spec == xf.P(None, "y")
        return y * xf.lax.axis_index("x")

    doubled = xf.shard_map(lambda b: 2 * b, out_specs=xf.P("x"))
    summed = xf.smap(lambda b: b + xf.lax.psum(b, "x"), out_axes=0, axis_name="x")
    partly = xf.shard_map(block, out_specs=xf.P("x"), axis_names={"x"})
    return doubled(x), partly(x @ w), summed(x), xf.grad(lambda x: summed(x).sum())(x)


@typed("[4@y,4]", "[4@x,8]", "[4,6@y]")
def automatic(xf, x, w):
    @xf.sharding.auto_axes(out_sharding=xf.P("y"))
    def gram(x):
        assert str(xf.typeof(x)) == "float32[4,8]"
        return x @ x.T

    @xf.sharding.auto_axes(axes="x", out_sharding=xf.P(None, "y"))
    def sums(y):
        assert str(xf.typeof(y)) == "float32[4,6@y]"
        return xf.numpy.cumsum(y, 0)

    return gram(x), xf.grad(lambda x: gram(x).sum())(x), sums(x @ w)


@typed("[4@x,8]")
def explicit_again(xf, x, w):
    @xf.sharding.explicit_axes(in_sharding=(xf.P(None, "y"),))
    def inner(x):
        assert str(xf.typeof(2 * x)) == "float32[4,8@y]"
        return 2 * x

    return xf.sharding.auto_axes(lambda x: inner(x + 1), out_sharding=xf.P("x"))(x)


@typed("[4@x,8]", "[4@x,8]")
def cell(xf, x, w):
    ref = xf.new_ref(x)
    ref[...] += 1
    return ref[...], xf.freeze(ref)


@typed("[4@x,8]", "[4@x,8@y]", "[4@(x,y),8]")
def made_in_place(xf, x, w):
    key = xf.random.key(0)
    return (
        xf.random.normal(key, (4, 8), out_sharding=xf.P("x")),
        xf.nn.initializers.lecun_normal()(key, (4, 8), out_sharding=xf.P("x", "y")),
        xf.numpy.ones((4, 8), out_sharding=xf.P(("x", "y"))),
    )


@typed("[4@x,8]", "[4@x,8]", "[4@x,4]", "[4@x,1,2@y,3]")
def layers(xf, x, w):
    heads = (x @ w).reshape(4, 1, 2, 3)
    labels = xf.nn.one_hot(x.argmax(1) % 4, 4)
    return xf.nn.softmax(x), xf.nn.standardize(x), labels, xf.nn.dot_product_attention(*[heads] * 3)
