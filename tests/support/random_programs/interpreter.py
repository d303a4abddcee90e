"""Stands in for XLA, so that many programs can be checked without compiling any."""

import contextlib
from unittest import mock

import numpy as np

import xlafront as xf
from xlafront._src.base.lists import cut
from xlafront._src.control.scan import scan_p
from xlafront._src.control.while_loop import while_p
from xlafront._src.core.stage import Closure
from xlafront._src.run import prepare
from xlafront._src.transforms.dce import dce


def _scan(*args, jaxpr, num_consts, num_carry, length, reverse, **_):
    consts, carry, xs = cut(args, num_consts, num_carry)
    ys = [None] * length
    for i in reversed(range(length)) if reverse else range(length):
        carry, ys[i] = cut(Closure(jaxpr)(*consts, *carry, *(x[i] for x in xs)), num_carry)
    return carry + [xf.numpy.asarray(np.stack(column)) for column in zip(*ys)]


def _while(*args, jaxpr, num_consts, **_):
    consts, carry = cut(args, num_consts)
    while carry[0]:
        carry = Closure(jaxpr)(*consts, *carry)
    return carry


class _Interpreted:
    is_direct = False

    def __init__(self, jaxpr):
        self.closure = Closure(jaxpr)

    def __call__(self, args):
        ref = lambda aval: xf.new_ref(xf.numpy.zeros(aval.shape, aval.dtype))
        pairs = zip(args, self.closure.in_avals)
        return self.closure(*[ref(aval) if aval.kind == "r" else x for x, aval in pairs])


@contextlib.contextmanager
def interpreted():
    simplified = lambda jaxpr, *_: dce(jaxpr, None, (True,) * len(jaxpr.invars))[0]
    with (
        mock.patch.object(scan_p, "impl", _scan),
        mock.patch.object(while_p, "impl", _while),
        mock.patch.multiple(prepare, prepare=simplified, Executable=_Interpreted),
    ):
        yield
