"""Custom derivative rules, and the types that they meet."""

from xlafront._src.api.derivatives.closures import (
    closure_convert as closure_convert,
    custom_gradient as custom_gradient,
)
from xlafront._src.api.derivatives.custom_jvp import (
    custom_jvp as custom_jvp,
    zero_from_primal as zero_from_primal,
)
from xlafront._src.api.derivatives.custom_vjp import (
    CustomVJPPrimal as CustomVJPPrimal,
    custom_vjp as custom_vjp,
    custom_vjp_primal_tree_values as custom_vjp_primal_tree_values,
)
from xlafront._src.api.derivatives.linear_call import linear_call as linear_call
from xlafront._src.base.naming import publish as _publish
from xlafront._src.core.primitive import Zero as _Zero

SymbolicZero = _Zero

_publish(globals())
