"""Compares `traceable(f)` with `f` itself, run by Python on NumPy arrays."""

import contextlib
import copy
import io
import warnings

import numpy as np

import xlafront as xf
from support.checks import assert_close


def outcome(f, *args):
    """The result or the exception, and what was printed."""
    out = io.StringIO()
    with contextlib.redirect_stdout(out), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            result = xf.block_until_ready(f(*copy.deepcopy(args)))
        except xf.errors.JAXTypeError:
            raise
        except Exception as error:
            result = error
    return result, out.getvalue()


def assert_same(got, want, tolerance=None):
    if isinstance(got[0], Exception) and type(got[0]) is not type(want[0]):
        raise got[0]
    if isinstance(want[0], Exception):
        assert (type(got[0]), str(got[0])) == (type(want[0]), str(want[0])), (got, want)
    else:
        assert xf.tree.structure(got[0]) == xf.tree.structure(want[0])
        assert_close(got[0], want[0], tolerance)
    assert got[1] == want[1], (got[1], want[1])


def as_argument(x):
    x = np.asarray(x)
    return x.astype({"f": np.float32, "i": np.int32}.get(x.dtype.kind, x.dtype))[()]


def check(f, *cases, tolerance=None):
    """Each case is an argument, or a tuple of them. One trace has to serve them all."""
    cases = [tuple(map(as_argument, x if type(x) is tuple else (x,))) for x in cases]
    converted = xf.traceable(f)
    compiled, wanted = xf.jit(converted), [outcome(f, *args) for args in cases]
    assert_same(outcome(converted, *cases[0]), wanted[0], tolerance)
    for args, want in zip(cases, wanted):
        assert_same(outcome(compiled, *args), want, tolerance)
    fine = [i for i, (result, _) in enumerate(wanted) if not isinstance(result, Exception)]
    columns = [np.stack(column) for column in zip(*[cases[i] for i in fine])]
    results, printed = outcome(xf.jit(xf.vmap(converted)), *columns)
    if isinstance(results, Exception):
        raise results
    assert set(printed.split()) == {word for i in fine for word in wanted[i][1].split()}
    for lane, i in enumerate(fine):
        assert_close(xf.tree.map(lambda x, lane=lane: x[lane], results), wanted[i][0], tolerance)


def slopes(f, x, *others, step=1e-6):
    """The gradient of the plain function by central differences, in 64 bits."""
    x = np.array(x, float)
    at = lambda i, h: f((x + h * (np.arange(x.size) == i).reshape(x.shape))[()], *others)
    return np.reshape([(at(i, step) - at(i, -step)) / (2 * step) for i in range(x.size)], x.shape)


def cases(*given):
    """Decorator that gives a program its arguments."""

    def decorate(f):
        f.cases = given
        return f

    return decorate


def programs_in(namespace):
    return [f for f in namespace.values() if hasattr(f, "cases")]
