"""Running one operation that holds jaxprs, on concrete operands."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.request import Request
from xlafront._src.control.call import jit_p
from xlafront._src.control.fold import reduce_p
from xlafront._src.control.shard_map import result_shardings, shard_map_p
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Holds, Params, Primitive
from xlafront._src.core.stage import memoized, stage_equation
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.run.host import is_at_hand, suits_numpy
from xlafront._src.run.programs import fits_numpy, run_cheaply, run_compiled, run_retraced
from xlafront._src.values.types import ShapedArray


def run_holder(primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
    match primitive.holds:
        case Holds.CALL if primitive is jit_p:
            request = Request(params["name"], options=params.get("options", ()))
            return run_compiled(params["jaxpr"], args, request)
        case Holds.CALL:
            return run_cheaply(params["jaxpr"], args, params.get("name", primitive.name))
        case Holds.DEFINITION:
            return primitive.packed(run_cheaply(params["definition"], args, primitive.name))
        case Holds.BRANCHES:
            avals = primitive.result_type([x.aval for x in args], params)
            results = run_cheaply(params["branches"][int(args[0])], args[1:], primitive.name)
            pairs = zip(results, avals, strict=True)
            return [convert(x, aval.dtype, aval.weak_type) for x, aval in pairs]
    is_small = primitive is reduce_p and _is_small(params["jaxpr"], args)
    if primitive.expand is not None and (primitive.lower is None or is_small):
        return primitive.expand(*args, **params)
    avals = tuple([x.aval for x in args])
    jaxpr = _single_equation(params["jaxpr"], primitive, avals, tuple(params.items()))
    shardings = result_shardings(params) if primitive is shard_map_p else ()
    return run_retraced(jaxpr, args, Request(primitive.name, out_shardings=shardings))


def _is_small(body: Jaxpr, args: Sequence[Any]) -> bool:
    return fits_numpy(body) and all(is_at_hand(x) and suits_numpy(x.aval) for x in args)


@memoized
def _single_equation(
    body: Jaxpr, primitive: Primitive, avals: tuple[ShapedArray, ...], params: tuple[Any, ...]
) -> Jaxpr:
    """It is remembered on the operation's `body`, and so lives no longer than that."""
    return stage_equation(primitive, avals, dict(params)).jaxpr
