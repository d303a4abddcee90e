"""What all samplers do with their arguments."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from xlafront._src.api.parallel.making import made_in_place
from xlafront._src.api.staging.composite import composite
from xlafront._src.base.naming import named
from xlafront._src.control.each_lane import lane_by_lane
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.random.keys import is_threefry, single_key
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.broadcasting import broadcast_shapes
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import literal
from xlafront._src.values.dtypes import DType
from xlafront._src.values.sizes.dims import as_size
from xlafront._src.values.types import Shape, as_shape

F = TypeVar("F", bound=Callable[..., Any])

_DTYPES = {
    "f": (dtypes.default_float, "a float"),
    "fc": (dtypes.default_float, "a float or complex"),
    "iu": (dtypes.default_int, "an integer"),
    "u": (dtypes.default_uint, "an unsigned integer"),
    "iuf": (dtypes.default_int, "an integer or float"),
}
# Values of a sampler's `digits`: those that each of these dtypes stores after the binary point.
BFLOAT16, FLOAT16, FLOAT32 = 7, 10, 23


def sample_shape(name: str, shape: Shape | None, *parameter_shapes: Shape) -> Shape:
    """The requested shape, to which the parameters must broadcast; or else their common shape."""
    common = broadcast_shapes(shape or (), *parameter_shapes)
    if shape is not None and common != shape:
        raise ValueError(
            f"{name}: parameters of shapes {list(parameter_shapes)} do not broadcast to the "
            f"requested shape {shape}."
        )
    return common


def check_option(name: str, value: Any, *choices: Any) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}.")


def with_own_stream(key: Array, draw: Callable[[], Array]) -> Array:
    """For a `draw` that loops until it accepts a number.

    Under `vmap` an rbg generator draws for all lanes from the first one's key. That key stops
    changing when its lane is done, and the other lanes would reject the same numbers for ever.
    """
    return draw() if is_threefry(key) else lane_by_lane(draw)


def sample_dtype(name: str, dtype: Any, kinds: str) -> DType:
    default, description = _DTYPES[kinds]
    if dtype is None:
        return default()
    dtype = dtypes.requested_dtype(dtype, name)
    if dtypes.KINDS[dtype] not in kinds:
        raise ValueError(f"The dtype argument of {name} must be {description} dtype, got {dtype}.")
    return dtype


def _parameter(name: str, value: Any, kinds: str) -> Array:
    """Python integers, such as a bound of 2**31, need not fit in the default int32."""
    if type(value) is int and kinds == "f":
        value = float(value)
    elif type(value) is int and 2**31 <= value < 2**32:
        return literal(value, dtypes.uint32)
    return operand(name, value)


def sampler(
    kinds: str, *parameters: str, align: bool = True, digits: int = BFLOAT16
) -> Callable[[F], F]:
    """Decorator that makes a sampler a composite, and normalises its arguments.

    The body gets a single `key`, a tuple `shape`, a canonical `dtype` of one of the `kinds`,
    and arrays for the `parameters`; all else is static. `out_sharding` is applied to its result.
    With `align`, `shape` is checked against the parameters' shapes, or inferred from them, and
    the parameters of a float sampler are cast to `dtype`. For a float dtype with fewer than
    `digits` digits, the body draws in float32, and its result is rounded.
    """

    def decorate(body: Callable[..., Any]) -> Any:
        name, signature = body.__name__.lstrip("_"), inspect.signature(body)
        declared = signature.parameters
        positional = [n for n, p in declared.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
        defaults = {n: p.default for n, p in declared.items() if p.default is not p.empty}
        # A static argument is hashed, but an axis or a count may be given as a concrete array.
        integers = [n for n, p in declared.items() if p.annotation in (int, int | None)]

        def draw(**arguments: Any) -> Any:
            arguments["key"] = single_key(name, arguments["key"])
            dtype = arguments.get("dtype", dtypes.float32)
            is_coarse = kinds.startswith("f") and dtypes.finfo(dtype).nmant < digits
            if is_coarse:
                arguments["dtype"] = dtypes.float32
            if align:
                shapes = [arguments[n].shape for n in parameters]
                arguments["shape"] = sample_shape(name, arguments["shape"], *shapes)
                if kinds == "f":
                    arguments |= {n: convert(arguments[n], arguments["dtype"]) for n in parameters}
            result = body(**arguments)
            return convert(result, dtype) if is_coarse else result

        named(draw, name)
        statics = [n for n in declared if n not in ("key", *parameters)]
        cached = composite(*statics, same_bits=True)(draw)

        @functools.wraps(body)
        def sample(*args: Any, **kwargs: Any) -> Any:
            given = dict(zip(positional, args, strict=False), **kwargs)
            arguments = defaults | given
            if len(given) != len(args) + len(kwargs) or arguments.keys() != declared.keys():
                body(*args, **kwargs)  # Python explains why the call does not fit.
            arguments["key"] = operand(name, arguments["key"])
            for parameter in parameters:
                arguments[parameter] = _parameter(name, arguments[parameter], kinds)
            if arguments["shape"] is not None or defaults.get("shape", ()) is not None:
                arguments["shape"] = as_shape(arguments["shape"])
            for n in integers:
                if arguments[n] is not None:
                    arguments[n] = as_size(arguments[n])
            if kinds:
                arguments["dtype"] = sample_dtype(name, arguments["dtype"], kinds)
            sharding = arguments.pop("out_sharding", None)
            return made_in_place(lambda: cached(**arguments), sharding)

        return sample

    return cast(Callable[[F], F], decorate)
