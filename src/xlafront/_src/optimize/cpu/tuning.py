"""The options of XLA's CPU compiler that suit a program. docs/compilation.md has the reasons."""

from xlafront._src.backend.emit_control import COMPILE_APART
from xlafront._src.backend.lower import Code
from xlafront._src.backend.request import Overrides
from xlafront._src.runtime import xla
from xlafront._src.runtime.xla_flags import xla_flags

_MANY_LINES, _MANY_LOOPS = 1000, 4
_LIBRARY_WITHOUT_CONVOLUTION = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"


def tuned_options(code: Code) -> Overrides:
    """Those that the user has set in `XLA_FLAGS` are left alone."""
    options: dict[str, int | str] = {}
    has_many_loops = code.operations["stablehlo.while"] >= _MANY_LOOPS
    is_large = code.text.count("\n") >= _MANY_LINES or COMPILE_APART in code.kept_calls
    if xla.LEVEL_1_SUITS_LOOPS if has_many_loops else is_large:
        options["xla_backend_optimization_level"] = 1
    if code.operations["stablehlo.convolution"] and not code.has_grouped_convolution:
        options["xla_cpu_experimental_ynn_fusion_type"] = _LIBRARY_WITHOUT_CONVOLUTION
    flags = xla_flags("cpu")
    return tuple((name, value) for name, value in options.items() if name not in flags)
