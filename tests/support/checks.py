"""Assertions that the tests share."""

import contextlib
import itertools
import subprocess
import sys
import textwrap
from unittest import mock

import numpy as np

import xlafront as xf
from xlafront._src.runtime import xla
from xlafront._src.values import tree

TOLERANCES = {"bfloat16": 3e-2, "float16": 4e-3, "float32": 2e-5, "complex64": 2e-5}
SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 2.5])


def widened(x):
    x = np.asarray(x)
    return x.astype(np.float32) if x.dtype.name in ("bfloat16", "float16") else x


def assert_close(got, want, tolerance=None, scale=1, signed_zeros=False, note=""):
    """Compare two pytrees: shapes, and values to the precision of `got`'s dtype."""
    got, want = tree.leaves(got), tree.leaves(want)
    assert len(got) == len(want), note
    for x, y in zip(got, want):
        x = np.asarray(x)
        limit = scale * (tolerance or TOLERANCES.get(x.dtype.name, 1e-10))
        x, y = widened(x), widened(y)
        assert x.shape == y.shape, f"{note}: shape {x.shape}, expected {y.shape}"
        if x.dtype.kind in "fc":
            np.testing.assert_allclose(x, y, rtol=limit, atol=limit, err_msg=note)
        else:
            np.testing.assert_array_equal(x, y, err_msg=note)
        if signed_zeros and x.dtype.kind == "f":
            zeros = (x == 0) & (y == 0)
            np.testing.assert_array_equal(np.signbit(x[zeros]), np.signbit(y[zeros]), err_msg=note)


def special_operands(count):
    """Every combination of the special values, as one vector per operand."""
    return [np.float32(column) for column in zip(*itertools.product(SPECIAL, repeat=count))]


def check_derivatives(f, args, order=2, tolerance=1e-5, step=1e-6):
    """Check forward and reverse mode against central differences. Use it with x64 on."""
    rng = np.random.default_rng(order)

    def like(x):
        noise = rng.normal(size=np.shape(x))
        return (noise + 1j * rng.normal(size=np.shape(x)) if np.iscomplexobj(x) else noise)[...]

    def inexact_results(*xs):
        return [y for y in tree.leaves(f(*xs)) if xf.typeof(y).kind in "fc"]

    args = [np.asarray(x) for x in args]
    directions = [like(x) for x in args]
    moved = lambda sign: inexact_results(*[x + sign * step * d for x, d in zip(args, directions)])
    slopes = [(np.asarray(a) - np.asarray(b)) / (2 * step) for a, b in zip(moved(1), moved(-1))]
    push = lambda *xs: xf.jvp(inexact_results, xs, directions)[1]
    assert_close(push(*args), slopes, tolerance, note="forward mode")
    cotangents = [like(y) for y in slopes]
    pull = lambda *xs: xf.vjp(inexact_results, *xs)[1](cotangents)
    pairing = lambda xs, ys: sum(np.sum(np.asarray(x) * y).real for x, y in zip(xs, ys))
    got, want = pairing(pull(*args), directions), pairing(slopes, cotangents)
    assert_close(np.float64(got), want, tolerance, note="reverse mode")
    if order > 1:
        check_derivatives(push, args, order - 1, tolerance, step)
        check_derivatives(pull, args, order - 1, tolerance, step)


def run_script(body, timeout=120, **options):
    """Run Python in a new process, and return what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(body)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


@contextlib.contextmanager
def compilations():
    """Yields a function that says how many programs XLA has been handed inside the block."""
    with mock.patch.object(xla, "parse_module", wraps=xla.parse_module) as parse:
        yield lambda: parse.call_count
