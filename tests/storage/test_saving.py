import collections
import dataclasses
import io
import json
import os
import pickle
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.values import dtypes
from xlafront.sharding import NamedSharding, PartitionSpec

Pair = collections.namedtuple("Pair", "first second")


@xf.tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weight: object
    activation: object


def version_1_tree():
    """What version_1.safetensors holds. Neither may ever change."""
    return {
        "layers": [Layer(xnp.arange(6.0).reshape(2, 3), xnp.tanh), Pair(xnp.asarray(0.5), None)],
        "bfloat16": xnp.asarray([1.5, -0.0, np.inf], xnp.bfloat16),
        "complex": xnp.asarray([1 + 2j], xnp.complex64),
        "narrow": xnp.asarray([-8, 7], xnp.int4),
        "empty": xnp.zeros((0, 3), bool),
        "key": xf.random.key(7),
        "ref": xf.new_ref(xnp.ones(2)),
        "numpy": (np.array([1 / 3]), np.int64(2**40)),
        "python": (True, 2**70, 0.1, -np.inf, 1j, "naïve", b"\0\xff"),
        "a.b": 1,
        "a": {"b": 2},
        "__metadata__": xnp.ones(1),
        "odd": collections.OrderedDict([(1, 3), ("1", 4), ((2, "x"), 5), (frozenset("pq"), 6)]),
    }


def bits(x):
    if isinstance(x, xf.Ref):
        return "ref", bits(x[...])
    if isinstance(x, xf.Array):
        return xf.typeof(x), (xf.random.key_data(x) if x.dtype.kind == "k" else x).tobytes()
    if isinstance(x, (np.ndarray, np.generic)):
        return type(x), x.shape, x.dtype, x.tobytes()
    return repr(x)


def assert_same(got, expected):
    assert xf.tree.structure(got) == xf.tree.structure(expected)
    assert list(map(bits, xf.tree.leaves(got))) == list(map(bits, xf.tree.leaves(expected)))


def blank(tree):
    def zero(x):
        if isinstance(x, xf.Array):
            return xf.ShapeDtypeStruct(x.shape, x.dtype)
        if isinstance(x, np.ndarray):
            return np.zeros_like(x)
        return xf.new_ref(x[...] * 0) if isinstance(x, xf.Ref) else x if callable(x) else type(x)()

    return xf.tree.map(zero, tree)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


@pytest.mark.parametrize(
    "tree",
    [
        version_1_tree(),
        xnp.float32(3),
        {},
        {"": {"": 1.0}, ".": float("nan"), "\ud800": 2, "a/b\n": 3, "['.']": 4},
        collections.OrderedDict((object(), i) for i in range(3)),
        [np.arange(12).reshape(3, 4).T, np.arange(9)[::-2], xnp.arange(6).reshape(2, 3).T],
        xf.random.split(xf.random.key(0), (2, 3)),
    ],
)
def test_round_trip(path, tree):
    xf.save(path, tree)
    assert_same(xf.load(str(path), like=blank(tree)), tree)


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_every_dtype_keeps_its_bits(path, shape):
    noise = np.random.default_rng(0).integers(0, 256, 96, np.uint8)
    numbers = [dtype for dtype, kind in dtypes.KINDS.items() if kind in "iufc"]
    values = [noise.view(d)[: int(np.prod(shape))].reshape(shape) for d in numbers]
    with xf.enable_x64():
        tree = values, [xnp.asarray(x) for x in values], np.zeros(shape, xf.float0)
        xf.save(path, tree)
        assert_same(xf.load(path, like=tree), tree)


def test_a_file_of_version_1_opens():
    file, tree = Path(__file__).with_name("version_1.safetensors"), version_1_tree()
    assert_same(xf.load(file, like=blank(tree)), tree)
    flat = xf.load(file)
    assert flat["layers.0.activation"] == "tanh"
    assert (flat["['a.b']"], flat["['a']['b']"], flat["odd.{'p', 'q'}"]) == (1, 2, 6)


@pytest.mark.cpu
def test_like_gives_shardings_and_the_kind_of_array(path):
    mesh = xf.make_mesh((2, 2), ("x", "y"))
    rows, columns = (NamedSharding(mesh, PartitionSpec(*s)) for s in [("x",), (None, "y")])
    value = np.arange(16, dtype=np.float32).reshape(4, 4)
    xf.save(path, [xf.device_put(value, rows), value, xnp.asarray(value), 3, xnp.int32(4)])
    struct = xf.ShapeDtypeStruct((4, 4), "float32", sharding=rows)
    got = xf.load(path, [xf.device_put(value * 0, columns), struct, value * 0, xnp.int32(0), 0])
    assert (got[0].sharding, got[1].sharding, type(got[2])) == (columns, rows, np.ndarray)
    np.testing.assert_array_equal(got[:3], [value] * 3)
    assert (got[3].dtype, got[3], got[4]) == (np.int32, 3, 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w": [xnp.ones(3)]}, r"'w.0' is float32\[2\] in .*, but float32\[3\] in like"),
        ({"w": [xnp.ones(2, int)]}, r"'w.0' is float32\[2\] in .*, but int32\[2\]"),
        ({"w": {"b": 1.0}}, "only the file has 'w.0'; only like has 'w.b'"),
        ({"f": xnp.cos}, "'f' is the function sin in .*, but the function cos"),
        ({"n": "one"}, "'n' is a Python int in .*, but a Python str"),
        ({"n": xnp.int8(0)}, "leaf 'n'.*300"),
    ],
)
def test_a_mismatch_names_the_leaf(path, change, message):
    tree = {"w": [xnp.ones(2)], "f": xnp.sin, "n": 300}
    xf.save(path, tree)
    with pytest.raises(ValueError, match=message):
        xf.load(path, tree | change)


def test_files_of_other_libraries(path):
    tensors = {
        "h.0.weight": np.array([[1.5, 2]], ml_dtypes.bfloat16),
        "h.0.scale": np.array([0.5], ml_dtypes.float8_e4m3fn),
        "steps": np.array(2**40),
    }
    safetensors.numpy.save_file(tensors, path, {"format": "pt"})
    expected = {k: x if k == "steps" else xnp.asarray(x) for k, x in tensors.items()}
    assert_same(xf.load(path), expected)
    layer = {"weight": expected["h.0.weight"], "scale": expected["h.0.scale"]}
    nested = {"h": [layer], "steps": tensors["steps"]}
    assert_same(xf.load(path, blank(nested)), nested)
    xf.save(path, nested)
    assert safetensors.numpy.load_file(path)["h.0.weight"].tolist() == [[1.5, 2]]


def test_loaded_values_outlive_the_file(path):
    xf.save(path, {"x": np.ones(50_000), "y": xnp.ones(50_000)})
    flat = xf.load(path)
    path.write_bytes(b"")
    assert flat["x"].sum() == flat["y"].sum() == 50_000


def test_unreadable_files_name_the_cause(path):
    xf.save(path, {"w": xnp.ones(4)})
    whole, archive = path.read_bytes(), io.BytesIO()
    np.savez(archive, w=np.ones(2))
    cases = {
        **{whole[:size]: "truncated" for size in range(1, len(whole))},
        b"": "is empty",
        whole + b"xx": "2 stray bytes",
        whole.replace(b"F32", b"Q32"): "header is damaged",
        whole.replace(b"float32", b"float16"): "'w' is damaged",
        archive.getvalue(): "zip archive",
        pickle.dumps({"w": 1}): "a pickle",
        b"<!DOCTYPE html><html>": "not a safetensors file.*DOCTYPE",
    }
    for contents, message in cases.items():
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=message):
            xf.load(path)
    for version, leaves, message in [
        ("2", "{}", "format version 2.*Upgrade"),
        ("1", "[]", "list of leaves is damaged"),
        ("1", json.dumps({"w": {"type": "numpy", "dtype": "int8"}}), "no tensor"),
    ]:
        metadata = {"xlafront.version": version, "xlafront.leaves": leaves}
        safetensors.numpy.save_file({}, path, metadata)
        with pytest.raises(ValueError, match=message):
            xf.load(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        xf.load(path.with_name("absent"))
    with pytest.raises(IsADirectoryError):
        xf.load(path.parent)


def with_leaves(text):
    return json.dumps({"__metadata__": {"xlafront.version": "1", "xlafront.leaves": text}})


def with_record(record):
    return with_leaves(json.dumps({"a": record}))


NESTED = "[" * 100_000 + "]" * 100_000
DAMAGED_HEADERS = {
    "deep header": '{"a":' + NESTED + "}",
    "deep leaves": with_leaves(NESTED),
    "leaves in a list": with_leaves("[]"),
    "null record": with_record(None),
    "no type": with_record({}),
    "no tensor": with_record({"type": "array", "dtype": "float32", "weak": False}),
    "huge complex": with_record({"type": "complex", "value": [10**400, 0]}),
    "list for a number": with_record({"type": "json", "value": [1]}),
    "number for bytes": with_record({"type": "bytes", "value": 1}),
    "huge shape": json.dumps({"a": {"dtype": "F32", "shape": [0, 2**63], "data_offsets": [0, 0]}}),
}


@pytest.mark.parametrize("like", [None, {"a": 0.0}])
@pytest.mark.parametrize("name", DAMAGED_HEADERS)
def test_a_damaged_header_is_a_value_error(path, name, like):
    header = DAMAGED_HEADERS[name].encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header)
    with pytest.raises(ValueError, match="damaged"):
        xf.load(path, like)


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def apply(self, x):
        return self.factor * x


def scaled_by(factor):
    return lambda x: factor * x


@pytest.mark.parametrize("wrap", [lambda f: f, xf.jit, xf.vmap, xf.checkpoint])
@pytest.mark.parametrize(
    "function", [Scale(xnp.ones(())).apply, Scale(5.0).apply, scaled_by(np.ones(2))]
)
def test_a_function_with_weights_is_not_saved_as_a_name(path, wrap, function):
    with pytest.raises(TypeError, match="'f'.*holds values"):
        xf.save(path, {"f": wrap(function)})


def test_functions_without_weights_are_taken_from_like(path):
    make = lambda: [
        *[xf.nn.relu, xf.nn.gelu, xnp.tanh, xnp.add, xnp.float32, np.sin, abs],
        *[xf.jit(xf.nn.silu), xf.nn.initializers.lecun_normal(), scaled_by(0.1)],
    ]
    xf.save(path, make())
    like = make()
    assert xf.load(path, like) == like
    with pytest.raises(ValueError, match=r"0\.1.* but .*0\.2"):
        xf.load(path, [*like[:-1], scaled_by(0.2)])


@pytest.mark.parametrize(
    ("number", "like"),
    [(65536.0, xnp.float16(0)), (1e300, np.float32(0)), (1e-60, xnp.zeros(())), (300, xnp.int8(0))],
)
def test_a_number_is_not_loaded_into_a_dtype_that_cannot_hold_it(path, number, like):
    xf.save(path, {"a": number})
    with pytest.raises(ValueError, match="'a'"):
        xf.load(path, {"a": like})


def test_a_number_is_loaded_into_a_dtype_that_holds_it(path):
    xf.save(path, [0.1, 0.5, 100])
    assert xf.load(path, [xnp.zeros(()), xnp.float16(0), xnp.int8(0)]) == [
        np.float32(0.1),
        0.5,
        100,
    ]


@pytest.mark.parametrize(
    ("saved", "like", "expected"),
    [
        ({"p": [1], "adam": {"m": [2, 3]}}, {"p": [0], "adam": None}, {"p": [1], "adam": None}),
        ([1, 2, 3], [None, 0, None], [None, 2, None]),
        ([Pair(1, None), None], [Pair(0, None), None], [Pair(1, None), None]),
        ([Layer(1, xnp.sin)], [Layer(0, None)], [Layer(1, None)]),
        ({"a.b": 1, "a": {"b": 2}}, {"a.b": 0, "a": None}, {"a.b": 1, "a": None}),
        ({"a.b": 1, "a": {"b": 2}}, {"a.b": None, "a": {"b": 0}}, {"a.b": None, "a": {"b": 2}}),
        ({"h.0.w": 1, "h.1.w": 2}, {"h": [None, {"w": 0}]}, {"h": [None, {"w": 2}]}),
    ],
)
def test_none_skips_a_subtree(path, saved, like, expected):
    xf.save(path, saved)
    assert xf.load(path, like) == expected


def test_none_skips_nothing_else(path):
    xf.save(path, {"a": 1, "ab": 2, "a[0]": 3})
    with pytest.raises(ValueError, match=r"only the file has 'a\[0\]', 'ab'"):
        xf.load(path, {"a": None})
    # Keys that are spelled alike are told apart by their order, which skipping one would shift.
    tree = lambda *values: collections.OrderedDict((object(), x) for x in values)
    xf.save(path, tree([1], [2]))
    with pytest.raises(ValueError, match="only the file has.*#1"):
        xf.load(path, tree(None, [0]))


def test_a_refused_save_changes_nothing(path):
    xf.save(path, [1])
    for leaf in (object(), np.array(["text"]), np.ma.array([1]), xf.ShapeDtypeStruct((), int)):
        with pytest.raises(TypeError, match="the leaf 'bad.0'"):
            xf.save(path, {"bad": [leaf]})
    with pytest.raises(TypeError, match="traced"):
        xf.jit(lambda x: xf.save(path, x))(1.0)
    with pytest.raises(FileNotFoundError, match="No such folder"):
        xf.save(path.parent / "absent" / "file", [2])
    with pytest.raises(IsADirectoryError):
        xf.save(path.parent, [2])
    with pytest.raises(OSError, match="safetensors allows 100,000,000"):
        xf.save(path, bytes(50_000_000))
    assert (xf.load(path), os.listdir(path.parent)) == ({"0": 1}, [path.name])


def test_links_and_permissions_are_kept(path):
    xf.save(path, [1])
    (plain := path.with_name("plain")).touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    (link := path.with_name("latest")).symlink_to(path)
    xf.save(link, [2])
    assert (link.is_symlink(), path.stat().st_mode & 0o777, xf.load(path)) == (
        True,
        0o640,
        {"0": 2},
    )


def test_the_missing_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    xf.save(path, [1])
    with pytest.raises(ImportError, match=r"xlafront\[checkpoints\]"):
        xf.load(path)
