"""Each row of the table is traced once with a symbolic size, and gives the static results.

The trace is run on NumPy, and its artifact on XLA. All rows take ten minutes, so without
`STRESS_SCALE`, which `make stress` sets, a fixed sample of them stands for the rest.
"""

import os
import zlib

import pytest
from support import symbolic
from support.checks import assert_close
from support.optable import all_ops

import xlafront as xf
from xlafront._src.core.sizes import specialize
from xlafront._src.core.stage import Closure

NOT_PROMISED = [f"lapack_s{name}_ffi" for name in ("geqp3", "ormqr", "gesvd")]
SQUEEZED = ("numpy.cov", "numpy.corrcoef")
CASES = [(op, kind) for op in all_ops() for kind in symbolic.kinds(op)]


def one_in(count):
    count = 1 if "STRESS_SCALE" in os.environ else count
    chosen = {f"{op.name}-{kind}": (op, kind) for op, kind in CASES}
    chosen = {name: case for name, case in chosen.items() if zlib.crc32(name.encode()) % count == 0}
    return pytest.mark.parametrize("op, kind", chosen.values(), ids=list(chosen))


def traced(op, kind):
    """The row, with its gradient, and its trace.

    A row that spells out its own sizes gets the constraint that its axis is as long as it needs, or
    failing that no symbolic axis. The differential tests check that JAX does no better.
    """
    fun = symbolic.function(xf, op.fun, kind, bool(op.order))
    own = symbolic.first_size(op)
    for constraints in [(), (f"b >= {own}",), (f"b == {own}",)]:
        specs = symbolic.specs(xf, op, kind, constraints)
        try:
            trace = xf.jit(fun).trace(*specs)
            trace.lower()
        except (TypeError, ValueError, IndexError, RuntimeError):
            if kind == "lanes" or "==" in str(constraints):
                raise
        else:
            fits = lambda size: all(eval(text, {"b": size}) for text in constraints)
            # With one variable, NumPy's result has another rank, which no symbolic type can have.
            fits = (
                (lambda size: size > 1)
                if op.name.startswith(SQUEEZED) and kind == "own" and not constraints
                else fits
            )
            return fun, specs, trace, list(filter(fits, {1, 2, 7, own if kind == "own" else 1}))


def static_results(op, kind, fun, sizes):
    """Operands and results at each size that the row's samplers and the static function allow."""
    found = []
    for size in sizes:
        try:
            args = symbolic.operands(op, kind, size)
            found.append((size, args, xf.tree.leaves(fun(*map(xf.numpy.asarray, args)))))
        except (TypeError, ValueError, IndexError):
            if kind == "lanes":
                raise
    assert found
    return found


@one_in(12)
def test_one_trace_serves_each_size(op, kind):
    fun, _, trace, sizes = traced(op, kind)
    jaxpr, consts = trace._closure
    for size, args, want in static_results(op, kind, fun, sizes):
        got = Closure(specialize(jaxpr, {"b": size}), consts)(*map(xf.numpy.asarray, args))
        assert_close(got, want, scale=op.tolerance, note=f"b = {size}")


@one_in(36)
def test_one_artifact_serves_each_size(op, kind):
    fun, specs, _, sizes = traced(op, kind)
    checks = [xf.export.DisabledSafetyCheck.custom_call(name) for name in NOT_PROMISED]
    flat = xf.jit(lambda *args: xf.tree.leaves(fun(*args)))
    loaded = xf.export.deserialize(
        xf.export.export(flat, disabled_checks=checks)(*specs).serialize()
    )
    sizes, args, wanted = zip(*static_results(op, kind, fun, sizes))
    options = {"xla_backend_optimization_level": 0}
    got = xf.jit(lambda args: [loaded.call(*xs) for xs in args], compiler_options=options)(args)
    for size, one, want, xs in zip(sizes, got, wanted, args):
        try:
            assert_close(one, want, scale=op.tolerance)
        except AssertionError:  # XLA rounds otherwise than NumPy, which matters to a few operands.
            static = xf.jit(flat, compiler_options=options)(*xs)
            assert_close(one, static, scale=op.tolerance, note=f"b = {size}")
