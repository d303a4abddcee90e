import importlib
import pkgutil
import sys

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.base.errors import JaxprTypeError
from xlafront._src.core.check import check_jaxpr
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var
from xlafront._src.core.primitive import LINEAR, Primitive
from xlafront._src.ops.pointwise.elementwise import add_p

# These have no operands, or appear only on the way to StableHLO, after all transformations.
NEVER_BATCHED = {"constant", "iota", "dim_as_value", "platform_index", "valueless", "progress"}
NEVER_BATCHED |= {"apart", "takes_loop", "native_convolution", "block", "same", "table"}
NEVER_BATCHED |= {"cudnn_attention"}
PRINTED = """\
{ lambda a:f32[3]; b:f32[]. let
    c:f32[] _:f32[3] = scan[
      checkpoints=None
      jaxpr={ lambda ; d:f32[] e:f32[]. let
          debug_print[callback='{}' lanes=() results=()] True:bool[] d
          f:f32[] = mul d e
          g:f32[] = add e 1.5:f32[]
        in (f, g) }
      length=3
      num_carry=1
      num_consts=0
      reverse=False
      unroll=1
    ] b a
  in (c,) }"""


def test_printing_and_the_shape_of_the_object():
    xs = xnp.ones(3)
    step = lambda c, x: xf.debug.print("{}", c) or (c * x, x + 1.5)
    closed = xf.make_jaxpr(lambda c: xf.lax.scan(step, c, xs)[0])(np.float32(1))
    assert str(closed) == PRINTED
    (scan,) = closed.jaxpr.eqns
    assert scan.params["jaxpr"].jaxpr.eqns[1].primitive.name == "mul"
    assert closed.consts[0] is xs and closed.effects
    assert [(a.shape, a.dtype) for a in closed.in_avals + closed.out_avals] == [
        ((), np.float32)
    ] * 2


def test_the_checker_is_on_and_finds_faults():
    assert xf.config.jax_enable_checks
    x, y, n = (Var(xf.typeof(v)) for v in (1.0, 1.0, 1))
    add = lambda a, b, out: [Eqn(add_p, [a, b], [out], {}, None)]
    check_jaxpr(Jaxpr([x], [y], add(x, x, y)))
    for jaxpr, problem in [
        (Jaxpr([x], [y], []), "not defined"),
        (Jaxpr([x], [x], add(x, x, x)), "fresh"),
        (Jaxpr([x, n], [y], add(x, n, y)), "refuses"),
        (Jaxpr([x], [n], add(x, x, n)), "gives"),
    ]:
        with pytest.raises(JaxprTypeError, match=problem):
            check_jaxpr(jaxpr)


def test_every_primitive_has_its_rules():
    for module in pkgutil.walk_packages(xf._src.__path__, "xlafront._src."):
        importlib.import_module(module.name)
    declared = {
        value
        for name, module in list(sys.modules.items())
        if name.startswith("xlafront._src.")
        for value in vars(module).values()
        if type(value) is Primitive
    }
    assert len(declared) > 100
    for p in declared:
        assert p.infer, p
        assert p.lower or p.expand or p.name in ("get", "set", "freeze"), p
        assert p.batch or p.on_batch or p.elementwise or p.expand or p.name in NEVER_BATCHED, p
        if p.linear or LINEAR in (p.partials or ()):
            assert p.transpose or p.name in ("select_n", "select_by_pattern", "gate"), p


def test_scalar_arrays_of_an_enclosing_trace_are_constants():
    def outer(x):
        for scale in [xnp.array(2.0), xnp.zeros(()), x[0]]:
            inner = lambda y: xnp.asarray(scale) * y * x * xnp.array(3.0) + 1
            assert [c.shape for c in xf.make_jaxpr(inner)(x).consts] == [(), (2,)]
        return x

    xf.eval_shape(outer, xnp.ones(2))
