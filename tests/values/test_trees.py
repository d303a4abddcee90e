"""`tree`, `tree_util`, `flatten_util` and `check_grads`."""

import collections
import dataclasses
import functools
import operator

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as jnp
from xlafront import tree, tree_util
from xlafront.flatten_util import ravel_pytree
from xlafront.test_util import check_grads

Point = collections.namedtuple("Point", "x y")
NEST = {"b": [1, None, (2,)], "a": Point(3, 4)}


def paths(value, **options):
    return [tree_util.keystr(path, **options) for path, _ in tree.leaves_with_path(value)]


def test_paths():
    assert paths(NEST) == ["['a'].x", "['a'].y", "['b'][0]", "['b'][2][0]"]
    assert paths(NEST, simple=True, separator="/") == ["a/x", "a/y", "b/0", "b/2/0"]
    assert tree.map_with_path(lambda path, x, y: path[0].idx + x + y, [1, 2], [10, 20]) == [11, 23]
    shallow = tree.leaves_with_path(NEST, lambda path, _: len(path) == 1, is_leaf_takes_path=True)
    assert [leaf for _, leaf in shallow] == [NEST["a"], NEST["b"]]


def test_folds():
    assert tree.reduce(operator.sub, NEST) == -4 and tree.reduce(operator.sub, NEST, 0) == -10
    assert tree.reduce_associative(lambda *pair: pair, NEST) == ((3, 4), (1, 2))
    assert tree.reduce_associative(operator.add, [], identity=0) == 0
    assert tree.all(NEST) and not tree.all([1, [0]])
    with pytest.raises(TypeError, match="identity"):
        tree.reduce_associative(operator.add, [])


def test_structures():
    assert tree.broadcast([1, 2], [(0, 0), {"k": 0}]) == [(1, 1), {"k": 2}]
    outer = tree.structure([0, 0])
    assert tree.transpose(outer, None, [Point(1, 2), Point(3, 4)]) == Point([1, 3], [2, 4])
    pair = tree_util.treedef_tuple([outer, tree.structure(0)])
    assert tree.unflatten(pair, "abc") == (["a", "b"], "c")
    assert list(map(tree_util.treedef_is_leaf, tree_util.treedef_children(pair))) == [False, True]
    assert tree_util.all_leaves([1, "a"]) and not tree_util.all_leaves([1, None])
    assert tree_util.is_tree_node(Point) and not tree_util.is_tree_node(set)
    assert list(tree_util.flatten_one_level(NEST)[0]) == [NEST["a"], NEST["b"]]


def test_dataclasses():
    @tree_util.register_dataclass
    @dataclasses.dataclass
    class Layer:
        weight: float
        name: str = tree.static(default="dense")

    assert paths(Layer(1.0)) == [".weight"]
    assert xf.grad(lambda layer: layer.weight**2)(Layer(3.0, "x")) == Layer(6.0, "x")
    with pytest.raises(ValueError, match="once"):
        tree_util.register_dataclass(dataclasses.make_dataclass("Two", "ab"), ["a"], [])


def test_registered_classes():
    @tree_util.register_static
    class Name(str):
        pass

    @tree_util.register_pytree_with_keys_class
    class Box:
        def __init__(self, item):
            self.item = item

        def tree_flatten_with_keys(self):
            return [(tree_util.GetAttrKey("item"), self.item)], None

        @classmethod
        def tree_unflatten(cls, _, children):
            return cls(*children)

    box = Box([1, Name("kept")])
    assert paths(box) == [".item[0]"] and tree.map(str, box).item == ["1", "kept"]


def test_ravel_pytree():
    flat, unravel = ravel_pytree({"w": jnp.ones((2, 2), jnp.bfloat16), "n": 3, "x": 0.1})
    assert flat.dtype == jnp.float32 and flat.tolist() == [3, 1, 1, 1, 1, np.float32(0.1)]
    restored = unravel(flat * 2)
    assert restored["n"].dtype == jnp.int32 and restored["w"].tolist() == [[2, 2], [2, 2]]
    assert unravel == ravel_pytree(restored)[1]
    with pytest.raises(ValueError, match="6 elements"):
        unravel(flat[1:])
    flat, unravel = ravel_pytree([None])
    assert unravel(flat) == [None]


def test_check_grads_accepts_right_derivatives():
    f = lambda pair, n: {"y": jnp.sin(pair[0]) * pair[1] * n, "n": n}
    with xf.enable_x64():
        check_grads(f, ([np.array([0.3, 1.0]), 1 + 2j], 3), order=2)


@pytest.mark.parametrize("mode", ["fwd", "rev"])
def test_check_grads_finds_a_wrong_derivative_at_its_order(mode):
    def f(x):  # The slope is right, and the curvature is lost.
        fixed = jnp.floor(x * 2**40) / 2**40
        return fixed**2 + 2 * fixed * (x - fixed)

    with xf.enable_x64():
        check_grads(f, (1.5,), 1, [mode])
        with pytest.raises(AssertionError, match="of (JVP|VJP)"):
            check_grads(f, (1.5,), 2, [mode])


def test_a_partial_of_a_partial_shows_what_it_was_given():
    inner = functools.partial(max, 4)
    outer = tree_util.Partial(inner, 5)
    assert outer.func == inner and outer.func.args == (4,) and tree.leaves(outer) == [5]


@tree_util.register_dataclass
@dataclasses.dataclass
class Counting:
    weights: float
    name: str = tree.static(default="first")
    steps: int = dataclasses.field(default=0, init=False)
    _cached: float | None = dataclasses.field(default=None, init=False)


def test_a_dataclass_field_outside_init_keeps_its_value():
    state, scaled = Counting(2.0, "second"), xf.jit(lambda s: (s, s.weights * s.steps))
    for steps in 0, 9, 10:
        state.steps, state._cached = steps, 1.5
        for rebuilt in tree.map(lambda x: x, state), scaled(state)[0]:
            assert dataclasses.astuple(rebuilt) == (2.0, "second", steps, None)
        assert scaled(state)[1] == 2 * steps
    ((path, _),) = tree.leaves_with_path(state)
    assert tree_util.keystr(path) == ".weights"


def test_a_dataclass_field_outside_init_is_not_reset_in_silence():
    state = Counting(1.0)
    state.steps = [9]
    with pytest.warns(UserWarning, match="Counting.steps .* drop_fields"):
        assert tree.map(lambda x: x, state).steps == 0


def test_a_dataclass_field_that_post_init_derives_is_derived_again():
    @tree_util.register_dataclass
    @dataclasses.dataclass
    class Square:
        side: float
        area: float = dataclasses.field(init=False)

        def __post_init__(self):
            self.area = self.side**2

    assert tree.map(lambda side: 2 * side, Square(1.5)).area == 9
