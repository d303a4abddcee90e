"""Sharded arrays go to a file and come back a block at a time."""

import itertools
import re
import sys
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from runtime.test_processes import JOIN, launch
from support.meshes import mesh_of, sample, sharded

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.storage import extents, files, shards, windows

pytestmark = pytest.mark.cpu
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MIB = 1 << 20
SPECS = [(), ("x",), (None, "y"), (None, None, ("y", "x")), ("y", None, "x"), (None, "x", "y")]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def struct(x, mesh, *spec):
    return xf.ShapeDtypeStruct(x.shape, x.dtype, sharding=xf.NamedSharding(mesh, xf.P(*spec)))


def peak_bytes(action):
    """The most that Python and NumPy held at once, which covers what is fetched from XLA."""
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def bytes_read(action):
    count = lambda: int(Path("/proc/self/io").read_text().split()[1])
    action()  # Whatever it imports is read only once.
    before = count()
    action()
    return count() - before


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("page, stretch", [(4096, MIB), (0, MIB), (24, 100), (4096, 4)])
def test_every_layout_writes_and_reads_the_same_file(path, monkeypatch, page, stretch, together):
    if not together:  # As from an accelerator, or with one block in each process.
        for module in (shards, windows):
            monkeypatch.setattr(module, "interleave", lambda boxes: False)
    monkeypatch.setattr(extents, "_PAGE_BYTES", page)
    monkeypatch.setattr(extents, "_STRETCH_BYTES", stretch)
    monkeypatch.setattr(windows, "_WINDOW_BYTES", stretch)
    mesh, value = mesh_of(x=2, y=2), sample(6, 4, 8)
    for written, read in itertools.product(SPECS, repeat=2):
        xf.save(path, {"w": sharded(value, mesh, *written), "odd": np.arange(3, dtype=np.int8)})
        np.testing.assert_array_equal(safetensors.numpy.load_file(path)["w"], value)
        like = struct(value, mesh, *read)
        got = xf.load(path, {"w": like, "odd": None})["w"]
        assert got.sharding == like.sharding and got.committed
        np.testing.assert_array_equal(got, value)


def test_every_kind_of_array_comes_back_in_shards(path):
    mesh, grid = mesh_of(x=2), np.arange(8).reshape(2, 4)
    names = "bool int4 uint8 bfloat16 float8_e4m3fn complex64"
    values = [xnp.asarray(grid).astype(getattr(xnp, name)) for name in names.split()]
    values += [xnp.full((2, 4), 1.5), xnp.zeros((0, 4)), xf.random.split(xf.random.key(0), (2, 4))]
    tree = [sharded(x, mesh, None, "x") for x in values]
    xf.save(path, [tree, xf.new_ref(tree[2])])
    loaded, ref = xf.load(path, [tree, xf.new_ref(sharded(0 * values[2], mesh, None, "x"))])
    for got, expected in zip([*loaded, ref[...]], [*tree, tree[2]], strict=True):
        assert (xf.typeof(got), got.sharding) == (xf.typeof(expected), expected.sharding)
        assert repr(got) == repr(expected)


def test_a_file_of_another_library_comes_in_shards(path):
    value = sample(4, 4).astype(xnp.float8_e5m2)
    safetensors.numpy.save_file({"w": value}, path)
    got = xf.load(path, {"w": struct(value, mesh_of(x=2), None, "x")})["w"]
    assert got.addressable_shards[1].data.tobytes() == value[:, 2:].tobytes()


def test_a_sharding_that_does_not_fit_names_the_leaf(path):
    xf.save(path, {"w": xnp.ones(3)})
    with pytest.raises(ValueError, match="leaf 'w'.*not divisible"):
        xf.load(path, {"w": struct(xnp.ones(3), mesh_of(x=2), "x")})
    with pytest.raises(ValueError, match=r"'w' is float32\[3\] in .*, but float32\[4\]"):
        xf.load(path, {"w": struct(xnp.ones(4), mesh_of(x=2), "x")})


@pytest.mark.parametrize("spec", [("x",), (None, "x"), (None, None, "x")])
def test_saving_holds_no_copy_of_a_sharded_array(path, spec):
    x = sharded(np.ones((64, 512, 256), np.float32), mesh_of(x=4), *spec)
    tree = [x, xf.new_ref(x)]
    assert peak_bytes(lambda: xf.save(path, tree)) < 3 * MIB < x.nbytes / 10


@pytest.mark.parametrize("is_split", [True, False])
def test_what_has_to_be_fetched_is_let_go_shard_by_shard(path, monkeypatch, is_split):
    """XLA packs 4-bit numbers, so fetching them makes a copy, as it does from an accelerator."""
    ones = lambda size, **where: xf.jit(lambda k: xnp.full(size, k, xnp.int4), **where)(1)
    rows = xf.NamedSharding(mesh_of(x=8), xf.P("x"))
    tree = [ones(8 * MIB, out_shardings=rows)] if is_split else [ones(MIB) for _ in range(8)]
    copies, held = [], []

    def write_block(file, extent, index, block):
        copies.append(weakref.ref(block))
        held.append(sum(copy().nbytes // MIB for copy in copies if copy() is not None))
        extents.write_block(file, extent, index, block)

    monkeypatch.setattr(files, "write_block", write_block)
    xf.save(path, tree)
    # The header and eight blocks. A thread of jaxlib's may be late in letting one go.
    assert len(held) == 9 and 1 <= max(held) <= 4, held
    assert all((np.asarray(x) == 1).all() for x in xf.load(path, tree))


def test_saving_reorders_a_strided_array_bit_by_bit(path):
    value = np.arange(4 * MIB, dtype=">i4").reshape(2048, -1).T
    assert peak_bytes(lambda: xf.save(path, value)) < 3 * MIB
    np.testing.assert_array_equal(xf.load(path, value), value)


@pytest.mark.parametrize("spec", [(), ("x",), (None, "x"), (None, None, "x")])
def test_loading_holds_nothing_but_the_result(path, spec):
    xf.save(path, value := np.ones((64, 512, 256), np.float32))
    like = struct(value, mesh_of(x=4, y=2), *spec)
    assert peak_bytes(lambda: xf.load(path, like)) < value.nbytes + 3 * MIB


@linux_only
@pytest.mark.parametrize("spec", [("x",), (None, "x"), ("y", "x")])
def test_each_block_is_read_once_and_a_skipped_leaf_never(path, spec):
    value = np.ones((4096, 64), np.float32)
    xf.save(path, {"params": value, "adam": [value, value]})
    like = {"params": struct(value, mesh_of(x=2, y=2), *spec), "adam": None}
    assert 0 <= bytes_read(lambda: xf.load(path, like)) - value.nbytes < 4096


def test_blocks_with_holes_between_them_are_read_alone():
    value, asked = np.arange(32).reshape(4, 8), []
    read = lambda index: asked.append(value[index].size) or value[index]
    boxes = [(range(4), range(2)), (range(4), range(4, 6))]
    blocks = windows.read_apart(boxes, value.dtype, read)
    assert asked == [8, 8] and blocks[boxes[1]].tolist() == value[:, 4:6].tolist()


@linux_only
def test_each_process_reads_only_its_own_blocks(path):
    xf.save(path, {"w": np.arange(MIB, dtype=np.int32).reshape(64, -1), "step": xnp.int32(7)})
    program = f"""{JOIN.format("")}
count = lambda: int(open("/proc/self/io").read().split()[1])
value = np.arange({MIB}).reshape(64, -1)
def struct(shape, *spec):
    return xf.ShapeDtypeStruct(shape, "int32", sharding=xf.NamedSharding(mesh, xf.P(*spec)))
for spec in [("i",), ("i",), (None, "i")]:
    before = count()
    state = xf.load({str(path)!r}, dict(w=struct(value.shape, *spec), step=struct(())))
    print(f"read {{count() - before}} bytes")
    assert state["step"] == 7 and state["w"].max() == value.max()
    assert all((np.asarray(s.data) == value[s.index]).all() for s in state["w"].addressable_shards)
with np.testing.assert_raises_regex(RuntimeError, "leaf 'w'.*other processes.*orbax"):
    xf.save({str(path)!r}, state)
"""
    for status, output, errors in launch(["-c", program]):
        assert status == 0, errors
        counts = list(map(int, re.findall(r"read (\d+) bytes", output)))
        assert [round(count / MIB, 1) for count in counts[1:]] == [2, 2]  # The first also imports.
