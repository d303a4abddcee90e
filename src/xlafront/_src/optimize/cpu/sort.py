"""Sorting on the CPU.

XLA is several times faster at sorting one array of integers than at any other sort. These
lowerings encode the keys as distinct integers, so that such a sort gives exactly the stable result.
"""

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive, Rule
from xlafront._src.ops.index.gather import gather_along
from xlafront._src.ops.index.ordering import bits_and_magnitude, infinity_bits, integer_keys
from xlafront._src.ops.index.sort import sort_p
from xlafront._src.ops.pointwise.bits import bitcast_convert_type_p
from xlafront._src.ops.pointwise.elementwise import add, convert, mul, select
from xlafront._src.ops.pointwise.logic import bitwise_and
from xlafront._src.ops.shape.creation import iota_p
from xlafront._src.optimize.cpu.pieces import across_batch
from xlafront._src.optimize.cpu.variants import Function, Variant, lower_variant
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray

# The passes around the sort double its compile time. Measured in CPU time, they gain a factor of
# two or more from this size on, and can lose along shorter axes than this.
MIN_SIZE, MIN_LENGTH = 4096, 8
_SAVED_PER_ELEMENT = 3e-8  # Seconds.


def _positions(x: Array, axis: int) -> Array:
    return iota_p.bind(dtype=x.dtype, shape=x.shape, dimension=axis)


def _encode_floats(x: Array, *, axis: int) -> Array:
    """With `n` the axis's length, in rising order: negative numbers, zeros from `-n`, positive
    numbers, then NaNs. Zeros and NaNs tie without being identical, so each holds its position.
    """
    (bits, magnitude), infinity, n = bits_and_magnitude(x), infinity_bits(x.dtype), x.shape[axis]
    position = _positions(bits, axis)
    code = select(magnitude == 0, position - n, select(bits < 0, -n - magnitude, magnitude))
    return select(magnitude > infinity, position + (infinity + 1), code)


def _decode_floats(code: Array, x: Array, *, axis: int) -> Array:
    infinity, n = infinity_bits(x.dtype), x.shape[axis]
    sign = int(dtypes.iinfo(code.dtype).min)
    bits = select(code < 0, (-n - code) | sign, code)
    is_nan, is_zero = code > infinity, (code >= -n) & (code < 0)
    position = select(is_nan, code - (infinity + 1), select(is_zero, code + n, 0))
    number = bitcast_convert_type_p.bind(bits, new_dtype=x.dtype)
    return select(is_nan | is_zero, gather_along(x, position, axis), number)


def _pack(x: Array, *, axis: int) -> Array:
    """64 bits that hold the key above its position."""
    key = convert(integer_keys(x)[0], dtypes.int64)
    # Primitives keep 64 bits even when 64-bit types are off; operators would not.
    return add(mul(key, 2**31), _positions(key, axis))


def _permute(packed: Array, *operands: Array, axis: int) -> list[Array]:
    order = convert(bitwise_and(packed, 2**31 - 1), dtypes.int32)
    return [gather_along(x, order, axis) for x in operands]


def _sorted_codes(codes: Array, axis: int) -> Array:
    return sort_p.bind(codes, dimension=axis, is_stable=True, num_keys=1)[0]


def _sort_floats(x: Array, *, axis: int) -> list[Array]:
    return [_decode_floats(_sorted_codes(_encode_floats(x, axis=axis), axis), x, axis=axis)]


def _sort_packed(*operands: Array, axis: int) -> list[Array]:
    return _permute(_sorted_codes(_pack(operands[0], axis=axis), axis), *operands, axis=axis)


def _lower(
    ctx: Emitter,
    outs: list[ShapedArray],
    *operands: Value,
    dimension: int,
    num_keys: int,
    **_: bool,
) -> list[Value] | None:
    """XLA's own sort works in place. The price is the codes, and keeping the operands."""
    function: Function
    key = operands[0].aval
    if not key.size or (len(operands) == 1 and key.kind in "biu"):
        return None
    length, width = key.shape[dimension], key.dtype.itemsize
    if num_keys > 1 or key.kind == "c" or key.size < MIN_SIZE or not MIN_LENGTH <= length < 2**31:
        return None
    batch = [axis for axis in range(key.ndim) if axis != dimension]
    divisions = across_batch(key.shape, batch, len(operands))
    # The codes of zeros and NaNs must fit in the bit patterns that NaNs leave free.
    if len(operands) == 1 and width >= 4 and length < 2 ** dtypes.finfo(key.dtype).nmant:
        function, codes = _sort_floats, key.nbytes
    elif width <= 4:
        function, codes = _sort_packed, 8 * key.size
    else:
        return None
    kept = sum(x.aval.nbytes for x in operands if x not in ctx.arguments)
    variant = Variant(
        function, codes + kept, _SAVED_PER_ELEMENT * key.size, divisions, range(len(operands))
    )
    return lower_variant(ctx, variant, outs, operands, axis=dimension)


LOWERINGS: dict[Primitive, Rule] = {sort_p: _lower}
