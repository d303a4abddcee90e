"""The table of operations: one module per family, each with a list `OPS`.

`tests/ops/test_table.py` crosses every row with its dtypes and shapes, and checks values against
the reference on NumPy and on XLA, derivatives to second order, and `vmap` against a loop.
"""

import dataclasses
import importlib
import pkgutil
import zlib
from collections.abc import Callable

import ml_dtypes
import numpy as np

BOOL = ("bool",)
SIGNED = ("int32", "int8")
INT = (*SIGNED, "uint8")
FLOAT = ("float32", "bfloat16")
COMPLEX = ("complex64",)
INEXACT = FLOAT + COMPLEX
REAL = FLOAT + INT
NUMBER = INEXACT + INT
ALL = NUMBER + BOOL

UNARY = [[(2, 3)], [()], [(0, 2)]]
BINARY = [[(2, 3), (2, 3)], [(), ()], [(3,), (2, 1)], [(0, 2), (2,)]]


def normal(rng, shape, dtype):
    """Values of moderate size and either sign."""
    dtype = np.dtype(getattr(ml_dtypes, str(dtype), dtype))
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return rng.integers(0 if dtype.kind == "u" else -9, 10, shape).astype(dtype)
    values = rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)
    return np.asarray(values).astype(dtype)


def between(low, high):
    """A sampler of values whose real part lies in an interval."""

    def sample(rng, shape, dtype):
        dtype = np.dtype(getattr(ml_dtypes, str(dtype), dtype))
        values = rng.uniform(low, high, shape)
        if dtype.kind == "c":
            values = values + 1j * rng.uniform(-0.3, 0.3, shape)
        return np.asarray(values).astype(dtype)

    return sample


positive = between(1, 4)


@dataclasses.dataclass
class Op:
    """One row.

    Attributes:
        fun, reference: take one array per shape, and return an array or a pytree of them.
            The reference gets NumPy arrays, with narrow floats widened to float32.
        shapes: the cases, each a shape per operand. Derivatives and `vmap` use the first.
        sample: `(rng, shape, dtype)` makes an operand; or a list with one sampler per operand,
            which may ignore the dtype (for indices and masks).
        order: the highest derivative to check. It applies if a dtype is float32 or complex64.
        special: also compare on NaN, infinities and signed zeros, in float32.
        tolerance: multiplies the default tolerances, for operations that are ill-conditioned.
    """

    name: str
    fun: Callable
    reference: Callable
    shapes: list
    dtypes: tuple = NUMBER
    sample: Callable | list = normal
    order: int = 2
    special: bool = False
    vmap: bool = True
    tolerance: float = 1

    def operands(self, shapes, dtype, seed=0):
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), seed])
        samplers = self.sample if isinstance(self.sample, list) else [self.sample] * len(shapes)
        return [np.asarray(f(rng, shape, dtype)) for f, shape in zip(samplers, shapes, strict=True)]


def all_ops():
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return [op for name in names for op in importlib.import_module(f"{__name__}.{name}").OPS]
