"""Arithmetic on symbolic sizes agrees with arithmetic on every value that they can take."""

import itertools
import operator
import random

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import export
from xlafront._src.core.sizes import specialize
from xlafront._src.core.stage import Closure
from xlafront._src.values.sizes.dims import evaluate
from xlafront.core import InconclusiveDimensionOperation, max_dim, min_dim

OPERATIONS = [
    operator.add,
    operator.sub,
    operator.mul,
    operator.floordiv,
    operator.mod,
    max_dim,
    min_dim,
]


def expression(rng, depth):
    """A function of two sizes."""
    if not depth or rng.random() < 0.2:
        leaf = rng.choice([0, 1, 0, 1, None])
        number = rng.choice([-3, -1, 1, 2, 3, 4, 6])
        return lambda *sizes: number if leaf is None else sizes[leaf]
    op, left, right = rng.choice(OPERATIONS), expression(rng, depth - 1), expression(rng, depth - 1)
    return lambda *sizes: op(left(*sizes), right(*sizes))


@pytest.mark.parametrize(
    "constraints", [(), ("a >= 3", "b <= 6"), ("a >= b + 1",), ("mod(a, 2) == 0",)]
)
def test_random_expressions_have_their_values_their_bounds_and_their_spelling(constraints):
    a, b = export.symbolic_shape("a, b", constraints=constraints)
    holds = lambda a, b: all(
        eval(text, {"a": a, "b": b, "mod": operator.mod}) for text in constraints
    )
    points = [p for p in itertools.product([1, 2, 3, 4, 7, 12], repeat=2) if holds(*p)]
    for seed in range(150):
        f = expression(random.Random(seed), 3)
        try:
            wanted = [f(*point) for point in points]
        except ZeroDivisionError:
            continue
        size = f(a, b)
        low, high = export.symbolic_dim_bounds(size)
        [again] = export.symbolic_shape(str(size), scope=a.scope)
        for (x, y), want in zip(points, wanted):
            assert evaluate(size, {"a": x, "b": y}) == want, (seed, size, x, y)
            assert evaluate(again, {"a": x, "b": y}) == want, (seed, size, again)
            assert low <= want <= high, (seed, size, x, y)


def test_equal_sizes_have_one_form():
    a, b = export.symbolic_shape("a, b")
    assert (a + b) ** 2 - 2 * a * b == a * a + b * b
    assert (a - 1) // 2 + 1 == (a + 1) // 2
    assert (6 * a * b + 2 * a) // (2 * a) == 3 * b + 1
    assert type(a - a) is int and (4 * a + 1) % 2 == 1
    assert a != 1 and a != b and hash(a + 1) == hash(1 + a)
    assert np.prod((a, 3)) == np.int64(3) * a == 3 * a


def test_what_follows_from_the_constraints_is_decided():
    a, b = export.symbolic_shape("a, b", constraints=["a >= b + 2", "a <= 10"])
    assert b <= 8 and a > 2 and a * b >= b and not a < b
    assert a >= max_dim(b - 3, 0) and min_dim(a, b) == b and a // 2 <= 5
    assert export.symbolic_dim_bounds(a - b) == (2, 9)


def test_an_equality_replaces_its_left_side():
    a, b, c = export.symbolic_shape("a, b, c", constraints=["a * b == c", "mod(b, 4) == 0"])
    assert 2 * a * b == 2 * c and b % 4 == 0
    assert xf.eval_shape(
        lambda x: x.reshape(-1, 4), xf.ShapeDtypeStruct((b,), "float32")
    ).shape == (b // 4, 4)


def test_a_comparison_that_cannot_be_decided_names_the_line():
    def f(x):
        return x if x.shape[0] > 4 else -x

    line = f.__code__.co_firstlineno + 1
    with pytest.raises(
        InconclusiveDimensionOperation, match=rf"(?s)'b' > '4'.*test_sizes.py:{line}"
    ):
        xf.eval_shape(f, xf.ShapeDtypeStruct(export.symbolic_shape("b"), "float32"))


@pytest.mark.parametrize("use", [len, lambda x: range(x.shape[0]), lambda x: int(x.shape[0])])
def test_python_cannot_have_the_value(use):
    with pytest.raises((TypeError, InconclusiveDimensionOperation), match="'b' has no value yet"):
        xf.eval_shape(use, xf.ShapeDtypeStruct(export.symbolic_shape("b"), "float32"))


def test_shapes_as_people_write_them():
    spell = lambda *args, **kwargs: str(export.symbolic_shape(*args, **kwargs))
    assert spell("(b, 2*h + 1, in)") == "(b, 2*h + 1, in)"
    assert spell("b, _, ...", like=(8, 3, 4, 5)) == "(b, 3, 4, 5)"
    assert spell(None, like=(2,)) == "(2,)" and spell("") == spell("()") == "()"
    assert spell("(max(a, 2), b^2,)") == "(max(a, 2), b^2)"
    specs = export.symbolic_args_specs((np.ones((4, 3)), {"w": xnp.ones(4)}), "b, ...")
    assert specs[0].shape[0] == specs[1]["w"].shape[0] != 4


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("a +", {}, "syntax error"),
        ("a / 2", {}, "syntax error"),
        ("a^99999999", {}, "syntax error"),
        ("b, _", {}, "need a shape as `like`"),
        ("b, 3", {"like": (2, 4)}, "does not fit"),
        ("b", {"like": (2, 4)}, "another rank"),
        ("a", {"constraints": ["a > 2"]}, "exactly one of"),
        ("a", {"constraints": ["a >= 5", "a <= 4"]}, "unsatisfiable"),
        ("a", {"constraints": ["a + 1 == b"]}, "one product"),
        ("a", {"constraints": "a >= 2"}, "sequence of strings"),
    ],
)
def test_bad_shapes(text, options, message):
    with pytest.raises(ValueError, match=message):
        export.symbolic_shape(text, **options)


def test_scopes_do_not_mix():
    with pytest.raises(ValueError, match="mixing of symbolic scopes"):
        export.symbolic_shape("a")[0] + export.symbolic_shape("a")[0]


def test_every_slice_has_the_length_and_the_elements_that_python_gives():
    bounds = [None, -3, -1, 0, 2]
    slices = [slice(*s) for s in itertools.product(bounds, bounds, [1, 2, -1, -3])]
    cut = xf.jit(lambda x: [x[s] for s in slices]).trace(
        xf.ShapeDtypeStruct(export.symbolic_shape("b"), "int32")
    )
    for size in (1, 2, 3, 6):
        got = Closure(specialize(cut._closure.jaxpr, {"b": size}))(xnp.arange(size))
        assert [x.tolist() for x in got] == [list(range(size))[s] for s in slices]


def test_slices_of_equal_length_can_meet():
    stencil = lambda x: (x[2:] - 2 * x[1:-1] + x[:-2])[1:] + x[3:] + x[1:][1:][1:] + x[:-3]
    result = xf.eval_shape(stencil, xf.ShapeDtypeStruct(export.symbolic_shape("b"), "float32"))
    assert str(result.shape) == "(max(b - 3, 0),)"
