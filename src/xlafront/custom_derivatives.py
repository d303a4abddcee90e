"""Custom derivative rules, and the types that they meet."""

from xlafront._src.api.closures import closure_convert, custom_gradient
from xlafront._src.api.custom_jvp import custom_jvp, zero_from_primal
from xlafront._src.api.custom_vjp import CustomVJPPrimal, custom_vjp
from xlafront._src.core.primitive import Zero as SymbolicZero
