"""Every row of the table, with strict dtype promotion and with rank promotion refused."""

import contextlib

import numpy as np
import pytest
from optable import all_ops

import xlafront as xf

# These rows pass arguments of different ranks or dtypes themselves.
MIXED = {
    *["numpy.vecdot", "numpy.vectorize", "numpy.unwrap", "special.logsumexp.signed"],
    *[f"norm.{name}" for name in ("logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")],
}


@contextlib.contextmanager
def strictly():
    with xf.numpy_dtype_promotion("strict"), xf.numpy_rank_promotion("raise"):
        yield


@pytest.mark.parametrize("op", all_ops(), ids=lambda op: op.name)
def test_only_the_arguments_are_judged(op):
    cases = [op.operands(op.shapes[0], dtype) for dtype in op.dtypes]
    fun = op.fun
    if op.name in MIXED:
        with strictly(), pytest.raises(ValueError, match="_promotion is"):
            xf.eval_shape(lambda: [op.fun(*case) for case in cases])
        fun = xf.numpy_dtype_promotion("standard")(xf.numpy_rank_promotion("allow")(op.fun))
    case = cases[0]
    chosen = [i for i, x in enumerate(case) if x.dtype.kind in "fc"]

    def of_inexact(*xs):
        changed = dict(zip(chosen, xs))
        return fun(*[changed.get(i, xf.numpy.asarray(x)) for i, x in enumerate(case)])

    def pulled(*xs):
        out, pull = xf.vjp(of_inexact, *xs)
        is_inexact = lambda y: xf.numpy.issubdtype(y.dtype, np.inexact)
        return pull(
            xf.tree.map(lambda y: y if is_inexact(y) else np.zeros(y.shape, xf.float0), out)
        )

    def everything(cases, xs, lanes):
        results = [fun(*case) for case in cases]
        if op.order and chosen:
            results.append(pulled(*xs))
        if op.vmap and case:
            results.append(xf.vmap(fun, (0, *[None] * (len(case) - 1)))(lanes, *cases[0][1:]))
        return results

    arguments = cases, [case[i] for i in chosen], np.stack([case[0]] * 2) if case else None
    with strictly():
        eager = fun(*map(xf.numpy.asarray, case))
        traced = xf.jit(everything).trace(*arguments)
        traced.lower()
    types = lambda result: [(x.shape, x.dtype) for x in xf.tree.leaves(result)]
    assert types(eager) == types(traced.out_info[0])
