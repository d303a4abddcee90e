"""For library authors: new primitives, effects, transformations and native kernels."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.core.effects import Effect as Effect
from xlafront._src.core.jaxpr import Eqn as Eqn, Jaxpr as Jaxpr, Var as Var
from xlafront._src.extend.ffi import (
    ffi_call as ffi_call,
    ffi_include_dir as ffi_include_dir,
    register_ffi_target as register_ffi_target,
)
from xlafront._src.extend.interpreter import Interpreter as Interpreter
from xlafront._src.extend.jaxprs import (
    eval_eqn as eval_eqn,
    eval_jaxpr as eval_jaxpr,
    trace as trace,
    walk as walk,
)
from xlafront._src.extend.primitive import Primitive as Primitive
from xlafront._src.values.array import Literal as Literal

_publish(globals())
