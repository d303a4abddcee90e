"""Every row of the table under strict dtype promotion, and with rank promotion refused.

Operands that give neither option a reason to fire must pass: an error would come from the library's
insides. Programs are lowered but not compiled, since the options have no say after that.
"""

import numpy as np
import pytest
from support.optable import all_ops

import xlafront as xf

OPS = {op.name: op for op in all_ops()}
# The rows whose own operands differ in rank, with shapes that do not. JAX refuses them too.
EQUAL_RANKS = {
    "numpy.vecdot": [(3, 2, 1), (3, 1, 4)],
    "numpy.vectorize": [(2, 1, 1, 3, 2), (1, 1, 4, 2)],
    "special.logsumexp.signed": [(2, 3), (1, 3)],
    **{name: [(2, 3), (1, 3), ()] for name in OPS if name.startswith("norm.")},
}
FLOATS_ONLY = {"numpy.unwrap"}  # Its period is a float, which integers would be promoted to.
# The rows that take counts beside floats. JAX refuses them too.
WITH_COUNTS = {
    "special.expn",
    *(f"stats.{x}" for x in ("bernoulli", "betabinom", "geom", "nbinom")),
}


@pytest.fixture(autouse=True)
def strictly():
    with xf.numpy_dtype_promotion("strict"), xf.numpy_rank_promotion("raise"):
        yield


def with_gradient(fun):
    def inexact(values):
        return [x for x in xf.tree.leaves(values) if xf.typeof(x).kind in "fc"]

    def f(*args):
        def of_inexact(*xs):
            rest = iter(xs)
            return inexact(fun(*[next(rest) if inexact(x) else x for x in args]))

        results, pull = xf.vjp(of_inexact, *inexact(args))
        return results, pull(results)

    return f


@pytest.mark.parametrize("name", OPS)
def test_row(name):
    op = OPS[name]
    shapes = EQUAL_RANKS.get(name, op.shapes[0])
    dtypes = [dtype for dtype in op.dtypes if name not in FLOATS_ONLY or "float" in dtype]
    cases = [op.operands(shapes, dtype) for dtype in dtypes]
    if name in WITH_COUNTS:
        cases = [[x.astype(np.float32) for x in case] for case in cases]
    f = with_gradient(op.fun) if op.order else op.fun

    def everything(cases, stacks):
        results = [op.fun(*case) for case in cases]
        if not (op.vmap and stacks):
            return results, f(*cases[0])
        shared = cases[0][1:]
        return results, xf.vmap(f)(*stacks), xf.vmap(lambda x: op.fun(x, *shared))(stacks[0])

    traced = xf.jit(everything).trace(cases, [np.stack([x, x]) for x in cases[0]])
    traced.lower()
    eager = op.fun(*map(xf.numpy.asarray, cases[0]))
    types = lambda result: [(x.shape, x.dtype) for x in xf.tree.leaves(result)]
    assert types(eager) == types(traced.out_info[0][0])


@pytest.mark.parametrize("name", EQUAL_RANKS)
def test_the_rows_that_mix_ranks_are_refused(name):
    op = OPS[name]
    with pytest.raises(ValueError, match="different rank"):
        xf.eval_shape(op.fun, *op.operands(op.shapes[0], op.dtypes[0]))


@pytest.mark.parametrize("name", FLOATS_ONLY)
def test_the_rows_that_mix_dtypes_are_refused(name):
    op = OPS[name]
    with pytest.raises(ValueError, match="'strict'"):
        xf.eval_shape(op.fun, *op.operands(op.shapes[0], "int32"))


@pytest.mark.parametrize("name", sorted(WITH_COUNTS))
def test_the_rows_that_take_counts_are_refused(name):
    op = OPS[name]
    with pytest.raises(ValueError, match="'strict'"):
        xf.eval_shape(op.fun, *op.operands(op.shapes[0], op.dtypes[0]))
