"""For library authors: new primitives, effects, transformations and native kernels."""

from xlafront._src.core.effects import Effect
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var
from xlafront._src.extend.ffi import ffi_call, ffi_include_dir, register_ffi_target
from xlafront._src.extend.interpreter import Interpreter
from xlafront._src.extend.jaxprs import eval_eqn, eval_jaxpr, trace, walk
from xlafront._src.extend.primitive import Primitive
from xlafront._src.values.array import Literal
