"""Stored exports of each version open, and anything else is refused with a message."""

import collections
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

import xlafront as xf
from xlafront import export
from xlafront._src.export import tables

# Each holds `lambda x, key: {"y": sin(x) @ w, "key": split(key)[0]}` for x of shape (b, 2) and
# w = [1, 2], with one derivative. The name says which release wrote it, and in which version.
FILES = sorted(Path(__file__).parent.glob("*.exported"))
DATA = (Path(__file__).parent / "xlafront_version_13.exported").read_bytes()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_version_opens(path):
    assert tables.version_of(path.read_bytes()) == int(path.stem.rpartition("_")[2])
    loaded, x, key = export.deserialize(path.read_bytes()), np.ones((3, 2), "f"), xf.random.key(0)
    result = loaded.call(x, key)
    np.testing.assert_allclose(result["y"], [3 * np.sin(1)] * 3, rtol=1e-6)
    assert result["key"] == xf.random.split(key)[0]
    gradient = xf.grad(lambda x: loaded.call(x, key)["y"].sum())(x)
    np.testing.assert_allclose(gradient, np.cos(x) * [1, 2], rtol=1e-6)


def test_an_export_that_is_cut_short():
    for length in [*range(0, len(DATA) - 8, 61), len(DATA) - 8]:
        with pytest.raises(ValueError, match="cut short"):
            export.deserialize(DATA[:length])


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"hello, world",
        b"\0" * 999,
        b"\xff" * 999,
        pickle.dumps([1]),
        np.random.default_rng(0).bytes(9999),
    ],
    ids=range(6),
)
def test_foreign_bytes(data):
    with pytest.raises(ValueError, match="not a stored export"):
        export.deserialize(data)


def test_a_changed_byte_never_gives_another_kind_of_error():
    rng, refused = np.random.default_rng(0), 0
    for position in rng.integers(len(DATA), size=300):
        changed = bytearray(DATA)
        changed[position] ^= 1 << rng.integers(8)
        try:
            export.deserialize(changed)
        except (ValueError, NotImplementedError):
            refused += 1
    assert refused > 250  # The rest hit names and padding.


def changed(**fields):
    return tables.pack(tables.unpack(DATA) | fields)


def test_a_newer_export():
    with pytest.raises(ValueError, match="version 14 is newer. Upgrade xlafront"):
        export.deserialize(changed(version=14))
    with pytest.raises(ValueError, match="this one has 11"):
        export.deserialize(changed(convention=11))
    module = tables.unpack(DATA)["module"].replace(b"StableHLO_v1", b"StableHLO_v9", 1)
    with pytest.raises(ValueError, match="newer than .* Upgrade jaxlib"):
        export.deserialize(changed(module=module[:200], producer="later"))


def test_types_that_are_not_those_of_the_module():
    with pytest.raises(ValueError, match="its types are not those"):
        export.deserialize(changed(out_types=tables.unpack(DATA)["out_types"][::-1]))


def test_a_length_beyond_the_data_allocates_nothing():
    module = tables.unpack(DATA)["module"]
    at = DATA.index(module) - 4
    with pytest.raises(ValueError, match="cut short"):
        export.deserialize(DATA[:at] + struct.pack("<I", 2**32 - 1) + DATA[at + 4 :])


def test_a_named_tuple_is_stored_with_its_fields(monkeypatch):
    """JAX reads them, and a class with another order would get each other's values."""

    def registered(*fields):
        monkeypatch.setattr("xlafront._src.export.nodes._nodes", [])
        kind = collections.namedtuple("Pair", fields)
        return export.register_namedtuple_serialization(kind, serialized_name="Pair")

    pair = registered("low", "high")(1.0, 2.0)
    data = export.export(xf.jit(lambda pair: pair.high - pair.low))(pair).serialize()
    assert b'["low", "high"]' in data
    assert export.deserialize(data).call(pair) == 1
    registered("high", "low")
    with pytest.raises(ValueError, match="has the fields"):
        export.deserialize(data)
