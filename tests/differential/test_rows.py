"""Every row of the table of operations gives JAX's values, dtypes and weak types."""

import importlib
import pkgutil

import jax
import pytest
from differential import known
from differential.twins import QUICK, assert_same, compiles_on_jax, describe, on_jax, types_on_jax
from support import optable

import xlafront

MODULES = [
    importlib.import_module(f"support.optable.{module.name}")
    for module in pkgutil.iter_modules(optable.__path__)
]
PAIRS = [pair for module in MODULES for pair in zip(module.OPS, on_jax(module).OPS, strict=True)]
rows = pytest.mark.parametrize("op, twin", PAIRS, ids=[op.name for op, _ in PAIRS])
TYPES = [
    *[(dtype, False) for dtype in ("bool", "uint8", "int32", "float16", "float32", "complex64")],
    *[(dtype, True) for dtype in ("int32", "float32")],
]


@rows
def test_values(op, twin):
    pairs = [(op.shapes[0], dtype) for dtype in op.dtypes]
    pairs += [(shapes, op.dtypes[0]) for shapes in op.shapes[1:]]
    cases = [op.operands(shapes, dtype) for shapes, dtype in pairs]
    cases = [case for case in cases if types_on_jax(twin.fun, *case) is not None]
    if not cases:
        pytest.skip("JAX refuses every case of this row.")
    theirs = jax.jit(lambda cases: [twin.fun(*case) for case in cases], compiler_options=QUICK)
    wrong = {}
    for case, want in zip(cases, theirs(cases)):
        got = op.fun(*map(xlafront.numpy.asarray, case))
        try:
            assert_same(got, want, 2 * op.tolerance, str([x.shape for x in case]))
        except AssertionError as error:
            wrong[case[0].dtype.name] = error
    assert set(wrong) == known.VALUES.get(op.name, set()), wrong


@rows
def test_types_beyond_those_of_the_row(op, twin):
    """Whatever dtypes JAX accepts for the operands that follow the row's dtype, we accept too."""
    sample = op.operands(op.shapes[0], op.dtypes[0])
    wrong = {}
    for dtype, weak in TYPES:
        abstract = lambda library: [
            library.ShapeDtypeStruct(x.shape, dtype, weak_type=weak)
            if x.dtype.name == op.dtypes[0]
            else x
            for x in sample
        ]
        if (want := types_on_jax(twin.fun, *abstract(jax))) is None:
            continue
        try:
            got = describe(xlafront, xlafront.eval_shape(op.fun, *abstract(xlafront)))
        except Exception as error:
            got = [repr(error)]
        if got != want and compiles_on_jax(twin.fun, *abstract(jax)):
            wrong["weak " * weak + dtype] = f"{got}, but JAX has {want}"
    assert set(wrong) == known.TYPES.get(op.name, set()), wrong
