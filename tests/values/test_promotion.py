"""The promotion lattice. The table is JAX's with 64-bit types on; a star marks a weak type."""

import ml_dtypes
import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp

TABLE = """
     b1   u8   u16  u32  u64  i8   i16  i32  i64  bf16 f16  f32  f64  c64  c128 i*   f*   c*
b1   b1   u8   u16  u32  u64  i8   i16  i32  i64  bf16 f16  f32  f64  c64  c128 i*   f*   c*
u8   u8   u8   u16  u32  u64  i16  i16  i32  i64  bf16 f16  f32  f64  c64  c128 u8   f*   c*
u16  u16  u16  u16  u32  u64  i32  i32  i32  i64  bf16 f16  f32  f64  c64  c128 u16  f*   c*
u32  u32  u32  u32  u32  u64  i64  i64  i64  i64  bf16 f16  f32  f64  c64  c128 u32  f*   c*
u64  u64  u64  u64  u64  u64  f*   f*   f*   f*   bf16 f16  f32  f64  c64  c128 u64  f*   c*
i8   i8   i16  i32  i64  f*   i8   i16  i32  i64  bf16 f16  f32  f64  c64  c128 i8   f*   c*
i16  i16  i16  i32  i64  f*   i16  i16  i32  i64  bf16 f16  f32  f64  c64  c128 i16  f*   c*
i32  i32  i32  i32  i64  f*   i32  i32  i32  i64  bf16 f16  f32  f64  c64  c128 i32  f*   c*
i64  i64  i64  i64  i64  f*   i64  i64  i64  i64  bf16 f16  f32  f64  c64  c128 i64  f*   c*
bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 f32  f32  f64  c64  c128 bf16 bf16 c64
f16  f16  f16  f16  f16  f16  f16  f16  f16  f16  f32  f16  f32  f64  c64  c128 f16  f16  c64
f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f64  c64  c128 f32  f32  c64
f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  c128 c128 f64  f64  c128
c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c128 c64  c128 c64  c64  c64
c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128
i*   i*   u8   u16  u32  u64  i8   i16  i32  i64  bf16 f16  f32  f64  c64  c128 i*   f*   c*
f*   f*   f*   f*   f*   f*   f*   f*   f*   f*   bf16 f16  f32  f64  c64  c128 f*   f*   c*
c*   c*   c*   c*   c*   c*   c*   c*   c*   c*   c64  c64  c64  c128 c64  c128 c*   c*   c*
"""
COLUMNS, *ROWS = (line.split() for line in TABLE.strip().splitlines())
KINDS = {"u": "uint", "i": "int", "f": "float", "c": "complex"}
NARROWED = {"u64": "u32", "i64": "i32", "f64": "f32", "c128": "c64"}


def value(code):
    if code.endswith("*"):
        return {"i": 1, "f": 1.0, "c": 1j}[code[0]]
    odd = {"b1": bool, "bf16": ml_dtypes.bfloat16}
    return np.ones(2, odd.get(code) or KINDS[code[0]] + code[1:])


def cells(x64):
    for row, *results in ROWS:
        for column, result in zip(COLUMNS, results, strict=True):
            if x64 or not {row, column} & NARROWED.keys():
                yield row, column, result


def assert_sum_is(row, column, code):
    got, want = xnp.add(value(row), value(column)), xf.typeof(value(code))
    assert (got.dtype, got.weak_type) == (want.dtype, want.weak_type), (row, column)
    assert xnp.result_type(value(row), value(column)) == want.dtype, (row, column)


@pytest.mark.parametrize("x64", [False, True])
def test_standard_promotion(x64):
    with xf.enable_x64(x64):
        for row, column, result in cells(x64):
            assert_sum_is(row, column, result)


@pytest.mark.parametrize("x64", [False, True])
def test_strict_promotion_changes_only_weak_types_and_reals_beside_their_complex(x64):
    with xf.enable_x64(x64), xf.numpy_dtype_promotion("strict"):
        for row, column, result in cells(x64):
            if all(code == result or code.endswith("*") for code in (row, column)):
                assert_sum_is(row, column, result)
            elif {row, column} in ({"f32", "c64"}, {"f64", "c128"}):
                assert xnp.add(value(row), value(column)).dtype == value(result).dtype
            else:
                with pytest.raises(ValueError, match="strict"):
                    xnp.add(value(row), value(column))


def test_promote_types_widens_to_64_bits_only_when_they_are_on_or_given():
    assert xnp.promote_types("uint32", "int8") == np.int32
    assert xnp.promote_types("int64", "int8") == np.int64
    with xf.enable_x64():
        assert xnp.promote_types("uint32", "int8") == np.int64


def test_narrow_dtypes_mix_only_with_python_numbers():
    assert xnp.result_type(ml_dtypes.float8_e5m2, 1.0) == ml_dtypes.float8_e5m2
    assert xnp.result_type(ml_dtypes.int4, 1) == ml_dtypes.int4
    with pytest.raises(ValueError, match="no implicit common dtype"):
        xnp.result_type(ml_dtypes.float8_e5m2, np.float32)


def test_rank_promotion_can_be_refused():
    matrix, vector = xnp.ones((2, 2)), xnp.ones(2)
    with xf.numpy_rank_promotion("raise"):
        assert (matrix + 1).shape == (2, 2)
        for f in (xnp.add, xnp.logical_and, xnp.clip):
            with pytest.raises(ValueError, match="different rank"):
                f(matrix, vector)
