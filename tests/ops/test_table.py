"""Every row of the table, under every transformation."""

import dataclasses

import jaxlib
import numpy as np
import pytest
from support.checks import assert_close, check_derivatives, special_operands, widened
from support.optable import all_ops, normal

import xlafront as xf
from xlafront._src.values import tree

OPS = all_ops()
table = lambda ops: pytest.mark.parametrize("op", ops, ids=lambda op: op.name)
DOUBLES = {"float32": "float64", "complex64": "complex128"}


def test_rows_have_distinct_names():
    assert len({op.name for op in OPS}) == len(OPS)


@table(OPS)
def test_values_on_numpy_and_on_xla(op):
    # Each dtype at the first shapes and each shape at the first dtype, in one compilation.
    pairs = [(op.shapes[0], dtype) for dtype in op.dtypes]
    pairs += [(shapes, op.dtypes[0]) for shapes in op.shapes[1:]]
    cases = [op.operands(shapes, dtype) for shapes, dtype in pairs]
    cases += [special_operands(len(op.shapes[0]))] if op.special else []
    compile_all = xf.jit(
        lambda cases: [op.fun(*case) for case in cases],
        compiler_options={"xla_backend_optimization_level": 0},
    )
    for case, compiled in zip(cases, compile_all(cases)):
        note = ", ".join(f"{x.dtype}{list(x.shape)}" for x in case)
        with np.errstate(all="ignore"):
            want = op.reference(*map(widened, case))
        eager = op.fun(*[xf.lax.reshape(x, x.shape) for x in case])
        types = lambda result: [xf.typeof(x) for x in tree.leaves(result)]
        assert types(eager) == types(compiled), note
        for route, got in [("NumPy", eager), ("XLA", compiled)]:
            where = f"{note} on {route}"
            assert_close(got, want, scale=op.tolerance, signed_zeros=op.special, note=where)


@table([op for op in OPS if op.order and DOUBLES.keys() & set(op.dtypes)])
def test_derivatives(op):
    for dtype in [DOUBLES[dtype] for dtype in op.dtypes if dtype in DOUBLES]:
        case = op.operands(op.shapes[0], dtype)
        chosen = [i for i, x in enumerate(case) if x.dtype.kind in "fc"]

        def f(*xs):
            changed = dict(zip(chosen, xs))
            args = [changed.get(i, x) for i, x in enumerate(case)]
            return op.fun(*[xf.lax.reshape(x, x.shape) for x in args])

        with xf.enable_x64():
            check_derivatives(f, [case[i] for i in chosen], op.order, 1e-5 * op.tolerance)


@table([op for op in OPS if op.vmap and op.shapes[0]])
def test_vmap_against_a_loop(op):
    count = len(op.shapes[0])
    lanes = [op.operands(op.shapes[0], op.dtypes[0], seed) for seed in range(3)]
    patterns = [[0] * count, [-1] * count]
    if count > 1:
        patterns += [[-(i % 2) if j == i else None for j in range(count)] for i in range(count)]
    for axes in patterns:
        pick = lambda lane: [lanes[0][i] if a is None else lane[i] for i, a in enumerate(axes)]
        looped = [op.fun(*[xf.lax.reshape(x, x.shape) for x in pick(lane)]) for lane in lanes]
        args = [
            xf.lax.reshape(lanes[0][i], lanes[0][i].shape)
            if axis is None
            else np.stack([lane[i] for lane in lanes], axis)
            for i, axis in enumerate(axes)
        ]
        want = tree.tree_map(lambda *xs: np.stack(xs), *looped)
        got = xf.vmap(op.fun, tuple(axes))(*args)
        assert_close(got, want, scale=op.tolerance, note=f"in_axes={axes}")


QUICK_COMPILATION = {"xla_backend_optimization_level": 0}
if jaxlib.__version__.startswith("0.10."):  # It has a second code generator, twice as quick.
    QUICK_COMPILATION["xla_cpu_use_fusion_emitters"] = False


def with_derivatives(op, dtype):
    """The row as a function that also returns a forward and a reverse derivative, if it has any."""
    if not op.order or dtype not in DOUBLES:
        return op.fun

    def f(*args):
        chosen = [i for i, x in enumerate(args) if xf.typeof(x).kind in "fc"]
        rng = np.random.default_rng(0)
        noise = lambda xs: [normal(rng, x.shape, x.dtype) for x in xs]

        def inexact_results(*xs):
            changed = dict(zip(chosen, xs))
            results = op.fun(*[changed.get(i, x) for i, x in enumerate(args)])
            return [y for y in tree.leaves(results) if xf.typeof(y).kind in "fc"], results

        primals = [args[i] for i in chosen]
        outs, pull, results = xf.vjp(inexact_results, *primals, has_aux=True)
        pushed = xf.jvp(inexact_results, primals, noise(primals), has_aux=True)[1]
        return results, pushed, pull(noise(outs))

    return f


@table([op for op in OPS if op.shapes[0] and (op.order or op.vmap)])
def test_derivatives_and_vmap_compiled(op):
    # The two tests above vouch for the eager results. Each row costs one compilation here.
    dtype = next((dtype for dtype in op.dtypes if dtype in DOUBLES), op.dtypes[0])
    f = with_derivatives(op, dtype)
    lanes = [op.operands(op.shapes[0], dtype, seed) for seed in range(2 if op.vmap else 1)]
    looped = [f(*[xf.lax.reshape(x, x.shape) for x in lane]) for lane in lanes]
    args, want = lanes[0], looped[0]
    if op.vmap:
        f, args = xf.vmap(f, -1), [np.stack(column, -1) for column in zip(*lanes)]
        want = tree.tree_map(lambda *xs: np.stack(xs), *looped)
    got = xf.jit(f, compiler_options=QUICK_COMPILATION)(*args)
    assert_close(got, want, scale=op.tolerance)


@table([op for op in OPS if op.vmap and op.order and op.shapes[0] and "float32" in op.dtypes])
def test_the_mapped_operation_keeps_its_derivative(op):
    lanes = [np.stack([x, x]) for x in op.operands(op.shapes[0], "float32")]
    mapped = dataclasses.replace(op, fun=xf.vmap(op.fun))
    _, _, cotangents = xf.eval_shape(with_derivatives(mapped, "float32"), *lanes)
    assert [x.shape for x in cotangents] == [x.shape for x in lanes if x.dtype.kind in "fc"]
