"""Every row of the table on the default device: one program each, since compiling takes longest."""

import numpy as np
import pytest
from support.checks import assert_close, special_operands, widened
from support.optable import all_ops

import xlafront as xf
from xlafront._src.values import tree


def pullback(fun, args):
    inexact = lambda xs: [x for x in tree.leaves(xs) if xf.typeof(x).kind in "fc"]
    outs, pull = xf.vjp(lambda *xs: inexact(fun(*xs)), *args)
    weights = [np.cos(np.arange(x.size)).reshape(x.shape).astype(x.dtype) for x in outs]
    return inexact(pull(weights))


@pytest.mark.parametrize("op", all_ops(), ids=lambda op: op.name)
def test_values_gradients_and_batches(op):
    pairs = [(op.shapes[0], dtype) for dtype in op.dtypes]
    pairs += [(shapes, op.dtypes[0]) for shapes in op.shapes[1:]]
    cases = [op.operands(shapes, dtype) for shapes, dtype in pairs]
    cases += [special_operands(len(op.shapes[0]))] if op.special else []
    smooth = [dtype for dtype in ("float32", "complex64") if dtype in op.dtypes and op.order]
    points = [op.operands(op.shapes[0], dtype) for dtype in smooth if op.shapes[0]]
    lanes = [op.operands(op.shapes[0], op.dtypes[0], seed) for seed in range(3) if op.vmap]
    batch = list(map(np.stack, zip(*lanes)))

    def transformed(points, batch):
        return [pullback(op.fun, x) for x in points], xf.vmap(op.fun)(*batch) if batch else None

    everything = lambda cases, *rest: ([op.fun(*case) for case in cases], transformed(*rest))
    with xf.default_matmul_precision("highest"):
        try:
            values, derived = xf.jit(everything)(cases, points, batch)
        except NotImplementedError as error:
            assert f"on {xf.default_backend()}" in str(error)
            pytest.skip(str(error))
    for case, got in zip(cases, values):
        with np.errstate(all="ignore"):
            want = op.reference(*map(widened, case))
        note = ", ".join(f"{x.dtype}{list(x.shape)}" for x in case)
        assert_close(got, want, scale=op.tolerance, signed_zeros=op.special, note=note)
    with xf.default_device("cpu"):
        on_cpu = xf.jit(transformed)(points, batch)
    assert_close(derived, on_cpu, scale=op.tolerance, note="against the CPU")
