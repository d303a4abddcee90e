"""`ensure_compile_time_eval`."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.core.jaxpr import jaxprs_in
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.trace import Trace, under
from xlafront._src.ops.effects.refs import new_ref_p
from xlafront._src.run.eager import EVAL
from xlafront._src.values.array import ConcreteArray


class _FoldingTrace(Trace):
    """Evaluates what it can, and passes the rest on to its parent."""

    folds_constants = True

    def process(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        waits = (
            not all(isinstance(x, ConcreteArray) for x in args)
            or primitive is new_ref_p
            or (primitive.effects is not None and primitive.effects(**params))
            or primitive.named_axes is not None
            or any(jaxpr.named_axes for jaxpr in jaxprs_in(params))
        )
        trace = self.parent if waits else EVAL
        with under(trace):
            return trace.process(primitive, args, params)


@contextlib.contextmanager
def ensure_compile_time_eval() -> Iterator[None]:
    """Context manager: run operations on known values at once, even while tracing.

    Operations on traced values, and those with effects, are traced as usual.

    Example:
        >>> @xf.jit
        ... def f(x):
        ...     with xf.ensure_compile_time_eval():
        ...         count = int(xnp.arange(3).sum())
        ...     return x[:count]
        >>> print(f(xnp.arange(5)))
        [0 1 2]
    """
    with contextlib.nullcontext() if local.trace is EVAL else _FoldingTrace(local.trace.origin):
        yield
