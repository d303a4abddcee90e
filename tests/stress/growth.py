"""Programs of a chosen size, and the stages that they pass through. Run it to print their times."""

import gc
import time

import numpy as np

import xlafront as xf
import xlafront.numpy as xnp


def equations(count):
    def f(x):
        for i in range(count // 4):
            x = xnp.sin(x) * (1 + i) + x * 0.5
        return x.sum()

    return f, np.ones(3, np.float32)


def leaves(count):
    def f(tree):
        step = lambda tree, _: (xf.tree.map(xnp.sin, tree), None)
        tree = xf.lax.scan(step, tree, length=2)[0]
        total = lambda tree: sum(x.sum() for x in tree.values())
        return xf.lax.cond(tree[0][0] > 0, total, lambda tree: tree[0][0], tree)

    return f, {i: np.ones(3, np.float32) for i in range(count)}


def nested(wrap):
    def build(depth):
        f = xnp.sin
        for _ in range(depth):
            f = wrap(lambda x, inner=f: xnp.sin(inner(x)))
        return lambda x: f(x).sum(), np.ones(3, np.float32)

    return build


# Each with a small and a large size.
PROGRAMS = {
    "equations": (equations, 10_000, 100_000),
    "leaves": (leaves, 1000, 10_000),
    "levels of jit": (nested(xf.jit), 5, 50),
    "levels of scan": (
        nested(lambda f: lambda x: xf.lax.scan(lambda c, _: (f(c), None), x, length=1)[0]),
        5,
        50,
    ),
    "levels of cond": (nested(lambda f: lambda x: xf.lax.cond(x[0] > 0, f, xnp.cos, x)), 5, 50),
}

STAGES = {
    "trace": lambda f, x: xf.make_jaxpr(f)(x),
    "grad": lambda f, x: xf.make_jaxpr(xf.grad(f))(x),
    "vmap": lambda f, x: xf.make_jaxpr(xf.vmap(f))(xf.tree.map(lambda x: np.stack([x, x]), x)),
    "grad, lowered": lambda f, x: xf.jit(xf.grad(f)).lower(x).as_text(),
}


def seconds(stage, build, size):
    program = build(size)
    gc.collect()  # Of the program before.
    start = time.process_time()
    stage(*program)
    return time.process_time() - start


if __name__ == "__main__":
    print("| Program |", " | ".join(STAGES), "|\n" + "|---" * (len(STAGES) + 1) + "|")
    for name, (build, *sizes) in PROGRAMS.items():
        for size in sizes:
            cells = [f"{seconds(stage, build, size):.3f}" for stage in STAGES.values()]
            print(f"| {size:,} {name} |", " | ".join(cells), "|", flush=True)
