"""NumPy views: those that leave the library, and those that would keep too much memory alive."""

from types import SimpleNamespace

import numpy as np


def sealed(value: np.ndarray) -> np.ndarray:
    """A row-major array with these elements, through which nobody can write to `value`.

    It shares the memory of a row-major `value`. Libraries that read the memory directly, such as
    safetensors, expect that order, and PyTorch refuses a negative stride even on an axis of size 1.
    """
    memory = np.ndarray(value.nbytes, np.uint8, np.asarray(value, order="C"))
    memory.setflags(write=False)
    # A view can be made writeable if its `base` can. A capsule cannot, and hides what it holds.
    hidden = np.asarray(SimpleNamespace(__array_struct__=memory.__array_struct__))
    return np.ndarray(value.shape, value.dtype, hidden)


def compact(value: np.ndarray | np.generic, dtype: np.dtype) -> np.ndarray:
    """`np.asarray`, but a view of something larger is copied, so that the rest can be freed."""
    array = np.asarray(value, dtype)
    base = array.base
    if base is None or (type(base) is np.ndarray and base.nbytes <= array.nbytes):
        return array
    return array.copy()
