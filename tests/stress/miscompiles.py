"""Random chains of the op table's rows, on NumPy, on XLA, and on XLA without the rewrites.

Run it to check many. A chain is applied to several lanes of operands, in one of `FORMS`.
"""

import argparse
import collections
import itertools
import sys
import time
import traceback

import numpy as np
from support.checks import assert_close
from support.optable import all_ops, normal

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.base.config import override

# XLA skips roundings between operations on narrow floats, as it does for JAX.
wide = lambda op: [dtype for dtype in op.dtypes if "float16" not in dtype]
OPS = [op for op in all_ops() if op.vmap and op.shapes[0] and wide(op)]
DISTINCT_LANES = 4
TOLERANCE = 2e-4


def stack(trees):
    return xf.tree.map(lambda *xs: xnp.stack(xs), *trees)


def unrolled(f, xs):
    count = len(xf.tree.leaves(xs)[0])
    return stack([f(xf.tree.map(lambda x: x[i], xs)) for i in range(count)])


def along_last(f, xs):
    return xf.vmap(f, -1)(xf.tree.map(lambda x: xnp.moveaxis(x, 0, -1), xs))


# The lane counts lie on both sides of the rewrites' thresholds.
FORMS = [
    (unrolled, 1),
    (unrolled, 36),
    (xf.lax.map, 20),
    *[(lambda f, xs: xf.vmap(f)(xs), lanes) for lanes in (3, 300, 4500)],
    (along_last, 4500),
]


class Chain:
    """Each step adds an earlier result to those of its operands that may take any value."""

    def __init__(self, seed):
        self.seed, rng = seed, np.random.default_rng(seed)
        self.differentiates = rng.random() < 0.4
        allowed = [op for op in OPS if op.order or not self.differentiates]
        self.steps = []
        for op in rng.choice(allowed, rng.integers(1, 6)):
            dtype = wide(op)[0] if rng.random() < 0.6 else rng.choice(wide(op))
            self.steps.append((op, op.shapes[rng.integers(len(op.shapes))], dtype))
        self.form, count = FORMS[rng.integers(len(FORMS))]
        self.lanes = rng.integers(DISTINCT_LANES, size=count)

    def __str__(self):
        steps = ", ".join(f"{op.name} {dtype}{shapes}" for op, shapes, dtype in self.steps)
        return f"{self.form.__name__} x{len(self.lanes)}, {self.differentiates=}: {steps}"

    def operands(self, lane):
        seed = DISTINCT_LANES * self.seed + lane
        return [op.operands(shapes, dtype, seed) for op, shapes, dtype in self.steps]

    def results(self, operands, disturb):
        signal, results = None, []
        for (op, *_), args in zip(self.steps, operands):
            args = [disturb(xnp.asarray(x)) for x in args]
            if op.sample is normal and signal is not None:
                results, args[0] = results[:-1], args[0] + as_operand(signal, args[0])
            results.append(xf.tree.map(disturb, op.fun(*args)))
            signal = next((y for y in xf.tree.leaves(results[-1]) if np.size(y)), None)
        return results

    def __call__(self, operands, disturb=lambda x: x):
        if not self.differentiates:
            return self.results(operands, disturb)

        def total(operands):
            results = xf.tree.leaves(self.results(operands, disturb))
            return sum((xnp.tanh(y.real).sum() for y in results if is_inexact(y)), 0.0)

        value, slopes = xf.value_and_grad(total, allow_int=True)(operands)
        return value, list(filter(is_inexact, xf.tree.leaves(slopes)))


def is_inexact(x):
    return xf.typeof(x).kind in "fc"


def as_operand(signal, like):
    signal = xnp.resize(xnp.real(signal).astype("float32"), like.shape)
    bounded = xnp.where(xnp.isfinite(signal), 2 + xnp.tanh(signal), 0)
    # Truncation would jump exactly where tanh saturates.
    return (bounded if is_inexact(like) else xnp.rint(bounded)).astype(like.dtype)


def is_ill_conditioned(chain, operands, want):
    """Whether errors of a few roundings change the answer, as they do at a jump."""
    rng = np.random.default_rng(0)

    def disturb(x):
        if not is_inexact(x):
            return x
        noise = 4e-7 * rng.normal(size=(2, *np.shape(x))).astype("f4")
        return (x * (1 + noise[0]) + 0.1 * noise[1]).astype(x.dtype)

    try:
        for _ in range(8):
            assert_close(stack([chain(lane, disturb) for lane in operands]), want, TOLERANCE / 2)
    except AssertionError:
        return True
    return False


def check_seed(seed):
    """Returns "agreed" or "ill-conditioned", and raises if the routes differ for no such reason."""
    chain = Chain(seed)
    operands = [chain.operands(lane) for lane in range(DISTINCT_LANES)]
    on_numpy = stack([chain(xf.tree.map(xnp.asarray, lane)) for lane in operands])
    spread = lambda tree: xf.tree.map(lambda x: np.asarray(x)[chain.lanes], tree)
    scale = max(op.tolerance for op, *_ in chain.steps)
    for rewrites in True, False:
        with override(rewrites=rewrites):
            got = xf.jit(lambda xs: chain.form(chain, xs))(spread(stack(operands)))
        try:
            assert_close(got, spread(on_numpy), TOLERANCE, scale, note=f"{rewrites=}")
        except AssertionError:
            if is_ill_conditioned(chain, operands, on_numpy):
                return "ill-conditioned"
            raise
    return "agreed"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=60)
    options = parser.parse_args()
    xf.config.update("enable_checks", True)
    xf.config.update("enable_compilation_cache", False)
    outcomes, end = collections.Counter(), time.monotonic() + 60 * options.minutes
    for seed in itertools.takewhile(
        lambda _: time.monotonic() < end, itertools.count(options.start)
    ):
        try:
            outcomes[check_seed(seed)] += 1
        except Exception:
            outcomes["failed"] += 1
            print(f"seed {seed}, {Chain(seed)}: {traceback.format_exc(-2)[-900:]}", flush=True)
    print(dict(outcomes))
    sys.exit(outcomes["failed"] > 0)
