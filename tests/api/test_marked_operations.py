"""Composites and XLA metadata: what XLA is told, and that values stay the same."""

import re

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront.experimental.xla_metadata import (
    set_xla_metadata,
    xla_metadata_call,
    xla_metadata_call2,
)

X = np.float32([1, 2])


def marks(f, *args):
    """Each operation that has frontend attributes, with them."""
    text = (f if hasattr(f, "lower") else xf.jit(f)).lower(*args).as_text()
    return re.findall(r"= (?:\w+\.)?(\w+) .*mhlo.frontend_attributes = \{(.*?)\}", text)


def test_a_composite_keeps_its_name_attributes_and_operands():
    op = lax.composite(lambda x, unused, *, by, **_: (x * by, -x), "my.scaled", version=2)
    options = {"on": True, "axes": (0, 1), "table": np.int32([3]), "mode": "a", "nothing": None}
    lowered = xf.jit(lambda x: op(x, x, by=1.5, **options)[0]).lower(X)
    assert (
        '"my.scaled" %arg0, %arg0 {composite_attributes = {axes = [0, 1], by = 1.500000e+00 : f64, '
        'mode = "a", on = true, table = dense<3> : tensor<1xi32>}'
    ) in lowered.as_text()
    assert "version = 2" in lowered.as_text()
    assert lowered.compile()(X).tolist() == op(X, X, by=1.5)[0].tolist() == [1.5, 3]


def test_a_transformed_composite_is_no_longer_that_operation():
    square = lax.composite(lambda x: x * x, "my.square")
    for f, want in [(xf.vmap(square), [1, 4]), (xf.grad(lambda x: square(x).sum()), [2, 4])]:
        assert f(X).tolist() == xf.jit(f)(X).tolist() == want
        assert "stablehlo.composite" not in xf.jit(f).lower(X).as_text()
    kept = xf.custom_jvp(square)
    kept.defjvp(lambda xs, ts: (square(*xs), 2 * xs[0] * ts[0]))
    f = xf.jit(xf.grad(xf.checkpoint(lambda x: (kept(x) * x).sum())))
    assert f(X).tolist() == [3, 12] and "stablehlo.composite" in f.lower(X).as_text()


def test_a_composite_may_print_and_close_over_values(capsys):
    def f(x, y):
        return lax.composite(lambda x: xf.debug.print("{}", x) or x + y, "my.sum")(x)

    assert xf.jit(f)(1, 2) == 3 and capsys.readouterr().out == "1\n"


def test_mistakes():
    with pytest.raises(ValueError, match="namespace"):
        lax.composite(abs, "plain")
    with pytest.raises(TypeError, match="my.op, by is .*Pass operands by position"):
        xf.jit(lambda x: lax.composite(lambda *, by: by, "my.op")(by=x))(X)
    with pytest.raises(TypeError, match="strings and numbers"):
        set_xla_metadata(a=[1])


def test_a_context_marks_operations_and_their_derivatives():
    def f(x):
        with set_xla_metadata(a="x/y&", b=True), set_xla_metadata(b=2):
            x = xnp.sin(x)
        return xnp.exp(x)

    attributes = 'a = "x/y&", b = "2"'
    assert marks(f, X) == [("sine", attributes)]
    assert {name for name, _ in marks(xf.vmap(xf.grad(f)), X)} == {"sine", "cosine", "multiply"}
    assert 'b="2"' in xf.jit(f).lower(X).compile().as_text()
    np.testing.assert_allclose(xf.jit(f)(X), f(X), rtol=1e-6)


def test_a_context_reaches_a_function_that_was_traced_without_it():
    f = xf.jit(xnp.tanh)
    assert marks(f, X) == []
    assert marks(set_xla_metadata(on=True)(f), X) == [("tanh", 'on = "true"')]
    assert marks(f, X) == []


def test_repeated_layers_keep_their_own_marks():
    def f(x):
        for layer in range(40):
            with set_xla_metadata(layer=layer):
                x = xnp.tanh(x * x + x)
        return x

    found = [attributes for name, attributes in marks(f, X) if name == "tanh"]
    assert found == [f'layer = "{layer}"' for layer in range(40)]


def test_a_value_marks_the_operation_that_made_it():
    f = lambda x: xnp.exp(set_xla_metadata(xnp.sin(set_xla_metadata(x, no=0)), a=1))
    assert marks(f, X) == marks(xf.vmap(xf.grad(f)), X) == [("sine", 'a = "1"')]
    np.testing.assert_allclose(xf.grad(f)(1.0), np.exp(np.sin(1)) * np.cos(1), rtol=1e-6)


@pytest.mark.parametrize(
    ("mark", "backward"),
    [
        (xla_metadata_call(group=1), ['group = "1"']),
        (xla_metadata_call2({"group": 1}, ad_metadata="drop"), []),
        (xla_metadata_call2({"group": 1}, ad_metadata={"group": 2}), ['group = "2"']),
    ],
)
def test_a_call_and_its_backward_pass(mark, backward):
    f = xf.jit(xf.vmap(xf.value_and_grad(mark(lambda x: x**3))))
    assert marks(f, X) == [("call", attributes) for attributes in ['group = "1"', *backward]]
    assert np.array(f(X)).tolist() == [[1, 8], [3, 12]]
