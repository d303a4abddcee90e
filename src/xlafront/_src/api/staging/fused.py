"""Short library functions that are one program when they are evaluated eagerly."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from xlafront._src.base.caches import Cache
from xlafront._src.base.config import local
from xlafront._src.base.source import LIBRARY, located
from xlafront._src.core.primitive import ONE_PASS
from xlafront._src.core.stage import stage_with
from xlafront._src.run import relay
from xlafront._src.run.eager import EVAL
from xlafront._src.run.hot import cheap_runner
from xlafront._src.transforms.dce import prune
from xlafront._src.values import tree
from xlafront._src.values.array import ConcreteArray

F = TypeVar("F", bound=Callable[..., Any])


def fused(count: int, name: str, same_bits: bool = False) -> Callable[[F], F]:
    """Decorator for a function of `count` arrays, and then of hashable values, all by position.

    An eager call runs as a `composite` does, but with less to look up. So a large operand is read
    once, and no scalar makes a trip to NumPy between two operations on XLA. Under a transformation
    the function is simply called.
    """

    def decorate(fun: F) -> F:
        programs: Cache[Any, Callable[[Sequence[Any]], Any]] = Cache(1024)

        def program(arrays: Sequence[Any], statics: Sequence[Any]) -> Callable[..., Any]:
            with located(LIBRARY, scope=""):
                flat = lambda *xs: tree.flatten(fun(*xs, *statics))
                closure, out_tree = stage_with(flat, [x.aval for x in arrays])
            jaxpr, consts = prune(closure)
            forms = tuple([x._form for x in (*consts, *arrays)])
            run = cheap_runner(jaxpr, forms, name, same_bits)
            sizes = [aval.size for aval in jaxpr.in_avals], [aval.size for aval in jaxpr.out_avals]
            if out_tree == tree.LEAF and max(sizes[1]) <= ONE_PASS < max(sizes[0]):
                return lambda arrays: relay.mark(run([*consts, *arrays])[0], relay.STEPS_ON_XLA)
            return lambda arrays: out_tree.unflatten(run([*consts, *arrays]))

        @functools.wraps(fun)
        def call(*args: Any) -> Any:
            settings, arrays, statics = local.settings, args[:count], args[count:]
            forms = [x._form for x in arrays if isinstance(x, ConcreteArray)]
            if local.trace is not EVAL or len(forms) < count or settings.disable_jit:
                return fun(*args)
            run = programs.get(key := (settings, statics, *forms))
            return (run or programs.put(key, program(arrays, statics)))(arrays)

        return cast(F, call)

    return decorate
