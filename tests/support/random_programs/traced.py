"""A program as a function on xlafront arrays, and the transformations to stack on it."""

import numpy as np

import xlafront as xf
import xlafront.numpy as xnp
from support.random_programs.reference import (
    DIRECTION,
    OFFSETS,
    WEIGHTS,
    bucket,
    combine,
    host_value,
)
from xlafront import lax

POLICIES = {
    None: None,
    "everything": xf.checkpoint_policies.everything_saveable,
    "sines": lambda primitive, *avals, **params: primitive.name == "sin",
}
SCALAR = xf.ShapeDtypeStruct((), np.float64)


def build(program, log):
    """The function of (x, w). Its effects append (tag, values) to `log`."""

    def record(tag):
        def callback(*values):
            log.append((tag, tuple(map(float, values))))
            return np.float64(host_value(tag, log[-1][1]))

        return callback

    def run_block(block, scalars, refs):
        scalars = list(scalars)
        for s in block.statements:
            scalars += statement(s, tuple(scalars), refs)
        return [scalars[i] for i in block.results]

    def with_rule(s, a, b, closed_over, count):
        # Without its rule this function has no derivative, so a lost rule shows.
        body = lambda a, b: run_block(s.blocks[0], [a, b, closed_over], (None, count))[:2]
        blind = lambda a, b: lax.stop_gradient(body(a, b))
        if s.kind == "jvp":
            custom = xf.custom_jvp(blind)
            custom.defjvp(lambda primals, tangents: xf.jvp(body, primals, tangents))
        else:
            custom = xf.custom_vjp(blind)
            custom.defvjp(lambda a, b: xf.vjp(body, a, b), lambda pull, cts: pull(cts))
        return custom(a, b)

    def statement(s, scalars, refs):
        values, options, (total, count) = [scalars[i] for i in s.uses], s.options, refs
        if s.kind == "effect":
            xf.debug.callback(record(s.tag), *values, ordered=s.tag % 2 == 0)
            return []
        if s.kind == "feed":
            return [xf.experimental.io_callback(record(s.tag), SCALAR, *values)]
        a, b, c = values
        inner = lambda *inputs, block=0: run_block(s.blocks[block], [*scalars, *inputs], refs)
        choice = lambda count: bucket(xnp, c, count).astype("int32")
        replay = {name: options.get(name) for name in ("max_steps", "checkpoints")}
        match s.kind:
            case "op":
                return [combine(xnp, s.tag, a, b)]
            case "count":
                count[...] += 1
                return []
            case "write":
                total[...] = 0.5 * total[...] + a
                return []
            case "read":
                return [total[...]]
            case "jit":
                return xf.jit(inner)(a, b)[:2]
            case "checkpoint":
                return xf.checkpoint(inner, policy=POLICIES[options["policy"]])(a, b)[:2]
            case "jvp" | "vjp":
                return with_rule(s, a, b, choice(3).astype("float64"), count)
            case "cond":
                return lax.cond(choice(2), lambda *xs: inner(*xs, block=1), inner, a, b)[:2]
            case "switch":
                branches = [lambda *xs, i=i: inner(*xs, block=i) for i in range(3)]
                return lax.switch(choice(3), branches, a, b)[:2]
            case "scan":
                rows = xnp.arange(1.0, options["length"] + 1)
                keywords = {name: options[name] for name in ("reverse", "unroll", "checkpoints")}
                step = lambda carry, x: ((out := inner(*carry, x))[:2], out[2])
                (a, b), ys = lax.scan(step, [a, b], c * rows, **keywords)
                return [a, b + 0.1 * (ys * rows).sum()]
            case "fori":
                step = lambda i, carry: inner(*carry, i.astype("float64"))[:2]
                return lax.fori_loop(0, choice(4), step, [a, b], **replay)
        trips = choice(4)

        def test(carry):
            if options["loud_test"]:
                xf.debug.callback(record(s.tag), carry[1])
            return carry[0] < trips

        step = lambda carry: [carry[0] + 1, *inner(*carry[1:])[:2]]
        return lax.while_loop(test, step, [0, a, b], **replay)[1:]

    def function(x, w):
        refs = xf.new_ref(0.0), xf.new_ref(0)
        a, b, _ = run_block(program, [x, w, xnp.asarray(0.7)], refs)
        return a + 0.5 * b + 0.25 * xf.freeze(refs[0]) + 0.125 * refs[1][...]

    return function


def transformed(name, f):
    """Another function from two scalars to one. `compare.expected_value` says what it equals."""
    along = lambda gradients: DIRECTION[0] * gradients[0] + DIRECTION[1] * gradients[1]

    def value_and_grad(x, w):
        value, gradients = xf.value_and_grad(f, (0, 1))(x, w)
        return value + along(gradients)

    def linearize(x, w):
        _, push = xf.linearize(f, x, w)
        return push(DIRECTION[0], 0.0) + push(0.0, DIRECTION[1])

    def vjp(x, w):
        _, pull = xf.vjp(f, x, w)
        return along(pull(0.25)) + along(pull(0.75))

    return {
        "jit": xf.jit(f),
        "checkpoint": xf.checkpoint(f),
        "vmap": lambda x, w: xf.vmap(f, (0, None))(x + np.array(OFFSETS), w) @ np.array(WEIGHTS),
        "grad": lambda x, w: along(xf.grad(f, (0, 1))(x, w)),
        "jacfwd": lambda x, w: along(xf.jacfwd(f, (0, 1))(x, w)),
        "jvp": lambda x, w: xf.jvp(f, (x, w), DIRECTION)[1],
        "value_and_grad": value_and_grad,
        "linearize": linearize,
        "vjp": vjp,
    }[name]
