"""Programs written for JAX and its libraries. None of them mentions xlafront."""

import numpy as np


def data(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def raises(kind, fun, *args):
    try:
        fun(*args)
    except kind:
        return True
    raise AssertionError(f"{kind.__name__} was not raised")
