"""Fixtures for the tests of every folder."""

import numpy as np
import pytest

import xlafront as xf


class Log(list):
    """Call it to record values through an ordered callback."""

    def __call__(self, *values):
        def record(*seen):
            seen = [np.asarray(x).tolist() for x in seen]
            self.append(seen[0] if len(seen) == 1 else tuple(seen))

        xf.debug.callback(record, *values, ordered=True)


@pytest.fixture
def log():
    return Log()


@pytest.fixture(params=["eager", "jit"])
def maybe_jit(request):
    return xf.jit if request.param == "jit" else lambda f: f
