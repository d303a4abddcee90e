"""The options of XLA's CPU compiler that suit a program. docs/compilation.md has the reasons."""

from typing import Any

from xlafront._src.backend.lower import Program
from xlafront._src.base.config import local
from xlafront._src.base.xla_flags import xla_flags

_MANY_LINES, _MANY_LOOPS = 1000, 4
_LIBRARY_WITHOUT_CONVOLUTION = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"


def tuned_options(program: Program) -> dict[str, Any]:
    """Those that the user has set in `XLA_FLAGS` are left alone."""
    if program.devices[0].platform != "cpu" or not local.settings.rewrites:
        return {}
    text, options = program.text, dict[str, Any]()
    is_large = text.count("\n") >= _MANY_LINES or text.count("stablehlo.while") >= _MANY_LOOPS
    if is_large or "compilation_unit" in text:
        options["xla_backend_optimization_level"] = 1
    if "stablehlo.convolution" in text:
        options["xla_cpu_experimental_ynn_fusion_type"] = _LIBRARY_WITHOUT_CONVOLUTION
    flags = xla_flags("cpu")
    return {name: value for name, value in options.items() if name not in flags}
